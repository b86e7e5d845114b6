//! How often each rule took effect, and how full its totals are.

use std::rc::Rc;

use super::listing::{Paging, PartialEntry};
use super::{Gate, OperationResult, require_reader};
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::state::rule_use::CountedEffect;
use crate::gate::users::Caller;
use crate::json::{Json, to_json};
use crate::makerchecker::wire::{Page, RuleCount, RuleTotalUsage};
use crate::policy::rules::Rule;

/// Each total needs one event, which can take a megabyte. After this many totals the read yields,
/// so that checks are served.
const TOTALS_IN_A_TURN: usize = 16;

/// Returns each rule's counts, in the order of the policy.
pub fn rule_counts(tx: &Tx) -> OperationResult<Vec<Json>> {
    require_reader(tx.caller)?;
    let mut counts = Vec::new();
    for rule in tx.state.registry.rulebook.rules() {
        let count = |effect| tx.state.effect_count(&rule.id, effect);
        counts.push(to_json(&RuleCount {
            id: rule.id.clone(),
            denied: count(CountedEffect::Denied)?,
            asked: count(CountedEffect::Asked)?,
            observed: count(CountedEffect::Observed)?,
        }));
    }
    Ok(counts)
}

/// The state has a total's `per` value only as a hash. The readable label is in the event of the
/// call that charged it last, until a prune drops that event.
fn draft_totals(tx: &Tx, rule: &Rule, drafts: &mut Vec<PartialEntry>) -> Result<()> {
    let Some(over) = &rule.over else {
        return Ok(());
    };
    for ranked in tx.state.fullest_totals(rule, over, tx.now)? {
        let used = tx
            .state
            .rule_total(&ranked.total, over.window, ranked.session_seq, tx.now)?
            .to_string();
        let rule_id = rule.id.clone();
        let window = to_json(&over.window);
        let max = over.max;
        let is_kept = !tx.is_pruned(ranked.check_seq);
        let events = Vec::from_iter(is_kept.then_some(ranked.check_seq));
        let finish = move |_: &Gate, events: &[StoredEvent]| {
            let mut usage = RuleTotalUsage {
                rule_id,
                per: None,
                window,
                used,
                max,
                session_id: None,
                call_id: None,
            };
            if let Some(event) = events.first() {
                let (Event::CheckAllowed(check) | Event::CheckResumed(check)) = event.read()?
                else {
                    return Err(event.unexpected());
                };
                let position = check
                    .charges
                    .iter()
                    .position(|charge| charge.total == ranked.total);
                let label = event
                    .visible("perLabels")
                    .items()
                    .nth(position.ok_or_else(|| event.unexpected())?);
                usage.per = label.and_then(|label| label.as_str()).map(String::from);
                usage.session_id = Some(check.session_id);
                usage.call_id = Some(check.check_id);
            }
            Ok(Some(to_json(&usage)))
        };
        drafts.push(PartialEntry {
            events,
            finish: Box::new(finish),
        });
    }
    Ok(())
}

impl Gate {
    /// Lists the totals rule by rule, in the order of the policy. A page ends with the rule that
    /// fills it.
    pub(in crate::gate) async fn rule_totals(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        paging: Paging,
    ) -> OperationResult<Page<Json>> {
        let found = self.read(caller, move |_, tx| {
            require_reader(tx.caller)?;
            let rules = tx.state.registry.rulebook.rules();
            let mut drafts = Vec::new();
            let mut rest = rules.clone().skip(
                paging
                    .cursor
                    .map_or(0, |done| done.min(u32::MAX.into()) as usize),
            );
            for rule in rest.by_ref() {
                draft_totals(tx, rule, &mut drafts)?;
                if drafts.len() >= paging.limit() {
                    break;
                }
            }
            Ok((
                drafts,
                (rest.len() > 0).then(|| (rules.len() - rest.len()).to_string()),
            ))
        });
        let (drafts, next) = found.await?;
        let mut items = Vec::new();
        for PartialEntry { events, finish } in drafts {
            items.extend(finish(self, &self.journal.events(&events).await?)?);
            if items.len() % TOTALS_IN_A_TURN == 0 {
                self.host.next_turn().await;
            }
        }
        Ok(Page { items, next })
    }
}
