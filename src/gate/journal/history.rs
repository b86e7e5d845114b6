//! Keeps history in step with the chain, and reads it.
//!
//! With a store it is written in each commit, and built from the events when a gate opens a store
//! that lacks it. A gate in memory catches up only when somebody asks.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::group::Durable;
use super::{Backing, Journal, Progress, StoredEvent, Tx};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{Event, Header};
use crate::gate::history::{
    Change, Changes, Column, LAST_SEQ, Link, MemoryHistory, Projection, Query, Row, Table,
};
use crate::gate::store::{Batch, MemoryChain, Pace};
use crate::host::Millis;

/// Checks are served between the slices, each of which takes a few milliseconds.
const EVENTS_IN_A_SLICE: u64 = 256;
/// Building a store's history commits its progress after this many reads of about a megabyte.
const READS_IN_A_STEP: usize = 16;

/// This many rows in memory take about a gigabyte.
const MOST_ROWS_IN_MEMORY: u64 = 5 << 20;

/// An answer of the store's, which holds for as long as its chain ends at `last_seq`.
struct Answer {
    query: Query,
    last_seq: u64,
    rows: Vec<Row>,
}

/// What of history is in this process.
#[derive(Default)]
pub(super) struct LocalHistory {
    /// The tables of a gate that has no store, and the seq of the last event that is in them.
    tables: RefCell<MemoryHistory>,
    built_through: Cell<u64>,
    /// About how many rows the events after that one will add.
    rows_to_come: Cell<u64>,
    was_missed: Cell<bool>,
    answers: Rc<RefCell<Vec<Answer>>>,
}

impl LocalHistory {
    /// Call this only between operations, so that one which runs again finds what it asked for.
    pub fn trim(&self) {
        self.answers.take();
    }

    /// Removes the rows of events that a gate in memory drops.
    pub fn forget(&self, seqs: &[u64], now: Millis) {
        let mut changes = Changes::default();
        changes.forget(seqs, now);
        self.tables.borrow_mut().write(&changes);
    }

    /// Catches up for an operation. If that is too much for one turn it fails, and the operation is
    /// run again after `build_history`.
    fn require_whole(&self, events: &MemoryChain) -> Result<()> {
        if !self.was_missed.get() && self.extend(events, EVENTS_IN_A_SLICE)? {
            return Ok(());
        }
        self.was_missed.set(true);
        Err(Error::new(
            ErrorCode::GateBusy,
            "the gate's history is not built yet",
        ))
    }

    /// Whether the tables have no room for more. They are built as soon as they might not fit, while
    /// there is still room for them.
    pub fn is_full(&self, events: &MemoryChain) -> Result<bool> {
        let rows = || self.tables.borrow().row_count() + self.rows_to_come.get();
        if rows() >= MOST_ROWS_IN_MEMORY {
            self.require_whole(events)?;
        }
        Ok(rows() >= MOST_ROWS_IN_MEMORY)
    }

    /// Adds up to `count` events. Returns whether the tables are whole.
    fn extend(&self, events: &MemoryChain, count: u64) -> Result<bool> {
        let mut tables = self.tables.borrow_mut();
        for _ in 0..count {
            let Some(row) = events.rows_after(self.built_through.get(), 1).pop() else {
                self.rows_to_come.set(0);
                return Ok(true);
            };
            let stored = StoredEvent::of_own_row(row)?;
            let projection = Projection::of_stored(&stored)?;
            let mut changes = Changes::default();
            changes.extend(projection.changes);
            for sequel in projection.sequels {
                let approvals = tables.rows(&sequel.query());
                changes.extend(approvals.iter().flat_map(|row| sequel.changes(row)));
            }
            tables.write(&changes);
            self.built_through.set(stored.seq);
        }
        Ok(false)
    }
}

impl Tx<'_> {
    /// Returns rows of history, with what the events that are yet to be committed do to them. Like
    /// a page, they are loaded for the operation if they are not at hand.
    pub fn history(&self, query: &Query) -> Result<Vec<Row>> {
        let mut uncommitted = Changes::default();
        for row in self.added.iter() {
            let changes = match self.journal.has_store() {
                true => row.history.changes.clone(),
                false => Projection::of_stored(&StoredEvent::of_own_row(row.clone())?)?.changes,
            };
            uncommitted.extend(changes.into_iter().filter(|it| it.row.table == query.table));
        }
        let last_seq = self.chain().tip.seq - self.added.len() as u64;
        let committed = self.journal.committed_history(query, last_seq)?;
        Ok(uncommitted.applied_to(query, committed))
    }

    /// Whether the operation has asked for the history of a gate in memory, and that is too far
    /// behind. It is to run again once `build_history` has finished.
    pub fn take_history_miss(&self) -> bool {
        self.journal.local_history.was_missed.take()
    }
}

impl Journal {
    /// Returns what a new event does to a store's history. A gate in memory works that out when it
    /// is asked, and until then only allows for the rows.
    pub(super) fn project(&self, header: &Header, event: &Event) -> Projection {
        if self.has_store() {
            return Projection::of(header, event);
        }
        let rows = Projection::rows_to_allow_for(event);
        self.local_history
            .rows_to_come
            .update(|so_far| so_far + rows);
        Projection::default()
    }

    fn committed_history(&self, query: &Query, last_seq: u64) -> Result<Vec<Row>> {
        let local = &self.local_history;
        let durable = match &self.backing {
            Backing::Store(durable) => durable,
            Backing::Memory { events, .. } => {
                local.require_whole(&events.borrow())?;
                return Ok(local.tables.borrow().rows(query));
            }
        };
        let is_wanted = |answer: &&Answer| answer.last_seq == last_seq && answer.query == *query;
        if let Some(answer) = local.answers.borrow().iter().find(is_wanted) {
            return Ok(answer.rows.clone());
        }
        let answers = local.answers.clone();
        let query = query.clone();
        self.loads.attempt(|| {
            let rows = durable.store.history(&query);
            Box::pin(async move {
                let rows = rows.await?;
                answers.borrow_mut().push(Answer {
                    query,
                    last_seq,
                    rows: rows.clone(),
                });
                Ok(rows)
            })
        })
    }

