//! The constraints of the two capsule formats.

use super::wire::{
    CapsuleExecutionMode, CapsuleExecutionStatus, CapsuleExecutor, CapsuleResolver, DoctorStatus,
};
use super::{SCHEMA_V1, SCHEMA_V2, is_mock_anchor_ref};
use crate::crypto::is_lower_hex;
use crate::json::{Kind, Value};
use crate::sbo3l::aprp::{HASH, TIME, is_agent_id};
use crate::sbo3l::receipt::unambiguous;
use crate::sbo3l::shape::Shape::{self, Choice, Either, Null, Object, Test, Text};
use crate::sbo3l::shape::{ANY, TextForm};

const TEXT: Shape = Text(0, ANY, TextForm::Any);
const FILLED: Shape = Text(1, ANY, TextForm::Any);
const TEXT_OR_NULL: Shape = Either("type", &[TEXT, Null]);
const TIME_OR_NULL: Shape = Either("type", &[TIME, Null]);
const ANY_OBJECT: Shape = Test("an object", |value| value.is_object());
const OBJECT_OR_NULL: Shape = Either("type", &[ANY_OBJECT, Null]);
const POSITIVE: Shape = Test("a positive integer", |value| {
    value.as_f64().is_some_and(|n| n >= 1.0 && n.fract() == 0.0)
});

#[rustfmt::skip]
const CHECKPOINT: Shape = Object(6, &[
    ("schema", Choice(&["sbo3l.audit_checkpoint.v1"])),
    ("sequence", POSITIVE),
    ("latest_event_hash", HASH),
    ("chain_digest", HASH),
    ("mock_anchor", Test("true", |value| value.as_bool() == Some(true))),
    ("mock_anchor_ref", Test("a local mock anchor", |value| is_mock_anchor_ref(&value.text()))),
    ("latest_event_id", TEXT_OR_NULL),
    ("created_at", TIME_OR_NULL),
]);

#[rustfmt::skip]
const CAPSULE: Shape = Object(9, &[
    ("schema", Choice(&[SCHEMA_V1, SCHEMA_V2])),
    ("generated_at", TIME),
    ("agent", Object(2, &[
        ("agent_id", Test("an agent id", |value| is_agent_id(&value.text()))),
        ("resolver", Choice(CapsuleResolver::NAMES)),
        ("ens_name", TEXT_OR_NULL),
        ("records", Test("an object of strings", |value| {
            value.is_object() && value.members().all(|(_, record)| record.kind() == Kind::String)
        })),
    ])),
    ("request", Object(2, &[
        ("aprp", ANY_OBJECT), ("request_hash", HASH), ("idempotency_key", TEXT_OR_NULL), ("nonce", TEXT_OR_NULL),
    ])),
    ("policy", Object(3, &[
        ("policy_hash", HASH), ("policy_version", POSITIVE), ("source", FILLED),
        ("activated_at", TIME_OR_NULL), ("policy_snapshot", OBJECT_OR_NULL),
    ])),
    ("decision", Object(3, &[
        ("result", Choice(&["allow", "deny"])),
        ("receipt", ANY_OBJECT),
        ("receipt_signature", Test("128 hex digits", |value| is_lower_hex(&value.text(), 128))),
        ("matched_rule", TEXT_OR_NULL),
        ("deny_code", TEXT_OR_NULL),
    ])),
    ("execution", Object(3, &[
        ("executor", Choice(CapsuleExecutor::NAMES)),
        ("mode", Choice(CapsuleExecutionMode::NAMES)),
        ("status", Choice(CapsuleExecutionStatus::NAMES)),
        ("execution_ref", TEXT_OR_NULL),
        ("sponsor_payload_hash", Either("type", &[HASH, Null])),
        ("live_evidence", Either("oneOf", &[
            Null, Object(0, &[("transport", FILLED), ("response_ref", FILLED), ("block_ref", FILLED)]),
        ])),
        ("executor_evidence", OBJECT_OR_NULL),
    ])),
    ("audit", Object(3, &[
        ("audit_event_id", FILLED), ("event_hash", HASH), ("prev_event_hash", HASH),
        ("bundle_ref", TEXT_OR_NULL), ("checkpoint", Either("oneOf", &[Null, CHECKPOINT])), ("audit_segment", OBJECT_OR_NULL),
    ])),
    ("verification", Object(3, &[
        ("doctor_status", Choice(DoctorStatus::NAMES)),
        ("offline_verifiable", Test("a boolean", |value| value.as_bool().is_some())),
        ("live_claims", Test("a list of strings", |value| {
            value.kind() == Kind::Array && value.items().all(|claim| claim.kind() == Kind::String)
        })),
    ])),
]);

#[rustfmt::skip]
pub(super) const SEGMENT: Shape = Object(8, &[
    ("bundle_type", Choice(&["sbo3l.audit_bundle.v1"])),
    ("version", Shape::One),
    ("exported_at", TIME),
    ("receipt", ANY_OBJECT),
    ("audit_event", ANY_OBJECT),
    ("audit_chain_segment", Test("a list", |value| value.kind() == Kind::Array)),
    ("verification_keys", Object(2, &[("receipt_signer_pubkey_hex", TEXT), ("audit_signer_pubkey_hex", TEXT)])),
    ("summary", Object(7, &[
        ("decision", TEXT), ("request_hash", TEXT), ("policy_hash", TEXT), ("audit_event_id", TEXT),
        ("audit_event_hash", TEXT), ("audit_chain_root", TEXT), ("audit_chain_latest", TEXT), ("deny_code", TEXT_OR_NULL),
    ])),
]);

pub(super) fn check(capsule: Value) -> Result<(), String> {
    CAPSULE.check(capsule).map_err(|invalid| invalid.detail())?;
    let is_v1 = capsule.get("schema").is(SCHEMA_V1);
    if let Some(path) = ["policy.policy_snapshot", "audit.audit_segment"]
        .iter()
        .find(|path| is_v1 && !capsule.at(path).is_missing())
    {
        return Err(format!("{path} belongs in version 2 only"));
    }
    let is_empty =
        |path: &&&str| capsule.at(path).is_object() && capsule.at(path).members().next().is_none();
    if let Some(path) = ["execution.live_evidence", "execution.executor_evidence"]
        .iter()
        .find(is_empty)
    {
        return Err(format!("{path} is an empty object"));
    }
    unambiguous(capsule)
}
