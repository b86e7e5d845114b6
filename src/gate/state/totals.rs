//! Running totals. Each window has a row of its own, so a clock that jumps finds the total of
//! whichever window it lands in. A window's row leaves once the window after it is over too, and
//! a session's when the session closes.

use serde::{Deserialize, Serialize};

use super::State;
use super::clock::{Moment, Tempo};
use super::departures::{Departure, Rest};
use super::forgotten::Forgotten;
use crate::calendar::{DAY, start_of_day, start_of_month, start_of_week};
use crate::decimal::Decimal;
use crate::error::Result;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;
use crate::json::Value;
use crate::policy::limits::{Quota, QuotaWindow};

/// A clock that reads earlier than the chain's first event, or than the end of a total that has
/// left, is wrong. So it takes the total of a later window up to this far ahead. A total beyond
/// that is taken to come from a wrong clock itself.
const LONGEST_SETBACK: Millis = 62 * DAY;

/// Why a call is refused in a window whose total may have left.
pub const FORGOTTEN_TOTAL: &str =
    "the gate's clock was once days past this window, and what was used in it is forgotten";

/// A quota is added up for every window, since its total follows the agent into a role whose window
/// differs.
pub(super) const QUOTA_WINDOWS: [QuotaWindow; 5] = [
    QuotaWindow::Session,
    QuotaWindow::Day,
    QuotaWindow::Week,
    QuotaWindow::Month,
    QuotaWindow::Lifetime,
];

#[derive(Clone, Serialize, Deserialize)]
struct Total(Decimal);

/// The seq of the session that last added to an account.
#[derive(Clone, Default, Serialize, Deserialize)]
struct LatestSession(u64);

/// The place of a total of the session whose seq is the row's group.
#[derive(Clone, Serialize, Deserialize)]
struct TotalOfSession(Place);

/// The latest time at which any total that has left would count.
#[derive(Clone, Default, Serialize, Deserialize)]
struct ForgottenTotals(Millis);

row_kinds! {
    Total: Total,
    LatestSession: LatestSession,
    TotalOfSession: TotalOfSession,
    ForgottenTotals: ForgottenTotals,
}

/// What a total's row is for, as its item says.
pub(super) enum TotalSpan {
    Session(u64),
    Calendar { start: Millis, length: Millis },
    Lifetime,
}

impl TotalSpan {
    pub fn of(place: Place) -> Self {
        let start = place.item & ((1 << 56) - 1);
        let calendar = |days| Self::Calendar {
            start: start as Millis,
            length: days * DAY,
        };
        match place.item >> 56 {
            1 => Self::Session(start),
            2 => calendar(1),
            3 => calendar(7),
            4 => calendar(31),
            _ => Self::Lifetime,
        }
    }
}

fn among_totals_of(session_seq: u64, item: u64) -> Place {
    Place {
        group: session_seq.into(),
        item,
    }
}

/// What is being added up. Its totals, for all windows, are one group of rows.
#[derive(Clone, Copy)]
pub struct Account(pub(super) Place);

impl Account {
    pub fn of_quota(agent: &str, skill_ref: &str, quota: &Quota) -> Self {
        Self(Place::named(&["quota", agent, skill_ref, &quota.key]))
    }

    /// `provider` is empty for the account that the daily and monthly budgets share.
    pub fn of_budget(agent: &str, provider: &str) -> Self {
        Self(Place::named(&["budget", agent, provider]))
    }

    /// The item is the kind of window in its first byte, then the window's start or the session's
    /// seq.
    fn place(self, window: QuotaWindow, session_seq: u64, at: Millis) -> Place {
        let (kind, start): (u64, Millis) = match window {
            QuotaWindow::Session => (1, session_seq as Millis),
            QuotaWindow::Day => (2, start_of_day(at)),
            QuotaWindow::Week => (3, start_of_week(at)),
            QuotaWindow::Month => (4, start_of_month(at)),
            QuotaWindow::Lifetime => (5, 0),
        };
        self.0.with_item(kind << 56 | start.max(0) as u64)
    }
}

pub fn contribution(quota: &Quota, input: Value) -> Option<f64> {
    quota
        .field
        .as_ref()
        .map_or(Some(1.0), |field| input.get(field).as_f64())
}

