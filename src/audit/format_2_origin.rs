//! A chain's origin as a head of store format 2 holds it. There a rollover also pruned.

use std::rc::Rc;

use serde::Deserialize;

use super::{ClosedChain, EarlierKey, Origin};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Format2Origin {
    after_seq: u64,
    key: String,
    snapshot: Option<String>,
    /// The previous chain, until its events were dropped.
    closed: Option<PreviousChain>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreviousChain {
    #[serde(rename = "instanceId")]
    _instance_id: String,
    after_seq: u64,
    head_hash: String,
    /// This is `None` once the bundle was archived.
    manifest: Option<ClosedChain>,
    wrapped_seal_key: String,
}

impl From<Format2Origin> for Rc<Origin> {
    fn from(old: Format2Origin) -> Self {
        let mut origin = Origin {
            after_seq: old.after_seq,
            key: old.key,
            snapshot: old.snapshot,
            pruned_through: old.after_seq,
            ..Origin::default()
        };
        if let Some(previous) = old.closed {
            match previous.manifest {
                Some(_) => origin.pruned_through = previous.after_seq,
                None => origin.is_dropping = true,
            }
            origin.unarchived = previous.manifest;
            origin.earlier_keys.push(EarlierKey {
                through_seq: old.after_seq,
                wrapped: previous.wrapped_seal_key,
                nonce: previous.head_hash,
            });
        }
        origin.into()
    }
}
