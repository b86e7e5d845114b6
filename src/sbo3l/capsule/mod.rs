//! The six strict checks on a passport capsule.

mod schema;
mod segment;
pub mod wire;

use serde::Serialize;
use tsify::Tsify;

use self::segment::AuditSegment;
use super::policy::PaymentPolicy;
use super::receipt::verify_receipt;
use crate::crypto::{PublicKey, is_lower_hex, sha256_hex};
use crate::json::Value;

pub const SCHEMA_V1: &str = "sbo3l.passport_capsule.v1";
pub const SCHEMA_V2: &str = "sbo3l.passport_capsule.v2";

/// The fields that anyone can change without breaking a signature.
const UNSIGNED_FIELDS: [&str; 17] = [
    "generated_at",
    "agent.ens_name",
    "agent.resolver",
    "agent.records",
    "request.idempotency_key",
    "policy.activated_at",
    "policy.source",
    "decision.receipt.signature.key_id",
    "execution",
    "audit.audit_segment.exported_at",
    "audit.audit_segment.verification_keys",
    "audit.audit_segment.receipt.signature.key_id",
    "audit.audit_segment.audit_event.signature.key_id",
    "audit.audit_segment.audit_chain_segment.*.signature.key_id",
    "audit.bundle_ref",
    "audit.checkpoint",
    "verification",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum CapsuleCheckStatus {
    Passed,
    #[default]
    Skipped,
    Failed,
}

#[derive(Clone, Default, Serialize, Tsify)]
pub struct CapsuleCheck {
    pub status: CapsuleCheckStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Tsify)]
pub struct CapsuleChecks {
    pub structural: CapsuleCheck,
    pub request_hash_recompute: CapsuleCheck,
    pub policy_hash_recompute: CapsuleCheck,
    pub receipt_signature: CapsuleCheck,
    pub audit_chain: CapsuleCheck,
    pub audit_event_link: CapsuleCheck,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct CapsuleReport {
    /// True if no check failed. A check may still have been skipped.
    pub ok: bool,
    /// True if every check passed, under keys that the caller gave.
    pub fully_ok: bool,
    /// True if the receipt was checked under the caller's key, and not one that the capsule
    /// carries.
    pub pinned: bool,
    pub audit_pinned: bool,
    pub key_fingerprint: Option<String>,
    pub checks: CapsuleChecks,
    pub unsigned_fields: Vec<String>,
}

pub struct CapsuleTrust<'a> {
    pub receipt_key: Option<PublicKey>,
    pub audit_key: Option<PublicKey>,
    /// A policy to use in place of the embedded one, or a missing value.
    pub policy: Value<'a>,
}

/// A check that did not pass.
type Stopped = Box<CapsuleCheck>;
type PassOrStop = Result<(), Stopped>;

fn failed(code: &str, reason: &str) -> Stopped {
    let code = Some(format!("capsule.{code}"));
    let reason = Some(reason.into());
    Box::new(CapsuleCheck {
        status: CapsuleCheckStatus::Failed,
        code,
        reason,
    })
}

fn skipped(reason: &str) -> Stopped {
    Box::new(CapsuleCheck {
        reason: Some(reason.into()),
        ..CapsuleCheck::default()
    })
}

fn require(holds: bool, code: &str, reason: &str) -> PassOrStop {
    if holds {
        Ok(())
    } else {
        Err(failed(code, reason))
    }
}

/// Requires that the outer field at `path`, if it is present, equals the signed value.
fn agrees(capsule: Value, path: &str, signed: Value, code: &str) -> PassOrStop {
    let outer = capsule.at(path);
    require(
        outer.is_nullish() || outer.same_as(signed),
        code,
        &format!("{path} disagrees with the signed value"),
    )
}

fn reported(checked: PassOrStop) -> CapsuleCheck {
    checked.map_or_else(
        |stopped| *stopped,
        |()| CapsuleCheck {
            status: CapsuleCheckStatus::Passed,
            code: None,
            reason: None,
        },
    )
}

pub(super) fn has_live_evidence(execution: Value) -> bool {
    ["transport", "response_ref", "block_ref"]
        .iter()
        .any(|name| !execution.get("live_evidence").get(name).text().is_empty())
}

pub(super) fn is_mock_anchor_ref(text: &str) -> bool {
    text.strip_prefix("local-mock-anchor-")
        .is_some_and(|digits| is_lower_hex(digits, 16))
}

