//! An event read back from the store, trusted only after it is checked.

use super::privacy::PRIVATE_HASH;
use crate::audit::{EventFields, Tip, genesis_hash};
use crate::calendar::parse_rfc3339;
use crate::crypto::{SealKey, sha256_hex};
use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::gate::events::{Event, Header};
use crate::gate::store::EventRow;
use crate::host::Millis;
use crate::json::{CanonicalJson, Document, Value, to_json};
use crate::limits::BUNDLE_DEPTH;
use crate::makerchecker::wire::AuditEvent;
use crate::object;

pub fn corrupt(seq: u64, problem: &str) -> Error {
    let message =
        format!("the store cannot be trusted: event seq {seq} {problem}; restore it from a backup");
    Error::new(ErrorCode::StoreCorrupt, message)
        .with_details(object! { "failedSeq": seq.to_string() })
}

pub fn archived() -> Error {
    Error::new(
        ErrorCode::EventArchived,
        "this was pruned, and is only in its chain's archived bundle",
    )
}

/// Returns an event's seal. Pass `private` where the payload does not name that row by its hash.
pub(super) fn seal(
    key: SealKey,
    seq: u64,
    hash: &str,
    session_id: &str,
    private: Option<&str>,
) -> String {
    let mut sealed = format!("{seq}:{hash}:{session_id}");
    if let Some(private) = private {
        sealed.extend([":", &sha256_hex(private)]);
    }
    key.seal(&sealed)
}

fn require(holds: bool, seq: u64, problem: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(corrupt(seq, problem))
    }
}

pub struct StoredEvent {
    pub seq: u64,
    event: Document<'static>,
    private: Option<Document<'static>>,
}

impl StoredEvent {
    /// Checks the row against its hash and its seal. A row in memory has no seal.
    pub(super) fn verified(row: EventRow, seal_keys: Vec<SealKey>) -> Result<Self> {
        let seq = row.seq;
        let event =
            Document::parse(row.event, BUNDLE_DEPTH).map_err(|_| corrupt(seq, "is not JSON"))?;
        let mut fields = EventFields::of(event.root());
        let is_intact = fields.hash_matches(&mut String::new()) == Ok(true);
        let is_plain = fields.unknown_key.is_none()
            && !fields.has_duplicate_key
            && fields.seq.is(&seq.to_string());
        require(is_intact && is_plain, seq, "does not match its hash")?;
        if !seal_keys.is_empty() {
            let is_sealed = |private| {
                seal_keys.iter().any(|key| {
                    seal(*key, seq, &fields.hash.text(), &row.session_id, private) == row.seal
                })
            };
            if is_sealed(None) {
                let private_hash = if row.private.is_empty() {
                    String::new()
                } else {
                    sha256_hex(&row.private)
                };
                require(
                    fields.payload.get(PRIVATE_HASH).text() == private_hash,
                    seq,
                    "has a changed private row",
                )?;
            } else {
                require(
                    is_sealed(Some(&row.private)),
                    seq,
                    "was not written with this signing key",
                )?;
            }
        }
        Ok(Self {
            seq,
            private: Document::parse(row.private, BUNDLE_DEPTH).ok(),
            event,
        })
    }

    /// Parses a row that has never left this process, and so needs no check.
    pub(super) fn of_own_row(row: EventRow) -> Result<Self> {
        let event = Document::parse(row.event, BUNDLE_DEPTH)
            .map_err(|_| corrupt(row.seq, "is not JSON"))?;
        Ok(Self {
            seq: row.seq,
            private: Document::parse(row.private, BUNDLE_DEPTH).ok(),
            event,
        })
    }

    /// Checks that this event follows `previous`, and returns the chain's tip after it.
    pub(super) fn tip_after(&self, previous: &Tip) -> Result<Tip> {
        let genesis = (self.seq == 1).then(|| genesis_hash(&self.shown().get("instanceId").text()));
        let follows = self
            .root()
            .get("prev_hash")
            .is(genesis.as_ref().unwrap_or(&previous.hash));
        require(follows, self.seq, "does not follow the event before it")?;
        Ok(Tip {
            seq: self.seq,
            hash: self.text("hash"),
        })
    }

