//! What a SQLite file needs that a Durable Object does not: its settings, and the care of its
//! write-ahead log.
//!
//! Before 3.51.3 a checkpoint can lose commits and corrupt the file, if another process starts the
//! log afresh while it begins: see "The WAL-Reset Bug" in SQLite's `wal.html`. Even `TRUNCATE` can,
//! since it goes on without the writer's lock when that is taken. A reader rules the race out.
//! Either it reads from the log, which then cannot start afresh, or from the file alone, into which
//! nothing can then be copied. So on those releases our commits make no checkpoint of their own,
//! and we hold a reader around each one that we make.

use std::cell::Cell;

use super::sql::Sql;
use super::{Batch, Pace, Scrub};
use crate::error::Result;

/// Either of these is about the 4 MB at which SQLite would make a checkpoint. Events are counted by
/// their seq, so that processes which each write only a few still take their turn.
const EVENTS_IN_THE_LOG: u64 = 256;
/// A commit rewrites a page of each table and index that it touches, however few events it has. So
/// fewer events fill the log if they come only a few at a time.
const LONE_EVENTS_IN_THE_LOG: u64 = 64;
const FEW_EVENTS: usize = 4;
const BYTES_IN_THE_LOG: usize = 2 << 20;

/// The note is committed with the erasure, so it outlasts the process. Its value tells one erasure
/// from the next.
const NOTE_SCRUB: &str =
    "REPLACE INTO governed_meta (key, value) VALUES ('scrub', hex(randomblob(8)))";
const READ_NOTE: &str = "SELECT value FROM governed_meta WHERE key = 'scrub'";
const DELETE_NOTE: &str = "DELETE FROM governed_meta WHERE key = 'scrub' AND value = ?";

const READER: &str = "governed_reader";

#[derive(Default)]
pub struct SqliteFile {
    has_reset_bug: Cell<Option<bool>>,
    bytes_since_checkpoint: Cell<usize>,
}

fn has_reset_bug(version: &str) -> bool {
    let numbers: Vec<u32> = version
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect();
    match *numbers {
        [3, 44, patch, ..] => patch < 6,
        [3, 50, patch, ..] => patch < 7,
        _ => numbers < vec![3, 51, 3],
    }
}

/// Runs a query, and returns the first cell of its answer.
fn ask(sql: &dyn Sql, statement: &str) -> Result<String> {
    Ok(sql
        .query(statement, &[])?
        .into_iter()
        .next()
        .unwrap_or_default())
}

/// Turns a setting off, and returns a function that puts it back, since the connection is the
/// program's.
fn turn_off<'a>(sql: &'a dyn Sql, setting: &'a str) -> Result<impl FnOnce() + 'a> {
    let before = ask(sql, &format!("PRAGMA {setting}"))?;
    ask(sql, &format!("PRAGMA {setting} = 0"))?;
    Ok(move || _ = ask(sql, &format!("PRAGMA {setting} = {before}")))
}

/// Runs `work` while a reader has `file` open. To SQLite's locks an attached file is another
/// connection.
fn while_reading<T>(sql: &dyn Sql, file: &str, work: &dyn Fn() -> Result<T>) -> Result<T> {
    let detach = || {
        let is_attached = sql
            .query("PRAGMA database_list", &[])?
            .iter()
            .any(|cell| cell == READER);
        if is_attached {
            sql.run(&format!("DETACH {READER}"), &[])
        } else {
            Ok(())
        }
    };
    detach()?;
    sql.run("BEGIN", &[])?;
    let outcome = sql
        .run(&format!("ATTACH ? AS {READER}"), &[file])
        .and_then(|()| {
            ask(
                sql,
                &format!("SELECT 1 FROM {READER}.sqlite_master LIMIT 1"),
            )
        })
        .and_then(|_| work());
    let ended = sql.run("ROLLBACK", &[]);
    detach().and(ended).and(outcome)
}

impl SqliteFile {
    /// Applies the file's settings. It must not be called in a transaction.
    pub(super) fn configure(sql: &dyn Sql) -> Result<()> {
        // What is erased must not live on in free pages.
        ask(sql, "PRAGMA secure_delete = ON")?;
        // On macOS a plain sync leaves the commit in the disk's cache.
        sql.run("PRAGMA fullfsync = ON", &[])?;
        // better-sqlite3 is built not to sync a commit to the log, so a power cut would undo
        // answered calls.
        let options = sql.query("PRAGMA compile_options", &[])?;
        let is_normal_by_default = options
            .iter()
            .any(|option| option == "DEFAULT_WAL_SYNCHRONOUS=1");
        if is_normal_by_default && matches!(&*ask(sql, "PRAGMA synchronous")?, "1" | "2") {
            sql.run("PRAGMA synchronous = FULL", &[])?;
        }
        Ok(())
    }

