//! A store that answers late and that fails: when reading, when committing, and after it has committed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use governed_tools::error::{Error, ErrorCode, Result};
use governed_tools::gate::history::{MemoryHistory, Query, Row};
use governed_tools::gate::store::{
    Batch, EventRow, Pace, PageTable, Position, SnapshotStep, Store, StoreFuture,
};

use crate::world::World;

#[derive(Default)]
struct Tables {
    events: BTreeMap<u64, EventRow>,
    head: String,
    history: MemoryHistory,
    pages: HashMap<String, String>,
    snapshot: HashMap<String, String>,
    /// Whether the process that took the lock is alive. A dead one's lock is free.
    locked_by: Option<Rc<Cell<bool>>>,
}

impl Tables {
    fn last_seq(&self) -> u64 {
        self.events.keys().next_back().copied().unwrap_or(0)
    }
}

pub struct Disk {
    world: Rc<World>,
    tables: RefCell<Tables>,
    /// A request, and then its answer, each take less than this.
    delay_ms: u64,
    /// The commits that held events of more than one operation.
    pub grouped_commits: Cell<usize>,
}

/// One process's way to the disk.
#[derive(Clone)]
struct DiskConnection {
    disk: Rc<Disk>,
    is_alive: Rc<Cell<bool>>,
}

impl Disk {
    pub fn new(world: &Rc<World>, delay_ms: u64) -> Rc<Self> {
        Rc::new(Self {
            world: world.clone(),
            tables: RefCell::default(),
            delay_ms,
            grouped_commits: 0.into(),
        })
    }

    pub fn connect(self: &Rc<Self>, is_alive: &Rc<Cell<bool>>) -> Rc<dyn Store> {
        Rc::new(DiskConnection {
            disk: self.clone(),
            is_alive: is_alive.clone(),
        })
    }

    /// Makes the next gate that opens the store rebuild its state from the events.
    pub fn drop_pages(&self) {
        self.tables.borrow_mut().pages.clear();
    }

    fn luck(&self) -> Result<()> {
        let fails = self.world.fails() && self.world.below(12) == 0;
        if fails {
            Err(Error::new(ErrorCode::StoreFailed, "disk I/O error"))
        } else {
            Ok(())
        }
    }
}

impl DiskConnection {
    fn later<T: 'static>(
        &self,
        work: impl FnOnce(&Self, &mut Tables) -> Result<T> + 'static,
    ) -> StoreFuture<T> {
        let connection = self.clone();
        Box::pin(async move {
            let disk = &connection.disk;
            disk.world.pause(disk.delay_ms).await;
            let result = work(&connection, &mut disk.tables.borrow_mut());
            disk.world.pause(disk.delay_ms).await;
            result
        })
    }

    fn end_transaction(&self, tables: &mut Tables) {
        let holder = tables.locked_by.take();
        assert!(
            holder.is_some_and(|holder| Rc::ptr_eq(&holder, &self.is_alive)),
            "the lock was not held"
        );
    }

    fn write(&self, tables: &mut Tables, batch: Batch) {
        let is_decision = |row: &&EventRow| {
            row.event.contains("proxy.check") || row.event.contains("payment.decided")
        };
        let is_grouped = batch.events.iter().filter(is_decision).count() > 1;
        self.disk
            .grouped_commits
            .set(self.disk.grouped_commits.get() + usize::from(is_grouped));
        for row in batch.events {
            assert_eq!(row.seq, tables.last_seq() + 1, "the chain forks");
            tables.events.insert(row.seq, row);
        }
        for overwrite in batch.overwrites {
            if let Some(row) = tables.events.get_mut(&overwrite.seq) {
                row.private = overwrite.private;
                row.seal = overwrite.seal;
            }
        }
        for seq in batch.dropped {
            tables.events.remove(&seq);
        }
        for hash in batch.copied_to_snapshot {
            if let Some(page) = tables.pages.get(&hash) {
                tables.snapshot.insert(hash, page.clone());
            }
        }
        for hash in batch.removed_from_snapshot {
            tables.snapshot.remove(&hash);
        }
        tables.history.write(&batch.history);
        let Some(checkpoint) = batch.checkpoint else {
            return;
        };
        match checkpoint.removed {
            Some(hashes) => hashes.iter().for_each(|hash| _ = tables.pages.remove(hash)),
            None => tables.pages.clear(),
        }
        tables.pages.extend(
            checkpoint
                .added
                .into_iter()
                .map(|page| (page.hash, page.text)),
        );
        match checkpoint.snapshot {
            Some(SnapshotStep::Take) => tables.snapshot.extend(tables.pages.clone()),
            Some(SnapshotStep::Restore) => tables.pages.extend(tables.snapshot.clone()),
            None => {}
        }
        tables.head = checkpoint.head;
    }
}

