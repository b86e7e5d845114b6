//! The committed events that decisions read, such as the one that holds a session's context.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::stored::corrupt;
use super::{Journal, StoredEvent};
use crate::audit::Origin;
use crate::error::Result;

const CACHE_BYTES: usize = 8 << 20;

/// `None` stands for an event that a rollover has dropped.
type Cached = Option<Rc<StoredEvent>>;

#[derive(Default)]
pub(super) struct EventCache {
    by_seq: RefCell<BTreeMap<u64, Cached>>,
    bytes: Cell<usize>,
}

impl EventCache {
    fn keep(&self, seq: u64, event: Cached) -> Cached {
        let bytes = size_of::<(u64, Cached)>() + event.as_ref().map_or(0, |event| event.bytes());
        self.bytes.set(self.bytes.get() + bytes);
        self.by_seq.borrow_mut().insert(seq, event.clone());
        event
    }

    /// For an event whose row is about to be overwritten or deleted.
    pub fn evict(&self, seq: u64) {
        self.by_seq.borrow_mut().remove(&seq);
    }

    /// It is called only between operations, so that one which runs again finds every event that it asked for.
    pub fn trim(&self) {
        if self.bytes.get() > CACHE_BYTES {
            self.by_seq.take();
            self.bytes.set(0);
        }
    }
}

impl Journal {
    /// Returns `None` for an event that a rollover has dropped. Like the read of a page, this fails if the
    /// store does not answer at once, and the step that asked is then run again.
    pub(super) fn cached_event(&self, origin: &Origin, seq: u64) -> Result<Cached> {
        if let Some(cached) = self.event_cache.by_seq.borrow().get(&seq) {
            return Ok(cached.clone());
        }
        let seal_keys = self.seal_keys(origin, seq)?;
        let is_archived = seq <= origin.archived_through();
        let cache = self.event_cache.clone();
        self.loads.attempt(|| {
            let rows = self.event_rows(&[seq]);
            Box::pin(async move {
                let event = match rows.await?.pop().filter(|row| row.seq == seq) {
                    Some(row) => Some(Rc::new(StoredEvent::verified(row, seal_keys)?)),
                    None if is_archived => None,
                    None => return Err(corrupt(seq, "is missing")),
                };
                Ok(cache.keep(seq, event))
            })
        })
    }
}
