//! The audit bundle inside a capsule.

use super::schema::SEGMENT;
use super::{CapsuleTrust, PassOrStop, Stopped, agrees, failed, require, skipped};
use crate::crypto::{PublicKey, sha256_hex};
use crate::json::Value;
use crate::sbo3l::receipt::verify_receipt;

const MAX_BYTES: usize = 1 << 20;
const BROKEN: &str = "audit_chain_invalid";
const UNLINKED: &str = "audit_event_link_mismatch";

pub(super) struct AuditSegment<'d> {
    bundle: Value<'d>,
    pub receipt_key: PublicKey,
    audit_key: PublicKey,
}

impl<'d> AuditSegment<'d> {
    pub fn read(bundle: Value<'d>, trust: &CapsuleTrust) -> Result<Self, Stopped> {
        if bundle.is_nullish() {
            return Err(skipped("the capsule carries no audit segment"));
        }
        let fits = bundle
            .canonical()
            .is_ok_and(|text| text.as_str().len() <= MAX_BYTES);
        require(
            fits,
            "audit_segment_too_large",
            "the audit segment is over 1 MiB",
        )?;
        let malformed = |problem: &str| failed("audit_segment_malformed", problem);
        SEGMENT
            .check(bundle)
            .map_err(|invalid| malformed(&invalid.detail()))?;
        let key = |pinned: Option<PublicKey>, name| {
            let carried = PublicKey::from_hex(&bundle.get("verification_keys").get(name).text());
            pinned
                .or(carried)
                .ok_or_else(|| malformed("a verification key is not 64 hex digits"))
        };
        let receipt_key = key(trust.receipt_key, "receipt_signer_pubkey_hex")?;
        Ok(Self {
            bundle,
            receipt_key,
            audit_key: key(trust.audit_key, "audit_signer_pubkey_hex")?,
        })
    }

    fn chain(&self) -> impl Iterator<Item = Value<'d>> {
        self.bundle.get("audit_chain_segment").items()
    }

    fn is_authentic(&self, signed: Value) -> bool {
        signed.members().count() == 3
            && signed.at("signature.algorithm").is("ed25519")
            && signed.get("event").canonical().is_ok_and(|text| {
                signed.get("event_hash").is(&sha256_hex(text.as_str()))
                    && self
                        .audit_key
                        .verifies_hex(text.as_str(), &signed.at("signature.signature_hex").text())
            })
    }

    pub fn check_chain(&self) -> PassOrStop {
        let receipt = self.bundle.get("receipt");
        let signed = self.bundle.get("audit_event");
        verify_receipt(receipt, &self.receipt_key, Value::MISSING)
            .map_err(|failure| failed(BROKEN, &failure.reason))?;
        let mut previous = "0".repeat(64);
        for (seq, entry) in (1..).zip(self.chain()) {
            let follows = entry.at("event.seq").as_f64() == Some(f64::from(seq))
                && entry.at("event.prev_event_hash").is(&previous);
            require(
                follows && self.is_authentic(entry),
                BROKEN,
                &format!("audit event {seq} has a wrong link, hash or signature"),
            )?;
            previous = entry.get("event_hash").text().into_owned();
        }
        require(
            self.chain().any(|entry| entry.same_as(signed)),
            BROKEN,
            "the audit event is not in the chain",
        )?;
        require(
            receipt.get("audit_event_id").same_as(signed.at("event.id")),
            BROKEN,
            "the receipt names another event",
        )?;

        let hash_of = |entry: Option<Value<'d>>| entry.unwrap_or(Value::MISSING).get("event_hash");
        for field in [
            "decision",
            "deny_code",
            "request_hash",
            "policy_hash",
            "audit_event_id",
        ] {
            agrees(
                self.bundle,
                &format!("summary.{field}"),
                receipt.get(field),
                BROKEN,
            )?;
        }
        agrees(
            self.bundle,
            "summary.audit_event_hash",
            signed.get("event_hash"),
            BROKEN,
        )?;
        agrees(
            self.bundle,
            "summary.audit_chain_root",
            hash_of(self.chain().next()),
            BROKEN,
        )?;
        agrees(
            self.bundle,
            "summary.audit_chain_latest",
            hash_of(self.chain().last()),
            BROKEN,
        )
    }

    pub fn check_link(&self, capsule: Value) -> PassOrStop {
        let id = capsule.at("audit.audit_event_id");
        let signed = self.bundle.get("audit_event");
        let is_named = id.same_as(self.bundle.at("summary.audit_event_id"));
        let in_chain = self.chain().any(|entry| entry.at("event.id").same_as(id));
        require(
            is_named && in_chain,
            UNLINKED,
            "the capsule's event is not the one in its audit segment",
        )?;
        for (path, field) in [
            ("audit.event_hash", "event_hash"),
            ("audit.prev_event_hash", "event.prev_event_hash"),
            ("request.request_hash", "event.payload_hash"),
            ("decision.matched_rule", "event.metadata.matched_rule_id"),
        ] {
            agrees(capsule, path, signed.at(field), UNLINKED)?;
        }
        Ok(())
    }
}
