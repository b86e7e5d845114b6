//! The store on SQLite, in a file or in a Durable Object.

use std::future::ready;

use super::cells;
use super::history_sql::{Bound, Dialect, read_rows, read_seqs};
use super::sqlite_file::SqliteFile;
use super::writes::SET_META;
use super::{
    Batch, EventRow, FORMAT, Pace, PageTable, Position, Scrub, Store, StoreFuture, StoredPage,
    parts,
};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::history::{Query, Row};

const META_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS governed_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)";
const TABLES: [&str; 3] = [
    "CREATE TABLE IF NOT EXISTS governed_events (seq INTEGER PRIMARY KEY, \
     session_id TEXT NOT NULL, event TEXT NOT NULL, private TEXT NOT NULL, seal TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS governed_pages (hash TEXT PRIMARY KEY, page TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS governed_snapshot (hash TEXT PRIMARY KEY, page TEXT NOT NULL)",
];

/// A process of format 1 looks at the format only when it starts. It never moves `last_seq`, and
/// its head has no checkpoint, so these triggers refuse whatever it would still write.
const FROM_FORMAT_1: [&str; 3] = [
    "CREATE TRIGGER IF NOT EXISTS governed_refuse_format_1 BEFORE INSERT ON governed_events \
     WHEN NEW.seq > coalesce((SELECT CAST(value AS INTEGER) FROM governed_meta WHERE key = 'last_seq'), 0) \
     BEGIN SELECT RAISE(ABORT, 'this database now has a later format; stop this process and upgrade it'); END",
    "CREATE TRIGGER IF NOT EXISTS governed_refuse_format_1_head BEFORE INSERT ON governed_meta \
     WHEN NEW.key = 'head' AND instr(NEW.value, 'checkpoint') = 0 \
     BEGIN SELECT RAISE(ABORT, 'this database now has a later format; stop this process and upgrade it'); END",
    "DROP INDEX IF EXISTS governed_events_by_session",
];

const POSITION: &str = "SELECT coalesce(max(seq), 0) AS last_seq, \
    coalesce((SELECT seal FROM governed_events ORDER BY seq DESC LIMIT 1), '') AS last_seal, \
    coalesce((SELECT value FROM governed_meta WHERE key = 'head'), '') AS head FROM governed_events";
const EVENTS_BETWEEN: &str = "SELECT seq, session_id, event, private, seal FROM governed_events \
    WHERE seq BETWEEN CAST(? AS INTEGER) AND CAST(? AS INTEGER) ORDER BY seq";
const EVENTS_AFTER: &str = "SELECT seq, session_id, event, private, seal FROM governed_events \
    WHERE seq > CAST(? AS INTEGER) ORDER BY seq LIMIT CAST(? AS INTEGER)";
/// Every commit begins by writing `last_seq`, so this also stops the gates that are running.
const REFUSE_COMMITS: &str = "CREATE TRIGGER IF NOT EXISTS governed_refuse_moved BEFORE INSERT ON governed_meta \
    WHEN NEW.key = 'last_seq' \
    BEGIN SELECT RAISE(ABORT, 'this chain was moved to PostgreSQL, and decides only there'); END";

/// A connection. Every value crosses as text, and a result is its rows' columns, one after another.
pub trait Sql {
    /// Begins a transaction, as [`Store::lock`] does.
    fn begin(&self, pace: Pace) -> Result<bool>;
    /// Ends the transaction: commits it if `write` succeeds, and otherwise rolls it back.
    fn finish(&self, write: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    fn run(&self, statement: &str, values: &[&str]) -> Result<()>;
    fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<String>>;
}

enum Medium {
    File(SqliteFile),
    DurableObject,
}

pub struct SqlStore {
    sql: Box<dyn Sql>,
    medium: Medium,
}

fn at_once<T: 'static>(result: Result<T>) -> StoreFuture<T> {
    Box::pin(ready(result))
}

impl SqlStore {
    pub fn in_file(sql: Box<dyn Sql>) -> Self {
        Self {
            sql,
            medium: Medium::File(SqliteFile::default()),
        }
    }

