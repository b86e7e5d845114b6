//! One operation's turn: it reads the state and adds events, which are kept all together or not at
//! all.

use std::rc::Rc;

use super::privacy::unstorable;
use super::stored::seal;
use super::{Journal, StoredEvent, archived};
use crate::audit::{Chain, Draft};
use crate::calendar::iso;
use crate::crypto::SecretKey;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{Event, Header};
use crate::gate::monitor::Decided;
use crate::gate::state::{Forget, State};
use crate::gate::store::EventRow;
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::ids::event_id;
use crate::limits::EVENT_BYTES;

pub struct Tx<'a> {
    /// The state's rows show the events that this operation has added so far. Its registry does
    /// not.
    pub state: &'a State,
    pub caller: &'a Caller,
    pub now: Millis,
    /// The check or payment that this operation has decided, if any.
    pub decided: Option<Decided>,
    pub(super) journal: &'a Journal,
    /// The chain as it was before this operation.
    pub(super) base: &'a Chain,
    /// The chain with this operation's events, once there is one.
    pub(super) extended: Option<Chain>,
    pub(super) added: &'a mut Vec<EventRow>,
}

impl Tx<'_> {
    pub fn chain(&self) -> &Chain {
        self.extended.as_ref().unwrap_or(self.base)
    }

    pub fn has_store(&self) -> bool {
        self.journal.has_store()
    }

    pub fn signing_key(&self) -> Result<Rc<SecretKey>> {
        self.journal.key()
    }

    /// Returns an event that the state names. Like a row, it is loaded for the operation if it is
    /// not at hand.
    pub fn event(&self, seq: u64) -> Result<Rc<StoredEvent>> {
        self.event_if_kept(seq)?.ok_or_else(archived)
    }

    /// Returns `None` for an event that a prune has dropped.
    pub fn event_if_kept(&self, seq: u64) -> Result<Option<Rc<StoredEvent>>> {
        match self.added.iter().find(|row| row.seq == seq) {
            Some(uncommitted) => Ok(Some(Rc::new(StoredEvent::of_own_row(uncommitted.clone())?))),
            None => self.journal.cached_event(&self.base.origin, seq),
        }
    }

    /// Fails if a gate in memory is full. Call it for work that begins something new. Outcomes and
    /// revocations are recorded even when the gate is full.
    pub fn require_room(&self) -> Result<()> {
        if self.journal.is_full(self.state)? {
            let message =
                "the gate's chain has reached memoryLimit; export it, and give the gate a store";
            return Err(Error::new(ErrorCode::GateFull, message));
        }
        Ok(())
    }

    /// Returns an id for the next event, for a payload that holds its own id. Pass it to
    /// `add_with_id`.
    pub fn next_id(&self) -> Result<String> {
        event_id(&*self.journal.host, self.chain().tip.seq + 1)
    }

    /// Adds an event that creates something, and returns the id that the two share.
    pub fn create(&mut self, event: Event) -> Result<String> {
        let id = self.next_id()?;
        self.add_with_id(&id, &id, event)?;
        Ok(id)
    }

    /// Adds an event about something that exists.
    pub fn add(&mut self, entity_id: &str, event: Event) -> Result<()> {
        self.add_with_id(&self.next_id()?, entity_id, event)
    }

    pub fn add_with_id(&mut self, id: &str, entity_id: &str, event: Event) -> Result<()> {
        let journal = self.journal;
        let parts = journal
            .privacy
            .split(event, &self.state.registry, &*journal.host)?;
        if parts.shown.as_str().len() > EVENT_BYTES - 4096 {
            return Err(unstorable(&"it is over 16 MiB"));
        }
        let chain = self.extended.get_or_insert_with(|| self.base.clone());
        let entity_type = parts.event.entity_type();
        let event = chain.append(&Draft {
            id,
            occurred_at: &iso(self.now),
            actor: self.caller.actor.as_str(),
            event_type: parts.event.event_type(),
            entity: (!entity_type.is_empty()).then_some((entity_type, entity_id)),
            run_id: parts.event.session_id(),
            payload: parts.shown.as_str(),
        });
        let seq = chain.tip.seq;
        let mut row = EventRow {
            seq,
            event,
            private: parts.private,
            ..EventRow::default()
        };
        if journal.has_store() {
            row.session_id = parts.event.session_id().unwrap_or("").into();
            let unnamed = Some(row.private.as_str())
                .filter(|private| !private.is_empty() && !parts.names_private);
            row.seal = seal(
                journal.key_of(chain)?.seal_key(),
                seq,
                &chain.tip.hash,
                &row.session_id,
                unnamed,
            );
        }
        // A record can still arrive after its session is erased.
        let session_id = parts
            .event
            .session_id()
            .filter(|session_id| !row.private.is_empty() && *session_id != id);
        if session_id
            .map_or(Ok(None), |id| self.find_session(id))?
            .is_some_and(|session| session.is_erased)
        {
            self.state.forget(Forget::PrivateData(seq));
        }
        let actor_id = self.caller.id.as_str();
        let actor_name = self.caller.name();
        let header = Header {
            seq,
            id,
            at: self.now,
            entity_id,
            actor_id,
            actor_name,
        };
        row.history = journal.project(&header, &parts.event);
        self.added.push(row);
        journal.saved_heads.note(&parts.event);
        self.decided = journal
            .monitor
            .decision_in(&header, &parts.event)
            .or(self.decided.take());
        self.state.apply(&header, parts.event)
    }
}
