//! A Durable Object takes no row of over 2 MB. There a long text is kept in parts, and its cell
//! says so.

use super::sql::Sql;
use super::{Batch, EventRow};
use crate::error::Result;

/// An event's row has two texts of up to this size and a few short ones, so it stays under 2 MB.
const PART_BYTES: usize = 900_000;
/// Marks a cell whose text is kept in parts. No event, private row or page has this text.
const IN_PARTS: &str = "in parts";

pub(super) const TABLE: &str = "CREATE TABLE IF NOT EXISTS governed_parts (kind TEXT, owner TEXT, \
    place INTEGER, part TEXT NOT NULL, PRIMARY KEY (kind, owner, place))";
const ADD: &str = "REPLACE INTO governed_parts (kind, owner, place, part) VALUES (?, ?, ?, ?)";
const READ: &str = "SELECT part FROM governed_parts WHERE kind = ? AND owner = ? ORDER BY place";
const REMOVE_PRIVATE: &str = "DELETE FROM governed_parts WHERE kind = 'private' AND owner = ?";
const REMOVE_EVENT: &str =
    "DELETE FROM governed_parts WHERE kind IN ('event', 'private') AND owner = ?";
/// The state and the snapshot share the parts of a page that both have.
const REMOVE_UNUSED_PAGES: &str = "DELETE FROM governed_parts WHERE kind = 'page' \
    AND NOT EXISTS (SELECT 1 FROM governed_pages WHERE hash = owner) \
    AND NOT EXISTS (SELECT 1 FROM governed_snapshot WHERE hash = owner)";

/// Cuts a text into parts of at most `PART_BYTES`, never inside a character.
fn cut(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let part;
        (part, text) = (1..=text.len().min(PART_BYTES))
            .rev()
            .find_map(|end| text.split_at_checked(end))?;
        Some(part)
    })
}

fn split(sql: &dyn Sql, kind: &str, owner: &dyn ToString, cell: &mut String) -> Result<()> {
    if cell.len() > PART_BYTES {
        let text = std::mem::replace(cell, IN_PARTS.into());
        for (place, part) in cut(&text).enumerate() {
            sql.run(ADD, &[kind, &owner.to_string(), &place.to_string(), part])?;
        }
    }
    Ok(())
}

/// Whoever reads the text checks it against its hash, which shows a part that is changed or
/// missing.
fn join(sql: &dyn Sql, kind: &str, owner: &dyn ToString, cell: &mut String) -> Result<()> {
    if cell == IN_PARTS {
        *cell = sql.query(READ, &[kind, &owner.to_string()])?.concat();
    }
    Ok(())
}

/// Moves the batch's long texts into parts, calls `write` with what is left, and deletes the parts
/// that the batch leaves unused.
pub(super) fn write(
    sql: &dyn Sql,
    batch: &mut Batch,
    write: &dyn Fn(&Batch) -> Result<()>,
) -> Result<()> {
    for row in &mut batch.events {
        split(sql, "event", &row.seq, &mut row.event)?;
        split(sql, "private", &row.seq, &mut row.private)?;
    }
    for row in &mut batch.overwrites {
        sql.run(REMOVE_PRIVATE, &[&row.seq.to_string()])?;
        split(sql, "private", &row.seq, &mut row.private)?;
    }
    for page in batch
        .checkpoint
        .iter_mut()
        .flat_map(|checkpoint| &mut checkpoint.added)
    {
        split(sql, "page", &page.hash, &mut page.text)?;
    }
    write(batch)?;
    batch
        .dropped
        .iter()
        .try_for_each(|seq| sql.run(REMOVE_EVENT, &[&seq.to_string()]))?;
    batch
        .checkpoint
        .iter()
        .try_for_each(|_| sql.run(REMOVE_UNUSED_PAGES, &[]))
}

pub(super) fn join_event(sql: &dyn Sql, row: &mut EventRow) -> Result<()> {
    join(sql, "event", &row.seq, &mut row.event)?;
    join(sql, "private", &row.seq, &mut row.private)
}

pub(super) fn join_page(sql: &dyn Sql, hash: &str, text: &mut String) -> Result<()> {
    join(sql, "page", &hash, text)
}
