//! Overwrites or deletes what an operation has asked to forget, in that operation's own commit.

use super::privacy::{erased, shows_values};
use super::stored::seal;
use super::{Journal, StoredEvent};
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::state::Forget;
use crate::gate::state::approvals::digest_of;
use crate::gate::store::{Batch, EventRow, Overwrite};
use crate::json::{Document, Value};
use crate::limits::BUNDLE_DEPTH;

/// Rows are read this many at a time, since the lock is held meanwhile and the store may be remote.
const ROWS_IN_A_READ: usize = 32;

/// One commit of an erasure overwrites up to this many rows, and stops at this many bytes.
const ROWS_IN_A_SLICE: usize = 16;
const SLICE_BYTES: usize = 64 << 10;

/// Picks out the events that have something to erase, a commit's worth at a time. It reads them
/// without the lock, since only that tells their size.
pub struct ErasureSlices<'a> {
    journal: &'a Journal,
    unread: &'a [u64],
    /// How many rows the next read asks for. It adapts to the size of those just read.
    rows_in_a_read: usize,
    /// Rows that are read but not yet looked at.
    rows: std::vec::IntoIter<EventRow>,
    /// How many of the events looked at have values on the chain.
    pub events_on_chain: u64,
}

impl ErasureSlices<'_> {
    /// Lets checks be served, and returns the next seqs. Returns `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<u64>>> {
        let mut slice = Vec::new();
        let mut bytes = 0;
        self.journal.host.next_turn().await;
        while slice.len() < ROWS_IN_A_SLICE && bytes < SLICE_BYTES {
            let Some(row) = self.rows.next() else {
                if self.unread.is_empty() {
                    break;
                }
                self.read_more().await?;
                continue;
            };
            let event = Document::parse(row.event.as_str(), BUNDLE_DEPTH);
            self.events_on_chain += u64::from(event.is_ok_and(|it| has_values_on_chain(it.root())));
            if !is_erased(&row.private) {
                bytes += row.event.len() + row.private.len();
                slice.push(row.seq);
            }
        }
        Ok(Some(slice).filter(|slice| !slice.is_empty()))
    }

    async fn read_more(&mut self) -> Result<()> {
        let (seqs, rest) = self
            .unread
            .split_at(self.rows_in_a_read.min(self.unread.len()));
        let rows = self.journal.event_rows(seqs).await?;
        self.unread = rest;
        self.rows_in_a_read = EventRow::count_after(&rows).min(ROWS_IN_A_READ);
        self.rows = rows.into_iter();
        Ok(())
    }
}

fn has_values_on_chain(event: Value) -> bool {
    shows_values(&event.get("event_type").text(), event.get("payload"))
}

impl StoredEvent {
    pub fn has_values_on_chain(&self) -> bool {
        has_values_on_chain(self.root())
    }
}

/// Whether a row certainly has nothing left to erase, as after an erasure that was cut short.
fn is_erased(private: &str) -> bool {
    let is_blank = |row: Document| {
        let row = row.root();
        row.get("payload").is_missing() && erased(row, None, false) == row.raw()
    };
    private.is_empty() || Document::parse(private, BUNDLE_DEPTH).is_ok_and(is_blank)
}

impl Journal {
    pub fn slices_to_erase<'a>(&'a self, seqs: &'a [u64]) -> ErasureSlices<'a> {
        ErasureSlices {
            journal: self,
            unread: seqs,
            rows_in_a_read: 2,
            rows: Default::default(),
            events_on_chain: 0,
        }
    }

    /// Returns the batch that commits these new events and the erasures that are due. A new event
    /// that is to be erased is changed before it is ever written.
    pub(super) async fn with_erasures(&self, events: Vec<EventRow>) -> Result<Batch> {
        let mut batch = Batch {
            events,
            ..Batch::default()
        };
        let mut to_forget = Vec::new();
        let mut seqs = Vec::new();
        let asked = self.ledger()?.state.take_to_forget();
        for forget in asked {
            self.event_cache.evict(forget.seq());
            if let Forget::WholeEvent(seq) = forget {
                batch.dropped.push(seq);
            } else {
                seqs.push(forget.seq());
                to_forget.push(forget);
            }
        }
        let mut fetched: Vec<EventRow> = Vec::new();
        for (index, (forget, &seq)) in to_forget.into_iter().zip(&seqs).enumerate() {
            if index % ROWS_IN_A_READ == 0 {
                let next = seqs.chunks(ROWS_IN_A_READ).nth(index / ROWS_IN_A_READ);
                fetched = self.event_rows(next.unwrap_or_default()).await?;
            }
            let unwritten = batch.events.iter_mut().find(|row| row.seq == seq);
            let row = match &unwritten {
                Some(row) => Some(EventRow::clone(row)),
                None => fetched.iter().find(|row| row.seq == seq).cloned(),
            };
            if row.is_none() && self.is_pruned(seq)? {
                continue;
            }
            let EventRow {
                private: stored,
                session_id,
                ..
            } = row.clone().unwrap_or_default();
            let event = self.verified(seq, row)?;
            let stored_bytes = stored.len();
            let private = match forget {
                Forget::OldSeal(_) => {
                    // An erasure earlier in this batch has sealed it afresh, and must not be
                    // undone.
                    Some(stored)
                        .filter(|_| batch.overwrites.iter().all(|earlier| earlier.seq != seq))
                }
                _ => without_personal_data(&event, forget)?,
            };
            let Some(mut private) = private else { continue };
            // SQLite overwrites a row of the same length in place. Any other length could make it
            // move neighbouring rows, and leave copies of their private data that no later erasure
            // would find.
            private.extend(std::iter::repeat_n(
                ' ',
                stored_bytes.saturating_sub(private.len()),
            ));
            let sealed = |key| seal(key, seq, &event.text("hash"), &session_id, Some(&private));
            let own_key = self.seal_keys(&*self.origin()?, seq)?.first().copied();
            let seal = own_key.map(sealed).unwrap_or_default();
            match unwritten {
                Some(row) => (row.private, row.seal) = (private, seal),
                None => batch.overwrites.push(Overwrite { seq, private, seal }),
            }
        }
        Ok(batch)
    }
}

/// Returns the event's private row without its personal data, or `None` if it has no such row.
fn without_personal_data(event: &StoredEvent, forget: Forget) -> Result<Option<String>> {
    let Some(private) = event.private() else {
        return Ok(None);
    };
    let is_session_open = matches!(forget, Forget::ApprovalInput(_));
    let approval_digest = match event.read()? {
        // The digest lets an equal call still find the rejection.
        Event::ApprovalRequested(request) if is_session_open => Some(digest_of(&request)?),
        // In a closed session any text that is unique will do, and the id gives nothing away.
        Event::ApprovalRequested(request) => Some(request.approval_id),
        _ => None,
    };
    Ok(Some(erased(
        private,
        approval_digest.as_deref(),
        is_session_open,
    )))
}
