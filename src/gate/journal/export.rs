//! A bundle, a page of events at a time.

use std::rc::Rc;

use super::stored::corrupt;
use super::{Journal, PAGE};
use crate::calendar::iso;
use crate::error::Result;
use crate::host::Millis;
use crate::json::Json;

/// The chain as it was when the export began; later events are not in it.
pub struct Export {
    journal: Rc<Journal>,
    manifest: Option<Json>,
    sent: u64,
    last: u64,
}

impl Journal {
    pub fn export(self: &Rc<Self>, now: Millis) -> Result<Export> {
        let books = &mut *self.books()?;
        self.catch_up(books)?;
        let manifest = Some(books.chain.manifest(self.key()?, &iso(now)));
        Ok(Export { journal: self.clone(), manifest, sent: 0, last: books.chain.tip.seq })
    }
}

impl Export {
    /// One event a line. Nothing once the bundle is complete.
    pub fn next_chunk(&mut self) -> Result<Option<String>> {
        if self.sent == self.last {
            return Ok(None);
        }
        let rows =
            self.journal.store.rows(self.sent, "", (self.last - self.sent).min(PAGE as u64) as usize)?;
        if rows.is_empty() {
            return Err(corrupt(self.sent + 1, "is missing"));
        }
        let opening = |manifest: Json| ["{\"manifest\":", manifest.as_str(), ",\"events\":[\n"].concat();
        let mut chunk = self.manifest.take().map(opening).unwrap_or_default();
        for row in rows {
            self.sent += 1;
            if row.seq != self.sent {
                return Err(corrupt(self.sent, "is missing"));
            }
            chunk.push_str(&row.event);
            chunk.push_str(if self.sent == self.last { "\n]}\n" } else { ",\n" });
        }
        Ok(Some(chunk))
    }
}
