//! Events that decisions read, such as the one that holds a session's context. A decision cannot wait,
//! so one that misses here fails with `NeedsEvent`, and is run again once the event is loaded.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Gate, OperationError, Outcome};
use crate::error::Result;
use crate::gate::journal::StoredEvent;

const CACHE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct EventCache {
    /// By seq.
    events: RefCell<BTreeMap<String, Rc<StoredEvent>>>,
    bytes: Cell<usize>,
}

impl EventCache {
    /// Keeps only the events that an operation under way is holding.
    pub fn clear(&self) {
        self.bytes.set(0);
        for (seq, event) in self.events.take().iter().filter(|(_, event)| Rc::strong_count(event) > 1) {
            self.events.borrow_mut().insert(seq.to_owned(), event.clone());
        }
    }
}

impl Gate {
    pub(in crate::gate) fn cached_event(&self, seq: u64) -> Outcome<Rc<StoredEvent>> {
        Ok(self
            .event_cache
            .events
            .borrow()
            .get(&seq.to_string())
            .cloned()
            .ok_or(OperationError::NeedsEvent(seq))?)
    }

    /// The event stays in the cache for as long as the result is held.
    pub(super) async fn load_event(&self, seq: u64) -> Result<Rc<StoredEvent>> {
        let (cache, event) = (&self.event_cache, Rc::new(self.journal.event(seq).await?));
        if cache.bytes.get() > CACHE_BYTES {
            cache.clear();
        }
        cache.bytes.set(cache.bytes.get() + event.bytes());
        cache.events.borrow_mut().insert(seq.to_string(), event.clone());
        Ok(event)
    }
}
