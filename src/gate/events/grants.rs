//! What becomes of a grant before its record: a release or a pause.

use serde::{Deserialize, Serialize};

/// The holder of a claim says that it never used the grant.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckReleased {
    /// The approval that the grant had used, and that can be used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// This is `None` if the claim had been granted nothing. The event then only ends the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check_id: Option<String>,
    pub claim_tag: String,
    pub session_id: String,
}

/// The tool has stopped part of the way, and will be called again.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckPaused {
    pub check_id: String,
    /// Whether the call had been resumed, and that grant was released unused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
    pub session_id: String,
}
