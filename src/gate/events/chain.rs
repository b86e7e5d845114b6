//! The beginning and the end of a chain.

use serde::{Deserialize, Serialize};

use crate::json::Json;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Genesis {
    pub instance_id: String,
    /// After a rollover: the closed chain's `instanceId`, `headHash` and `keyFingerprint`, and the
    /// `snapshotSha256` of the state that carries over. Only verifiers read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Json>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainClosed {
    pub next_key_fingerprint: String,
}

/// The previous chain, named by its head, was archived or has had its events dropped.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClosedChainStep {
    pub head_hash: String,
}
