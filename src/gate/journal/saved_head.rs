//! Keeps the newest signed head outside the database. It is saved with each checkpoint, and before
//! anybody is answered about an event that must not be undone unnoticed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Journal;
use super::group::Durable;
use crate::error::{Error, Result};
use crate::gate::events::Event;
use crate::gate::signed_head::SignedHead;
use crate::json::to_json;

/// A place that holds one head for each store.
pub trait HeadShelf {
    /// Returns the place's name, for a warning.
    fn name(&self) -> &str;

    fn read(&self, store_id: &str) -> Result<Option<String>>;

    fn write(&self, store_id: &str, head: &str) -> Result<()>;
}

#[derive(Default)]
pub struct SavedHeads {
    /// This is empty until a start has compared the store with what is on them.
    shelves: RefCell<Vec<Rc<dyn HeadShelf>>>,
    saved_seq: Cell<u64>,
    is_urgent: Cell<bool>,
    has_warned: Cell<bool>,
    /// A visitor may be reading a copy, so it saves nothing until it adds an event.
    awaits_own_event: Cell<bool>,
    /// Why a visitor must not write, if its database is behind a saved head.
    ban_on_writing: RefCell<Option<Error>>,
}

impl SavedHeads {
    pub fn keep_on(&self, shelves: Vec<Rc<dyn HeadShelf>>, is_visitor: bool) {
        self.shelves.replace(shelves);
        self.awaits_own_event.set(is_visitor);
    }

    pub fn ban_writing(&self, reason: Error) {
        self.ban_on_writing.replace(Some(reason));
    }

    pub fn require_writable(&self) -> Result<()> {
        self.ban_on_writing.borrow().clone().map_or(Ok(()), Err)
    }

    /// Notes an event that this gate adds.
    pub(super) fn note(&self, event: &Event) {
        self.awaits_own_event.set(false);
        self.note_seen(event);
    }

    /// Signing costs about as much as a check does, so the busiest events wait for the checkpoint.
    pub(super) fn note_seen(&self, event: &Event) {
        let can_wait = match event {
            Event::CheckAllowed(check) => check.approval_id.is_none(),
            Event::ResultRecorded(_) | Event::SessionOpened(_) | Event::SessionClosed(_) => true,
            _ => event.as_denial().is_some(),
        };
        self.is_urgent.update(|is_urgent| is_urgent || !can_wait);
    }
}

/// Several processes may share a shelf, so a newer head stays.
fn save_on(shelf: &dyn HeadShelf, head: &SignedHead) -> Result<()> {
    let held = shelf.read(&head.store_id)?;
    let is_newer = |held: SignedHead| held.rank() >= head.rank() && held.is_intact();
    if held
        .as_deref()
        .and_then(SignedHead::parse)
        .is_some_and(is_newer)
    {
        return Ok(());
    }
    shelf.write(&head.store_id, to_json(head).as_str())
}

impl Journal {
    /// A head that cannot be saved refuses no call, since the call is committed by then.
    pub(super) fn save_head_if_due(&self, durable: &Durable) {
        let heads = &self.saved_heads;
        let shelves = heads.shelves.borrow();
        let is_due = heads.is_urgent.get()
            || durable.known.borrow().checkpoint_seq() > heads.saved_seq.get();
        if shelves.is_empty() || !is_due || heads.awaits_own_event.get() {
            return;
        }
        let Some(head) = self.committed_head(durable) else {
            return;
        };
        heads.is_urgent.set(false);
        heads.saved_seq.set(head.seq);
        let failures: Vec<String> = shelves
            .iter()
            .filter_map(|shelf| save_on(&**shelf, &head).err())
            .map(|error| error.to_string())
            .collect();
        if failures.len() == shelves.len() && !heads.has_warned.replace(true) {
            self.host.warn(&format!(
                "the chain's head cannot be saved, so a restored database would go unnoticed; \
                 set XDG_STATE_HOME to a folder that lasts ({})",
                failures.join("; ")
            ));
        }
    }

    /// Returns `None` while the ledger is ahead of the store or behind it, as after a failure.
    fn committed_head(&self, durable: &Durable) -> Option<SignedHead> {
        let ledger = self.ledger().ok()?;
        let key = self.key_of(&ledger.chain).ok()?;
        (ledger.chain.tip == *durable.known.borrow().furthest())
            .then(|| SignedHead::of(&ledger.chain, &ledger.state.registry, &key))
    }
}
