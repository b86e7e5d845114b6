//! The totals of rules. A row is named by a keyed hash, since a `per` value is often a person's
//! address.

use serde::{Deserialize, Serialize};

use super::State;
use super::clock::{Moment, Tempo};
use super::departures::Departure;
use super::forgotten::Forgotten;
use super::totals::Account;
use crate::calendar::DAY;
use crate::crypto::{from_hex, hex, hmac_sha256};
use crate::decimal::Decimal;
use crate::error::Result;
use crate::gate::events::RuleCharge;
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::host::Millis;
use crate::policy::rules::{Charge, RollingTotal, Rule, RuleTotal, TimeSpan, Window};

#[derive(Clone, Serialize, Deserialize)]
struct RollingRow {
    total: RollingTotal,
    /// By then its latest charge has left the window.
    stays_until: Moment,
    /// The time of its latest charge, and its window's length. Store format 2 kept neither.
    last_charge: Option<(Millis, Millis)>,
}

row_kinds! { RollingRow: RollingTotal }

fn place_of_total(total: &str) -> Result<Place> {
    let group = from_hex(total).ok_or_else(|| unreadable_state("has a charge to no total"))?;
    Ok(Place {
        group: u128::from_be_bytes(group),
        item: 0,
    })
}

fn name_total(key: &[u8], rule: &Rule, over: &RuleTotal, per: &str) -> String {
    // The id has no quote, and the others are made of JSON values, so the parts cannot run
    // together.
    let hash = hmac_sha256(key, &[&rule.id, &over.definition(), per]);
    hex(hash.get(..size_of::<u128>()).unwrap_or(&hash))
}

impl State {
    /// Returns the charge as an allow's event holds it, and how much of its total is used already.
    /// `key` must not be in the store, or an erased `per` value could be guessed from its name.
    pub fn weigh_charge(
        &self,
        key: &str,
        rule: &Rule,
        over: &RuleTotal,
        charge: &Charge,
        session_seq: u64,
        now: Millis,
    ) -> Result<(RuleCharge, Decimal)> {
        let used_of = |total: &str| self.rule_total(total, over.window, session_seq, now);
        let mut total = name_total(key.as_bytes(), rule, over, &charge.per);
        let mut used = used_of(&total)?;
        // Store format 2 named totals under a secret in the store, and some by the spelling that
        // the call sent. Rows are named by a hash and cannot be merged, so those are counted too.
        let old_key = self.registry.totals_secret.as_bytes();
        if !old_key.is_empty() {
            let old_total = name_total(old_key, rule, over, &charge.per);
            let old_used = used_of(&old_total)?;
            used = used.plus(&old_used);
            // The store has this name already, and the total is listed as one while it counts.
            if old_used.to_f64() > 0.0 {
                total = old_total;
            }
            if let Some(per) = &charge.per_as_sent {
                used = used.plus(&used_of(&name_total(old_key, rule, over, per))?);
            }
        }
        Ok((
            RuleCharge {
                amount: charge.amount.clone(),
                rule_id: rule.id.clone(),
                total,
            },
            used,
        ))
    }

    /// Returns how much is used of the total that a charge names.
    pub fn rule_total(
        &self,
        total: &str,
        window: Window,
        session_seq: u64,
        now: Millis,
    ) -> Result<Decimal> {
        let place = place_of_total(total)?;
        match window {
            Window::Fixed(window) => self.total(Account(place), window, session_seq, now),
            Window::Rolling(length) => {
                let row = self.rows.get::<RollingRow>(place)?;
                Ok(row
                    .map(|row| row.total.used(&self.rolling_span(length, now)))
                    .unwrap_or_default())
            }
        }
    }

    /// Whether a total with this window may have left though it would count `now`.
    pub fn may_have_forgotten_rule_total(&self, window: Window, now: Millis) -> Result<bool> {
        match window {
            Window::Fixed(window) => self.may_have_forgotten_total(window, now),
            Window::Rolling(length) => self.is_forgotten(Forgotten::RollingTotals(length), now),
        }
    }

