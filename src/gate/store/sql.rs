//! Events in SQLite. `docs/store.md` describes the format.

use super::{Row, Store};
use crate::error::{Error, ErrorCode, Result, excerpt};

const FORMAT_VERSION: &str = "1";

const META_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS governed_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)";
const EVENTS_TABLE: &str = "CREATE TABLE IF NOT EXISTS governed_events (seq INTEGER PRIMARY KEY, \
    session_id TEXT NOT NULL, event TEXT NOT NULL, private TEXT NOT NULL, seal TEXT NOT NULL)";
const SESSION_INDEX: &str =
    "CREATE INDEX IF NOT EXISTS governed_events_by_session ON governed_events (session_id)";

/// A connection. Every value crosses as text, and a result is its rows' columns, one after another.
pub trait Sql {
    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    fn run(&self, statement: &str, values: &[&str]) -> Result<()>;
    fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<String>>;
}

pub struct SqlStore(pub Box<dyn Sql>);

impl SqlStore {
    fn meta(&self, key: &str) -> Result<Option<String>> {
        Ok(self.0.query("SELECT value FROM governed_meta WHERE key = ?", &[key])?.pop())
    }

    fn set_meta(&self, key: &str, value: &str) -> Result<()> {
        self.0.run("INSERT OR REPLACE INTO governed_meta (key, value) VALUES (?, ?)", &[key, value])
    }
}

impl Store for SqlStore {
    fn prepare(&self) -> Result<()> {
        self.0.transaction(&mut || {
            self.0.run(META_TABLE, &[])?;
            match self.meta("format_version")?.as_deref() {
                Some(FORMAT_VERSION) => {}
                None => self.set_meta("format_version", FORMAT_VERSION)?,
                Some(other) => {
                    let found = excerpt(other, 20);
                    let message = format!(
                        "the store has format {found}, but this release reads {FORMAT_VERSION}; upgrade it"
                    );
                    return Err(Error::new(ErrorCode::StoreVersion, message));
                }
            }
            self.0.run(EVENTS_TABLE, &[])?;
            self.0.run(SESSION_INDEX, &[])
        })
    }

    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.0.transaction(work)
    }

    fn append(&self, row: &Row) -> Result<()> {
        let seq = row.seq.to_string();
        let values = [&seq, &row.session_id, &row.event, &row.private, &row.seal].map(String::as_str);
        self.0.run(
            "INSERT INTO governed_events (seq, session_id, event, private, seal) VALUES (?, ?, ?, ?, ?)",
            &values,
        )
    }

    fn last_seq(&self) -> Result<u64> {
        let last = self.0.query("SELECT seq FROM governed_events ORDER BY seq DESC LIMIT 1", &[])?;
        Ok(last.first().and_then(|seq| seq.parse().ok()).unwrap_or(0))
    }

    fn rows(&self, after: u64, session_id: &str, limit: usize) -> Result<Vec<Row>> {
        let (after, limit) = (after.to_string(), limit.to_string());
        let select = |filter: &str, values: &[&str]| {
            let columns = "SELECT seq, session_id, event, private, seal FROM governed_events";
            self.0.query(
                &format!("{columns} WHERE {filter}seq > CAST(? AS INTEGER) ORDER BY seq LIMIT ?"),
                values,
            )
        };
        let mut cells = match session_id {
            "" => select("", &[&after, &limit])?,
            _ => select("session_id = ? AND ", &[session_id, &after, &limit])?,
        }
        .into_iter();
        let next_row = || {
            let seq = cells.next()?.parse().unwrap_or(0);
            Some(Row {
                seq,
                session_id: cells.next()?,
                event: cells.next()?,
                private: cells.next()?,
                seal: cells.next()?,
            })
        };
        Ok(std::iter::from_fn(next_row).collect())
    }

    fn head(&self) -> Result<Option<String>> {
        self.meta("head")
    }

    fn set_head(&self, head: &str) -> Result<()> {
        self.set_meta("head", head)
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_full(&self) -> bool {
        false
    }
}
