//! Appending to a chain, and the signed manifest that heads its export.

use std::fmt::Write;

use base64ct::{Base64, Encoding};
use sha2::{Digest, Sha256};

use crate::crypto::{SecretKey, hex, sha256_hex};
use crate::json::{Json, ObjectWriter};

/// An event before it has a place in the chain. Only `actor` and `payload`, both canonical JSON,
/// can hold text from outside; the other fields need no escaping.
pub struct Draft<'a> {
    pub id: &'a str,
    pub occurred_at: &'a str,
    pub actor: &'a str,
    pub event_type: &'a str,
    /// Its type and id.
    pub entity: Option<(&'a str, &'a str)>,
    pub payload: &'a str,
}

/// The last event of a chain. Before the first, `hash` is the genesis hash.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tip {
    pub seq: u64,
    pub hash: String,
}

impl Tip {
    /// Moves the tip on to `draft`, and returns that event as a bundle holds it.
    pub fn append(&mut self, draft: &Draft) -> String {
        let (quote, entity_type, entity_id) =
            draft.entity.map_or(("", "null", "null"), |(kind, id)| ("\"", kind, id));
        let mut text = String::with_capacity(draft.payload.len() + draft.actor.len() + 448);
        #[rustfmt::skip]
        text.extend([
            "{\"actor\":", draft.actor, ",\"entityId\":", quote, entity_id, quote,
            ",\"entityType\":", quote, entity_type, quote, ",\"eventType\":\"", draft.event_type,
            "\",\"id\":\"", draft.id, "\",\"occurredAt\":\"", draft.occurred_at, "\",\"payload\":", draft.payload,
            ",\"prevHash\":\"", &self.hash, "\",\"runId\":null}",
        ].as_slice().iter().copied());
        let hash = sha256_hex(&text);

        self.seq += 1;
        text.clear();
        _ = write!(text, "{{\"seq\":\"{}", self.seq);
        #[rustfmt::skip]
        text.extend([
            "\",\"id\":\"", draft.id, "\",\"occurred_at\":\"", draft.occurred_at, "\",\"actor\":", draft.actor,
            ",\"event_type\":\"", draft.event_type, "\",\"entity_type\":", quote, entity_type, quote,
            ",\"entity_id\":", quote, entity_id, quote, ",\"run_id\":null,\"payload\":", draft.payload,
            ",\"prev_hash\":\"", &self.hash, "\",\"hash\":\"", &hash, "\"}",
        ].as_slice().iter().copied());
        self.hash = hash;
        text
    }
}

/// What is needed to extend and to sign a chain, in constant space.
#[derive(Default)]
pub struct Chain {
    pub instance_id: String,
    pub tip: Tip,
    hashes: Sha256,
}

impl Chain {
    pub fn advance(&mut self, hash: &str) {
        if self.tip.seq > 0 {
            self.hashes.update("\n");
        }
        self.hashes.update(hash);
        self.tip.seq += 1;
        hash.clone_into(&mut self.tip.hash);
    }

    pub fn manifest(&self, key: &SecretKey, exported_at: &str) -> Json {
        let signed_fields = || {
            let mut fields = ObjectWriter::default();
            // In canonical order, so the text can be signed as it is.
            fields
                .put("bundleKind", "full")
                .put("count", &self.tip.seq)
                .put("eventHashesDigest", &hex(&self.hashes.clone().finalize()))
                .put("exportedAt", exported_at)
                .put("firstSeq", "1")
                .put("headHash", &self.tip.hash)
                .put("instanceId", &self.instance_id)
                .put("lastSeq", &self.tip.seq.to_string())
                .put("runId", &())
                .put("schemaVersion", &1);
            fields
        };
        let signature = Base64::encode_string(&key.sign(signed_fields().finish().as_str()));
        signed_fields().put("publicKeyPem", &key.public().to_pem()).put("signature", &signature).finish()
    }
}
