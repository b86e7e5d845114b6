//! Builds the history of a gate in memory from its chain, when somebody first asks for it.

use super::{Backing, Journal, Ledger, StoredEvent};
use crate::error::Result;
use crate::gate::store::{MemoryChain, Pace};

/// Checks are served between the slices, each of which takes a few milliseconds.
const EVENTS_IN_A_SLICE: u64 = 256;

impl Journal {
    pub async fn build_history(&self, pace: Pace) -> Result<()> {
        let Backing::Memory { events, .. } = &self.backing else {
            return Ok(());
        };
        let mut last_seq = self.ledger()?.chain.tip.seq;
        loop {
            // A slice also covers the events that arrived since the one before, so a busy gate
            // finishes too.
            let earlier_seq = std::mem::replace(&mut last_seq, self.ledger()?.chain.tip.seq);
            let count = EVENTS_IN_A_SLICE + last_seq - earlier_seq;
            if self.ledger()?.extend_history(&events.borrow(), count)? {
                return Ok(());
            }
            if pace == Pace::Yielding {
                self.host.next_turn().await;
            }
        }
    }
}

impl Ledger {
    /// Adds up to `count` events. Returns whether the history is whole.
    fn extend_history(&mut self, events: &MemoryChain, count: u64) -> Result<bool> {
        let state = &mut self.state;
        for _ in 0..count {
            // No event is dropped before the history is whole, so the first that is missing is past
            // the end.
            let Some(row) = state.history.lacks_from.and_then(|seq| events.row(seq)) else {
                state.history.lacks_from = None;
                return Ok(true);
            };
            let stored = StoredEvent::of_own_row(row)?;
            let listed = stored.with_header(|header| {
                let call_seq = state.list_event(header, &stored.read()?)?;
                call_seq.map_or(Ok(()), |seq| state.list_outcome(header, seq))
            });
            listed.inspect_err(|_| state.rows.undo_writes())?;
            state.rows.keep_writes();
            state.history.lacks_from = Some(stored.seq + 1);
        }
        Ok(false)
    }
}
