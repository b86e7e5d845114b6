//! Paged reads. Each goes in slices, between which checks are served: it finds a few seqs in the
//! state's lists, loads the events that it needs for them, and makes an entry of each.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::{Gate, OperationResult};
use crate::error::{ErrorCode, Result};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::rows::Direction;
use crate::gate::state::lists::{ListId, Match};
use crate::gate::users::Caller;
use crate::json::Json;
use crate::limits::{PAGE_BYTES, PAGE_ENTRIES};
use crate::makerchecker::wire::Page;

const DEFAULT_LIMIT: usize = 50;
/// An entry's events can take megabytes, so a slice has few entries.
const ENTRIES_IN_A_SLICE: usize = 8;
const STEPS_IN_A_SLICE: usize = 64;
/// A gate in memory answers at once, so a long listing must yield to the event loop itself.
const SLICES_IN_A_TURN: usize = 32;
const BYTES_IN_A_TURN: usize = 256 << 10;
/// A search by text, or one among archived entries, returns a short page once it has passed over
/// this much.
const MOST_PASSED_OVER: usize = 1_000;
const MOST_BYTES_PASSED_OVER: usize = 4 * PAGE_BYTES;

pub(super) fn stored_bytes(events: &[StoredEvent]) -> usize {
    // In memory an event takes about twice its text.
    events.iter().map(|event| event.bytes() / 2).sum()
}

#[derive(Clone, Copy, Default)]
pub struct Paging {
    /// The seq of the last entry of the page before.
    pub cursor: Option<u64>,
    pub limit: Option<usize>,
}

impl Paging {
    pub fn limit(self) -> usize {
        self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, PAGE_ENTRIES)
    }
}

/// An entry that still lacks its events.
pub struct PartialEntry {
    pub events: Vec<u64>,
    /// Takes those events and returns the entry, or `None` if their text shows that it is not
    /// wanted.
    pub finish: Finish,
}

impl PartialEntry {
    /// Returns an entry that needs one event, and is always wanted.
    pub fn of_event(
        seq: u64,
        make: impl FnOnce(&Gate, &StoredEvent) -> Result<Json> + 'static,
    ) -> Self {
        let finish: Finish =
            Box::new(|gate, events| events.first().map(|event| make(gate, event)).transpose());
        Self {
            events: vec![seq],
            finish,
        }
    }
}

pub type Finish = Box<dyn FnOnce(&Gate, &[StoredEvent]) -> Result<Option<Json>>>;
/// Drafts the entry for a seq, or returns `None` if its row shows that it is not wanted.
pub type Describe = Rc<dyn Fn(&Gate, &Tx, u64) -> Result<Option<PartialEntry>>>;

struct Slice {
    /// The entries that were found, each with its seq.
    drafts: Vec<(u64, PartialEntry)>,
    /// The seq at which the next slice starts, or `None` at the end of the listing.
    next: Option<u64>,
}

pub struct Listing {
    /// An entry is a seq that is in all of these.
    pub lists: Rc<[ListId]>,
    pub seqs: RangeInclusive<u64>,
    pub direction: Direction,
    pub limit: usize,
    /// The page ends with the entry that takes it past this size.
    pub max_bytes: usize,
    pub describe: Describe,
    /// Whether entries from before a rollover can still be listed, as an open session can.
    pub has_carried_entries: bool,
}

impl Listing {
    pub fn new(
        lists: Vec<ListId>,
        direction: Direction,
        paging: Paging,
        describe: Describe,
    ) -> Self {
        let seqs = match (paging.cursor, direction) {
            (None, _) => 0..=u64::MAX,
            (Some(cursor), Direction::Up) => cursor.saturating_add(1)..=u64::MAX,
            (Some(cursor), Direction::Down) => 0..=cursor.saturating_sub(1),
        };
        Self {
            lists: lists.into(),
            seqs,
            direction,
            limit: paging.limit(),
            max_bytes: PAGE_BYTES,
            describe,
            has_carried_entries: false,
        }
    }

    pub fn with_carried_entries(self) -> Self {
        Self {
            has_carried_entries: true,
            ..self
        }
    }

    pub fn within(self, seqs: &RangeInclusive<u64>) -> Self {
        Self {
            seqs: *self.seqs.start().max(seqs.start())..=*self.seqs.end().min(seqs.end()),
            ..self
        }
    }