/// Returns a time in the calendar window that follows the one which holds `at`.
fn in_next_window(window: QuotaWindow, at: Millis) -> Option<Millis> {
    match window {
        QuotaWindow::Day => Some(at + DAY),
        QuotaWindow::Week => Some(at + 7 * DAY),
        QuotaWindow::Month => Some(start_of_month(at) + 31 * DAY),
        QuotaWindow::Session | QuotaWindow::Lifetime => None,
    }
}

impl State {
    /// Returns the account's total for the window that holds `now`. A window that has no total yet
    /// is fresh, unless the clock was evidently set back into it. It then starts from the total of
    /// the window that the clock came from.
    pub fn total(
        &self,
        account: Account,
        window: QuotaWindow,
        session_seq: u64,
        now: Millis,
    ) -> Result<Decimal> {
        let place = account.place(window, session_seq, now);
        if let Some(total) = self.rows.get::<Total>(place)? {
            return Ok(total.0.clone());
        }
        let furthest = match in_next_window(window, now) {
            Some(_) if self.is_surely_set_back(now)? => now + LONGEST_SETBACK,
            Some(next) => next,
            None => now,
        };
        let last_item = account.place(window, session_seq, furthest).item;
        let nearest = self
            .rows
            .seek::<Total>(place, Direction::Up)?
            .filter(|(item, _)| *item <= last_item);
        Ok(nearest
            .map(|(_, total)| total.0.clone())
            .unwrap_or_default())
    }

    /// Whether a total of the window that holds `now` may have left. Nothing more can be allowed in
    /// that window, since what was used of it is unknown.
    pub fn may_have_forgotten_total(&self, window: QuotaWindow, now: Millis) -> Result<bool> {
        match TotalSpan::of(Account(Place::ONLY).place(window, 0, now)) {
            TotalSpan::Calendar { start, length } => {
                self.is_forgotten(Forgotten::CalendarTotals(length), start)
            }
            TotalSpan::Session(_) | TotalSpan::Lifetime => Ok(false),
        }
    }

    pub(super) fn set_total(
        &self,
        account: Account,
        window: QuotaWindow,
        session_seq: u64,
        at: Millis,
        total: Decimal,
    ) -> Result<()> {
        self.put_total(account.place(window, session_seq, at), total)
    }

    fn is_surely_set_back(&self, now: Millis) -> Result<bool> {
        let ForgottenTotals(until) = self.rows.copy_or_default(Place::ONLY)?;
        Ok(now < until.max(self.registry.began_at))
    }

