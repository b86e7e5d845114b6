//! What a gate says of its rules.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use crate::json::Json;
use crate::policy::rules::RuleOutcome;

/// A rule that asked for an approval.
#[derive(Clone, Serialize, Deserialize, Tsify)]
pub struct AskingRule {
    pub id: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ExplainedDecision {
    Allow,
    Deny,
    Ask,
}

#[derive(Serialize, Tsify)]
pub struct Explanation {
    pub decision: ExplainedDecision,
    /// This and `reason` are as a check's denial would have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The rules that cover the skill and the role, in the order of the policy. The list is empty
    /// if a grant or a limit denies the call first.
    pub rules: Vec<RuleExplanation>,
}

#[derive(Serialize, Tsify)]
pub struct RuleExplanation {
    pub id: String,
    pub outcome: RuleOutcome,
    /// The reason of a rule that takes effect, which names the field if the rule could not be evaluated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// How often a rule with this id has taken effect, in the gate's whole history.
#[derive(Serialize, Tsify)]
pub struct RuleCount {
    pub id: String,
    /// How many calls this rule was the first to deny.
    pub denied: u64,
    /// How many requests for approval this rule opened, alone or with other rules.
    pub asked: u64,
    /// How many calls this rule only observed, and would otherwise have taken effect on.
    pub observed: u64,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct RuleTotalUsage {
    pub rule_id: String,
    /// The value of `per` as a JSON list of strings, cut to 300 characters. It is null if it is
    /// erased or was not kept.
    pub per: Option<String>,
    #[tsify(type = "RuleTotal[\"window\"]")]
    pub window: Json,
    /// How much of the total is used, as an exact decimal.
    pub used: String,
    pub max: f64,
    /// This and `callId` name the latest call that added to the total.
    pub session_id: Option<String>,
    pub call_id: Option<String>,
}
