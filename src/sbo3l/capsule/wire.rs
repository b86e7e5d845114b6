//! The parts of a capsule, under the official SDK's names. `schema` holds the constraints on their values.

use tsify::Tsify;

use crate::json::Json;
use crate::sbo3l::wire::{PaymentRequest, PolicyReceipt};

choices!(CapsuleResolver { OfflineFixture "offline-fixture", LiveEns "live-ens" });
choices!(CapsuleExecutor { KeeperHub "keeperhub", Uniswap "uniswap", None "none" });
choices!(CapsuleExecutionMode { Mock "mock", Live "live" });
choices!(CapsuleExecutionStatus { Submitted "submitted", Succeeded "succeeded", Denied "denied", NotCalled "not_called" });
choices!(DoctorStatus { Ok "ok", Warn "warn", Skip "skip", Fail "fail", NotRun "not_run" });

#[derive(Tsify)]
pub struct CapsuleAgent {
    pub agent_id: String,
    pub resolver: CapsuleResolver,
    #[serde(default)]
    pub ens_name: Option<String>,
    #[tsify(optional, type = "Record<string, string>")]
    pub records: Option<Json>,
}

#[derive(Tsify)]
pub struct CapsuleRequest {
    #[tsify(type = "PaymentRequest | Record<string, unknown>")]
    pub aprp: PaymentRequest,
    pub request_hash: String,
    #[serde(default)]
    pub idempotency_key: Option<String>,
    #[serde(default)]
    pub nonce: Option<String>,
}

#[derive(Tsify)]
pub struct CapsulePolicyV1 {
    pub policy_hash: String,
    pub policy_version: u32,
    pub source: String,
    #[serde(default)]
    pub activated_at: Option<String>,
}

#[derive(Tsify)]
pub struct CapsulePolicyV2 {
    #[serde(flatten)]
    pub base: CapsulePolicyV1,
    #[tsify(optional, type = "Record<string, unknown> | null")]
    pub policy_snapshot: Option<Json>,
}

#[derive(Tsify)]
pub struct CapsuleDecision {
    #[tsify(type = "\"allow\" | \"deny\"")]
    pub result: String,
    pub receipt: PolicyReceipt,
    pub receipt_signature: String,
    #[serde(default)]
    pub matched_rule: Option<String>,
    #[serde(default)]
    pub deny_code: Option<String>,
}

#[derive(Tsify)]
pub struct CapsuleLiveEvidence {
    #[tsify(optional)]
    pub transport: Option<String>,
    #[tsify(optional)]
    pub response_ref: Option<String>,
    #[tsify(optional)]
    pub block_ref: Option<String>,
}

#[derive(Tsify)]
pub struct CapsuleExecution {
    pub executor: CapsuleExecutor,
    pub mode: CapsuleExecutionMode,
    pub status: CapsuleExecutionStatus,
    #[serde(default)]
    pub execution_ref: Option<String>,
    #[serde(default)]
    pub sponsor_payload_hash: Option<String>,
    #[serde(default)]
    pub live_evidence: Option<CapsuleLiveEvidence>,
    #[tsify(optional, type = "Record<string, unknown> | null")]
    pub executor_evidence: Option<Json>,
}

#[derive(Tsify)]
pub struct CapsuleAuditCheckpoint {
    #[tsify(type = "\"sbo3l.audit_checkpoint.v1\"")]
    pub schema: String,
    pub sequence: u32,
    pub latest_event_hash: String,
    pub chain_digest: String,
    #[tsify(type = "true")]
    pub mock_anchor: bool,
    pub mock_anchor_ref: String,
    #[serde(default)]
    pub latest_event_id: Option<String>,
    #[serde(default)]
    pub created_at: Option<String>,
}

#[derive(Tsify)]
pub struct CapsuleAuditV1 {
    pub audit_event_id: String,
    pub event_hash: String,
    pub prev_event_hash: String,
    #[serde(default)]
    pub bundle_ref: Option<String>,
    #[serde(default)]
    pub checkpoint: Option<CapsuleAuditCheckpoint>,
}

#[derive(Tsify)]
pub struct CapsuleAuditV2 {
    #[serde(flatten)]
    pub base: CapsuleAuditV1,
    #[tsify(optional, type = "Record<string, unknown> | null")]
    pub audit_segment: Option<Json>,
}

#[derive(Tsify)]
pub struct CapsuleVerification {
    pub doctor_status: DoctorStatus,
    pub offline_verifiable: bool,
    pub live_claims: Vec<String>,
}

#[derive(Tsify)]
pub struct Capsule<Schema, Policy, Audit> {
    pub schema: Schema,
    pub generated_at: String,
    pub agent: CapsuleAgent,
    pub request: CapsuleRequest,
    pub policy: Policy,
    pub decision: CapsuleDecision,
    pub execution: CapsuleExecution,
    pub audit: Audit,
    pub verification: CapsuleVerification,
}