    /// Returns the next few entries, starting at `from`.
    fn slice(&self, gate: &Gate, tx: &Tx, from: u64) -> Result<Slice> {
        let archived_through = if self.has_carried_entries {
            0
        } else {
            tx.chain().origin.archived_through()
        };
        let seqs = *self.seqs.start().max(&(archived_through + 1))..=*self.seqs.end();
        let from = if self.direction == Direction::Up {
            from.max(*seqs.start())
        } else {
            from
        };
        let mut drafts = Vec::new();
        let mut next = Some(from);
        for _ in 0..STEPS_IN_A_SLICE {
            next = next.filter(|seq| seqs.contains(seq));
            let Some(from) = next.filter(|_| drafts.len() < ENTRIES_IN_A_SLICE) else {
                break;
            };
            next = match tx.state.find_in(&self.lists, from, self.direction)? {
                Match::At(seq) if seqs.contains(&seq) => {
                    drafts.extend((self.describe)(gate, tx, seq)?.map(|partial| (seq, partial)));
                    self.direction.step(seq)
                }
                Match::NotBefore(seq) => Some(seq),
                Match::At(_) | Match::NoMore => None,
            };
        }
        Ok(Slice { drafts, next })
    }
}

impl Gate {
    pub(in crate::gate) async fn list(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        listing: Listing,
    ) -> OperationResult<Page<Json>> {
        let listing = Rc::new(listing);
        let mut next = Some(*if listing.direction == Direction::Up {
            listing.seqs.start()
        } else {
            listing.seqs.end()
        });
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut passed_over = 0;
        let mut last_seen = 0_u64;
        let mut slices = 0;
        let mut bytes_passed_over = 0;
        let mut bytes_in_turn = 0;
        while let Some(from) = next {
            slices += 1;
            if slices % SLICES_IN_A_TURN == 0 {
                self.host.next_turn().await;
            }
            let shared = listing.clone();
            let slice = self
                .read(caller, move |gate, tx| Ok(shared.slice(gate, tx, from)?))
                .await?;
            next = slice.next;
            for (seq, partial) in slice.drafts {
                if items.len() == listing.limit
                    || bytes > listing.max_bytes
                    || passed_over == MOST_PASSED_OVER
                    || bytes_passed_over > MOST_BYTES_PASSED_OVER
                {
                    return Ok(Page {
                        items,
                        next: Some(last_seen.to_string()),
                    });
                }
                if bytes_in_turn > BYTES_IN_A_TURN {
                    bytes_in_turn = 0;
                    self.host.next_turn().await;
                }
                let (item, bytes_read) = match self.journal.events(&partial.events).await {
                    Err(error) if error.code() == Some(ErrorCode::EventArchived) => (None, 0),
                    Err(error) => return Err(error.into()),
                    Ok(events) => ((partial.finish)(self, &events)?, stored_bytes(&events)),
                };
                bytes_in_turn += bytes_read;
                match item {
                    Some(item) => {
                        bytes += item.as_str().len();
                        items.push(item);
                    }
                    None => {
                        passed_over += 1;
                        bytes_passed_over += bytes_read;
                        self.charge_scan(caller, bytes_read)?;
                    }
                }
                last_seen = seq;
            }
        }
        Ok(Page { items, next: None })
    }
}

/// Returns a page of a list that is in memory, such as the registry's agents. Each row may add
/// several entries. A cursor counts the rows that are still to come.
pub fn page_of_rows(
    paging: Paging,
    count: usize,
    add_entries: &dyn Fn(usize, &mut Vec<Json>) -> Result<()>,
) -> Result<Page<Json>> {
    let mut left = paging
        .cursor
        .map_or(count, |left| left.min(count as u64) as usize);
    let mut items = Vec::new();
    let mut bytes = 0;
    while left > 0 && items.len() < paging.limit() && bytes < PAGE_BYTES {
        let before = items.len();
        add_entries(count - left, &mut items)?;
        bytes += items
            .iter()
            .skip(before)
            .map(|item| item.as_str().len())
            .sum::<usize>();
        left -= 1;
    }
    Ok(Page {
        items,
        next: (left > 0).then(|| left.to_string()),
    })
}
