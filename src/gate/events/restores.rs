//! What a start puts on the chain when it finds that the database has been put back.

use serde::{Deserialize, Serialize};

/// The store lacks the event that a saved head names.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreRestored {
    pub lost_hash: String,
    pub lost_instance_id: String,
    pub lost_seq: u64,
    /// How often the store has been found restored, with this time and with any that were lost.
    pub restores: u32,
}
