//! Budgets, in exact decimals.

use std::str::FromStr;

use rust_decimal::Decimal;

use crate::calendar::iso;
use crate::decimal::Decimal as Exact;
use crate::gate::state::payments::Payments;
use crate::host::Millis;
use crate::json::{Json, name_of};
use crate::makerchecker::wire::BudgetUsage;
use crate::object;
use crate::sbo3l::policy::{Budget, BudgetScope};
use crate::sbo3l::wire::ProblemDetail;

/// The daemon counts cents in 64 bits.
const LARGEST_AMOUNT: &str = "92233720368547758.07";

pub fn read_decimal(text: &str) -> Result<Decimal, String> {
    Decimal::from_str(text)
        .map_err(|_| format!("budget value '{}' is not a decimal", crate::error::excerpt(text, 100)))
}

/// Nothing for a budget that does not add up, or that is for another provider.
fn bucket(budget: &Budget, provider: &str, now: Millis) -> Option<String> {
    let date = |length| iso(now).get(..length).map(String::from);
    match budget.scope {
        BudgetScope::PerTx => None,
        BudgetScope::Daily => date(10),
        BudgetScope::Monthly => date(7),
        BudgetScope::PerProvider => {
            budget.scope_key.as_ref().is_none_or(|key| key == provider).then(|| provider.into())
        }
    }
}

/// What an allow would charge, or nothing if a cap would be passed.
pub fn charges(
    budgets: &mut dyn Iterator<Item = &Budget>,
    payments: &Payments,
    amount: &str,
    provider: &str,
    now: Millis,
) -> Result<Option<Vec<Json>>, ProblemDetail> {
    let misconfigured = |detail: String| {
        ProblemDetail::new(500, "policy.config_error", "budget configuration error", &detail)
    };
    read_decimal(amount).map_err(misconfigured)?;
    let (exact, mut charges) = (Exact::parse(amount), Vec::new());
    for budget in budgets {
        let cap = read_decimal(&budget.cap_usd).map_err(misconfigured)?;
        let (scope, bucket) = (name_of(&budget.scope), bucket(budget, provider, now));
        let spent = match &bucket {
            Some(bucket) => payments.spent(&budget.agent_id, &scope, bucket),
            None if budget.scope == BudgetScope::PerTx => Exact::default(),
            None => continue,
        };
        let is_negative = cap.is_sign_negative() && !cap.is_zero();
        let cap = Exact::parse(&format!("{}e-{}", cap.mantissa(), cap.scale()));
        if is_negative || spent.plus(&exact).exceeds(&cap) {
            return Ok(None);
        }
        charges
            .extend(bucket.map(|bucket| object! { "scope": scope, "bucket": bucket, "amountUsd": amount }));
    }
    if exact.exceeds(&Exact::parse(LARGEST_AMOUNT)) {
        let detail = format!("budget value '{amount}' is not a decimal in whole cents");
        return Err(ProblemDetail::new(500, "audit.write_failed", "audit append failed", &detail));
    }
    Ok(Some(charges))
}

pub fn usage(budget: &Budget, payments: &Payments, now: Millis) -> Vec<BudgetUsage> {
    let scope = name_of(&budget.scope);
    let buckets = match (budget.scope, &budget.scope_key) {
        (BudgetScope::PerProvider, None) => {
            payments.buckets(&budget.agent_id, &scope).into_iter().map(String::from).collect()
        }
        (_, key) => Vec::from_iter(bucket(budget, key.as_deref().unwrap_or(""), now)),
    };
    let usage = |bucket: String| BudgetUsage {
        agent: budget.agent_id.clone(),
        scope: scope.clone(),
        spent_usd: payments.spent(&budget.agent_id, &scope, &bucket).to_string(),
        cap_usd: budget.cap_usd.clone(),
        bucket,
    };
    buckets.into_iter().take(crate::limits::PAGE_ENTRIES).map(usage).collect()
}
