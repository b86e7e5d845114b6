//! Budgets, in exact decimals.

use std::sync::LazyLock;

use super::amounts::Amount;
use crate::calendar::iso;
use crate::decimal::Decimal;
use crate::error::Result;
use crate::gate::events::BudgetCharge;
use crate::gate::state::State;
use crate::host::Millis;
use crate::json::name_of;
use crate::limits::PAGE_ENTRIES;
use crate::makerchecker::wire::BudgetUsage;
use crate::sbo3l::policy::{Budget, BudgetScope};

/// The daemon counts cents in 64 bits.
static LARGEST_AMOUNT: LazyLock<Decimal> = LazyLock::new(|| Decimal::parse("92233720368547758.07"));

/// Why a request got no decision. Each holds the daemon's words for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyFault {
    BrokenRule(String),
    NotADecimal(String),
    AmountTooLarge(String),
}

impl PolicyFault {
    pub fn code(&self) -> &'static str {
        match self {
            Self::BrokenRule(_) => "policy.escalation_required",
            Self::NotADecimal(_) => "policy.config_error",
            Self::AmountTooLarge(_) => "audit.write_failed",
        }
    }

    pub fn detail(&self) -> &str {
        let (Self::BrokenRule(detail) | Self::NotADecimal(detail) | Self::AmountTooLarge(detail)) =
            self;
        detail
    }
}

pub enum Affordability {
    Within(Vec<BudgetCharge>),
    Exceeded,
    Fault(PolicyFault),
}

/// Returns `None` for a budget that does not add up, or that is for another provider.
fn bucket(budget: &Budget, provider: &str, now: Millis) -> Option<String> {
    let date = |length| iso(now).get(..length).map(String::from);
    match budget.scope {
        BudgetScope::PerTx => None,
        BudgetScope::Daily => date(10),
        BudgetScope::Monthly => date(7),
        BudgetScope::PerProvider => budget
            .scope_key
            .as_ref()
            .is_none_or(|key| key == provider)
            .then(|| provider.into()),
    }
}

/// Decides whether the amount fits every budget. Each budget comes with its cap, or with the reason
/// why that cannot be read.
pub fn affordability<'b>(
    budgets: impl Iterator<Item = (&'b Budget, &'b Result<Amount, String>)>,
    state: &State,
    amount_usd: &str,
    provider: &str,
    now: Millis,
) -> Result<Affordability> {
    let unreadable = |problem| Ok(Affordability::Fault(PolicyFault::NotADecimal(problem)));
    let amount = match Amount::read(amount_usd) {
        Ok(amount) => amount.size,
        Err(problem) => return unreadable(problem),
    };
    let mut charges: Vec<BudgetCharge> = Vec::new();
    for (budget, cap) in budgets {
        let cap = match cap {
            Ok(cap) => cap,
            Err(problem) => return unreadable(problem.clone()),
        };
        let scope = budget.scope;
        let bucket = bucket(budget, provider, now);
        let spent = match &bucket {
            Some(bucket) => state.spent(&budget.agent_id, scope, bucket, now)?,
            None if scope == BudgetScope::PerTx => Decimal::default(),
            None => continue,
        };
        if cap.is_negative
            || spent.plus(&amount).exceeds(&cap.size)
            || state.may_have_forgotten_spending(scope, now)?
        {
            return Ok(Affordability::Exceeded);
        }
        // A budget for each provider and one for this provider read the same total.
        if charges.iter().all(|charge| charge.scope != scope) {
            charges.extend(bucket.map(|bucket| BudgetCharge {
                amount_usd: amount_usd.into(),
                bucket,
                scope,
            }));
        }
    }
    if amount.exceeds(&LARGEST_AMOUNT) {
        let detail = format!("budget value '{amount_usd}' is not a decimal in whole cents");
        return Ok(Affordability::Fault(PolicyFault::AmountTooLarge(detail)));
    }
    Ok(Affordability::Within(charges))
}

pub fn usage(budget: &Budget, state: &State, now: Millis) -> Result<Vec<BudgetUsage>> {
    let buckets = match (budget.scope, &budget.scope_key) {
        (BudgetScope::PerProvider, None) => state.paid_providers(&budget.agent_id, PAGE_ENTRIES)?,
        (_, key) => Vec::from_iter(bucket(budget, key.as_deref().unwrap_or(""), now)),
    };
    let mut usage = Vec::new();
    for bucket in buckets {
        usage.push(BudgetUsage {
            agent: budget.agent_id.clone(),
            scope: name_of(&budget.scope),
            spent_usd: state
                .spent(&budget.agent_id, budget.scope, &bucket, now)?
                .to_string(),
            cap_usd: budget.cap_usd.clone(),
            bucket,
        });
    }
    Ok(usage)
}
