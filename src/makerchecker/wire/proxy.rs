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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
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
    /// The context that the session was opened with, if any. Only a gate sends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "Record<string, unknown> | \"erased\"")]
    pub context: Option<Json>,
    /// The emails that the session was opened with as `sharedWith`, if any. Only a gate sends them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<Vec<String>>,
    /// Whom or what the session is about, if it was opened with a subject. Only a gate sends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The person for whom the agent acts, if the session names one. Only a gate sends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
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
    /// What rules can read as `context`. It is fixed for the session and kept off the chain. Only a
    /// gate takes it.
    #[tsify(optional, type = "Record<string, unknown>")]
    pub context: Option<Json>,
    /// If true, the caller's open session with this `externalRef` is returned, if there is one.
    /// Only a gate takes it.
    #[tsify(optional)]
    pub reuse: Option<bool>,
    /// The emails of users who may also check, record and read in the session. Only a gate takes
    /// them.
    #[tsify(optional)]
    pub shared_with: Option<Vec<String>>,
    /// Whom or what the work is about, such as a customer's id. It is fixed for the session and
    /// kept off the chain. Only a gate takes it.
    #[tsify(optional)]
    pub subject: Option<String>,
    /// The email of the person for whom the agent acts. It is fixed for the session and kept off
    /// the chain. Only a gate takes it.
    #[tsify(optional)]
    pub on_behalf_of: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Erased {
    #[tsify(type = "true")]
    pub ok: bool,
    /// How many sessions this request has erased. It is 0 for a subject of which the gate holds
    /// nothing.
    pub sessions: u64,
    /// How many of their events have values on the chain, which cannot be erased. It is left out if
    /// none has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional)]
    pub events_on_chain: Option<u64>,
}

#[derive(Serialize, Tsify)]
pub struct OpenedSession {
    pub session: ProxySession,
    /// Whether the session was open already. It is present only if `reuse` was asked for.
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
    /// Each symbolic link that a path in the input passes through, with its target. Only a gate
    /// takes it.
    #[tsify(optional, type = "Record<string, string | null>")]
    pub links: Option<Json>,
    /// What reaches the tool beside its arguments. It is recorded, but decides nothing. Only a gate
    /// takes it.
    #[tsify(optional, type = "Record<string, unknown>")]
    pub meta: Option<Json>,
    /// With this id, the check is allowed only by using that approval, and never opens a request.
    /// Only a gate takes it.
    #[tsify(optional)]
    pub approval_id: Option<String>,
    /// The id of the request for approval that this call has waited for. If another call has used
    /// that approval, this call is not allowed without asking again. Only a gate takes it.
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
    /// What the user told the tool while it ran. It is kept in the same way as the call's input.
    /// Only a gate takes it.
    #[tsify(optional, type = "unknown")]
    pub answers: Option<Json>,
    /// Whether the tool ran with other arguments than were checked. It goes on the chain under any
    /// `keep`. Only a gate takes it.
    #[tsify(optional)]
    pub input_differs: Option<bool>,
}

/// Names the grant that a gate should release or pause.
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
        /// A gate sends this for a skill with a `keep` of `hash`, so that the caller does not store
        /// those values either.
        #[serde(skip_serializing_if = "Option::is_none")]
        keep: Option<Keep>,
    },
    #[serde(rename_all = "camelCase")]
    Denied {
        #[tsify(type = "false")]
        allowed: bool,
        code: String,
        reason: String,
        /// A gate sends the approval's id if `code` is about one approval.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval_id: Option<String>,
        /// The first rule that denied the call, or that asks for its approval. Only a gate sends
        /// it.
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
