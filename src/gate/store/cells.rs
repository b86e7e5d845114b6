//! Reading what a database answers: the columns of its rows, one after another, as text.

use super::{EventRow, Position, StoredPage};
use crate::error::{Error, ErrorCode, Result, excerpt};

pub(super) const FORMAT_VERSION: &str = "2";

pub(super) type Cells = std::vec::IntoIter<String>;

/// From `last_seq, last_seal, head`.
pub(super) fn position(cells: &mut Cells) -> Position {
    let mut next = || cells.next().unwrap_or_default();
    Position { last_seq: next().parse().unwrap_or(0), last_seal: next(), head: next() }
}

/// From `seq, session_id, event, private, seal`.
pub(super) fn event_rows(mut cells: Cells) -> Vec<EventRow> {
    let next_row = || {
        Some(EventRow {
            seq: cells.next()?.parse().unwrap_or(0),
            session_id: cells.next()?,
            event: cells.next()?,
            private: cells.next()?,
            seal: cells.next()?,
        })
    };
    std::iter::from_fn(next_row).collect()
}

/// From `hash, page`.
pub(super) fn pages(mut cells: Cells) -> Vec<StoredPage> {
    std::iter::from_fn(|| Some(StoredPage { hash: cells.next()?, text: cells.next()? })).collect()
}

/// A new store has no format yet.
pub(super) fn require_format(format: Option<&str>) -> Result<()> {
    let Some(other) = format.filter(|format| *format != FORMAT_VERSION) else { return Ok(()) };
    let found = excerpt(other, 20);
    let message =
        format!("the store has format {found}, but this release reads {FORMAT_VERSION}; upgrade it");
    Err(Error::new(ErrorCode::StoreVersion, message))
}
