//! Reads a database's answers, which are the columns of its rows, one after another, as text.

use super::{EventRow, FORMAT, Position, StoredPage};
use crate::error::{Error, ErrorCode, Result, excerpt};

pub(super) type Cells = std::vec::IntoIter<String>;

/// Reads the columns `last_seq, last_seal, head`.
pub(super) fn position(cells: &mut Cells) -> Position {
    let mut next = || cells.next().unwrap_or_default();
    Position {
        last_seq: next().parse().unwrap_or(0),
        last_seal: next(),
        head: next(),
    }
}

/// Reads rows of the columns `seq, session_id, event, private, seal`.
pub(super) fn event_rows(mut cells: Cells) -> Vec<EventRow> {
    let next_row = || {
        Some(EventRow {
            seq: cells.next()?.parse().unwrap_or(0),
            session_id: cells.next()?,
            event: cells.next()?,
            private: cells.next()?,
            seal: cells.next()?,
            ..EventRow::default()
        })
    };
    std::iter::from_fn(next_row).collect()
}

/// Reads rows of the columns `hash, page`.
pub(super) fn pages(mut cells: Cells) -> Vec<StoredPage> {
    std::iter::from_fn(|| {
        Some(StoredPage {
            hash: cells.next()?,
            text: cells.next()?,
        })
    })
    .collect()
}

pub fn later_format(found: &str) -> Error {
    let found = excerpt(found, 20);
    let message =
        format!("the store has format {found}, but this release reads {FORMAT}; upgrade it");
    Error::new(ErrorCode::StoreVersion, message)
}

/// Refuses a format that this release cannot read. `None` passes, since a new store has no format
/// yet.
pub(super) fn require_known_format(format: Option<&str>) -> Result<()> {
    let is_known = |format: &&str| {
        format
            .parse()
            .is_ok_and(|number| (1..=FORMAT).contains(&number))
    };
    format
        .filter(|format| !is_known(format))
        .map_or(Ok(()), |other| Err(later_format(other)))
}