impl Store for DiskConnection {
    fn lock(&self, _: Pace) -> StoreFuture<bool> {
        self.later(|connection, tables| {
            connection.disk.luck()?;
            let is_free = tables
                .locked_by
                .as_ref()
                .is_none_or(|is_alive| !is_alive.get());
            if is_free {
                tables.locked_by = Some(connection.is_alive.clone());
            }
            Ok(is_free)
        })
    }

    fn unlock(&self) -> StoreFuture<()> {
        self.later(|connection, tables| {
            connection.end_transaction(tables);
            Ok(())
        })
    }

    fn prepare(&self) -> StoreFuture<bool> {
        self.later(|connection, tables| {
            connection.end_transaction(tables);
            connection.disk.luck().map(|()| !tables.pages.is_empty())
        })
    }

    fn commit(&self, batch: Batch) -> StoreFuture<()> {
        self.later(|connection, tables| {
            connection.end_transaction(tables);
            connection.disk.luck()?;
            connection.write(tables, batch);
            connection.disk.luck()
        })
    }

    fn position(&self) -> StoreFuture<Position> {
        self.later(|connection, tables| {
            let last_seal = tables
                .events
                .values()
                .next_back()
                .map(|row| row.seal.clone())
                .unwrap_or_default();
            let position = Position {
                last_seq: tables.last_seq(),
                last_seal,
                head: tables.head.clone(),
            };
            connection.disk.luck().map(|()| position)
        })
    }

    fn events(&self, seqs: &[u64]) -> StoreFuture<Vec<EventRow>> {
        let seqs = seqs.to_vec();
        self.later(move |connection, tables| {
            let rows = seqs
                .iter()
                .filter_map(|seq| tables.events.get(seq).cloned());
            connection.disk.luck().map(|()| rows.collect())
        })
    }

    fn events_after(&self, seq: u64, count: usize) -> StoreFuture<Vec<EventRow>> {
        self.later(move |connection, tables| {
            let rows = tables
                .events
                .range(seq + 1..)
                .take(count)
                .map(|(_, row)| row.clone());
            connection.disk.luck().map(|()| rows.collect())
        })
    }

    fn history(&self, query: &Query) -> StoreFuture<Vec<Row>> {
        let query = query.clone();
        self.later(move |connection, tables| {
            connection.disk.luck().map(|()| tables.history.rows(&query))
        })
    }

    fn history_seqs(&self, query: &Query) -> StoreFuture<Vec<u64>> {
        let query = query.clone();
        self.later(move |connection, tables| {
            connection.disk.luck().map(|()| tables.history.seqs(&query))
        })
    }

    fn page(&self, hash: &str) -> StoreFuture<Option<String>> {
        let hash = hash.to_owned();
        self.later(move |connection, tables| {
            connection
                .disk
                .luck()
                .map(|()| tables.pages.get(&hash).cloned())
        })
    }

    fn page_hashes(&self, table: PageTable, after: &str, count: usize) -> StoreFuture<Vec<String>> {
        let after = after.to_owned();
        self.later(move |connection, tables| {
            let pages = match table {
                PageTable::State => &tables.pages,
                PageTable::Snapshot => &tables.snapshot,
            };
            let mut hashes = Vec::from_iter(pages.keys().filter(|hash| **hash > after).cloned());
            hashes.sort();
            hashes.truncate(count);
            connection.disk.luck().map(|()| hashes)
        })
    }

    fn snapshot_page(&self, hash: &str) -> StoreFuture<Option<String>> {
        let hash = hash.to_owned();
        self.later(move |connection, tables| {
            connection
                .disk
                .luck()
                .map(|()| tables.snapshot.get(&hash).cloned())
        })
    }
}
