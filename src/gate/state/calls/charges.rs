//! What an allowed call uses up, and how a release gives it back.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Call;
use crate::decimal::Decimal;
use crate::error::Result;
use crate::gate::events::RuleCharge;
use crate::gate::rows::{Place, Supposition, unreadable_state};
use crate::gate::state::State;
use crate::gate::state::actions::Fingerprint;
use crate::gate::state::sessions::{Invocations, Session, insert_sorted};
use crate::gate::state::totals::{Account, QUOTA_WINDOWS, contribution};
use crate::host::Millis;
use crate::json::{CanonicalJson, Value};
use crate::policy::limits::QuotaWindow;
use crate::policy::rules::Window;

/// What a call added to one account. It names no quota or rule, since those may change before a
/// release.
#[derive(Clone, Serialize, Deserialize)]
pub struct Charged {
    account: Fingerprint,
    /// This is `None` for a quota, which is added up for every window.
    window: Option<Window>,
    amount: Decimal,
}

impl Charged {
    fn account(&self) -> Account {
        Account(Place {
            group: self.account.0,
            item: 0,
        })
    }

    /// A closed session has no totals of its own.
    fn windows(&self, session: &Session) -> Vec<Window> {
        let mut windows = self.window.map_or_else(
            || QUOTA_WINDOWS.map(Window::Fixed).to_vec(),
            |window| vec![window],
        );
        if session.closed_at.is_some() {
            windows.retain(|window| *window != Window::Fixed(QuotaWindow::Session));
        }
        windows
    }
}

/// All that one call has used up, and when.
pub struct Usage<'a> {
    pub skill_ref: &'a str,
    pub charges: &'a [Charged],
    pub at: Millis,
}

impl Call {
    fn usage(&self) -> Usage<'_> {
        Usage {
            skill_ref: &self.skill_ref,
            charges: &self.charges,
            at: self.resumed_at.unwrap_or(self.at),
        }
    }
}

impl State {
    /// Applies the part of an allow that later decisions depend on. The caller keeps the changed
    /// `session`.
    pub fn count_allow(
        &self,
        session: &mut Session,
        [agent_name, skill_ref]: [&str; 2],
        input: Option<&CanonicalJson>,
        charges: &[RuleCharge],
        at: Millis,
    ) -> Result<Vec<Charged>> {
        let agent = self.registry.agents.get(agent_name);
        let agent = agent.ok_or_else(|| unreadable_state("has an allow for an unknown agent"))?;
        insert_sorted(&mut session.acted_roles, &agent.info.role_id);
        self.count_invocation(session, skill_ref, 1)?;

        let mut charged = Vec::new();
        let limits = self
            .registry
            .limits(agent, skill_ref)
            .filter(|limits| !limits.quotas.is_empty());
        let input = limits.and(input).map(CanonicalJson::parse);
        for quota in limits.iter().flat_map(|limits| limits.charged_quotas()) {
            let amount = contribution(
                quota,
                input.as_ref().map_or(Value::MISSING, |input| input.root()),
            )
            .map(Decimal::of)
            .ok_or_else(|| {
                unreadable_state("has an allow without the amount that its quota counts")
            })?;
            let account = Account::of_quota(agent_name, skill_ref, quota);
            self.charge_quota(account, session.seq, &amount, at)?;
            charged.push(Charged {
                account: Fingerprint(account.0.group),
                window: None,
                amount,
            });
        }
        for charge in charges {
            let (account, window) = self.account_of_rule(charge)?;
            self.add_to_total(account, window, session.seq, &charge.amount, at)?;
            let amount = charge.amount.clone();
            charged.push(Charged {
                account: Fingerprint(account.0.group),
                window: Some(window),
                amount,
            });
        }
        Ok(charged)
    }

    /// Gives back what a call has used up. The agent's role stays among those that have acted, so
    /// that no release can undo a separation of duties.
    pub fn refund(&self, session: &mut Session, usage: &Usage) -> Result<()> {
        for charged in usage.charges {
            for window in charged.windows(session) {
                self.take_from_total(
                    charged.account(),
                    window,
                    session.seq,
                    &charged.amount,
                    usage.at,
                )?;
            }
        }
        self.count_invocation(session, usage.skill_ref, -1)
    }

    /// Charges a released call that has run after all. A rolling total can only be added to at its
    /// end, so it is charged at `now`, which keeps the amount in it longer.
    pub fn charge_again(&self, session: &mut Session, usage: &Usage, now: Millis) -> Result<()> {
        for charged in usage.charges {
            for window in charged.windows(session) {
                let at = match window {
                    Window::Rolling(_) => now,
                    Window::Fixed(_) => usage.at,
                };
                self.add_to_total(charged.account(), window, session.seq, &charged.amount, at)?;
            }
        }
        self.count_invocation(session, usage.skill_ref, 1)
    }

    /// Shows the totals and the session without this call, so that a repeat or a resumption is
    /// judged as a first check is, and does not count against itself.
    pub fn suppose_refunded(&self, call: &Call) -> Result<Supposition<'_>> {
        let supposition = self.rows.suppose();
        self.refund_call(call)?;
        Ok(supposition)
    }

    pub(super) fn refund_call(&self, call: &Call) -> Result<()> {
        self.change_session_of(call, |session| self.refund(session, &call.usage()))
    }

    pub(super) fn charge_call_again(&self, call: &Call, now: Millis) -> Result<()> {
        self.change_session_of(call, |session| {
            self.charge_again(session, &call.usage(), now)
        })
    }

    fn change_session_of<T>(
        &self,
        call: &Call,
        change: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let Some(session) = self.rows.get::<Session>(Place::at(call.session_seq))? else {
            return change(&mut Session::closed(call.session_seq));
        };
        let mut session = Session::clone(&session);
        let result = change(&mut session)?;
        self.rows.put(Place::at(session.seq), session);
        Ok(result)
    }

    /// Changes the skill's count, and keeps `session.ran` to the skills whose count is above zero.
    fn count_invocation(&self, session: &mut Session, skill_ref: &str, change: i64) -> Result<()> {
        if session.closed_at.is_some() {
            return Ok(());
        }
        let skill = self.registry.skills.get(skill_ref);
        let skill = skill.ok_or_else(|| unreadable_state("has an allow for an unknown skill"))?;
        let before = self.invocations(session, &skill.info.id)?;
        let after = before.saturating_add_signed(change);
        self.rows.put(
            session.invocations_place(&skill.info.id),
            Invocations(after),
        );
        if after == 0 {
            Rc::make_mut(&mut session.ran).retain(|ran| ran != skill_ref);
        } else if before == 0 {
            Rc::make_mut(&mut session.ran).push(skill_ref.into());
        }
        Ok(())
    }
}
