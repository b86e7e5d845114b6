//! The store on SQLite, which a Durable Object also is.

use std::future::ready;

use super::{Answer, Batch, Checkpoint, EventRow, Overwrite, Pace, Position, Store};
use crate::error::{Error, ErrorCode, Result, excerpt};

const FORMAT_VERSION: &str = "2";

const META_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS governed_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)";
const TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS governed_events (seq INTEGER PRIMARY KEY, \
     session_id TEXT NOT NULL, event TEXT NOT NULL, private TEXT NOT NULL, seal TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS governed_pages (hash TEXT PRIMARY KEY, page TEXT NOT NULL)",
];

/// A process of format 1 looks at the format only when it starts. It never moves `last_seq`, and its
/// head has no checkpoint, so these triggers refuse whatever it would still write.
const FROM_FORMAT_1: [&str; 3] = [
    "CREATE TRIGGER IF NOT EXISTS governed_refuse_format_1 BEFORE INSERT ON governed_events \
     WHEN NEW.seq > coalesce((SELECT CAST(value AS INTEGER) FROM governed_meta WHERE key = 'last_seq'), 0) \
     BEGIN SELECT RAISE(ABORT, 'this database now has format 2; stop this process and upgrade it'); END",
    "CREATE TRIGGER IF NOT EXISTS governed_refuse_format_1_head BEFORE INSERT ON governed_meta \
     WHEN NEW.key = 'head' AND instr(NEW.value, 'checkpoint') = 0 \
     BEGIN SELECT RAISE(ABORT, 'this database now has format 2; stop this process and upgrade it'); END",
    "DROP INDEX IF EXISTS governed_events_by_session",
];

const POSITION: &str = "SELECT coalesce(max(seq), 0) AS last_seq, \
    coalesce((SELECT seal FROM governed_events ORDER BY seq DESC LIMIT 1), '') AS last_seal, \
    coalesce((SELECT value FROM governed_meta WHERE key = 'head'), '') AS head FROM governed_events";
const EVENTS_BETWEEN: &str = "SELECT seq, session_id, event, private, seal FROM governed_events \
    WHERE seq BETWEEN CAST(? AS INTEGER) AND CAST(? AS INTEGER) ORDER BY seq";
const APPEND: &str =
    "INSERT INTO governed_events (seq, session_id, event, private, seal) VALUES (?, ?, ?, ?, ?)";
const SET_META: &str = "INSERT INTO governed_meta (key, value) VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value";

/// A connection. Every value crosses as text, and a result is its rows' columns, one after another.
pub trait Sql {
    /// As [`Store::lock`].
    fn begin(&self, pace: Pace) -> Result<bool>;
    /// Ends the transaction: commits it if `write` succeeds, and otherwise rolls it back.
    fn finish(&self, write: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    /// As [`Store::scrub`].
    fn scrub(&self) -> Result<()>;
    fn run(&self, statement: &str, values: &[&str]) -> Result<()>;
    fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<String>>;
}

pub struct SqlStore(pub Box<dyn Sql>);

fn at_once<T: 'static>(result: Result<T>) -> Answer<T> {
    Box::pin(ready(result))
}

impl SqlStore {
    fn run_all(&self, statements: &[&str]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.0.run(statement, &[]))
    }

    fn make_tables(&self) -> Result<()> {
        self.0.run(META_TABLE, &[])?;
        let format = self.0.query("SELECT value FROM governed_meta WHERE key = 'format_version'", &[])?.pop();
        let upgrade: &[&str] = match format.as_deref() {
            None | Some(FORMAT_VERSION) => &[],
            Some("1") => &FROM_FORMAT_1,
            Some(other) => {
                let found = excerpt(other, 20);
                let message = format!(
                    "the store has format {found}, but this release reads {FORMAT_VERSION}; upgrade it"
                );
                return Err(Error::new(ErrorCode::StoreVersion, message));
            }
        };
        self.run_all(&TABLES)?;
        self.run_all(upgrade)?;
        self.0.run(SET_META, &["format_version", FORMAT_VERSION])
    }

    fn write(&self, batch: &Batch) -> Result<()> {
        self.0.run(SET_META, &["last_seq", &batch.last_seq.to_string()])?;
        for row in &batch.events {
            self.0
                .run(APPEND, &[&row.seq.to_string(), &row.session_id, &row.event, &row.private, &row.seal])?;
        }
        for Overwrite { seq, private, seal } in &batch.overwrites {
            let statement = "UPDATE governed_events SET private = ?, seal = ? WHERE seq = CAST(? AS INTEGER)";
            self.0.run(statement, &[private, seal, &seq.to_string()])?;
        }
        batch.checkpoint.iter().try_for_each(|checkpoint| self.write_checkpoint(checkpoint))
    }

    fn write_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        if checkpoint.removed.is_none() {
            self.0.run("DELETE FROM governed_pages", &[])?;
        }
        for hash in checkpoint.removed.iter().flatten() {
            self.0.run("DELETE FROM governed_pages WHERE hash = ?", &[hash])?;
        }
        for page in &checkpoint.added {
            self.0
                .run("REPLACE INTO governed_pages (hash, page) VALUES (?, ?)", &[&page.hash, &page.text])?;
        }
        self.0.run(SET_META, &["head", &checkpoint.head])
    }

    /// One query for each run of consecutive seqs.
    fn read_events(&self, seqs: &[u64]) -> Result<Vec<EventRow>> {
        let mut rows = Vec::new();
        for run in seqs.chunk_by(|a, b| a + 1 == *b) {
            let [first, last] = [run.first(), run.last()].map(|seq| seq.unwrap_or(&0).to_string());
            let mut cells = self.0.query(EVENTS_BETWEEN, &[&first, &last])?.into_iter();
            rows.extend(std::iter::from_fn(|| {
                Some(EventRow {
                    seq: cells.next()?.parse().unwrap_or(0),
                    session_id: cells.next()?,
                    event: cells.next()?,
                    private: cells.next()?,
                    seal: cells.next()?,
                })
            }));
        }
        Ok(rows)
    }
}

impl Store for SqlStore {
    fn lock(&self, pace: Pace) -> Answer<bool> {
        at_once(self.0.begin(pace))
    }

    fn unlock(&self) -> Answer<()> {
        at_once(self.0.finish(&mut || Ok(())))
    }

    fn prepare(&self) -> Answer<bool> {
        let mut has_pages = false;
        let prepared = self.0.finish(&mut || {
            self.make_tables()?;
            has_pages = !self.0.query("SELECT hash FROM governed_pages LIMIT 1", &[])?.is_empty();
            Ok(())
        });
        at_once(prepared.map(|()| has_pages))
    }

    fn commit(&self, batch: Batch) -> Answer<()> {
        at_once(self.0.finish(&mut || self.write(&batch)))
    }

    fn scrub(&self) -> Answer<()> {
        at_once(self.0.scrub())
    }

    fn position(&self) -> Answer<Position> {
        at_once(self.0.query(POSITION, &[]).map(|cells| {
            let [last_seq, last_seal, head]: [String; 3] = cells.try_into().unwrap_or_default();
            Position { last_seq: last_seq.parse().unwrap_or(0), last_seal, head }
        }))
    }

    fn events(&self, seqs: &[u64]) -> Answer<Vec<EventRow>> {
        at_once(self.read_events(seqs))
    }

    fn page(&self, hash: &str) -> Answer<Option<String>> {
        at_once(
            self.0
                .query("SELECT page FROM governed_pages WHERE hash = ?", &[hash])
                .map(|mut cells| cells.pop()),
        )
    }
}