    /// Writes a total, and sees to it that a new one leaves in its time.
    pub(super) fn put_total(&self, place: Place, total: Decimal) -> Result<()> {
        let is_new = self.rows.get::<Total>(place)?.is_none();
        self.rows.put(place, Total(total));
        match TotalSpan::of(place) {
            TotalSpan::Session(seq) if is_new => self.rows.put(
                among_totals_of(seq, place.group as u64),
                TotalOfSession(place),
            ),
            TotalSpan::Calendar { start, length } if is_new => {
                let ends_at = start + length;
                let due = self.moment_after(Tempo::Long, 2 * length)?;
                self.schedule(due, Departure::Total { place, ends_at })?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn drop_total(&self, place: Place, ends_at: Millis, now: Millis) -> Result<()> {
        // The total was made by a clock that was ahead, and its window is still to come.
        if now < ends_at {
            let later = self.moment_after(Tempo::Long, ends_at - now)?;
            return self
                .schedule(later, Departure::Total { place, ends_at })
                .map(drop);
        }
        self.rows.remove::<Total>(place);
        if let TotalSpan::Calendar { start, length } = TotalSpan::of(place) {
            self.note_forgotten(Forgotten::CalendarTotals(length), start, start)?;
        }
        let ForgottenTotals(until) = self.rows.copy_or_default(Place::ONLY)?;
        self.rows
            .put(Place::ONLY, ForgottenTotals(until.max(ends_at)));
        Ok(())
    }

    pub(super) fn schedule_totals_of(&self, session_seq: u64) -> Result<()> {
        let first = self
            .rows
            .seek::<TotalOfSession>(among_totals_of(session_seq, 0), Direction::Up)?;
        if let Some((from, _)) = first {
            let totals = Departure::SessionTotals { session_seq, from };
            self.schedule(Moment::AT_ONCE, totals)?;
        }
        Ok(())
    }

    pub(super) fn drop_session_total(&self, session_seq: u64, from: u64) -> Result<Rest> {
        let next = self
            .rows
            .seek::<TotalOfSession>(among_totals_of(session_seq, from), Direction::Up)?;
        let Some((from, total)) = next else {
            return Ok(None);
        };
        self.rows.remove::<Total>(total.0);
        self.rows
            .remove::<TotalOfSession>(among_totals_of(session_seq, from));
        Ok(Some(Departure::SessionTotals { session_seq, from }))
    }

    /// Returns the seq of the session that last added to the account, for showing a `session`
    /// window where no session is given.
    pub fn latest_session(&self, account: Account) -> Result<u64> {
        Ok(self.rows.copy_or_default::<LatestSession>(account.0)?.0)
    }

    pub(super) fn charge_quota(
        &self,
        account: Account,
        session_seq: u64,
        amount: &Decimal,
        at: Millis,
    ) -> Result<()> {
        for window in QUOTA_WINDOWS {
            let total = self.total(account, window, session_seq, at)?.plus(amount);
            self.set_total(account, window, session_seq, at, total)?;
        }
        self.rows.put(account.0, LatestSession(session_seq));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::parse_rfc3339;

    const ACCOUNT: Account = Account(Place::ONLY);

    fn noon(date: &str) -> Millis {
        parse_rfc3339(&format!("{date}T12:00:00Z")).unwrap()
    }

    fn charged(charges: &[(&str, f64)]) -> impl Fn(QuotaWindow, &str) -> f64 + use<> {
        let mut state = State::default();
        state.registry.began_at = noon("2030-01-01");
        for (date, amount) in charges {
            state
                .charge_quota(ACCOUNT, 7, &Decimal::of(*amount), noon(date))
                .unwrap();
        }
        move |window, date| {
            state
                .total(ACCOUNT, window, 7, noon(date))
                .unwrap()
                .to_f64()
        }
    }

    #[test]
    fn each_window_keeps_its_own_total() {
        let total = charged(&[
            ("2030-01-27", 1.0),
            ("2030-01-28", 2.0),
            ("2030-02-01", 4.0),
        ]);
        assert_eq!(total(QuotaWindow::Day, "2030-01-27"), 1.0);
        assert_eq!(total(QuotaWindow::Day, "2030-01-29"), 0.0);
        assert_eq!(total(QuotaWindow::Week, "2030-02-03"), 6.0);
        assert_eq!(total(QuotaWindow::Month, "2030-01-02"), 3.0);
        assert_eq!(total(QuotaWindow::Lifetime, "2040-01-01"), 7.0);
        assert_eq!(total(QuotaWindow::Session, "2040-01-01"), 7.0);
    }

    #[test]
    fn a_clock_set_back_over_midnight_opens_no_fresh_day() {
        let total = charged(&[("2030-01-17", 90.0), ("2030-01-16", 10.0)]);
        assert_eq!(total(QuotaWindow::Day, "2030-01-16"), 100.0);
        assert_eq!(total(QuotaWindow::Day, "2029-12-20"), 100.0);
    }

    #[test]
    fn a_clock_set_back_opens_no_fresh_week_or_month() {
        let total = charged(&[("2030-04-01", 90.0)]);
        for date in ["2030-03-25", "2030-03-31"] {
            assert_eq!(
                [
                    total(QuotaWindow::Week, date),
                    total(QuotaWindow::Month, date)
                ],
                [90.0, 90.0]
            );
        }
        assert_eq!(total(QuotaWindow::Week, "2030-03-24"), 0.0);
        assert_eq!(total(QuotaWindow::Month, "2030-02-28"), 0.0);
    }

    #[test]
    fn a_clock_that_was_ahead_blocks_no_day_in_between() {
        let total = charged(&[("2030-01-16", 5.0), ("2031-01-16", 100.0)]);
        assert_eq!(total(QuotaWindow::Day, "2030-01-16"), 5.0);
        assert_eq!(total(QuotaWindow::Day, "2030-01-17"), 0.0);
        assert_eq!(total(QuotaWindow::Month, "2030-02-01"), 0.0);
    }
}
