//! Tells a session or an approval that a prune has deleted from one that never was. Nothing is left
//! of it, but its id ends in the seq of its first event.

use super::{OperationError, OperationResult};
use crate::error::Result;
use crate::gate::journal::{Tx, archived};
use crate::ids::{is_uuid, seq_of_event_id};

/// Whether a prune has deleted the event that would have this id.
pub(super) fn is_pruned_id(tx: &Tx, id: &str) -> Result<bool> {
    match seq_of_event_id(id).filter(|seq| is_uuid(id) && *seq > 0 && tx.is_pruned(*seq)) {
        Some(seq) => Ok(tx.event_if_kept(seq)?.is_none()),
        None => Ok(false),
    }
}

/// Fails with `not_found`, unless what has this id is pruned.
pub(super) fn missing<T>(tx: &Tx, id: &str, not_found: OperationError) -> OperationResult<T> {
    Err(match is_pruned_id(tx, id)? {
        true => archived().into(),
        false => not_found.into(),
    })
}