    /// Returns the event as a bundle holds it.
    pub fn root(&self) -> Value<'_> {
        self.event.root()
    }

    /// Returns the text of a field such as `id` or `occurred_at`.
    pub fn text(&self, field: &str) -> String {
        self.root().get(field).text().into_owned()
    }

    pub fn occurred_at(&self) -> Result<Millis> {
        parse_rfc3339(&self.root().get("occurred_at").text())
            .ok_or_else(|| corrupt(self.seq, "has no time"))
    }

    /// Returns the payload as the chain shows it, after `redact`.
    pub fn shown(&self) -> Value<'_> {
        self.root().get("payload")
    }

    pub(super) fn private(&self) -> Option<Value<'_>> {
        self.private.as_ref().map(Document::root)
    }

    /// Returns the part of the private row that `erase` drops.
    pub fn kept(&self) -> Value<'_> {
        self.private()
            .map_or(Value::MISSING, |private| private.get("kept"))
    }

    /// Returns a member of the payload for those who may see the session: from the private row if
    /// it is kept there, and otherwise from the chain.
    pub fn visible(&self, name: &str) -> Value<'_> {
        Some(self.kept().get(name))
            .filter(|kept| !kept.is_missing())
            .unwrap_or_else(|| self.shown().get(name))
    }

    /// Estimates how much memory the event takes.
    pub fn bytes(&self) -> usize {
        2 * (self.root().raw().len() + self.private().map_or(0, |private| private.raw().len()))
    }

    /// Returns the event that the gate acts on, with what its private row holds. One that cannot be
    /// read may revoke or limit something, so it is never skipped and never given a default.
    pub fn read(&self) -> Result<Event> {
        let event_type = self.root().get("event_type").text();
        let needed = self
            .private()
            .map(|private| private.get("payload"))
            .filter(|payload| !payload.is_missing());
        let payload = needed.unwrap_or(self.shown());
        match Event::read(&event_type, payload) {
            Some(Ok(Event::ApprovalRequested(mut request)))
                if payload.get("input").is_missing() =>
            {
                request.input = CanonicalJson::of(self.kept().get("input"))
                    .ok()
                    .filter(|_| !self.kept().get("input").is_missing())
                    .ok_or_else(|| corrupt(self.seq, "has no input"))?;
                Ok(Event::ApprovalRequested(request))
            }
            Some(event) => {
                event.map_err(|invalid| corrupt(self.seq, &format!("cannot be read at {invalid}")))
            }
            None => {
                let seq = self.seq;
                let name = excerpt(&event_type, 60);
                let message =
                    format!("event seq {seq} is a {name}, which a later release wrote; upgrade");
                Err(Error::new(ErrorCode::StoreVersion, message))
            }
        }
    }

    /// Fails unless the field has this value. A seal shows only that an event was written with this
    /// key at this seq, which can be true of another store's event too. So a reader compares the
    /// `id` or `entity_id` with the one that the state has.
    pub fn require(&self, field: &str, expected: &str) -> Result<()> {
        if self.root().get(field).is(expected) {
            Ok(())
        } else {
            Err(self.unexpected())
        }
    }

    /// Returns the error for a reader that got another event than the state led it to expect.
    pub fn unexpected(&self) -> Error {
        corrupt(self.seq, "is not the event that the state names")
    }

    pub fn with_header<T>(&self, visit: impl FnOnce(&Header) -> Result<T>) -> Result<T> {
        let fields = EventFields::of(self.root());
        visit(&Header {
            seq: self.seq,
            id: &fields.id.text(),
            at: self.occurred_at()?,
            entity_id: &fields.entity_id.text(),
            actor_id: &fields.actor.get("id").text(),
            actor_name: &fields.actor.get("name").text(),
        })
    }

    /// Returns the event as a session's reader sees it: after `redact`, and with what `keep` holds
    /// in the private row.
    pub fn to_wire(&self) -> AuditEvent {
        let fields = EventFields::of(self.root());
        let payload = self.for_reader();
        AuditEvent {
            seq: fields.seq.text().into(),
            occurred_at: fields.occurred_at.text().into(),
            actor: to_json(&fields.actor),
            event_type: fields.event_type.text().into(),
            payload,
            hash: fields.hash.text().into(),
        }
    }
}