pub fn verify_capsule(capsule: Value, trust: &CapsuleTrust) -> CapsuleReport {
    let mut checks = CapsuleChecks {
        structural: reported(check_structure(capsule)),
        ..CapsuleChecks::default()
    };
    let segment = AuditSegment::read(capsule.at("audit.audit_segment"), trust);
    let key = trust
        .receipt_key
        .or(segment.as_ref().ok().map(|segment| segment.receipt_key));
    if checks.structural.status == CapsuleCheckStatus::Passed {
        let with_segment = |check: &dyn Fn(&AuditSegment) -> PassOrStop| {
            reported(segment.as_ref().map_err(Clone::clone).and_then(check))
        };
        checks.request_hash_recompute = reported(check_request(capsule));
        checks.policy_hash_recompute = reported(check_policy(capsule, trust.policy));
        checks.receipt_signature = match (trust.receipt_key, &segment) {
            (Some(key), Err(absent)) if absent.status == CapsuleCheckStatus::Skipped => {
                reported(check_receipt(capsule, &key))
            }
            _ => with_segment(&|segment| check_receipt(capsule, &segment.receipt_key)),
        };
        checks.audit_chain = with_segment(&|segment| segment.check_chain());
        checks.audit_event_link = with_segment(&|segment| segment.check_link(capsule));
    }
    let statuses = [
        &checks.structural,
        &checks.request_hash_recompute,
        &checks.policy_hash_recompute,
        &checks.receipt_signature,
        &checks.audit_chain,
        &checks.audit_event_link,
    ]
    .map(|check| check.status);
    let pinned = trust.receipt_key.is_some();
    let audit_pinned = trust.audit_key.is_some();
    CapsuleReport {
        ok: !statuses.contains(&CapsuleCheckStatus::Failed),
        fully_ok: pinned && audit_pinned && statuses == [CapsuleCheckStatus::Passed; 6],
        pinned,
        audit_pinned,
        key_fingerprint: key.map(|key| key.fingerprint()),
        checks,
        unsigned_fields: UNSIGNED_FIELDS.iter().map(|&field| field.into()).collect(),
    }
}

fn check_structure(capsule: Value) -> PassOrStop {
    schema::check(capsule).map_err(|problem| failed("schema_invalid", &problem))?;
    let execution = capsule.get("execution");
    let receipt = capsule.at("decision.receipt");
    let executed =
        !execution.get("status").is("not_called") || !execution.get("execution_ref").is_nullish();
    require(
        !(capsule.at("decision.result").is("deny") && executed),
        "deny_with_execution",
        "a denial has an execution",
    )?;
    let is_live = execution.get("mode").is("live");
    require(
        !is_live || has_live_evidence(execution),
        "live_without_evidence",
        "a live execution has no evidence",
    )?;
    let has_none = execution.get("live_evidence").is_nullish();
    require(
        is_live || has_none,
        "mock_with_live_evidence",
        "a mock execution has live evidence",
    )?;
    for (path, field, code) in [
        (
            "request.request_hash",
            "request_hash",
            "request_hash_mismatch",
        ),
        ("policy.policy_hash", "policy_hash", "policy_hash_mismatch"),
        ("decision.result", "decision", "decision_result_mismatch"),
        ("agent.agent_id", "agent_id", "agent_id_mismatch"),
        (
            "audit.audit_event_id",
            "audit_event_id",
            "audit_event_id_mismatch",
        ),
    ] {
        require(
            receipt.get(field).as_str().is_some(),
            "malformed",
            &format!("the receipt has no {field}"),
        )?;
        agrees(capsule, path, receipt.get(field), code)?;
    }
    agrees(
        capsule,
        "audit.checkpoint.latest_event_hash",
        capsule.at("audit.event_hash"),
        "checkpoint_event_hash_mismatch",
    )
}

fn check_request(capsule: Value) -> PassOrStop {
    let request = capsule.at("request.aprp");
    let matches = request
        .canonical_hash()
        .is_ok_and(|hash| capsule.at("request.request_hash").is(&hash));
    require(
        matches,
        "request_hash_mismatch",
        "request.aprp does not hash to the signed request_hash",
    )?;
    agrees(
        capsule,
        "request.nonce",
        request.get("nonce"),
        "nonce_mismatch",
    )
}

fn check_policy(capsule: Value, given: Value) -> PassOrStop {
    let policy = if given.is_missing() {
        capsule.at("policy.policy_snapshot")
    } else {
        given
    };
    if policy.is_nullish() {
        return Err(skipped("the capsule carries no policy, and none was given"));
    }
    // The hash is of the normalised policy, so a file as its author wrote it is normalised first.
    let normalised = PaymentPolicy::read(given)
        .ok()
        .map(|policy| sha256_hex(policy.normal_form().as_str()));
    let matches = [policy.canonical_hash().ok(), normalised]
        .iter()
        .flatten()
        .any(|hash| capsule.at("policy.policy_hash").is(hash));
    require(
        matches,
        "policy_hash_mismatch",
        "the policy does not hash to the signed policy_hash",
    )
}

fn check_receipt(capsule: Value, key: &PublicKey) -> PassOrStop {
    let receipt = capsule.at("decision.receipt");
    verify_receipt(receipt, key, Value::MISSING)
        .map_err(|failure| failed("receipt_signature_invalid", &failure.reason))?;
    agrees(
        capsule,
        "decision.receipt_signature",
        receipt.at("signature.signature_hex"),
        "outer_signature_mismatch",
    )?;
    agrees(
        capsule,
        "decision.deny_code",
        receipt.get("deny_code"),
        "deny_code_mismatch",
    )?;
    // Most receipts sign neither of these fields. If one does, the outer field must agree with it.
    [
        ("policy.policy_version", "policy_version"),
        ("execution.execution_ref", "execution_ref"),
    ]
    .into_iter()
    .filter(|(_, field)| !receipt.get(field).is_nullish())
    .try_for_each(|(path, field)| {
        agrees(
            capsule,
            path,
            receipt.get(field),
            &format!("{field}_mismatch"),
        )
    })
}
