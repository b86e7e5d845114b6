//! Sessions, checks and records. The fields are in alphabetical order, which lets these busiest
//! payloads be written as canonical JSON in one pass.

use serde::{Deserialize, Serialize};

use super::{Event, RuleCharge, text_if_shown};
use crate::govern::CallerRefusal;
use crate::json::{CanonicalJson, Json};
use crate::makerchecker::wire::RecordMember;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionOpened {
    /// An object with what the chain never shows, such as the context and the subject. It goes into
    /// the private row before the event is written, and is read back from there.
    #[serde(skip)]
    pub never_shown: Option<Json>,
    pub external_ref: Option<String>,
    /// Whether the gate opened the session for a user of `/mcp`. It is left out where
    /// `is_for_gateway` gets the right answer without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_gateway: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_context: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_on_behalf_of: bool,
    /// This is `None` when it is read back, if the label is private. So is `external_ref`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The three lookups are keyed hashes by which the session is found. They stay in the private
    /// row, and are `None` once it is erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of_lookup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ref_lookup: Option<String>,
    pub session_id: String,
    /// The emails of the other users who may check, record and read in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_lookup: Option<String>,
    /// The salted hash of the subject, which is the same in each of that subject's sessions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_tag: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionErased {
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
    pub session_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionClosed {
    #[serde(
        default,
        deserialize_with = "text_if_shown",
        skip_serializing_if = "Option::is_none"
    )]
    pub label: Option<String>,
    pub session_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckAllowed {
    pub agent_name: String,
    /// The approval that this check used up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// The emails of those whose votes for that approval still counted. Formats 1 and 2 did not
    /// record them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// The caller's own name for the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_ref: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charges: Vec<RuleCharge>,
    pub check_id: String,
    /// A tag that stands for the caller's claim, which only the caller knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_tag: Option<String>,
    /// The hash that a repeat of the call must match. It is salted with a secret, so it reveals
    /// nothing of the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<CanonicalJson>,
    /// The input's own JSON text, if a number in it has digits that canonical JSON cannot hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_as_sent: Option<String>,
    /// The symbolic links that paths in the input pass through, each with its target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<CanonicalJson>,
    /// What reaches the tool beside its arguments, such as MCP's `_meta`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<CanonicalJson>,
    /// The ids of the rules that only observe, and would have taken effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<String>,
    /// The `per` value of each charge. It goes into the erasable part of the private row.
    #[serde(skip)]
    pub per_labels: Vec<String>,
    /// The hash of the policy in force. Formats 1 and 2 did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_hash: Option<String>,
    /// The hash of the private row. Only the journal sets it, as it writes the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_sha256: Option<String>,
    pub session_id: String,
    pub skill_ref: String,
    /// The tag of the session's subject, if the session was opened in an earlier chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_tag: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DenialCode {
    AgentNotFound,
    AgentNotActive,
    SkillNotFound,
    SkillDeprecated,
    SkillNotGranted,
    HighRiskRequiresGate,
    SodViolation,
    LimitInvocations,
    LimitAmountUnreadable,
    LimitAmount,
    LimitAllowlistUnreadable,
    LimitAllowlist,
    LimitPathUnreadable,
    LimitPath,
    LimitQuotaUnreadable,
    LimitQuota,
    RuleDenied,
    RuleUnreadable,
    InputInexact,
    AmbiguousKey,
    ApprovalRequired,
    ApprovalRejected,
    ApprovalExpired,
    ApprovalWithdrawn,
    ApprovalUsed,
    ApprovalBacklog,
    GateFrozen,
    UnmappedTool,
    ToolChanged,
    RepeatedKey,
    UngovernedPayment,
}

impl From<CallerRefusal> for DenialCode {
    fn from(refusal: CallerRefusal) -> Self {
        match refusal {
            CallerRefusal::UnmappedTool => Self::UnmappedTool,
            CallerRefusal::ToolChanged => Self::ToolChanged,
            CallerRefusal::RepeatedKey => Self::RepeatedKey,
            CallerRefusal::UngovernedPayment => Self::UngovernedPayment,
        }
    }
}

impl DenialCode {
    /// Whether the reason can hold part of the call's arguments, or an approver's words about them.
    pub fn may_quote_input(self) -> bool {
        use DenialCode::*;
        matches!(
            self,
            LimitAmount | LimitAllowlist | LimitPath | LimitQuota | InputInexact | ApprovalRejected
        )
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Proxy,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckDenied {
    pub agent_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    pub code: DenialCode,
    /// The call's arguments. They reach the chain only where `deniedInput` says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<CanonicalJson>,
    /// The size of the whole input, if it or its links were too long to be kept whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_bytes: Option<u64>,
    /// The symbolic links that paths in the input pass through, each with its target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<CanonicalJson>,
    /// What reaches the tool beside its arguments, such as MCP's `_meta`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<CanonicalJson>,
    /// The ids of the rules that only observe, and would have taken effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<String>,
    /// The hash of the policy in force. Formats 1 and 2 did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_hash: Option<String>,
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
    /// The first rule that denied the call, or that asks about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_id: Option<String>,
    pub session_id: String,
    pub skill_ref: String,
    /// As in `CheckAllowed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_tag: Option<String>,
    /// The approval that people had given this call, which the denial leaves unused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused_approval_id: Option<String>,
    pub via: Via,
}

impl CheckDenied {
    /// Picks the event's type by the denial's code, since the server has three types for a denial.
    pub fn into_event(self) -> Event {
        use DenialCode::*;
        match self.code {
            SodViolation => Event::SodViolation(self),
            LimitInvocations
            | LimitAmountUnreadable
            | LimitAmount
            | LimitAllowlistUnreadable
            | LimitAllowlist
            | LimitPathUnreadable
            | LimitPath
            | LimitQuotaUnreadable
            | LimitQuota => Event::LimitViolation(self),
            _ => Event::Blocked(self),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultRecorded {
    /// What the user told the tool while it ran, such as the answers to an MCP server's questions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<CanonicalJson>,
    /// The approval that a release gave back, and that the call has used after all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    pub check_id: String,
    #[serde(
        default,
        deserialize_with = "CanonicalJson::or_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub error: Option<CanonicalJson>,
    /// Whether the tool ran with other arguments than were checked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub input_differs: bool,
    #[serde(
        default,
        deserialize_with = "CanonicalJson::or_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub output: Option<CanonicalJson>,
    /// The hash of the private row. Only the journal sets it, as it writes the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_sha256: Option<String>,
    /// The id of the check's first record, which is its outcome, if this is a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<String>,
    pub session_id: String,
    pub skill_ref: String,
    /// The members that hold a stand-in. A hash of one would otherwise pass for that of the true
    /// value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stand_ins: Vec<RecordMember>,
}

impl ResultRecorded {
    pub fn is_failure(&self) -> bool {
        self.error
            .as_ref()
            .is_some_and(|error| error.as_str() != "null")
    }
}
