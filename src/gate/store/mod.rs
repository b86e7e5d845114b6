//! Where a gate keeps its events and the pages of its state. `docs/store.md` describes the format.

mod cells;
mod copy;
mod history_sql;
mod memory;
mod parts;
mod postgres;
mod postgres_rights;
mod sql;
mod sqlite_file;
mod writes;

pub use cells::later_format;
pub use copy::move_chain;
pub use memory::{MemoryChain, grow_heap};
pub use postgres::{ConnectionPool, PostgresStore};
pub use sql::{Sql, SqlStore};

use crate::error::Result;
use crate::gate::history::{Changes, Projection, Query, Row};
use crate::host::LocalFuture;

/// The format that this release writes. It migrates every earlier one.
pub const FORMAT: u32 = 3;

/// A synchronous store returns futures that are ready at once.
pub type StoreFuture<T> = LocalFuture<'static, Result<T>>;

/// An empty string stands for a part that the event does not have.
#[derive(Clone, Default)]
pub struct EventRow {
    pub seq: u64,
    pub session_id: String,
    /// The event as a bundle holds it.
    pub event: String,
    /// What the gate needs but the chain must not show.
    pub private: String,
    pub seal: String,
    /// What a new event does to history. It moves to `Batch::history` before the commit.
    pub history: Projection,
}

impl EventRow {
    /// Returns how many rows to ask for next, so that they take about a megabyte if they are like
    /// these.
    pub fn count_after(rows: &[Self]) -> usize {
        let largest = rows
            .iter()
            .map(|row| row.event.len() + row.private.len())
            .max();
        ((1 << 20) / largest.unwrap_or(0).max(1)).clamp(1, (2 * rows.len()).clamp(1, 256))
    }
}

/// How far the store has got, read at one instant.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Position {
    pub last_seq: u64,
    pub last_seal: String,
    /// The signed head. It is empty until the first commit.
    pub head: String,
}

/// Where the store stands, with such of its latest events as came in the same answer.
#[derive(Default)]
pub struct StoreNews {
    pub position: Position,
    /// These are in order and without gaps. Any others that are needed must be asked for.
    pub events: Vec<EventRow>,
}

#[derive(Clone)]
pub struct StoredPage {
    pub hash: String,
    pub text: String,
}

/// A new signed head, with the pages that differ from the last one's.
pub struct Checkpoint {
    pub head: String,
    /// The hashes of the pages to delete before `added` is written. `None` stands for all pages.
    pub removed: Option<Vec<String>>,
    pub added: Vec<StoredPage>,
    pub snapshot: Option<SnapshotStep>,
}

/// The snapshot is a copy of the pages as of the last rollover, from which the state can be
/// rebuilt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SnapshotStep {
    /// Once the checkpoint's pages are written, the snapshot gets those that it lacks.
    Take,
    /// The snapshot's pages are added to the checkpoint's.
    Restore,
}

#[derive(Clone, Copy)]
pub enum PageTable {
    State,
    Snapshot,
}

impl PageTable {
    fn name(self) -> &'static str {
        match self {
            Self::State => "governed_pages",
            Self::Snapshot => "governed_snapshot",
        }
    }
}

/// A private row that replaces the one which an event has, with the seal that goes with it.
pub struct Overwrite {
    pub seq: u64,
    pub private: String,
    pub seal: String,
}

/// What one transaction writes.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<EventRow>,
    pub overwrites: Vec<Overwrite>,
    /// The hashes of pages of the state, which the snapshot is to have too if they still exist.
    pub copied_to_snapshot: Vec<String>,
    pub removed_from_snapshot: Vec<String>,
    /// The seqs of pruned events to delete.
    pub dropped: Vec<u64>,
    pub history: Changes,
    /// The seq of the chain's last event, once these are added.
    pub last_seq: u64,
    pub checkpoint: Option<Checkpoint>,
}

