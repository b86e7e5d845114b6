//! What agents have spent of their payment budgets.

use serde::{Deserialize, Serialize};

use super::State;
use super::totals::Account;
use crate::decimal::Decimal;
use crate::error::Result;
use crate::gate::events::BudgetCharge;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;
use crate::policy::limits::QuotaWindow;
use crate::sbo3l::policy::BudgetScope;

/// A provider that an agent has been charged for. Those of one agent are one group of rows.
#[derive(Clone, Serialize, Deserialize)]
struct PaidProvider(String);

row_kinds! { PaidProvider: PaidProvider }

/// A day or a month is a window of the agent's account. Each provider has an account of its own.
fn account_of(agent: &str, scope: BudgetScope, bucket: &str) -> (Account, QuotaWindow) {
    match scope {
        BudgetScope::Daily => (Account::of_budget(agent, ""), QuotaWindow::Day),
        BudgetScope::Monthly => (Account::of_budget(agent, ""), QuotaWindow::Month),
        BudgetScope::PerProvider | BudgetScope::PerTx => {
            (Account::of_budget(agent, bucket), QuotaWindow::Lifetime)
        }
    }
}

impl State {
    pub fn spent(
        &self,
        agent: &str,
        scope: BudgetScope,
        bucket: &str,
        now: Millis,
    ) -> Result<Decimal> {
        let (account, window) = account_of(agent, scope, bucket);
        self.total(account, window, 0, now)
    }

    pub fn may_have_forgotten_spending(&self, scope: BudgetScope, now: Millis) -> Result<bool> {
        self.may_have_forgotten_total(account_of("", scope, "").1, now)
    }

    /// Returns at most `limit` of the providers that the agent has been charged for, in
    /// alphabetical order.
    pub fn paid_providers(&self, agent: &str, limit: usize) -> Result<Vec<String>> {
        let group = Place::named(&[agent]);
        let mut providers = Vec::<String>::new();
        let mut next = Some(0);
        while let Some(from) = next.filter(|_| providers.len() < limit) {
            let Some((item, found)) = self
                .rows
                .seek::<PaidProvider>(group.with_item(from), Direction::Up)?
            else {
                break;
            };
            providers.insert(
                providers.partition_point(|earlier| *earlier < found.0),
                found.0.clone(),
            );
            next = Direction::Up.step(item);
        }
        Ok(providers)
    }

    pub(super) fn charge_budgets(
        &self,
        agent: &str,
        charges: &[BudgetCharge],
        at: Millis,
    ) -> Result<()> {
        for charge in charges
            .iter()
            .filter(|charge| charge.scope == BudgetScope::PerProvider)
        {
            let place = Place::named(&[agent]).with_item(Place::named(&[&charge.bucket]).item);
            self.rows.put(place, PaidProvider(charge.bucket.clone()));
        }
        self.change_budgets(agent, charges, at, Decimal::plus)
    }

    /// `charged_at` decides which day and month get the money back.
    pub(super) fn refund_budgets(
        &self,
        agent: &str,
        charges: &[BudgetCharge],
        charged_at: Millis,
    ) -> Result<()> {
        self.change_budgets(agent, charges, charged_at, Decimal::minus)
    }

    fn change_budgets(
        &self,
        agent: &str,
        charges: &[BudgetCharge],
        at: Millis,
        combine: fn(&Decimal, &Decimal) -> Decimal,
    ) -> Result<()> {
        for charge in charges {
            let (account, window) = account_of(agent, charge.scope, &charge.bucket);
            let total = combine(
                &self.total(account, window, 0, at)?,
                &Decimal::parse(&charge.amount_usd),
            );
            self.set_total(account, window, 0, at, total)?;
        }
        Ok(())
    }
}