    pub(super) fn account_of_rule(&self, charge: &RuleCharge) -> Result<(Account, Window)> {
        let over = self
            .registry
            .rulebook
            .rule(&charge.rule_id)
            .and_then(|rule| rule.over.as_ref());
        let over = over.ok_or_else(|| unreadable_state("has a charge of a rule with no total"))?;
        Ok((Account(place_of_total(&charge.total)?), over.window))
    }

    pub(super) fn add_to_total(
        &self,
        account: Account,
        window: Window,
        session_seq: u64,
        amount: &Decimal,
        at: Millis,
    ) -> Result<()> {
        match window {
            Window::Fixed(window) => {
                let total = self.total(account, window, session_seq, at)?.plus(amount);
                self.set_total(account, window, session_seq, at, total)
            }
            Window::Rolling(length) => {
                let row = self.rows.get::<RollingRow>(account.0)?;
                let mut total = row.map(|row| row.total.clone()).unwrap_or_default();
                total.add(amount, at, length, &self.rolling_span(length, at));
                self.put_rolling_total(account.0, total, length, Some(at))
            }
        }
    }

    /// Writes a total that has just been charged, and sees to it that a new one leaves in its time.
    pub(super) fn put_rolling_total(
        &self,
        place: Place,
        total: RollingTotal,
        length: Millis,
        charged_at: Option<Millis>,
    ) -> Result<()> {
        let stays_until = self.moment_after(Tempo::Long, length.max(DAY))?;
        if self.rows.get::<RollingRow>(place)?.is_none() {
            self.schedule(stays_until, Departure::RollingTotal(place))?;
        }
        let last_charge = charged_at.map(|at| (at, length));
        self.rows.put(
            place,
            RollingRow {
                total,
                stays_until,
                last_charge,
            },
        );
        Ok(())
    }

    pub(super) fn drop_rolling_total(&self, place: Place, now: Millis) -> Result<()> {
        let row = self.rows.require::<RollingRow>(place)?;
        if self.has_come(row.stays_until)? {
            self.rows.remove::<RollingRow>(place);
            // A charge that is still ahead came from a wrong clock, and never counted.
            if let Some((at, length)) = row.last_charge.filter(|(at, _)| *at <= now) {
                let what = Forgotten::RollingTotals(length);
                self.note_forgotten(what, at - length, at + length - 1)?;
            }
        } else {
            self.schedule(row.stays_until, Departure::RollingTotal(place))?;
        }
        Ok(())
    }

    /// `charged_at` decides which window gets the amount back.
    pub(super) fn take_from_total(
        &self,
        account: Account,
        window: Window,
        session_seq: u64,
        amount: &Decimal,
        charged_at: Millis,
    ) -> Result<()> {
        match window {
            Window::Fixed(window) => {
                let total = self
                    .total(account, window, session_seq, charged_at)?
                    .minus(amount);
                self.set_total(account, window, session_seq, charged_at, total)?;
            }
            Window::Rolling(length) => {
                if let Some(row) = self.rows.get::<RollingRow>(account.0)? {
                    let mut row = RollingRow::clone(&row);
                    row.total.refund(amount, charged_at, length);
                    self.rows.put(account.0, row);
                }
            }
        }
        Ok(())
    }

    /// Returns the span of time whose charges count. A charge that lies ahead of the clock counts
    /// too, so setting the clock back frees nothing. One that lies far ahead is taken to come from
    /// a wrong clock and does not count, unless `now` is before the chain began.
    fn rolling_span(&self, length: Millis, now: Millis) -> TimeSpan {
        let furthest = if now < self.registry.began_at {
            Millis::MAX
        } else {
            now + length.max(DAY)
        };
        now - length + 1..=furthest
    }
}
