//! Quota totals. One belongs to an agent, a skill and a key, and is kept for every window, since
//! it follows the agent into a role whose window differs.

use super::sessions::Session;
use crate::calendar::{start_of_day, start_of_month, start_of_week};
use crate::gate::exact::Exact;
use crate::host::Millis;
use crate::json::Value;
use crate::policy::limits::{Quota, QuotaWindow};
use crate::table::Table;

/// The agent, the skill reference and the quota's key.
pub type Account<'a> = [&'a str; 3];

const SPANNING_WINDOWS: [QuotaWindow; 4] =
    [QuotaWindow::Day, QuotaWindow::Week, QuotaWindow::Month, QuotaWindow::Lifetime];

#[derive(Default)]
struct Period {
    start: Millis,
    total: Exact,
}

#[derive(Default)]
struct Totals {
    periods: [Period; 4],
    latest_session: Exact,
}

#[derive(Default)]
pub struct Quotas(Table<Totals>);

pub fn contribution(quota: &Quota, input: Value) -> Option<f64> {
    quota.field.as_ref().map_or(Some(1.0), |field| input.get(field).as_f64())
}

fn key(account: Account) -> String {
    crate::json::to_json(account.as_slice()).into_string()
}

fn start(window: QuotaWindow, at: Millis) -> Millis {
    match window {
        QuotaWindow::Day => start_of_day(at),
        QuotaWindow::Week => start_of_week(at),
        QuotaWindow::Month => start_of_month(at),
        QuotaWindow::Session | QuotaWindow::Lifetime => 0,
    }
}

impl Quotas {
    /// Without a session, a `session` window gives that of the session which used the quota last.
    /// A clock that is set back opens no fresh period.
    pub fn used(&self, session: Option<&Session>, account: Account, window: QuotaWindow, now: Millis) -> f64 {
        let key = key(account);
        let Some(totals) = self.0.get(&key) else { return 0.0 };
        let total = match SPANNING_WINDOWS.iter().zip(&totals.periods).find(|(kind, _)| **kind == window) {
            Some((_, period)) => (start(window, now) <= period.start).then_some(&period.total),
            None => session.map_or(Some(&totals.latest_session), |session| session.quota_totals.get(&key)),
        };
        total.map_or(0.0, Exact::to_f64)
    }

    pub fn charge(&mut self, session: &mut Session, account: Account, amount: f64, at: Millis) {
        let (key, amount) = (key(account), Exact::of(amount));
        let in_session =
            session.quota_totals.get(&key).map_or_else(|| amount.clone(), |total| total.plus(&amount));
        session.quota_totals.put(&key, in_session.clone());
        self.0.update(&key, |totals| {
            totals.latest_session = in_session;
            for (window, period) in SPANNING_WINDOWS.into_iter().zip(&mut totals.periods) {
                let start = start(window, at);
                if start > period.start {
                    *period = Period { start, total: Exact::default() };
                }
                period.total = period.total.plus(&amount);
            }
        });
    }
}