    /// Returns committed rows of history.
    pub async fn history(&self, query: &Query) -> Result<Vec<Row>> {
        match &self.backing {
            Backing::Store(durable) => durable.store.history(query).await,
            Backing::Memory { .. } => {
                self.build_history(Pace::Yielding).await?;
                Ok(self.local_history.tables.borrow().rows(query))
            }
        }
    }

    /// Returns only the seqs of the query's rows, which costs far less.
    pub async fn history_seqs(&self, query: &Query) -> Result<Vec<u64>> {
        match &self.backing {
            Backing::Store(durable) => durable.store.history_seqs(query).await,
            Backing::Memory { .. } => {
                self.build_history(Pace::Yielding).await?;
                Ok(self.local_history.tables.borrow().seqs(query))
            }
        }
    }

    /// Brings the history of a gate in memory up to the last event.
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
            if self.local_history.extend(&events.borrow(), count)? {
                return Ok(());
            }
            if pace == Pace::Yielding {
                self.host.next_turn().await;
            }
        }
    }

    /// Adds to the batch what its new and its dropped events do to history.
    pub(super) async fn with_history(&self, mut batch: Batch) -> Result<Batch> {
        if !batch.dropped.is_empty() {
            batch.history.forget(&batch.dropped, self.now()?);
        }
        for row in &mut batch.events {
            if row.seq == 1 {
                batch.history.push(Change::add(Link::Built.row(LAST_SEQ)));
            }
            let projection = std::mem::take(&mut row.history);
            self.add_projection(&mut batch.history, projection, LAST_SEQ)
                .await?;
        }
        Ok(batch)
    }

    /// The stored rows count only up to `built_through`.
    async fn add_projection(
        &self,
        changes: &mut Changes,
        projection: Projection,
        built_through: u64,
    ) -> Result<()> {
        changes.extend(projection.changes);
        for sequel in projection.sequels {
            let query = sequel.query();
            let stored = query.clone().within(&(0..=built_through));
            let mut approvals = self.history(&stored).await?;
            let mut opened = changes.opened_approvals();
            opened.retain(|seq| approvals.iter().all(|row| row.seq() != *seq));
            if !opened.is_empty() {
                let opened = Query::among(Table::Approvals, Column::Seq, &opened);
                approvals.extend(self.history(&opened).await?);
            }
            let approvals = changes.applied_to(&query, approvals);
            changes.extend(approvals.iter().flat_map(|row| sequel.changes(row)));
        }
        Ok(())
    }

    async fn built_through(&self) -> Result<u64> {
        let mark = self.history(&Link::Built.query()).await?.pop();
        Ok(mark.as_ref().map_or(0, Row::seq))
    }

    /// Brings the ledger up to the last event, and then history if that is not whole. Each reads
    /// every event at most, so each counts as half of the progress.
    pub(super) async fn catch_up_with_history(
        self: &Rc<Self>,
        durable: &Durable,
        pace: Pace,
        progress: Progress<'_>,
    ) -> Result<()> {
        if self.built_through().await? == LAST_SEQ {
            return self.catch_up_in_steps(durable, pace, progress).await;
        }
        self.catch_up_in_steps(durable, pace, &|done, total| progress(done / 2, total))
            .await?;
        self.restore_history(durable, pace, &|done, total| {
            progress(done.midpoint(total), total)
        })
        .await
    }

    /// Builds a store's history from its events, unless it is whole. Each step is one commit, so
    /// gates that start together share the work, and one that is killed loses one step.
    async fn restore_history(
        &self,
        durable: &Durable,
        pace: Pace,
        progress: Progress<'_>,
    ) -> Result<()> {
        let is_new = self.ledger()?.chain.tip.seq == 0;
        while !is_new && self.built_through().await? != LAST_SEQ {
            self.wait_for_lock(durable, pace).await?;
            let (batch, done) = match self.next_step_of_history(durable).await {
                Ok(step) => step,
                Err(error) => return durable.store.unlock().await.and(Err(error)),
            };
            let total = batch.last_seq;
            durable.store.commit(batch).await?;
            progress(done.min(total), total);
            if pace == Pace::Yielding {
                self.host.next_turn().await;
            }
        }
        Ok(())
    }

    /// Returns the step's batch, and the seq that it reaches.
    async fn next_step_of_history(&self, durable: &Durable) -> Result<(Batch, u64)> {
        let last_seq = durable.store.position().await?.last_seq;
        let from = self.built_through().await?;
        let mut history = Changes::default();
        let mut through = from;
        let mut count = 1;
        for _ in 0..READS_IN_A_STEP {
            if through == LAST_SEQ {
                break;
            }
            let events;
            (events, count) = self.events_between(through, last_seq, count).await?;
            for event in &events {
                self.add_projection(&mut history, Projection::of_stored(event)?, from)
                    .await?;
            }
            through = events.last().map_or(LAST_SEQ, |event| event.seq);
        }
        // Whatever the tables still hold of these events is replaced.
        let stale = Table::ALL.map(|table| Query::of(table).after(from).within(&(0..=through)));
        history.removed.extend(stale);
        history.removed.push(Link::Built.query());
        history.push(Change::add(Link::Built.row(through)));
        let batch = Batch {
            last_seq,
            history,
            ..Batch::default()
        };
        Ok((batch, through))
    }
}
