//! What only a gate answers: its approvals, and the paged reads behind the console.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::{ApprovalDecisionRecord, HistoryPage, ProxySession};
use crate::json::Json;
use crate::policy::limits::QuotaWindow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
    Expired,
    Used,
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalSubject {
    Tool,
    Payment,
}

/// The fields of a pending approval that every server sends. Only a gate sends the other fields of
/// `Approval`.
#[derive(Tsify)]
pub struct PendingApprovalFields {
    pub id: String,
    pub run_id: String,
    pub step_key: String,
    pub requested_at: String,
    pub flow: String,
}

#[derive(Serialize, Tsify)]
pub struct Approval {
    pub id: String,
    pub status: ApprovalStatus,
    pub flow: ApprovalSubject,
    /// The session's id, or the payment request's hash.
    pub run_id: String,
    /// The skill, or the payment's task id.
    pub step_key: String,
    pub agent: String,
    /// The tool's arguments, or the payment request.
    #[tsify(type = "Record<string, unknown>")]
    pub input: Json,
    /// Each symbolic link that a path in `input` passes through, with its target, or null if it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional, type = "Record<string, string | null>")]
    pub links: Option<Json>,
    pub requested_by: String,
    /// The subject of the call's session. It is left out if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional)]
    pub subject: Option<String>,
    /// The person for whom the agent asks. It is left out if the session names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional)]
    pub on_behalf_of: Option<String>,
    pub requested_at: String,
    pub expires_at: String,
    /// Why the approval has expired. It is left out with any other status.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional)]
    pub expiry_cause: Option<super::ExpiryCause>,
    pub required_approvals: u32,
    pub approved_count: u32,
    /// The rules that asked for the approval, if any did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[tsify(optional)]
    pub rules: Vec<super::AskingRule>,
    pub decisions: Vec<ApprovalDecisionRecord>,
    pub age_seconds: u32,
    pub overdue: bool,
    /// Why the caller may not vote, or null if they may.
    pub cannot_decide: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct GateIdentity {
    pub email: String,
    pub admin: bool,
    pub approver: bool,
    /// Whether the user is an auditor. It is left out unless it is true.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auditor: bool,
    /// Whether the user may check and pay as agents. `gate.me()` always includes it. On the chain
    /// it is left out if it has its default value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<bool>,
    pub agents: Option<Vec<String>>,
    /// The `seq` of the event that created the user at run time or added them to the config's list.
    /// It distinguishes them from an earlier user with the same email.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_seq: Option<u64>,
}

impl GateIdentity {
    pub fn without_rights(email: &str) -> Self {
        Self {
            email: email.into(),
            admin: false,
            approver: false,
            auditor: false,
            caller: None,
            agents: None,
            created_seq: None,
        }
    }
}

#[derive(Serialize, Tsify)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct SessionSummary {
    pub session: ProxySession,
    /// The email of the user who opened it.
    pub user: String,
    pub agents: Vec<String>,
    pub allowed: u64,
    pub denied: u64,
}

#[derive(Serialize, Tsify)]
pub struct SessionEvents {
    pub session: ProxySession,
    #[tsify(type = "HistoryPage<AuditEvent>")]
    pub events: HistoryPage<Json>,
    /// Pass this as `cursor` to get the previous page. It is left out on the first page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    /// The `seq` of the call's event, if the query had a `callId`.
    #[serde(rename = "callSeq", skip_serializing_if = "Option::is_none")]
    pub call_seq: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum PaymentOutcome {
    /// The payment was allowed, and the gate started no workflow: it has no KeeperHub to call, or
    /// the caller pays.
    Allowed,
    Denied,
    RequiresHuman,
    Executed,
    Refused,
    OutcomeUnknown,
    /// The policy could not be evaluated.
    Failed,
}

#[derive(Serialize, Tsify)]
pub struct PaymentSummary {
    pub request_hash: String,
    pub decided_at: String,
    pub outcome: PaymentOutcome,
    /// The request as the chain holds it, which is after `redact`.
    #[tsify(type = "Record<string, unknown>")]
    pub request: Json,
    pub deny_code: Option<String>,
    pub execution_ref: Option<String>,
    /// The rule of the payment policy that decided, left out if none did. This, `approval_id` and
    /// `approval_status` come only with `detailed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_rule_id: Option<String>,
    /// This and `approval_status` are left out for a payment that never needed a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_status: Option<ApprovalStatus>,
}

#[derive(Serialize, Tsify)]
pub struct PaymentEvents {
    #[tsify(type = "PaymentSummary")]
    pub payment: Json,
    #[tsify(type = "HistoryPage<AuditEvent>")]
    pub events: HistoryPage<Json>,
}

/// Checks and payment decisions in the hour that begins at `start`.
#[derive(Serialize, Tsify)]
pub struct HourlyCount {
    pub start: String,
    pub allowed: u64,
    pub denied: u64,
}

#[derive(Serialize, Tsify)]
pub struct QuotaUsage {
    pub agent: String,
    pub skill: String,
    pub key: String,
    pub window: QuotaWindow,
    /// How much of the quota is used. For a `session` window, this is the use in the session that
    /// used the quota last.
    pub used: f64,
    pub max: f64,
}

#[derive(Serialize, Tsify)]
pub struct BudgetUsage {
    pub agent: String,
    pub scope: String,
    /// The day, the month or the provider.
    pub bucket: String,
    pub spent_usd: String,
    pub cap_usd: String,
}