    fn has_reset_bug(&self, sql: &dyn Sql) -> Result<bool> {
        if self.has_reset_bug.get().is_none() {
            self.has_reset_bug
                .set(Some(has_reset_bug(&ask(sql, "SELECT sqlite_version()")?)));
        }
        Ok(self.has_reset_bug.get() == Some(true))
    }

    /// Ends the transaction, as [`Sql::finish`] does.
    pub(super) fn finish(
        &self,
        sql: &dyn Sql,
        write: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let mut restore = None;
        let finished = sql.finish(&mut || {
            if self.has_reset_bug(sql)? {
                restore = Some(turn_off(sql, "wal_autocheckpoint")?);
            }
            write()
        });
        restore.into_iter().for_each(|restore| restore());
        finished
    }

    /// Commits the batch that `write` writes.
    pub(super) fn commit(
        &self,
        sql: &dyn Sql,
        batch: &Batch,
        write: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.finish(sql, &mut || {
            write()?;
            if batch.overwrites.is_empty() && batch.dropped.is_empty() {
                Ok(())
            } else {
                sql.run(NOTE_SCRUB, &[])
            }
        })?;
        // The commit stands whatever becomes of this, and a later checkpoint makes up for it.
        _ = self.keep_log_short(sql, batch);
        Ok(())
    }

    fn keep_log_short(&self, sql: &dyn Sql, batch: &Batch) -> Result<()> {
        if !self.has_reset_bug(sql)? {
            return Ok(());
        }
        let bytes = self.bytes_since_checkpoint.get() + batch.bytes();
        let events_in_log = match batch.events.len() {
            0..=FEW_EVENTS => LONE_EVENTS_IN_THE_LOG,
            _ => EVENTS_IN_THE_LOG,
        };
        let is_due = bytes >= BYTES_IN_THE_LOG
            || batch.events.iter().any(|row| row.seq % events_in_log == 0);
        self.bytes_since_checkpoint
            .set(if is_due { 0 } else { bytes });
        // A program that has turned checkpoints off makes them itself, as a replicator does.
        if is_due && ask(sql, "PRAGMA wal_autocheckpoint")? != "0" {
            self.checkpoint(sql, "PASSIVE")?;
        }
        Ok(())
    }

    /// Makes a WAL checkpoint without waiting. Returns `false` if another connection was in the
    /// way.
    fn checkpoint(&self, sql: &dyn Sql, mode: &str) -> Result<bool> {
        let checkpoint = || Ok(ask(sql, &format!("PRAGMA main.wal_checkpoint({mode})"))? == "0");
        let is_exposed = self.has_reset_bug(sql)?
            && ask(sql, "PRAGMA main.journal_mode")? == "wal"
            && ask(sql, "PRAGMA main.locking_mode")? == "normal";
        let guarded = || {
            // Nothing can be detached while the program has a statement running, and a file that
            // stayed attached to itself could not be locked for writing. So that is found out on an
            // empty database.
            while_reading(sql, ":memory:", &|| Ok(()))?;
            let file = ask(
                sql,
                "SELECT file FROM pragma_database_list WHERE name = 'main'",
            )?;
            // Our own reader keeps the log from being emptied. The next one reads from the file,
            // and does not.
            Ok(while_reading(sql, &file, &checkpoint)? || while_reading(sql, &file, &checkpoint)?)
        };
        let restore = turn_off(sql, "busy_timeout")?;
        let outcome = if is_exposed { guarded() } else { checkpoint() };
        restore();
        outcome
    }

    /// Implements [`super::Store::scrub`] for a file.
    pub(super) fn scrub(&self, sql: &dyn Sql) -> Result<Scrub> {
        let Some(note) = sql.query(READ_NOTE, &[])?.pop() else {
            return Ok(Scrub::Done);
        };
        if !self.checkpoint(sql, "TRUNCATE")? || !sql.begin(Pace::Yielding)? {
            return Ok(Scrub::Later);
        }
        // Without WAL, a journal that is kept between commits holds old rows too. This commit
        // empties it.
        let mut restore = None;
        let finished = self.finish(sql, &mut || {
            restore = Some(turn_off(sql, "journal_size_limit")?);
            sql.run(DELETE_NOTE, &[&note])
        });
        restore.into_iter().for_each(|restore| restore());
        finished.map(|()| Scrub::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::has_reset_bug;

    #[test]
    fn only_the_releases_that_sqlite_names_have_the_fix() {
        for version in ["3.44.6", "3.50.7", "3.51.3", "3.52.0", "3.53.1", "4.0.0"] {
            assert!(!has_reset_bug(version), "{version}");
        }
        for version in [
            "3.8.11.1", "3.44.5", "3.45.6", "3.49.9", "3.50.6", "3.51.2", "",
        ] {
            assert!(has_reset_bug(version), "{version}");
        }
    }
}
