//! The official SDK's `verify`, which checks shapes and matching fields but no signature. The
//! cryptographic checks are in `capsule`.

use serde::Serialize;
use tsify::Tsify;

use super::capsule::{SCHEMA_V1, SCHEMA_V2, has_live_evidence, is_mock_anchor_ref};
use crate::crypto::is_lower_hex;
use crate::json::{Kind, Value};

#[derive(Clone, Serialize, Tsify)]
pub struct VerifyCheck {
    pub code: String,
    pub description: String,
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Default, Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct VerifyResult {
    pub ok: bool,
    pub checks: Vec<VerifyCheck>,
    pub failures: Vec<VerifyCheck>,
    #[tsify(type = "1 | 2 | null")]
    pub schema_version: Option<u32>,
}

struct Checker<'d> {
    capsule: Value<'d>,
    result: VerifyResult,
}

/// Checks a capsule's structure. `type_name` is the `typeof` of the JavaScript argument.
pub fn verify(capsule: Value, type_name: &str) -> VerifyResult {
    let mut checker = Checker {
        capsule,
        result: VerifyResult::default(),
    };
    let schema = capsule.get("schema");
    let version = [(SCHEMA_V1, 1), (SCHEMA_V2, 2)]
        .into_iter()
        .find(|(id, _)| schema.is(id))
        .map(|(_, version)| version);
    let detail = match capsule.kind() {
        Kind::Object | Kind::Array => [
            "unknown schema id: ",
            if schema.is_missing() {
                "undefined"
            } else {
                schema.raw()
            },
        ],
        _ => ["capsule is not an object: typeof=", type_name],
    };
    checker.check(
        "schema_unknown",
        "the schema id is a known one",
        version.is_some(),
        &detail,
    );
    if version.is_some() {
        checker.hashes();
        checker.execution();
        checker.claims();
    }
    if version == Some(2) {
        checker.embedded("policy_snapshot_shape", "policy.policy_snapshot");
        checker.embedded("audit_segment_shape", "audit.audit_segment");
    }
    VerifyResult {
        ok: checker.result.failures.is_empty(),
        schema_version: version,
        ..checker.result
    }
}

impl Checker<'_> {
    fn check(&mut self, code: &str, description: &str, passed: bool, detail: &[&str]) {
        let detail = (!passed).then(|| detail.concat());
        let check = VerifyCheck {
            code: format!("capsule.{code}"),
            description: description.into(),
            passed,
            detail,
        };
        if !passed {
            self.result.failures.push(check.clone());
        }
        self.result.checks.push(check);
    }

    fn hash_shape(&mut self, code: &str, path: &str) {
        let value = self.capsule.at(path);
        self.check(
            code,
            &format!("{path} is a SHA-256 in hex"),
            is_lower_hex(&value.text(), 64),
            &[&value.shown()],
        );
    }

    fn matches_receipt(&mut self, field: &str, path: &str) {
        let outer = self.capsule.at(path);
        let signed = self.capsule.at("decision.receipt").get(field);
        let detail = [&*outer.shown(), " != ", &*signed.shown()];
        self.check(
            &format!("{field}_match_receipt"),
            &format!("{path} is the receipt's"),
            outer.same_as(signed),
            &detail,
        );
    }

    fn hashes(&mut self) {
        self.hash_shape("request_hash_shape", "request.request_hash");
        self.hash_shape("policy_hash_shape", "policy.policy_hash");
        self.matches_receipt("request_hash", "request.request_hash");
        self.matches_receipt("policy_hash", "policy.policy_hash");
        self.matches_receipt("decision", "decision.result");
        self.matches_receipt("audit_event_id", "audit.audit_event_id");
        self.hash_shape("audit_event_hash_shape", "audit.event_hash");
        self.hash_shape("audit_prev_event_hash_shape", "audit.prev_event_hash");
        let well_shaped = is_lower_hex(&self.capsule.at("decision.receipt_signature").text(), 128);
        self.check(
            "receipt_signature_shape",
            "the signature is 128 hex digits",
            well_shaped,
            &["shape mismatch"],
        );
    }

    fn execution(&mut self) {
        let execution = self.capsule.get("execution");
        let status = execution.get("status");
        let mode = execution.get("mode");
        if self.capsule.at("decision.result").is("deny") {
            let detail = ["got status=", &status.shown()];
            self.check(
                "deny_status_must_be_not_called",
                "a denial was not executed",
                status.is("not_called"),
                &detail,
            );
        }
        if mode.is("live") {
            let detail = ["live_evidence is null or has no populated key"];
            self.check(
                "live_mode_requires_evidence",
                "a live execution has evidence",
                has_live_evidence(execution),
                &detail,
            );
        }
        if mode.is("mock") && !execution.get("live_evidence").is_nullish() {
            let detail = ["live_evidence present in mock-mode capsule"];
            self.check(
                "mock_mode_rejects_live_evidence",
                "a mock execution has no live evidence",
                false,
                &detail,
            );
        }
        if execution.get("sponsor_payload_hash").kind() == Kind::String {
            self.hash_shape(
                "sponsor_payload_hash_shape",
                "execution.sponsor_payload_hash",
            );
        }
    }

    fn claims(&mut self) {
        let checkpoint = self.capsule.at("audit.checkpoint");
        if !checkpoint.is_nullish() {
            let anchor = checkpoint.get("mock_anchor");
            let reference = checkpoint.get("mock_anchor_ref");
            let detail = ["mock_anchor=", &anchor.shown()];
            self.check(
                "checkpoint_mock_anchor_required",
                "the anchor says it is a mock",
                anchor.as_bool() == Some(true),
                &detail,
            );
            let well_shaped = is_mock_anchor_ref(&reference.text());
            self.check(
                "checkpoint_mock_anchor_ref_shape",
                "the anchor is a local one",
                well_shaped,
                &[&reference.shown()],
            );
            self.hash_shape(
                "checkpoint_chain_digest_shape",
                "audit.checkpoint.chain_digest",
            );
            self.hash_shape(
                "checkpoint_latest_event_hash_shape",
                "audit.checkpoint.latest_event_hash",
            );
        }
        let claims: Vec<String> = self
            .capsule
            .at("verification.live_claims")
            .items()
            .map(|claim| claim.shown().into())
            .collect();
        if !claims.is_empty() && !has_live_evidence(self.capsule.get("execution")) {
            let detail = ["live_claims=[", &claims.join(","), "]"];
            self.check(
                "live_claims_without_evidence",
                "live claims have evidence",
                false,
                &detail,
            );
        }
    }

    /// Checks that an embedded document, if present, is an object or null, as the capsule's schema
    /// allows.
    fn embedded(&mut self, code: &str, path: &str) {
        let value = self.capsule.at(path);
        if !value.is_missing() {
            let passed = matches!(value.kind(), Kind::Object | Kind::Null);
            self.check(
                code,
                &format!("{path} is an object or null"),
                passed,
                &["typeof=", value.kind().name()],
            );
        }
    }
}
