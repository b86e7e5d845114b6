//! Appending to a chain, and the signed manifest that heads its export.

use std::fmt::Write;
use std::rc::Rc;

use base64ct::{Base64, Encoding};
use serde::{Deserialize, Serialize};
use sha2::digest::common::hazmat::SerializableState;
use sha2::{Digest, Sha256};

use super::{Origin, genesis_hash};
use crate::crypto::{SecretKey, hex, sha256_hex};
use crate::json::{Json, ObjectWriter};

/// An event before it has a place in the chain. Only `actor` and `payload`, both canonical JSON,
/// can hold text from outside; the other fields need no escaping.
pub struct Draft<'a> {
    pub id: &'a str,
    pub occurred_at: &'a str,
    pub actor: &'a str,
    pub event_type: &'a str,
    /// The type and id of the entity that the event is about.
    pub entity: Option<(&'a str, &'a str)>,
    /// The session that the event belongs to.
    pub run_id: Option<&'a str>,
    pub payload: &'a str,
}

/// The last event of a chain. Before the first, `hash` is the genesis hash.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tip {
    pub seq: u64,
    pub hash: String,
}

impl Tip {
    /// Returns the tip of the chain with this id before it has any event.
    pub fn start(instance_id: &str, after_seq: u64) -> Self {
        Self {
            seq: after_seq,
            hash: genesis_hash(instance_id),
        }
    }
}

/// What is needed to extend and to sign a chain, in constant space.
#[derive(Clone, Default)]
pub struct Chain {
    pub instance_id: String,
    pub origin: Rc<Origin>,
    pub tip: Tip,
    hashes: Sha256,
}

/// A [`Chain`] as a checkpoint stores it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedChain<O = Rc<Origin>> {
    instance_id: String,
    seq: u64,
    hash: String,
    /// The state of the running SHA-256 over all event hashes, which a manifest needs, in hex.
    digest_state: String,
    origin: O,
}

impl Chain {
    /// Begins a chain that has no event yet.
    pub fn begin(instance_id: String, origin: Rc<Origin>) -> Self {
        Self {
            tip: Tip::start(&instance_id, origin.after_seq),
            instance_id,
            origin,
            hashes: Sha256::new(),
        }
    }

    pub fn start(&self) -> Tip {
        Tip::start(&self.instance_id, self.origin.after_seq)
    }

    pub fn count(&self) -> u64 {
        self.tip.seq - self.origin.after_seq
    }

    pub fn save(&self) -> SavedChain {
        SavedChain {
            instance_id: self.instance_id.clone(),
            seq: self.tip.seq,
            hash: self.tip.hash.clone(),
            digest_state: hex(&SerializableState::serialize(&self.hashes)),
            origin: self.origin.clone(),
        }
    }

    pub fn restore(saved: SavedChain<impl Into<Rc<Origin>>>) -> Option<Self> {
        let state = base16ct::lower::decode_vec(&saved.digest_state).ok()?;
        let hashes = SerializableState::deserialize(&state.as_slice().try_into().ok()?).ok()?;
        let tip = Tip {
            seq: saved.seq,
            hash: saved.hash,
        };
        Some(Self {
            instance_id: saved.instance_id,
            origin: saved.origin.into(),
            tip,
            hashes,
        })
    }

