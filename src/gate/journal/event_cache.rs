//! The committed events that decisions read, such as the one that holds a session's context.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::stored::corrupt;
use super::{Journal, StoredEvent};
use crate::audit::Origin;
use crate::error::Result;

const CACHE_BYTES: usize = 8 << 20;

/// `None` stands for an event that a prune has dropped.
type Cached = Option<Rc<StoredEvent>>;

/// How far prunes have got. Any gate on the store may drop events, and the others learn of it
/// only from this.
#[derive(Clone, Copy, PartialEq)]
struct PruneProgress {
    pruned_through: u64,
    /// Whether events may be deleted at any moment, with no event to say which.
    is_dropping: bool,
}

impl PruneProgress {
    fn of(origin: &Origin) -> Self {
        Self {
            pruned_through: origin.pruned_through,
            is_dropping: origin.is_dropping,
        }
    }
}

#[derive(Default)]
pub(super) struct EventCache {
    /// An entry counts only in the stage in which it was read.
    by_seq: RefCell<BTreeMap<u64, (PruneProgress, Cached)>>,
    bytes: Cell<usize>,
    /// Whether the cache holds an event that a prune may be dropping.
    has_unsure_entry: Cell<bool>,
    /// Set when the store lacked an event, as it does once another gate has pruned it.
    pub saw_missing: Cell<bool>,
}

impl EventCache {
    fn get(&self, seq: u64, stage: PruneProgress) -> Option<Cached> {
        let by_seq = self.by_seq.borrow();
        let (read_in, event) = by_seq.get(&seq)?;
        (*read_in == stage).then(|| event.clone())
    }

    fn keep(&self, seq: u64, stage: PruneProgress, event: Cached) -> Cached {
        let bytes = size_of::<(u64, PruneProgress, Cached)>()
            + event.as_ref().map_or(0, |event| event.bytes());
        self.bytes.set(self.bytes.get() + bytes);
        if stage.is_dropping && seq <= stage.pruned_through {
            self.has_unsure_entry.set(true);
        }
        self.by_seq.borrow_mut().insert(seq, (stage, event.clone()));
        event
    }

    /// Forgets an event whose row is about to be overwritten or deleted.
    pub fn evict(&self, seq: u64) {
        self.by_seq.borrow_mut().remove(&seq);
    }

    /// Forgets every event, since another gate may have erased any of them.
    pub fn clear(&self) {
        self.by_seq.take();
        self.bytes.set(0);
    }

    /// Empties the cache if it is too large or may be stale. Call it only between operations, so
    /// that one which runs again finds every event that it asked for.
    pub fn trim(&self) {
        if self.has_unsure_entry.take() || self.bytes.get() > CACHE_BYTES {
            self.by_seq.take();
            self.bytes.set(0);
        }
    }
}

impl Journal {
    /// Returns `None` for an event that a prune has dropped. Like the read of a page, this fails
    /// if the store does not answer at once, and the step that asked is then run again.
    pub(super) fn cached_event(&self, origin: &Origin, seq: u64) -> Result<Cached> {
        let stage = PruneProgress::of(origin);
        if let Some(cached) = self.event_cache.get(seq, stage) {
            return Ok(cached);
        }
        let seal_keys = self.seal_keys(origin, seq)?;
        let is_pruned = seq <= stage.pruned_through;
        let cache = self.event_cache.clone();
        self.loads.attempt(|| {
            let rows = self.event_rows(&[seq]);
            Box::pin(async move {
                let event = match rows.await?.pop().filter(|row| row.seq == seq) {
                    Some(row) => Some(Rc::new(StoredEvent::verified(row, seal_keys)?)),
                    None if is_pruned => None,
                    None => {
                        cache.saw_missing.set(true);
                        return Err(corrupt(seq, "is missing"));
                    }
                };
                Ok(cache.keep(seq, stage, event))
            })
        })
    }
}
