//! The bodies of the gate's routes, where `wire` has no type for them. A client that is generated from
//! the OpenAPI document takes its names from these.

use serde::Deserialize;
use tsify::Tsify;

use crate::calendar::Timestamp;
use crate::json::{CanonicalJson, Json};
use crate::makerchecker::wire::{ApprovalDecision, UserChanges};
use crate::policy::AgentStatus;
use crate::policy::paths::Links;

/// A call that the gate should explain without making it.
#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExplainInput {
    pub agent_name: String,
    pub skill_ref: String,
    #[tsify(optional, type = "Record<string, unknown>")]
    pub input: Option<CanonicalJson>,
    /// Each symbolic link that a path in the input passes through, with its target.
    #[serde(default)]
    #[tsify(type = "Record<string, string | null>")]
    pub links: Links,
    /// The session to explain the call in. The default is a new session of the caller's.
    #[tsify(optional)]
    pub session_id: Option<String>,
    /// A context to use in place of the session's own.
    #[tsify(optional, type = "Record<string, unknown>")]
    pub context: Option<Json>,
    /// A subject to use in place of the session's own.
    #[tsify(optional)]
    pub subject: Option<String>,
    /// An `onBehalfOf` to use in place of the session's own.
    #[tsify(optional)]
    pub on_behalf_of: Option<String>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EraseBody {
    /// The session to erase. Give either this or `subject`.
    #[tsify(optional)]
    pub session_id: Option<String>,
    /// The subject whose sessions are all to be erased.
    #[tsify(optional)]
    pub subject: Option<String>,
    /// Why they are erased. The reason goes on the chain.
    pub reason: String,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct DecideApprovalBody {
    pub decision: ApprovalDecision,
    #[tsify(optional)]
    pub reason: Option<String>,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct WithdrawApprovalBody {
    /// Why the request is withdrawn. The reason goes on the chain.
    #[tsify(optional)]
    pub reason: Option<String>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SettlePaymentBody {
    #[tsify(optional)]
    pub execution_ref: Option<String>,
    #[tsify(optional, type = "false")]
    pub executed: Option<bool>,
    /// Why the payment is settled this way. The reason goes on the chain.
    pub reason: String,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyPolicyBody {
    /// The whole policy, as `policy.json` describes it.
    #[tsify(type = "Policy")]
    pub policy: Option<CanonicalJson>,
    /// List the changes, and make none.
    #[tsify(optional)]
    pub dry_run: Option<bool>,
    /// Also revoke the grants and conflicts, lift the limits and rules, and retire the agents, that the policy leaves out.
    #[tsify(optional)]
    pub prune: Option<bool>,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct SetAgentStatusBody {
    pub status: AgentStatus,
}

// An email goes in the body, since it may hold what a path cannot.
#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct Email {
    pub email: String,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub email: String,
    #[tsify(optional)]
    pub admin: Option<bool>,
    #[tsify(optional)]
    pub approver: Option<bool>,
    #[tsify(optional)]
    pub auditor: Option<bool>,
    /// Whether the user may check and pay as agents. The default is true, except for an approver
    /// who is not an administrator.
    #[tsify(optional)]
    pub caller: Option<bool>,
    /// The only agents that the user may act as.
    #[tsify(optional, type = "string[] | null")]
    pub agents: Option<Vec<String>>,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct UpdateUserBody {
    pub email: String,
    pub changes: UserChanges,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IssueKeyBody {
    pub email: String,
    /// When the key expires, as an RFC 3339 time. By default it never expires.
    #[tsify(optional, type = "string")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RevokeKeyBody {
    pub email: String,
    pub key_id: String,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    /// Why the gate is frozen or unfrozen. The reason goes on the chain.
    pub reason: String,
}
