//! Sessions, checks, records and the audit trail.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use crate::json::Json;
use crate::policy::Keep;

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    #[tsify(type = "\"ok\"")]
    pub status: String,
    pub schema_version: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum SessionStatus {
    Open,
    Closed,
}

#[derive(Clone, Serialize, Tsify)]
pub struct ProxySession {
    pub id: String,
    pub label: String,
    pub external_ref: Option<String>,
    pub status: SessionStatus,
    pub created_by_user_id: Option<String>,
    pub created_at: String,
    pub closed_at: Option<String>,
    /// From a gate, if the session was opened with one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "Record<string, unknown> | \"erased\"")]
    pub context: Option<Json>,
    /// From a gate, if the session was opened with `sharedWith`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum CheckDecision {
    Allowed,
    Denied,
}

#[derive(Serialize, Tsify)]
pub struct ProxyAction {
    pub id: String,
    pub agent_id: String,
    pub agent: String,
    pub role_id_snapshot: String,
    pub skill_id: Option<String>,
    pub skill_ref: String,
    pub decision: CheckDecision,
    pub created_at: String,
}

#[derive(Serialize, Tsify)]
pub struct AuditEvent {
    pub seq: String,
    pub occurred_at: String,
    #[tsify(type = "Record<string, unknown>")]
    pub actor: Json,
    pub event_type: String,
    #[tsify(type = "Record<string, unknown>")]
    pub payload: Json,
    pub hash: String,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ProxySessionDetail {
    pub session: ProxySession,
    pub actions: Vec<ProxyAction>,
    #[tsify(type = "AuditEvent[]")]
    pub audit_events: Vec<Json>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OpenProxySessionInput {
    pub label: String,
    #[tsify(optional)]
    pub external_ref: Option<String>,
    /// A gate only. What rules can read as `context`; it is fixed for the session and kept off the chain.
    #[tsify(optional, type = "Record<string, unknown>")]
    pub context: Option<Json>,
    /// A gate only. Gives the caller's open session with this `externalRef`, if there is one.
    #[tsify(optional)]
    pub reuse: Option<bool>,
    /// A gate only. The emails of users who may also check, record and read in the session.
    #[tsify(optional)]
    pub shared_with: Option<Vec<String>>,
}

#[derive(Serialize, Tsify)]
pub struct OpenedSession {
    pub session: ProxySession,
    /// Given if `reuse` was asked for: whether the session was open already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<bool>,
}

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ProxyCheckInput {
    pub agent_name: String,
    pub skill_ref: String,
    #[tsify(optional, type = "Record<string, unknown>")]
    pub input: Option<Json>,
    /// For a gate: each symbolic link that a path in the input passes through, with its target.
    #[tsify(optional, type = "Record<string, string | null>")]
    pub links: Option<Json>,
    /// For a gate: what reaches the tool beside its arguments. It is recorded, and nothing is decided by it.
    #[tsify(optional, type = "Record<string, unknown>")]
    pub meta: Option<Json>,
    /// For a gate: the check is allowed only by using this approval, and never opens a request.
    #[tsify(optional)]
    pub approval_id: Option<String>,
    /// For a gate: the request that this call has waited for. If another call has used it, this one is not allowed unasked.
    #[tsify(optional)]
    pub waited_for: Option<String>,
}

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ProxyRecordInput {
    pub check_id: String,
    #[tsify(optional, type = "unknown")]
    pub output: Option<Json>,
    #[tsify(optional, type = "unknown")]
    pub error: Option<Json>,
    /// For a gate: what the user told the tool while it ran. It is kept as the call's input is.
    #[tsify(optional, type = "unknown")]
    pub answers: Option<Json>,
    /// For a gate: the tool ran with other arguments than were checked. It goes on the chain under any `keep`.
    #[tsify(optional)]
    pub input_differs: Option<bool>,
}

/// For a gate: names the grant that is released or paused.
#[derive(Serialize, Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct ClaimInput {
    /// The `Idempotency-Key` of the check.
    pub claim: String,
}

#[derive(Serialize, Tsify)]
#[serde(untagged)]
pub enum ProxyCheckResult {
    #[serde(rename_all = "camelCase")]
    Allowed {
        #[tsify(type = "true")]
        allowed: bool,
        check_id: String,
        /// From a gate, for a skill with a `keep` of `hash`, so that the caller stores no such value either.
        #[serde(skip_serializing_if = "Option::is_none")]
        keep: Option<Keep>,
    },
    #[serde(rename_all = "camelCase")]
    Denied {
        #[tsify(type = "false")]
        allowed: bool,
        code: String,
        reason: String,
        /// From a gate, with a code that is about one approval.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval_id: Option<String>,
        /// From a gate: the first rule that denied the call, or that asks about it.
        #[serde(skip_serializing_if = "Option::is_none")]
        rule_id: Option<String>,
    },
}

#[derive(Serialize, Tsify)]
#[serde(untagged)]
pub enum AuditVerifyResult {
    #[serde(rename_all = "camelCase")]
    Intact {
        #[tsify(type = "true")]
        ok: bool,
        count: u64,
        head_hash: Option<String>,
    },
    #[serde(rename_all = "camelCase")]
    Broken {
        #[tsify(type = "false")]
        ok: bool,
        count: u64,
        failed_seq: String,
        reason: String,
    },
}
