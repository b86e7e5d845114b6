//! What rules add to the chain.

use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::policy::ApprovalRule;

/// The key under which store format 2 named totals. It is in the private row.
#[derive(Clone, Serialize, Deserialize)]
pub struct TotalsKeyed {
    pub secret: String,
}

/// What an allowed call adds to one total.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleCharge {
    pub amount: Decimal,
    pub rule_id: String,
    /// The keyed hash of what the rule counts and of the call's `per` value.
    pub total: String,
}

/// One set of votes that a request needs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quorum {
    pub approval: ApprovalRule,
    /// This is `None` for the approval rule of the skill itself, or of payments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_id: Option<String>,
}

impl Quorum {
    pub fn own(approval: &ApprovalRule) -> Self {
        Self {
            approval: approval.clone(),
            rule_id: None,
        }
    }
}
