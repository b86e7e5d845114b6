//! An erasure takes many commits. These events say that one is owed, and that it is done.

use serde::{Deserialize, Serialize};

use super::text_if_shown;

/// It has either a `session_id` or a `subject_tag`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErasureBegun {
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_tag: Option<String>,
}

/// Its entity is the event that began the erasure.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErasureFinished {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_tag: Option<String>,
}
