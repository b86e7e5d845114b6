//! Where a chain begins. A rollover closes one chain and begins the next, whose seqs go on counting.

use serde::{Deserialize, Serialize};

use super::ClosedChain;
use crate::host::Millis;

/// Where a chain begins, and what has become of the chains before it. The default is the origin of
/// a gate's first chain. Every commit reads this with the head, so the archived chains, which can
/// be many, are rows of the state.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The `seq` of the previous chain's last event.
    pub after_seq: u64,
    /// The public key that the rollover named, in hex.
    pub key: String,
    /// The hash of the state's root page as of `after_seq`.
    pub snapshot: Option<String>,
    /// The format in which the snapshot was taken. It is `None` for a rollover that format 2 made.
    pub snapshot_format: Option<u32>,
    /// The format to which a migration has since converted the snapshot. `snapshot` is then not the
    /// hash that the genesis names.
    pub converted_to: Option<u32>,
    /// The previous chain, until its bundle is archived.
    pub unarchived: Option<ClosedChain>,
    /// The `seq` of the last pruned chain's last event, or 0. The store holds every later event,
    /// and of the others only those that are still needed.
    pub pruned_through: u64,
    /// The time at which the pruned chains end. It is `None` if only format 2 has dropped any.
    pub pruned_before: Option<Millis>,
    /// Whether a prune has yet to delete some of the events up to `pruned_through`.
    pub is_dropping: bool,
    pub earlier_keys: Vec<EarlierKey>,
    /// This is `None` until a rollover has handed the key on.
    pub lookup_key: Option<WrappedLookupKey>,
}

/// The seal key of a signing key that a rollover has replaced.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EarlierKey {
    /// The last event that it may have sealed. Its first is unknown, since an erasure seals an
    /// older event afresh.
    pub through_seq: u64,
    /// The key, encrypted under the present one.
    pub wrapped: String,
    pub nonce: String,
}

/// The key of the hashes by which sessions are found, encrypted under the chain's seal key.
#[derive(Clone, Serialize, Deserialize)]
pub struct WrappedLookupKey {
    pub key: String,
    pub nonce: String,
}

impl Origin {
    pub fn has_old_snapshot(&self, format: u32) -> bool {
        self.converted_to.or(self.snapshot_format) != Some(format)
    }

    /// In format 2 a rollover also dropped the closed chain's events, so there that is part of it.
    pub fn has_unfinished_rollover(&self) -> bool {
        self.unarchived.is_some() || (self.is_dropping && self.snapshot_format.is_none())
    }

    /// Returns the earlier keys that this event may be sealed with.
    pub fn earlier_keys_of(&self, seq: u64) -> impl Iterator<Item = &EarlierKey> {
        self.earlier_keys
            .iter()
            .filter(move |key| seq <= key.through_seq)
    }
}
