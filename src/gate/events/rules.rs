//! What rules add to the chain.

use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::policy::ApprovalRule;

/// The store's own key for naming totals. It stays in the private row, so that nobody who has a
/// bundle can test a guess at a `per` value, and it does not change with the signing key.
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