    pub fn in_durable_object(sql: Box<dyn Sql>) -> Self {
        Self {
            sql,
            medium: Medium::DurableObject,
        }
    }

    fn finish(&self, write: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        match &self.medium {
            Medium::File(file) => file.finish(&*self.sql, write),
            Medium::DurableObject => self.sql.finish(write),
        }
    }

    fn run_all(&self, statements: &[&str]) -> Result<()> {
        statements
            .iter()
            .try_for_each(|statement| self.sql.run(statement, &[]))
    }

    fn meta(&self, key: &str) -> Result<Option<String>> {
        Ok(self
            .sql
            .query("SELECT value FROM governed_meta WHERE key = ?", &[key])?
            .pop())
    }

    fn make_tables(&self) -> Result<()> {
        self.sql.run(META_TABLE, &[])?;
        let format = self.meta("format_version")?;
        cells::require_known_format(format.as_deref())?;
        if format.is_none() {
            self.sql
                .run(SET_META.sqlite, &["format_version", &FORMAT.to_string()])?;
        }
        if let Medium::DurableObject = self.medium {
            self.sql.run(parts::TABLE, &[])?;
        }
        self.run_all(&TABLES)?;
        let history = Dialect::Sqlite.make_tables();
        history
            .iter()
            .try_for_each(|statement| self.sql.run(statement, &[]))
    }

    fn write(&self, batch: &Batch) -> Result<()> {
        self.sql
            .run(SET_META.sqlite, &["last_seq", &batch.last_seq.to_string()])?;
        let is_first_checkpoint = batch
            .checkpoint
            .as_ref()
            .is_some_and(|it| it.removed.is_none());
        if is_first_checkpoint && self.meta("format_version")?.as_deref() == Some("1") {
            self.run_all(&FROM_FORMAT_1)?;
        }
        for write in batch.writes() {
            let statement = write.statement.sqlite;
            match write.statement.columns {
                0 => self.sql.run(statement, &[])?,
                columns => write
                    .values()
                    .chunks(columns)
                    .try_for_each(|row| self.sql.run(statement, row))?,
            }
        }
        let removals = batch
            .history
            .removed
            .iter()
            .map(|query| Bound::removal(Dialect::Sqlite, query));
        removals
            .chain(batch.history.iter().map(Bound::change_in_sqlite))
            .try_for_each(|bound| self.sql.run(&bound.text, &bound.values()))
    }

    fn ask(&self, bound: &Bound) -> Result<cells::Cells> {
        Ok(self.sql.query(&bound.text, &bound.values())?.into_iter())
    }

    /// Marks the chain as moved. It can then still be read here, but goes on only at `destination`.
    pub(super) fn retire(&self, destination: &str) -> Result<()> {
        let refused = |message| Err(Error::new(ErrorCode::StoreFailed, message));
        if !self.sql.begin(Pace::Blocking)? {
            return refused("another process keeps the source locked".into());
        }
        self.finish(&mut || {
            if let Some(other) = self.meta("moved_to")?.filter(|other| other != destination) {
                return refused(format!(
                    "the chain was moved to {other}; a second copy would fork it"
                ));
            }
            self.sql.run(SET_META.sqlite, &["moved_to", destination])?;
            self.sql.run(REFUSE_COMMITS, &[])
        })
    }

    /// Returns the next batch of the snapshot's pages after this hash.
    pub(super) fn snapshot_after(&self, hash: &str) -> Result<Vec<StoredPage>> {
        let statement =
            "SELECT hash, page FROM governed_snapshot WHERE hash > ? ORDER BY hash LIMIT 256";
        Ok(cells::pages(
            self.sql.query(statement, &[hash])?.into_iter(),
        ))
    }

    fn query_events(&self, statement: &str, values: &[&str]) -> Result<Vec<EventRow>> {
        let mut rows = cells::event_rows(self.sql.query(statement, values)?.into_iter());
        if let Medium::DurableObject = self.medium {
            rows.iter_mut()
                .try_for_each(|row| parts::join_event(&*self.sql, row))?;
        }
        Ok(rows)
    }

