//! Where a chain begins. A rollover closes one chain and begins the next, whose seqs go on counting.

use serde::{Deserialize, Serialize};

/// Where a chain begins. The default is the origin of a gate's first chain.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The `seq` of the previous chain's last event.
    pub after_seq: u64,
    /// The public key that the rollover named, in hex.
    pub key: String,
    /// The hash of the state's root page as of `after_seq`.
    pub snapshot: Option<String>,
    /// The format of the snapshot's rows. Format 2 left this out.
    pub snapshot_format: Option<u32>,
    /// The previous chain, until its events are dropped.
    pub closed: Option<ClosedChain>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClosedChain {
    pub instance_id: String,
    pub after_seq: u64,
    pub head_hash: String,
    /// The manifest, signed while the old key was at hand, so that the bundle can still be made
    /// after a crash. It is `None` once that bundle is archived.
    pub manifest: Option<String>,
    /// The key that its events are sealed with, encrypted under that of the new chain.
    pub wrapped_seal_key: String,
}

impl Origin {
    /// Returns the closed chain if its events are not yet in an archive.
    pub fn unarchived(&self) -> Option<&ClosedChain> {
        self.closed
            .as_ref()
            .filter(|closed| closed.manifest.is_some())
    }

    /// Returns the `seq` of the last archived event. Of the events up to it, the store keeps only
    /// those that it still needs.
    pub fn archived_through(&self) -> u64 {
        self.unarchived()
            .map_or(self.after_seq, |closed| closed.after_seq)
    }
}
