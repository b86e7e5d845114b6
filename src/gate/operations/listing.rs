//! Paged reads. A `Listing` finds rows of history a few at a time, and its owner makes an entry of
//! each from the events that it names. Checks are served in between.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::scan::Scan;
use super::{Gate, OperationResult};
use crate::calendar::iso;
use crate::error::{ErrorCode, Result};
use crate::gate::history::{Entry, Query, Row};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::Json;
use crate::limits::{PAGE_BYTES, PAGE_ENTRIES};
use crate::makerchecker::wire::{HistoryPage, Page};

const DEFAULT_LIMIT: usize = 50;
/// A store that answers at once never lets the event loop turn, so a listing must do that itself.
const ENTRIES_IN_A_TURN: usize = 8;
/// In memory entries cost far less, and a browser's shortest pause is long.
const MEMORY_ENTRIES_IN_A_TURN: usize = 256;
const BYTES_IN_A_TURN: usize = 256 << 10;
/// A search by text returns a short page once it has passed over this much.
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

pub type Finish = Box<dyn FnOnce(&Gate, &[StoredEvent]) -> Result<Option<Json>>>;

/// How far the chain reaches at each end, as a listing begins.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub pruned_through: u64,
    pub pruned_before: Option<Millis>,
    pub last_seq: u64,
}

impl Extent {
    pub fn of(tx: &Tx) -> Result<Self> {
        Ok(Self {
            pruned_through: tx.chain().origin.pruned_through,
            pruned_before: tx.pruned_before()?,
            last_seq: tx.chain().tip.seq,
        })
    }
}

pub(super) struct Listing<'a> {
    gate: &'a Rc<Gate>,
    caller: &'a Rc<Caller>,
    pub extent: Extent,
    scan: Scan<'a>,
    found: VecDeque<Row>,
    pub limit: usize,
    /// The page ends with the entry that takes it past this size.
    pub max_bytes: usize,
    items: Vec<Json>,
    bytes: usize,
    /// The seq of the last row that `next` returned, and whether it has stopped short of another.
    last_seq: u64,
    has_more: bool,
    /// What has been read for that row.
    bytes_read: usize,
    passed_over: usize,
    bytes_passed_over: usize,
    entries_in_turn: usize,
    bytes_in_turn: usize,
}

impl<'a> Listing<'a> {
    pub async fn of(
        gate: &'a Rc<Gate>,
        caller: &'a Rc<Caller>,
        query: Query,
        paging: Paging,
    ) -> OperationResult<Self> {
        Self::of_scan(gate, caller, Scan::of(gate, query), paging).await
    }

    pub async fn of_scan(
        gate: &'a Rc<Gate>,
        caller: &'a Rc<Caller>,
        mut scan: Scan<'a>,
        paging: Paging,
    ) -> OperationResult<Self> {
        let extent = gate.read(caller, |_, tx| Ok(Extent::of(tx)?)).await?;
        scan.keep_within(&[0..=extent.last_seq]);
        paging.cursor.into_iter().for_each(|seq| scan.pass(seq));
        Ok(Self {
            gate,
            caller,
            extent,
            scan,
            found: VecDeque::new(),
            limit: paging.limit(),
            max_bytes: PAGE_BYTES,
            items: Vec::new(),
            bytes: 0,
            last_seq: 0,
            has_more: false,
            bytes_read: 0,
            passed_over: 0,
            bytes_passed_over: 0,
            entries_in_turn: 0,
            bytes_in_turn: 0,
        })
    }

    /// Leaves out every row that is in none of these spans of seqs.
    pub fn keep_within(&mut self, spans: &[RangeInclusive<u64>]) {
        self.scan.keep_within(spans);
    }

    /// Returns the next row, or `None` if there is none or the page is full. Call `add` for each.
    pub async fn next(&mut self) -> OperationResult<Option<Row>> {
        if self.found.is_empty() {
            // One row more than fits shows whether the page is the last.
            let room = (self.limit - self.items.len() + self.passed_over).min(PAGE_ENTRIES);
            self.found = self.scan.rows(room + 1).await?.into();
        }
        let Some(row) = self.found.pop_front() else {
            return Ok(None);
        };
        self.has_more = self.items.len() == self.limit
            || self.bytes > self.max_bytes
            || self.passed_over == MOST_PASSED_OVER
            || self.bytes_passed_over > MOST_BYTES_PASSED_OVER;
        if self.has_more {
            return Ok(None);
        }
        let most_entries = match self.gate.journal.has_store() {
            true => ENTRIES_IN_A_TURN,
            false => MEMORY_ENTRIES_IN_A_TURN,
        };
        if self.entries_in_turn == most_entries || self.bytes_in_turn > BYTES_IN_A_TURN {
            self.entries_in_turn = 0;
            self.bytes_in_turn = 0;
            self.gate.host.next_turn().await;
            self.gate.require_not_closed()?;
        }
        self.entries_in_turn += 1;
        self.last_seq = row.seq();
        Ok(Some(row))
    }

    /// Returns these events, but for those that are pruned.
    pub async fn events(&mut self, seqs: &[u64]) -> Result<Vec<StoredEvent>> {
        let journal = &self.gate.journal;
        let events = match journal.events(seqs).await {
            Err(error) if error.code() == Some(ErrorCode::EventArchived) => {
                let mut kept = Vec::new();
                for seq in seqs {
                    kept.extend(journal.event_if_kept(*seq).await?);
                }
                kept
            }
            events => events?,
        };
        self.bytes_read += stored_bytes(&events);
        Ok(events)
    }

    /// Checks a row against its events. Returns `None` if it has been pruned meanwhile.
    pub async fn entry(&mut self, row: Row) -> Result<Option<Entry>> {
        let events = self.events(&Entry::named_by(&row)).await?;
        Entry::checked(row, events.into_iter().map(Rc::new).collect())
    }

    /// Loads the events of an entry and finishes it. Returns `None` if one of them is pruned.
    pub async fn finish(&mut self, partial: PartialEntry) -> Result<Option<Json>> {
        let events = self.events(&partial.events).await?;
        match events.len() == partial.events.len() {
            true => (partial.finish)(self.gate, &events),
            false => Ok(None),
        }
    }

    /// Takes the entry for the last row, or `None` if its events show that it is not wanted.
    pub fn add(&mut self, item: Option<Json>) -> Result<()> {
        let bytes_read = std::mem::take(&mut self.bytes_read);
        self.bytes_in_turn += bytes_read;
        let Some(item) = item else {
            self.passed_over += 1;
            self.bytes_passed_over += bytes_read;
            return self.gate.charge_scan(self.caller, bytes_read);
        };
        self.bytes += item.as_str().len();
        self.items.push(item);
        Ok(())
    }

    /// Makes the page of a list of events. `show` is given each, and fails for one that does not
    /// belong in the list.
    pub async fn page_of_events(
        mut self,
        mut show: impl FnMut(&StoredEvent) -> Result<Json>,
    ) -> OperationResult<HistoryPage<Json>> {
        while let Some(link) = self.next().await? {
            let event = self.events(&[link.seq()]).await?.pop();
            self.add(event.as_ref().map(&mut show).transpose()?)?;
        }
        Ok(self.page())
    }

    pub fn page(self) -> HistoryPage<Json> {
        HistoryPage {
            items: self.items,
            next: self.has_more.then(|| self.last_seq.to_string()),
            pruned_before: self.extent.pruned_before.map(iso),
        }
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
