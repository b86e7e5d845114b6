//! The chains that a store holds whole, and reading them while a prune may take them away.

use std::rc::Rc;

use super::{Access, ChainReader, Journal, StoredEvent, Tx, archived};
use crate::audit::{Chain, ClosedChain, Tip};
use crate::error::{ErrorCode, Result};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::Millis;

pub struct HeldChains {
    /// Oldest first.
    pub closed: Vec<ClosedChain>,
    pub current: Chain,
    pub pruned_before: Option<Millis>,
}

/// One chain's events, from after `start` to `end`.
#[derive(Clone)]
pub struct ChainSpan {
    pub instance_id: String,
    pub start: Tip,
    pub end: Tip,
    /// This is `None` for the current chain.
    pub closed_at: Option<Millis>,
}

impl ChainSpan {
    pub fn of_closed(closed: &ClosedChain) -> Self {
        Self {
            instance_id: closed.instance_id.clone(),
            start: closed.start(),
            end: closed.end(),
            closed_at: Some(closed.closed_at),
        }
    }

    pub fn of_current(chain: &Chain) -> Self {
        Self {
            instance_id: chain.instance_id.clone(),
            start: chain.start(),
            end: chain.tip.clone(),
            closed_at: None,
        }
    }

    pub fn reader(&self, journal: &Rc<Journal>) -> ChainReader {
        ChainReader::new(journal, self.start.clone(), self.end.seq)
    }
}

impl HeldChains {
    pub fn of(tx: &Tx) -> Result<Self> {
        Ok(Self {
            closed: tx.closed_chains()?,
            current: tx.chain().clone(),
            pruned_before: tx.pruned_before()?,
        })
    }

    /// Returns every chain, oldest first.
    pub fn spans(&self) -> Vec<ChainSpan> {
        let closed = self.closed.iter().map(ChainSpan::of_closed);
        closed
            .chain([ChainSpan::of_current(&self.current)])
            .collect()
    }
}

impl Journal {
    /// Returns the reader's next slice, and checks that its last event is `end`.
    ///
    /// Events that another gate has just pruned look like damage until this one has caught up. So
    /// it does that first, and then fails with `event_archived` if that is the cause.
    pub async fn next_held(
        self: &Rc<Self>,
        reader: &mut ChainReader,
        end: &Tip,
        pace: Pace,
    ) -> Result<Vec<StoredEvent>> {
        let slice = reader.next_slice().await;
        let error = match slice.and_then(|events| reader.require_end(end).map(|()| events)) {
            Err(error) if error.code() == Some(ErrorCode::StoreCorrupt) => error,
            other => return other,
        };
        let latest: Result<u64> = self
            .submit(&Caller::system(), Access::Read, pace, |tx| {
                Ok(tx.chain().origin.pruned_through)
            })
            .await;
        Err(match latest {
            Ok(pruned_through) if pruned_through >= end.seq => archived(),
            Err(mismatch) if mismatch.code() == Some(ErrorCode::StoreKeyMismatch) => mismatch,
            _ => error,
        })
    }
}
