//! What a gate says of its rules.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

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
    /// The rules that cover the skill and the role, in the order of the policy. Empty if a grant or a
    /// limit denies the call first.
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
