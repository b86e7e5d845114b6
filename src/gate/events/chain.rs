//! The beginning and the end of a chain.

use serde::{Deserialize, Serialize};

use crate::audit::ClosedChain;
use crate::calendar::Timestamp;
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

/// The previous chain, named by its head, was archived.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainArchived {
    pub head_hash: String,
    /// This is `None` in store format 2, where the chain was dropped next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<ClosedChain>,
}

/// The chains up to this seq, the last of which closed at `before`, are pruned.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainPruned {
    pub through_seq: u64,
    pub before: Timestamp,
}

/// The pruned events are deleted. Store format 2 named the last of them by its hash.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainDropped {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through_seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_hash: Option<String>,
}

/// A gate has begun a round of retention, and no other is to begin one before this time.
#[derive(Clone, Serialize, Deserialize)]
pub struct RetentionClaimed {
    pub until: Timestamp,
}

/// Rows that nothing can read any more leave the state. Every event removes a few, and this one
/// does nothing else.
#[derive(Clone, Serialize, Deserialize)]
pub struct StateSwept {}