    fn read_page(&self, statement: &str, hash: &str) -> Result<Option<String>> {
        let mut page = self.sql.query(statement, &[hash])?.pop();
        if let (Medium::DurableObject, Some(text)) = (&self.medium, &mut page) {
            parts::join_page(&*self.sql, hash, text)?;
        }
        Ok(page)
    }

    /// Makes one query for each run of consecutive seqs.
    fn read_events(&self, seqs: &[u64]) -> Result<Vec<EventRow>> {
        let mut rows = Vec::new();
        for run in seqs.chunk_by(|a, b| a + 1 == *b) {
            let [first, last] = [run.first(), run.last()].map(|seq| seq.unwrap_or(&0).to_string());
            rows.append(&mut self.query_events(EVENTS_BETWEEN, &[&first, &last])?);
        }
        Ok(rows)
    }
}

impl Store for SqlStore {
    fn lock(&self, pace: Pace) -> StoreFuture<bool> {
        at_once(self.sql.begin(pace))
    }

    fn unlock(&self) -> StoreFuture<()> {
        at_once(self.sql.finish(&mut || Ok(())))
    }

    fn prepare(&self) -> StoreFuture<bool> {
        let mut has_pages = false;
        let prepared = self.finish(&mut || {
            self.make_tables()?;
            has_pages = !self
                .sql
                .query("SELECT hash FROM governed_pages LIMIT 1", &[])?
                .is_empty();
            Ok(())
        });
        let configured = prepared.and_then(|()| match self.medium {
            Medium::File(_) => SqliteFile::configure(&*self.sql),
            Medium::DurableObject => Ok(()),
        });
        at_once(configured.map(|()| has_pages))
    }

    fn commit(&self, mut batch: Batch) -> StoreFuture<()> {
        let sql = &*self.sql;
        at_once(match &self.medium {
            Medium::File(file) => file.commit(sql, &batch, &|| self.write(&batch)),
            Medium::DurableObject => {
                sql.finish(&mut || parts::write(sql, &mut batch, &|rest| self.write(rest)))
            }
        })
    }

    fn scrub(&self) -> Result<Scrub> {
        match &self.medium {
            Medium::File(file) => file.scrub(&*self.sql),
            Medium::DurableObject => Ok(Scrub::Done),
        }
    }

    fn position(&self) -> StoreFuture<Position> {
        at_once(
            self.sql
                .query(POSITION, &[])
                .map(|answer| cells::position(&mut answer.into_iter())),
        )
    }

    fn events(&self, seqs: &[u64]) -> StoreFuture<Vec<EventRow>> {
        at_once(self.read_events(seqs))
    }

    fn events_after(&self, seq: u64, count: usize) -> StoreFuture<Vec<EventRow>> {
        at_once(self.query_events(EVENTS_AFTER, &[&seq.to_string(), &count.to_string()]))
    }

    fn history(&self, query: &Query) -> StoreFuture<Vec<Row>> {
        let answer = self.ask(&Bound::rows(Dialect::Sqlite, query));
        at_once(answer.map(|cells| read_rows(query.table, cells)))
    }

    fn history_seqs(&self, query: &Query) -> StoreFuture<Vec<u64>> {
        let answer = self.ask(&Bound::seqs(Dialect::Sqlite, query));
        at_once(answer.map(|cells| read_seqs(query.direction, cells)))
    }

    fn page(&self, hash: &str) -> StoreFuture<Option<String>> {
        at_once(self.read_page("SELECT page FROM governed_pages WHERE hash = ?", hash))
    }

    fn page_hashes(&self, table: PageTable, after: &str, count: usize) -> StoreFuture<Vec<String>> {
        let table = table.name();
        let statement =
            format!("SELECT hash FROM {table} WHERE hash > ? ORDER BY hash LIMIT {count}");
        at_once(self.sql.query(&statement, &[after]))
    }

    fn snapshot_page(&self, hash: &str) -> StoreFuture<Option<String>> {
        at_once(self.read_page("SELECT page FROM governed_snapshot WHERE hash = ?", hash))
    }
}
