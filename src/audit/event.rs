//! The fields of an exported event, and its hash.

use crate::crypto::sha256_hex;
use crate::json::{Canonicalizer, Hazard, NotCanonical, Path, Value};

pub fn genesis_hash(instance_id: &str) -> String {
    sha256_hex(&format!("makerchecker-genesis:{instance_id}"))
}

pub struct EventFields<'d> {
    pub seq: Value<'d>,
    pub id: Value<'d>,
    pub occurred_at: Value<'d>,
    pub actor: Value<'d>,
    pub event_type: Value<'d>,
    pub entity_type: Value<'d>,
    pub entity_id: Value<'d>,
    pub run_id: Value<'d>,
    pub payload: Value<'d>,
    pub prev_hash: Value<'d>,
    pub hash: Value<'d>,
    /// A key that no hash covers.
    pub unknown_key: Option<Value<'d>>,
    pub has_duplicate_key: bool,
}

impl<'d> EventFields<'d> {
    pub fn of(event: Value<'d>) -> Self {
        let missing = Value::MISSING;
        let mut fields = Self {
            seq: missing,
            id: missing,
            occurred_at: missing,
            actor: missing,
            event_type: missing,
            entity_type: missing,
            entity_id: missing,
            run_id: missing,
            payload: missing,
            prev_hash: missing,
            hash: missing,
            unknown_key: None,
            has_duplicate_key: false,
        };
        for (key, value) in event.members() {
            let field = match key.text().as_bytes() {
                b"seq" => &mut fields.seq,
                b"id" => &mut fields.id,
                b"occurred_at" => &mut fields.occurred_at,
                b"actor" => &mut fields.actor,
                b"event_type" => &mut fields.event_type,
                b"entity_type" => &mut fields.entity_type,
                b"entity_id" => &mut fields.entity_id,
                b"run_id" => &mut fields.run_id,
                b"payload" => &mut fields.payload,
                b"prev_hash" => &mut fields.prev_hash,
                b"hash" => &mut fields.hash,
                _ => {
                    fields.unknown_key = Some(key);
                    continue;
                }
            };
            fields.has_duplicate_key |= !field.is_missing();
            *field = value;
        }
        fields
    }

    /// Returns 0 for a `seq` that is not a decimal string, which fails the bundle in any case.
    pub(super) fn seq_number(&self) -> u64 {
        self.seq.text().parse().unwrap_or(0)
    }

    pub(super) fn opens_session(&self) -> bool {
        self.event_type.is("proxy.session.opened")
    }

    pub(super) fn is_check(&self) -> bool {
        let event_type = self.event_type.text();
        matches!(&*event_type, "proxy.check.allowed" | "proxy.check.resumed")
            || event_type.starts_with("enforcement.")
    }

    /// Returns the tag of the session's subject. Its opening has it, and so do its checks in later
    /// chains.
    pub(super) fn subject_tag(&self) -> Option<Value<'d>> {
        Some(self.payload.get("subjectTag"))
            .filter(|tag| !tag.is_missing() && (self.opens_session() || self.is_check()))
    }

    /// Returns the hashed fields in canonical order, under the names they have in the hash.
    fn hashed(&self) -> [(&'static str, Value<'d>); 9] {
        [
            ("\"actor\":", self.actor),
            ("\"entityId\":", self.entity_id),
            ("\"entityType\":", self.entity_type),
            ("\"eventType\":", self.event_type),
            ("\"id\":", self.id),
            ("\"occurredAt\":", self.occurred_at),
            ("\"payload\":", self.payload),
            ("\"prevHash\":", self.prev_hash),
            ("\"runId\":", self.run_id),
        ]
    }

    /// Replaces `text` with what the event's hash covers. It also notes any duplicate key that it
    /// meets.
    pub(super) fn write_hashed(&mut self, text: &mut String) -> Result<(), NotCanonical> {
        let mut canonicalizer = Canonicalizer::default();
        text.clear();
        text.push('{');
        for (label, value) in self.hashed() {
            if value.is_missing() {
                continue;
            }
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(label);
            canonicalizer.write(value, text)?;
        }
        text.push('}');
        self.has_duplicate_key |= canonicalizer.saw_duplicate_key;
        Ok(())
    }

    /// Returns whether `hash` is this event's hash.
    pub fn hash_matches(&mut self, scratch: &mut String) -> Result<bool, NotCanonical> {
        self.write_hashed(scratch)
            .map(|()| self.hash.is(&sha256_hex(scratch)))
    }

    pub fn first_ill_formed_string(&self) -> Path {
        let locate = |(label, value): (&str, Value)| {
            let (_, path) = value.first_hazard(&[Hazard::LoneSurrogate])?;
            Some(path.under(label.trim_matches(['"', ':'])))
        };
        self.hashed()
            .into_iter()
            .find_map(locate)
            .unwrap_or_default()
    }
}