impl Batch {
    /// Estimates how much text the batch writes.
    fn bytes(&self) -> usize {
        let events = self
            .events
            .iter()
            .map(|row| row.event.len() + row.private.len());
        let overwrites = self.overwrites.iter().map(|row| row.private.len());
        let pages = self
            .checkpoint
            .iter()
            .flat_map(|it| &it.added)
            .map(|page| page.text.len());
        // Each of these rewrites about one page of the database.
        let rows =
            self.dropped.len() + self.copied_to_snapshot.len() + self.removed_from_snapshot.len();
        events.chain(overwrites).chain(pages).sum::<usize>() + rows * 4096
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrub {
    Done,
    /// Another connection is in the way.
    Later,
}

/// Whether long work and waits may hold the thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// The thread is held. This is for synchronous calls such as `createGate`, which only a
    /// synchronous store can serve.
    Blocking,
    /// Other work is served meanwhile.
    Yielding,
}

pub trait Store {
    /// Whether it is a server that replicas share. Such a store cannot serve `Pace::Blocking`.
    fn is_remote(&self) -> bool {
        false
    }
    /// Whether other gates have been writing lately, so that it pays to follow them before taking
    /// the lock.
    fn has_peers(&self) -> bool {
        false
    }
    /// How long `lock` waits before it returns `false`.
    fn lock_attempt_ms(&self) -> u32 {
        0
    }

    /// Begins a transaction that keeps other writers out. Returns `false` if one of them has the
    /// lock and waiting for it would block the thread.
    fn lock(&self, pace: Pace) -> StoreFuture<bool>;
    /// Ends the transaction without writing.
    fn unlock(&self) -> StoreFuture<()>;
    /// Ends the transaction by making or upgrading the tables. Returns whether the store holds any
    /// page.
    fn prepare(&self) -> StoreFuture<bool>;
    /// Ends the transaction, keeping all of the batch or none of it. Even an empty batch must
    /// write, since it is how the gate learns that the store works.
    fn commit(&self, batch: Batch) -> StoreFuture<()>;

    /// Removes, as far as the store can, what its files still hold of rows that any gate has
    /// overwritten or dropped. It never waits, and must not be called in a transaction.
    fn scrub(&self) -> Result<Scrub> {
        Ok(Scrub::Done)
    }

    fn position(&self) -> StoreFuture<Position>;
    /// Returns the store's position. Where asking costs a round trip, this also brings the events
    /// that the gate is likely to lack.
    fn news(&self) -> StoreFuture<StoreNews> {
        let position = self.position();
        Box::pin(async move {
            Ok(StoreNews {
                position: position.await?,
                events: Vec::new(),
            })
        })
    }
    /// Returns those of these events that exist, in the order asked for.
    fn events(&self, seqs: &[u64]) -> StoreFuture<Vec<EventRow>>;
    /// Returns the events from `first` on, usually up to `wanted`. Where asking costs a round trip,
    /// it returns as many up to `last` as fit in one answer.
    fn run_of_events(&self, first: u64, wanted: u64, _last: u64) -> StoreFuture<Vec<EventRow>> {
        self.events(&(first..=wanted).collect::<Vec<_>>())
    }
    /// Returns the next `count` events that exist after this seq. A prune leaves gaps between
    /// them.
    fn events_after(&self, seq: u64, count: usize) -> StoreFuture<Vec<EventRow>>;
    fn history(&self, query: &Query) -> StoreFuture<Vec<Row>>;
    /// Returns only the seqs of the query's rows.
    fn history_seqs(&self, query: &Query) -> StoreFuture<Vec<u64>>;
    fn page(&self, hash: &str) -> StoreFuture<Option<String>>;
    /// Returns the hashes of the table's next `count` pages, in order.
    fn page_hashes(&self, table: PageTable, after: &str, count: usize) -> StoreFuture<Vec<String>>;
    fn snapshot_page(&self, hash: &str) -> StoreFuture<Option<String>>;
}
