//! The erasures that are begun and not finished. Any gate goes on with one that it finds here.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::sessions::place_of;
use crate::error::Result;
use crate::gate::events::{ErasureBegun, Header};
use crate::gate::rows::{Direction, Place, row_kinds};

#[derive(Clone, Serialize, Deserialize)]
pub struct Erasure {
    /// The id of the event that began it.
    pub id: String,
    pub begun: ErasureBegun,
}

row_kinds! { Erasure: Erasure }

impl State {
    pub fn erasure(&self, id: &str) -> Result<Option<Rc<Erasure>>> {
        self.rows.get(place_of(id))
    }

    /// Returns the unfinished erasures, oldest first.
    pub fn erasures(&self) -> Result<Vec<Rc<Erasure>>> {
        let mut erasures = Vec::new();
        let mut from = 0;
        while let Some((seq, erasure)) = self.rows.seek(Place::at(from), Direction::Up)? {
            erasures.push(erasure);
            from = seq + 1;
        }
        Ok(erasures)
    }

    pub fn is_being_erased(&self, subject_tag: &str) -> Result<bool> {
        let has_tag =
            |erasure: &Rc<Erasure>| erasure.begun.subject_tag.as_deref() == Some(subject_tag);
        Ok(self.erasures()?.iter().any(has_tag))
    }

    pub(super) fn begin_erasure(&self, header: &Header, begun: ErasureBegun) -> Result<()> {
        let id = header.id.into();
        self.rows.put(Place::at(header.seq), Erasure { id, begun });
        self.has_no_new_erasure.set(false);
        Ok(())
    }

    pub(super) fn finish_erasure(&self, header: &Header) -> Result<()> {
        self.rows.remove::<Erasure>(place_of(header.entity_id));
        Ok(())
    }

    /// Returns whether there is an unfinished erasure that this has not told of yet. It reads rows
    /// only after an erasure has begun, or a checkpoint has been taken up.
    pub fn take_news_of_erasure(&self) -> Result<bool> {
        if self.has_no_new_erasure.get() {
            return Ok(false);
        }
        let is_any = !self.erasures()?.is_empty();
        self.has_no_new_erasure.set(true);
        Ok(is_any)
    }
}
