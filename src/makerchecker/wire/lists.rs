//! A gate's paged lists of approvals and of calls.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use crate::json::Json;

/// A page of a list that a prune shortens.
#[derive(Serialize, Tsify)]
pub struct HistoryPage<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    pub next: Option<String>,
    /// What ended before this time has been pruned, and is not listed. It is null if nothing ever
    /// was.
    #[serde(rename = "prunedBefore")]
    pub pruned_before: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct ApprovalPage {
    #[tsify(type = "Approval[]")]
    pub items: Vec<Json>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    pub next: Option<String>,
    /// What ended before this time has been pruned, and is not listed. It is null if nothing ever
    /// was.
    #[serde(rename = "prunedBefore")]
    pub pruned_before: Option<String>,
    /// How many approvals match every filter but `text`.
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Succeeded,
    Failed,
    /// The call was allowed, and no record of it has arrived.
    Unrecorded,
    /// The tool has stopped part of the way, and is to be called again.
    Paused,
    /// The call was allowed, and its caller gave the grant back unused.
    Released,
    Denied,
    /// The call was held for a person's approval.
    Asked,
}

/// A member of a record that holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum RecordMember {
    Output,
    Error,
    Answers,
}

/// One check, with its record if it has one.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct CallSummary {
    pub id: String,
    pub at: String,
    pub session_id: String,
    /// The email of the user who made the check.
    pub user: String,
    /// The session's subject. It is null if it has none, and "erased" once it is erased.
    pub subject: Option<String>,
    /// The person for whom the agent acts in the session. It is null or "erased" as `subject` is.
    pub on_behalf_of: Option<String>,
    pub agent: String,
    pub skill: String,
    /// The call's arguments, or null if the gate has kept none.
    #[tsify(type = "Record<string, unknown> | \"erased\" | null")]
    pub input: Option<Json>,
    pub outcome: CallOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// The emails of those who approved the call. It is empty unless the call used an approval.
    pub approvers: Vec<String>,
    /// The hash of the policy under which the call was decided, or null if its event names none.
    pub policy_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "unknown")]
    pub output: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "unknown")]
    pub error: Option<Json>,
    /// The members of the record that hold a stand-in, and not the true value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stand_ins: Option<Vec<RecordMember>>,
    /// This is present if the tool ran with other arguments than `input`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "true")]
    pub input_differs: Option<bool>,
}
