//! Approvals. Each payload has a `session_id` if it is about a tool call, and otherwise the
//! `request_hash` of a payment.

use serde::{Deserialize, Serialize};

use super::{Quorum, text_if_shown};
use crate::calendar::Timestamp;
use crate::json::CanonicalJson;
use crate::makerchecker::wire::{ApprovalDecision, AskingRule, ExpiryCause};
use crate::policy::ApprovalRule;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequested {
    pub approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_hash: Option<String>,
    /// The skill's reference, or the payment's task.
    pub step_key: String,
    pub agent_name: String,
    /// The state does not need a call's arguments, so the payload lacks them if they are private.
    #[serde(default = "CanonicalJson::empty_object")]
    pub input: CanonicalJson,
    /// The symbolic links that paths in the input pass through. The approval covers the call only
    /// with these same links.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<CanonicalJson>,
    /// For a tool call, the hash of the policy in force. Formats 1 and 2 did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_hash: Option<String>,
    /// The approval rule of the first quorum.
    pub rule: ApprovalRule,
    /// Every set of votes that the request needs. It is left out when no policy rule asks, since
    /// `rule` then says it all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quorums: Vec<Quorum>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<AskingRule>,
    pub required_approvals: u32,
    pub expires_at: Timestamp,
    /// Whether the arguments are dropped once the approval ends, because the skill keeps only a
    /// hash of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgets_input: bool,
    /// The digest by which an equal call finds this request, salted with its session's secret.
    /// Without it, the digest is worked out from the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covered_digest: Option<String>,
    /// What an x402 payment buys. Only the private row keeps it, for approvers to read.
    #[serde(skip)]
    pub purchase: Option<CanonicalJson>,
}

/// One vote.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalDecided {
    pub approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_hash: Option<String>,
    pub step_key: String,
    pub approved_count: u32,
    pub rejected_count: u32,
    pub required_approvals: u32,
    pub decision: ApprovalDecision,
    /// This field and the next two are `None` for a vote made in process, which needs no key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_issued_by: Option<String>,
    /// The hash of the voter's key. The vote stops counting if that key is revoked. The hash never
    /// reaches the chain, since a weak key could be guessed from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_sha256: Option<String>,
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
}

/// The event that follows the vote that settles a request.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalResolved {
    pub approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_hash: Option<String>,
    pub step_key: String,
    pub approved_count: u32,
    pub rejected_count: u32,
    pub required_approvals: u32,
    pub outcome: ApprovalDecision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VoteRefusalCode {
    NotApprover,
    AlreadySettled,
    NotNamedApprover,
    RequesterForbidden,
    AlreadyVoted,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VoteRefused {
    pub approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_hash: Option<String>,
    pub step_key: String,
    pub attempted_decision: ApprovalDecision,
    pub code: VoteRefusalCode,
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
}

/// A request, or an approval that was not used, was withdrawn or has expired.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalEnded {
    pub approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_hash: Option<String>,
    pub step_key: String,
    #[serde(
        default,
        deserialize_with = "text_if_shown",
        skip_serializing_if = "Option::is_none"
    )]
    pub reason: Option<String>,
    /// Whether the gate withdrew the approval because its call was allowed without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needless: bool,
    /// The change that made the approval expire, or `None` if its deadline did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<ExpiryCause>,
}
