//! Events that are decided but not yet committed.

use super::Journal;
use super::privacy::split;
use super::stored::seal;
use crate::audit::{Draft, Tip, genesis_hash};
use crate::calendar::iso;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::event::{EventType, Fact};
use crate::gate::state::State;
use crate::gate::store::Row;
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::ids::{event_id, uuid};
use crate::json::{Document, Json};
use crate::limits::{BUNDLE_DEPTH, EVENT_BYTES};
use crate::object;

/// A bundle wraps a payload in three more levels.
pub(super) const PAYLOAD_DEPTH: usize = BUNDLE_DEPTH - 3;

pub(super) struct Staged {
    pub row: Row,
    pub hash: String,
    id: String,
    kind: EventType,
    entity_id: String,
    facts: Document<'static>,
}

impl Staged {
    pub fn fact<'a>(&'a self, caller: &'a Caller, at: Millis) -> Fact<'a> {
        let Self { id, entity_id, .. } = self;
        let (actor_id, actor_name) = (caller.id.as_str(), caller.name());
        Fact {
            seq: self.row.seq,
            id,
            at,
            kind: self.kind,
            entity_id,
            actor_id,
            actor_name,
            payload: self.facts.root(),
        }
    }
}

pub struct Tx<'a> {
    /// As of the last commit: what this transaction has staged is not in it.
    pub state: &'a State,
    pub caller: &'a Caller,
    pub now: Millis,
    pub journal: &'a Journal,
    tip: Tip,
    staged: Vec<Staged>,
}

pub(super) fn unstorable(problem: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::InvalidInput, format!("the event cannot be stored: {problem}"))
}

impl<'a> Tx<'a> {
    pub(super) fn new(
        journal: &'a Journal,
        state: &'a State,
        tip: Tip,
        caller: &'a Caller,
        now: Millis,
    ) -> Self {
        Self { state, caller, now, journal, tip, staged: Vec::new() }
    }

    pub(super) fn finish(self) -> (Vec<Staged>, Tip) {
        (self.staged, self.tip)
    }

    pub fn is_first(&self) -> bool {
        self.tip.seq == 0
    }

    pub fn begin_chain(&mut self) -> Result<()> {
        let instance_id = uuid(&*self.journal.host)?;
        self.tip.hash = genesis_hash(&instance_id);
        self.add(EventType::Genesis, object! { "instanceId": instance_id }).map(drop)
    }

    /// For work that begins something new. Outcomes and revocations are taken even when full.
    pub fn require_room(&self) -> Result<()> {
        if self.journal.store.is_full() {
            let message = "the gate's chain has reached memoryLimit; export it, and give the gate a store";
            return Err(Error::new(ErrorCode::GateFull, message));
        }
        Ok(())
    }

    /// The id for the next event, which a payload may want to name.
    pub fn next_id(&self) -> Result<String> {
        event_id(&*self.journal.host, self.tip.seq + 1)
    }

    /// Stages an event that makes something, which takes the event's id as its own.
    pub fn add(&mut self, kind: EventType, payload: Json) -> Result<String> {
        let id = self.next_id()?;
        self.stage(id.clone(), kind, &id, payload)?;
        Ok(id)
    }

    pub fn change(&mut self, kind: EventType, entity_id: &str, payload: Json) -> Result<()> {
        self.stage(self.next_id()?, kind, entity_id, payload)
    }

    pub fn stage(&mut self, id: String, kind: EventType, entity_id: &str, payload: Json) -> Result<()> {
        let whole =
            Document::parse(payload.into_string(), PAYLOAD_DEPTH).map_err(|error| unstorable(&error))?;
        let parts = split(self.journal, self.state, kind, whole)?;
        if parts.public.as_str().len() > EVENT_BYTES - 4096 {
            return Err(unstorable(&"it is over 16 MiB"));
        }
        let event = self.tip.append(&Draft {
            id: &id,
            occurred_at: &iso(self.now),
            actor: self.caller.actor.as_str(),
            event_type: kind.name(),
            entity: Some((kind.entity_type(), entity_id)).filter(|(entity_type, _)| !entity_type.is_empty()),
            payload: parts.public.as_str(),
        });
        let (seq, hash) = (self.tip.seq, self.tip.hash.clone());
        let session_id = parts.facts.root().get("sessionId").text().into_owned();
        let seal =
            self.journal.sealing_key()?.map(|key| seal(key, seq, &hash, &session_id)).unwrap_or_default();
        let row = Row { seq, session_id, event, private: parts.private, seal };
        self.staged.push(Staged { row, hash, id, kind, entity_id: entity_id.into(), facts: parts.facts });
        Ok(())
    }
}
