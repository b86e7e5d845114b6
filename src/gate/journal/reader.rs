//! Reads the chain in order and in slices, with every link checked, to replay, verify or export it.

use std::rc::Rc;

use super::stored::corrupt;
use super::{Backing, Journal, StoredEvent};
use crate::audit::{Chain, Tip};
use crate::error::Result;
use crate::gate::store::EventRow;

/// A slice aims at this many bytes, so that a check which arrives during one hardly waits.
const SLICE_BYTES: usize = 12 << 10;
const MOST_EVENTS_IN_A_SLICE: u64 = 24;
const MEMORY_SLICES_IN_A_TURN: u32 = 32;

#[derive(Clone)]
pub struct ChainReader {
    journal: Rc<Journal>,
    /// The last event that was found to be sound.
    pub tip: Tip,
    last_seq: u64,
    /// How many events the next slice takes. It adapts to the size of the events just read.
    slice_events: u64,
    slices: u32,
    /// Rows that are fetched but not yet read. A remote store returns the rows of many slices at
    /// once.
    fetched: std::vec::IntoIter<EventRow>,
}

impl ChainReader {
    pub fn new(journal: &Rc<Journal>, after: Tip, last_seq: u64) -> Self {
        Self {
            journal: journal.clone(),
            tip: after,
            last_seq,
            slice_events: 2,
            slices: 0,
            fetched: Default::default(),
        }
    }

    /// Takes rows that are at hand already, if the next event is among them.
    pub(super) fn beginning_with(self, mut rows: Vec<EventRow>) -> Self {
        let next = rows.iter().position(|row| row.seq == self.tip.seq + 1);
        Self {
            fetched: rows.split_off(next.unwrap_or(rows.len())).into_iter(),
            ..self
        }
    }

    pub fn of(journal: &Rc<Journal>, chain: &Chain) -> Self {
        Self::new(journal, chain.start(), chain.tip.seq)
    }

    pub fn is_done(&self) -> bool {
        self.tip.seq >= self.last_seq
    }

    /// Lets checks be served before the next slice. In memory slices cost far less, and a browser's
    /// shortest pause is long, so there it pauses less often.
    pub async fn pause(&self) {
        let every = if self.journal.has_store() {
            1
        } else {
            MEMORY_SLICES_IN_A_TURN
        };
        if self.slices > 0 && self.slices.is_multiple_of(every) {
            self.journal.host.next_turn().await;
        }
    }

    pub async fn next_slice(&mut self) -> Result<Vec<StoredEvent>> {
        self.slices += 1;
        let first = self.tip.seq + 1;
        let wanted = self.last_seq.min(self.tip.seq + self.slice_events);
        if self.fetched.len() == 0 {
            let rows = match &self.journal.backing {
                Backing::Store(durable) => {
                    durable.store.run_of_events(first, wanted, self.last_seq)
                }
                Backing::Memory { .. } => self
                    .journal
                    .event_rows(&(first..=wanted).collect::<Vec<_>>()),
            };
            self.fetched = rows.await?.into_iter();
        }
        let mut events = Vec::new();
        let mut largest = 1;
        // If there is no row at all, the first is reported as missing.
        for seq in (first..=wanted).take(self.fetched.len().max(1)) {
            let event = self.journal.verified(seq, self.fetched.next())?;
            self.tip = event.tip_after(&self.tip)?;
            // Most of an event is often its private row.
            largest = largest.max(event.bytes() / 2);
            events.push(event);
        }
        self.slice_events = ((SLICE_BYTES / largest) as u64).clamp(1, MOST_EVENTS_IN_A_SLICE);
        Ok(events)
    }

    /// Fails if the reader has finished at another event than `expected`. Sealed events that follow
    /// each other could still be those of another chain under the same key.
    pub fn require_end(&self, expected: &Tip) -> Result<()> {
        let is_wrong = self.is_done() && self.tip != *expected;
        if is_wrong {
            Err(corrupt(
                expected.seq,
                "is not the event that this gate knows",
            ))
        } else {
            Ok(())
        }
    }
}
