//! Converts the rows of a snapshot that an earlier format wrote.
//!
//! A store of an earlier format is migrated by replaying its events. A rollover has dropped the
//! events before its snapshot, so those rows are converted first. The result then takes the
//! snapshot's place, since the old rows hold digests of arguments that have no salt.
//!
//! The new state begins as a copy of the snapshot. The rows of every kind that has a conversion are
//! removed from it. Then each conversion, in the order of the list, is given each old row of its
//! kind.

mod actions;
mod configured;
mod payments;
mod sessions;
mod timed;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::State;
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::rows::{Place, Rows, unreadable_state};
use crate::json::from_json;

/// A store that was interrupted holds a position in this list, so a change to it needs a new
/// format.
const FROM_FORMAT_2: &[&[Conversion]] = &[
    sessions::CONVERSIONS,
    timed::CONVERSIONS,
    actions::CONVERSIONS,
    payments::CONVERSIONS,
    configured::CONVERSIONS,
];

/// What becomes of the old rows of one kind. The rows of a kind with no conversion stay as they
/// are.
pub(super) struct Conversion {
    /// The kind's number in the old format.
    pub kind: u8,
    /// Writes what takes the place of the old row at this place, which may be rows of any kind, or
    /// none. It is run again if a page or an event had to be waited for.
    pub convert: fn(&State, &Snapshot, Place) -> Result<()>,
}

impl Conversion {
    const fn dropping(kind: u8) -> Self {
        Self {
            kind,
            convert: |_, _, _| Ok(()),
        }
    }
}

/// The state as the earlier format had it. Conversions never change it.
pub struct Snapshot<'a> {
    pub rows: &'a Rows,
    /// Returns the event with this seq, unless the rollover has dropped it.
    pub event: &'a dyn Fn(u64) -> Result<Option<Event>>,
    /// Returns what stands in for the secret of the session with this id.
    pub secret: &'a dyn Fn(&str) -> String,
}

impl Snapshot<'_> {
    /// Reads an old row. `T` may leave out members that it does not need.
    pub(super) fn get<T: DeserializeOwned>(&self, kind: u8, place: Place) -> Result<Option<T>> {
        let Some(text) = self.rows.stored_text(kind, place)? else {
            return Ok(None);
        };
        from_json(&text)
            .map(Some)
            .map_err(|_| unreadable_state("has an unreadable row in its snapshot"))
    }

    pub(super) fn require<T: DeserializeOwned>(&self, kind: u8, place: Place) -> Result<T> {
        self.get(kind, place)?
            .ok_or_else(|| unreadable_state("lacks a row in its snapshot"))
    }

    pub(super) fn event(&self, seq: u64) -> Result<Option<Event>> {
        (self.event)(seq)
    }
}

/// How far the conversion has got. The signed head holds it, so the next process can go on from
/// there.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ConversionCursor {
    /// This is `false` while the old rows are still being removed.
    is_writing: bool,
    conversion: usize,
    /// The last row of that conversion's kind that is done.
    after: Option<Place>,
}

impl State {
    /// Does the work for one row. Returns `None` once no work is left.
    pub fn convert_next(
        &mut self,
        snapshot: &Snapshot,
        cursor: ConversionCursor,
    ) -> Result<Option<ConversionCursor>> {
        let Some(conversion) = FROM_FORMAT_2
            .iter()
            .copied()
            .flatten()
            .nth(cursor.conversion)
        else {
            return Ok((!cursor.is_writing).then_some(ConversionCursor {
                is_writing: true,
                ..Default::default()
            }));
        };
        let Some(place) = snapshot
            .rows
            .stored_place_after(conversion.kind, cursor.after)?
        else {
            return Ok(Some(ConversionCursor {
                conversion: cursor.conversion + 1,
                after: None,
                ..cursor
            }));
        };
        if cursor.is_writing {
            self.update_registry()?;
            (conversion.convert)(self, snapshot, place)?;
        } else {
            self.rows.remove_of_kind(conversion.kind, place);
        }
        Ok(Some(ConversionCursor {
            after: Some(place),
            ..cursor
        }))
    }
}