    /// Extends the chain by `draft`, and returns that event as a bundle holds it.
    pub fn append(&mut self, draft: &Draft) -> String {
        let (quote, entity_type, entity_id) = draft
            .entity
            .map_or(("", "null", "null"), |(kind, id)| ("\"", kind, id));
        let (run_quote, run_id) = draft.run_id.map_or(("", "null"), |id| ("\"", id));
        let mut text = String::with_capacity(draft.payload.len() + draft.actor.len() + 512);
        #[rustfmt::skip]
        text.extend([
            "{\"actor\":", draft.actor, ",\"entityId\":", quote, entity_id, quote,
            ",\"entityType\":", quote, entity_type, quote, ",\"eventType\":\"", draft.event_type,
            "\",\"id\":\"", draft.id, "\",\"occurredAt\":\"", draft.occurred_at, "\",\"payload\":", draft.payload,
            ",\"prevHash\":\"", &self.tip.hash, "\",\"runId\":", run_quote, run_id, run_quote, "}",
        ].as_slice().iter().copied());
        let hash = sha256_hex(&text);

        text.clear();
        _ = write!(text, "{{\"seq\":\"{}", self.tip.seq + 1);
        #[rustfmt::skip]
        text.extend([
            "\",\"id\":\"", draft.id, "\",\"occurred_at\":\"", draft.occurred_at, "\",\"actor\":", draft.actor,
            ",\"event_type\":\"", draft.event_type, "\",\"entity_type\":", quote, entity_type, quote,
            ",\"entity_id\":", quote, entity_id, quote, ",\"run_id\":", run_quote, run_id, run_quote,
            ",\"payload\":", draft.payload,
            ",\"prev_hash\":\"", &self.tip.hash, "\",\"hash\":\"", &hash, "\"}",
        ].as_slice().iter().copied());
        self.advance(&hash);
        text
    }

    /// Extends the chain by an event that is already written.
    pub fn advance(&mut self, hash: &str) {
        if self.count() > 0 {
            self.hashes.update("\n");
        }
        self.hashes.update(hash);
        self.tip.seq += 1;
        hash.clone_into(&mut self.tip.hash);
    }

    /// Returns the signed manifest of a bundle that holds the whole chain.
    pub fn manifest(&self, key: &SecretKey, exported_at: &str) -> Json {
        let first_seq = self.origin.after_seq + 1;
        let last = &self.tip;
        let contents = Contents {
            run_id: None,
            count: self.count(),
            first_seq,
            last,
            hashes: self.hashes.clone(),
        };
        contents.manifest(&self.instance_id, key, exported_at)
    }
}

/// What a bundle holds.
pub struct Contents<'a> {
    /// The session that the bundle holds, or `None` for a whole chain.
    pub run_id: Option<&'a str>,
    pub count: u64,
    pub first_seq: u64,
    pub last: &'a Tip,
    /// A running SHA-256 over the events' hashes, joined by line breaks.
    pub hashes: Sha256,
}

impl Contents<'_> {
    pub fn manifest(self, instance_id: &str, key: &SecretKey, exported_at: &str) -> Json {
        let digest = hex(&self.hashes.finalize());
        let signed_fields = || {
            let mut fields = ObjectWriter::default();
            // The fields are in canonical order, so the text can be signed as it is.
            fields
                .put(
                    "bundleKind",
                    if self.run_id.is_some() { "run" } else { "full" },
                )
                .put("count", &self.count)
                .put("eventHashesDigest", &digest)
                .put("exportedAt", exported_at)
                .put("firstSeq", &self.first_seq.to_string())
                .put("headHash", &self.last.hash)
                .put("instanceId", instance_id)
                .put("lastSeq", &self.last.seq.to_string())
                .put("runId", &self.run_id)
                .put("schemaVersion", &1);
            fields
        };
        let signature = Base64::encode_string(&key.sign(signed_fields().finish().as_str()));
        signed_fields()
            .put("publicKeyPem", &key.public().to_pem())
            .put("signature", &signature)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stores hold this text, so a release of `sha2` that changed it would need a migration.
    #[test]
    fn a_saved_digest_keeps_its_form_and_goes_on() {
        let mut chain = Chain::default();
        chain.advance("abc");
        let initial = "67e6096a85ae67bb72f36e3c3af54fa57f520e518c68059babd9831f19cde05b";
        assert_eq!(
            chain.save().digest_state,
            format!("{initial:0<80}{:0<128}", "03616263")
        );

        let mut restored = Chain::restore(chain.save()).unwrap();
        restored.advance("def");
        assert_eq!(hex(&restored.hashes.finalize()), sha256_hex("abc\ndef"));
    }
}
