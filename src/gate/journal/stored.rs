//! An event read back from the store, trusted only after it is checked.

use super::privacy::PRIVATE_HASH;
use crate::audit::{EventFields, Tip, genesis_hash};
use crate::calendar::parse_rfc3339;
use crate::crypto::{SecretKey, sha256_hex};
use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::gate::event::{EventType, Fact};
use crate::gate::store::Row;
use crate::json::{Document, Value, to_json};
use crate::limits::BUNDLE_DEPTH;
use crate::makerchecker::wire::AuditEvent;
use crate::object;

pub fn corrupt(seq: u64, problem: &str) -> Error {
    let message = format!("the store cannot be trusted: event seq {seq} {problem}; restore it from a backup");
    Error::new(ErrorCode::StoreCorrupt, message).with_details(object! { "failedSeq": seq.to_string() })
}

pub fn seal(key: &SecretKey, seq: u64, hash: &str, session_id: &str) -> String {
    key.seal(&format!("{seq}:{hash}:{session_id}"))
}

pub struct StoredEvent {
    pub seq: u64,
    event: Document<'static>,
    private: Option<Document<'static>>,
}

impl StoredEvent {
    /// Also checks that it follows `previous`, where that is given.
    pub fn verified(row: Row, sealing_key: Option<&SecretKey>, previous: Option<&Tip>) -> Result<Self> {
        let seq = row.seq;
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(corrupt(seq, problem)) };
        let event = Document::parse(row.event, BUNDLE_DEPTH).map_err(|_| corrupt(seq, "is not JSON"))?;
        let mut fields = EventFields::of(event.root());
        let is_intact = fields.hash_matches(&mut String::new()) == Ok(true);
        let is_plain =
            fields.unknown_key.is_none() && !fields.has_duplicate_key && fields.seq.is(&seq.to_string());
        require(is_intact && is_plain, "does not match its hash")?;
        if let Some(previous) = previous {
            let genesis = (seq == 1).then(|| genesis_hash(&fields.payload.get("instanceId").text()));
            require(
                fields.prev_hash.is(genesis.as_ref().unwrap_or(&previous.hash)),
                "does not follow the event before it",
            )?;
        }
        let is_sealed =
            sealing_key.is_none_or(|key| seal(key, seq, &fields.hash.text(), &row.session_id) == row.seal);
        require(is_sealed, "was not written with this signing key")?;
        let private_hash = if row.private.is_empty() { String::new() } else { sha256_hex(&row.private) };
        require(fields.payload.get(PRIVATE_HASH).text() == private_hash, "has a changed private row")?;
        Ok(Self { seq, private: Document::parse(row.private, BUNDLE_DEPTH).ok(), event })
    }

    pub fn root(&self) -> Value<'_> {
        self.event.root()
    }

    pub fn kind(&self) -> Option<EventType> {
        EventType::parse(&self.root().get("event_type").text())
    }

    /// The payload that the gate acts on.
    pub fn facts(&self) -> Value<'_> {
        self.private.as_ref().unwrap_or(&self.event).root().get("payload")
    }

    /// An unknown event may revoke something, so it is never skipped.
    pub fn with_fact(&self, visit: &mut dyn FnMut(&Fact)) -> Result<()> {
        let fields = EventFields::of(self.root());
        let kind = EventType::parse(&fields.event_type.text()).ok_or_else(|| {
            let name = fields.event_type.text();
            let message = format!(
                "event seq {} is a {}, which a later release wrote; upgrade",
                self.seq,
                excerpt(&name, 60)
            );
            Error::new(ErrorCode::StoreVersion, message)
        })?;
        visit(&Fact {
            seq: self.seq,
            id: &fields.id.text(),
            at: parse_rfc3339(&fields.occurred_at.text()).unwrap_or(0),
            kind,
            entity_id: &fields.entity_id.text(),
            actor_id: &fields.actor.get("id").text(),
            actor_name: &fields.actor.get("name").text(),
            payload: self.facts(),
        });
        Ok(())
    }

    /// As a session's reader sees it, so after `redact`.
    pub fn to_wire(&self) -> AuditEvent {
        let fields = EventFields::of(self.root());
        AuditEvent {
            seq: fields.seq.text().into(),
            occurred_at: fields.occurred_at.text().into(),
            actor: to_json(&fields.actor),
            event_type: fields.event_type.text().into(),
            payload: to_json(&fields.payload),
            hash: fields.hash.text().into(),
        }
    }
}
