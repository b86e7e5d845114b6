//! What people read of each rule: how often it took effect, and which of its totals are fullest. No
//! decision depends on these rows.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use crate::calendar::{start_of_day, start_of_month, start_of_week};
use crate::error::Result;
use crate::gate::events::{Header, RuleCharge};
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;
use crate::limits::TOTALS_SHOWN_OF_A_RULE;
use crate::policy::limits::QuotaWindow;
use crate::policy::rules::{Rule, RuleTotal, Window};

/// The position of a count in `EffectCounts`.
#[derive(Clone, Copy)]
pub enum CountedEffect {
    Denied,
    Asked,
    Observed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct EffectCounts(Vec<u64>);

/// One total of a rule, as of its latest charge.
#[derive(Serialize, Deserialize)]
pub struct RankedTotal {
    /// The total's name, as in `RuleCharge`.
    pub total: String,
    used: f64,
    at: Millis,
    pub check_seq: u64,
    pub session_seq: u64,
}

/// A rule's totals, fullest first. A rule may have a total for every customer, so only the fullest
/// are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ranking(Vec<Rc<RankedTotal>>);

row_kinds! { EffectCounts: RuleEffects, Ranking: RuleRanking }

/// All rules share one group, so that reading their counts takes few pages.
fn place_of_counts(rule_id: &str) -> Place {
    Place::at(Place::named(&[rule_id]).item)
}

fn place_of_ranking(rule: &Rule, over: &RuleTotal) -> Place {
    Place::named(&[&rule.id, &over.definition()])
}

/// A total whose latest charge is earlier than this is empty again.
fn start_of_window(window: Window, now: Millis) -> Millis {
    match window {
        Window::Rolling(length) => now - length + 1,
        Window::Fixed(QuotaWindow::Day) => start_of_day(now),
        Window::Fixed(QuotaWindow::Week) => start_of_week(now),
        Window::Fixed(QuotaWindow::Month) => start_of_month(now),
        Window::Fixed(QuotaWindow::Session | QuotaWindow::Lifetime) => Millis::MIN,
    }
}

impl State {
    pub fn effect_count(&self, rule_id: &str, effect: CountedEffect) -> Result<u64> {
        let counts = self.rows.get::<EffectCounts>(place_of_counts(rule_id))?;
        Ok(counts
            .and_then(|counts| counts.0.get(effect as usize).copied())
            .unwrap_or(0))
    }

    pub(super) fn count_effect(&self, rule_id: &str, effect: CountedEffect) -> Result<()> {
        let place = place_of_counts(rule_id);
        let EffectCounts(mut counts) = self.rows.copy_or_default(place)?;
        counts.resize(CountedEffect::Observed as usize + 1, 0);
        counts
            .get_mut(effect as usize)
            .into_iter()
            .for_each(|count| *count += 1);
        self.rows.put(place, EffectCounts(counts));
        Ok(())
    }

    /// Returns the rule's fullest totals among those that were charged in the window that holds
    /// `now`.
    pub fn fullest_totals(
        &self,
        rule: &Rule,
        over: &RuleTotal,
        now: Millis,
    ) -> Result<Vec<Rc<RankedTotal>>> {
        self.ranking_at(place_of_ranking(rule, over), over.window, now)
    }

    fn ranking_at(
        &self,
        place: Place,
        window: Window,
        now: Millis,
    ) -> Result<Vec<Rc<RankedTotal>>> {
        let Ranking(mut ranking) = self.rows.copy_or_default(place)?;
        let start = start_of_window(window, now);
        ranking.retain(|ranked| ranked.at >= start);
        Ok(ranking)
    }

    /// Updates the rule's ranking. Call it after the charge has been added to its total.
    pub(super) fn rank_total(
        &self,
        check: &Header,
        session_seq: u64,
        charge: &RuleCharge,
    ) -> Result<()> {
        let rule = self.registry.rulebook.rule(&charge.rule_id);
        let Some((rule, over)) = rule.and_then(|rule| Some((rule, rule.over.as_ref()?))) else {
            return Ok(());
        };
        let used = self
            .rule_total(&charge.total, over.window, session_seq, check.at)?
            .to_f64()
            .min(f64::MAX);
        let place = place_of_ranking(rule, over);
        let is_by_session = over.window == Window::Fixed(QuotaWindow::Session);
        let mut ranking = self.ranking_at(place, over.window, check.at)?;
        ranking.retain(|it| {
            it.total != charge.total || (is_by_session && it.session_seq != session_seq)
        });
        let ranked = RankedTotal {
            total: charge.total.clone(),
            used,
            at: check.at,
            check_seq: check.seq,
            session_seq,
        };
        ranking.insert(
            ranking.partition_point(|fuller| fuller.used > used),
            ranked.into(),
        );
        ranking.truncate(TOTALS_SHOWN_OF_A_RULE);
        self.rows.put(place, Ranking(ranking));
        Ok(())
    }

    /// Takes a closed session's own totals out of the rankings, since they limit no further call.
    pub(super) fn unrank_session(&self, session_seq: u64) -> Result<()> {
        for rule in self.registry.rulebook.rules() {
            let by_session = |over: &&RuleTotal| over.window == Window::Fixed(QuotaWindow::Session);
            let Some(over) = rule.over.as_ref().filter(by_session) else {
                continue;
            };
            let place = place_of_ranking(rule, over);
            let Ranking(mut ranking) = self.rows.copy_or_default(place)?;
            let before = ranking.len();
            ranking.retain(|ranked| ranked.session_seq != session_seq);
            if ranking.len() < before {
                self.rows.put(place, Ranking(ranking));
            }
        }
        Ok(())
    }
}
