//! The chains that a gate's store holds.

use serde::Serialize;
use tsify::Tsify;

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ChainSummary {
    /// Its bundle's `instanceId`. An export takes it as `chain`.
    pub id: String,
    pub first_seq: String,
    pub last_seq: String,
    /// When a rollover closed it, or `null` for the current chain.
    pub closed_at: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ChainList {
    /// Oldest first.
    pub items: Vec<ChainSummary>,
    /// The time before which chains were pruned, or `null` if none ever was.
    pub pruned_before: Option<String>,
}
