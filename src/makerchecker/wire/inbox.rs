//! What the console shows an approver. Unlike an `Approval`, none of it holds a call's whole arguments.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::{ApprovalStatus, ApprovalSubject, CallOutcome, Freeze};
use crate::json::Json;
use crate::policy::ApprovalRule;

/// Everything that an open console polls for.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Inbox {
    /// The current time by the gate's clock.
    pub now: String,
    pub frozen: Option<Freeze>,
    /// How many pending requests the caller may see.
    pub waiting: u64,
    /// A value that changes whenever the policy does.
    pub policy_revision: String,
    /// The progress of each request in `watch` that the caller may see.
    pub watched: Vec<ApprovalProgress>,
    /// A page of requests, or null if `limit` is 0.
    #[tsify(type = "(HistoryPage<InboxEntry> & { total: number }) | null")]
    pub page: Option<Json>,
}

/// Why an approval has expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ExpiryCause {
    Deadline,
    SessionClosed,
    /// The call needs other votes than those that were asked for.
    RuleChanged,
    /// Too few of its votes still count.
    VoterLostRight,
    /// A symbolic link in the call's paths leads elsewhere.
    LinkChanged,
    /// The database was restored from a backup, after which the approval may have been used.
    StoreRestored,
    /// A new request took its place, and the chain does not say which of the other causes applied.
    Replaced,
}

/// The part of a request that changes.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalProgress {
    pub id: String,
    pub status: ApprovalStatus,
    pub approved: u32,
    pub required: u32,
    /// Why the caller may not vote, or null if they may.
    #[tsify(
        type = "\"not_approver\" | \"already_settled\" | \"not_named_approver\" | \"requester_forbidden\" | \"already_voted\" | null"
    )]
    pub cannot_decide: Option<String>,
    /// The result of the latest attempt to use the approval, or null if there has been none.
    #[tsify(type = "Exclude<CallOutcome | PaymentOutcome, \"asked\" | \"requires_human\"> | null")]
    pub outcome: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct InboxEntry {
    pub progress: ApprovalProgress,
    /// Pass this as `cursor` to get the entries after this one.
    pub cursor: String,
    pub flow: ApprovalSubject,
    pub agent: String,
    /// The skill, or the payment's task id.
    pub skill: String,
    /// The subject of the call's session, or null if there is none.
    pub subject: Option<String>,
    /// The person for whom the agent asks, or null if the session names none.
    pub on_behalf_of: Option<String>,
    pub requested_at: String,
    pub expires_at: String,
    /// Some of the short arguments.
    #[tsify(type = "Record<string, unknown>")]
    pub preview: Json,
    /// The address that a payment goes to.
    pub wallet: Option<String>,
    /// The payment policy's current entry for that address.
    #[tsify(type = "Recipient | null")]
    pub recipient: Option<Json>,
}

/// The context that an approver needs to review one request.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalReview {
    pub entry: InboxEntry,
    /// Each set of votes that the request needs.
    pub quorums: Vec<ApprovalRule>,
    /// The label of the call's session, or null for a payment.
    pub session_label: Option<String>,
    pub may_read_session: bool,
    /// The session's last few calls before the request, oldest first.
    pub before: Vec<EarlierCall>,
    /// The payment rule that asked for the approval. It is null for a tool call, and if the
    /// policy's default asked.
    pub payment_rule_id: Option<String>,
    /// Why the request expired, or null if it has not.
    pub expiry: Option<ExpiryCause>,
    #[tsify(type = "{ by: string; reason: string | null } | null")]
    pub withdrawal: Option<Json>,
    /// Why the gate last denied the call or payment although it was approved.
    #[tsify(type = "{ code: string; reason: string | null } | null")]
    pub denial: Option<Json>,
}

#[derive(Serialize, Tsify)]
pub struct EarlierCall {
    pub id: String,
    pub skill: String,
    pub outcome: CallOutcome,
    /// Some of the call's arguments. It is empty unless the caller may read the session.
    #[tsify(type = "Record<string, unknown>")]
    pub preview: Json,
}
