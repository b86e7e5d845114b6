//! What the policy makes of one call: its grants and limits, then its rules, then who must approve.
//!
//! This only reads the state, so checking, explaining and trying out a policy all decide by it.

mod moves;

use super::OperationResult;
use super::limits::Check;
use super::sessions::Parties;
use crate::error::Result;
use crate::error::{Denial, excerpt};
use crate::gate::action::Ruling;
use crate::gate::events::{DenialCode, Quorum, RuleCharge};
use crate::json::{CanonicalJson, Value};
use crate::makerchecker::wire::AskingRule;
use crate::policy::expression::{Bindings, Steps, Variable};
use crate::policy::rules::{Finding, Rule, RuleOutcome, Verdict};

/// How much of a `per` value is kept beside its hash.
const LABEL_CHARS: usize = 300;

/// The parts of a call that rules read and the state does not hold. A rule that reads a `None`
/// cannot be evaluated.
pub struct RuleInput<'a> {
    /// Returns the arguments. It is called only if a rule covers the call.
    pub args: &'a dyn Fn() -> Option<Value<'a>>,
    /// Returns the session's context. It is called only if a covering rule reads the context.
    pub context: &'a dyn Fn() -> OperationResult<Option<CanonicalJson>>,
    /// Returns whom the session concerns. It is called only if a covering rule reads that.
    pub parties: &'a dyn Fn() -> OperationResult<Parties>,
    /// Returns the key under which totals are named. It is called only for a charge.
    pub totals_key: &'a dyn Fn() -> Result<String>,
    /// Whether `session.openedBy` and `session.ran` can be read.
    pub is_session_known: bool,
}

#[derive(Default)]
pub struct Judgement<'a> {
    /// Why the call is denied, whatever anyone approves.
    pub denial: Option<Denial<DenialCode>>,
    /// The denial is a freeze or the caller's own refusal, so the policy was not read.
    pub is_stopped: bool,
    /// What the call needs from people: the skill's own approval, then that of each rule that asks.
    pub quorums: Vec<Quorum>,
    /// The rules' findings. It is empty if the call was denied before its rules were reached.
    pub verdict: Verdict<'a>,
    /// What the call adds to the rules' totals if it is allowed.
    pub charges: Vec<RuleCharge>,
    /// The `per` value of each of `charges`, for people to read.
    pub per_labels: Vec<String>,
}

pub fn quorum_of_rule(rule: &Rule) -> Quorum {
    Quorum {
        approval: rule.approval.clone().unwrap_or_default(),
        rule_id: Some(rule.id.clone()),
    }
}

pub fn denial_code(finding: &Finding) -> DenialCode {
    match finding.unreadable {
        Some(_) if finding.has_ambiguous_key() => DenialCode::AmbiguousKey,
        Some(_) => DenialCode::RuleUnreadable,
        None => DenialCode::RuleDenied,
    }
}

impl<'a> Check<'a> {
    pub fn judge(&self, input: &RuleInput) -> OperationResult<Judgement<'a>> {
        let mut judgement = self.judge_as_given(input)?;
        if judgement.denial.is_none() {
            self.judge_destination(input, &mut judgement)?;
        }
        Ok(judgement)
    }

    fn judge_as_given(&self, input: &RuleInput) -> OperationResult<Judgement<'a>> {
        let mut judgement = Judgement::default();
        let (role, skill) = match self.permitted()? {
            Ok(granted) => granted,
            Err(denial) => {
                return Ok(Judgement {
                    denial: Some(denial),
                    ..judgement
                });
            }
        };
        let threshold = skill
            .approval
            .as_ref()
            .and_then(|approval| approval.above.as_ref());
        if let Some(Err(denial)) = threshold.map(|above| self.unambiguous(&above.field)) {
            return Ok(Judgement {
                denial: Some(denial),
                ..judgement
            });
        }
        let rules = self
            .state
            .registry
            .rulebook
            .covering(self.skill_ref, &role.info.name);
        if !rules.is_empty() {
            judgement.verdict = self.apply_rules(&rules, &role.info.name, input, &mut judgement)?;
        }
        if let Some(finding) = judgement.verdict.denial() {
            let rule_id = Some(finding.rule.id.clone());
            judgement.denial = Some(Denial {
                rule_id,
                ..denial_code(finding).because(finding.reason())
            });
            return Ok(judgement);
        }
        judgement.quorums.extend(
            skill
                .approval
                .as_ref()
                .filter(|own| own.applies_to(self.input()))
                .map(Quorum::own),
        );
        let asking = judgement.verdict.with_outcome(RuleOutcome::Ask);
        judgement
            .quorums
            .extend(asking.map(|finding| quorum_of_rule(finding.rule)));
        Ok(judgement)
    }

    fn apply_rules(
        &self,
        rules: &[&'a Rule],
        role: &str,
        input: &RuleInput,
        judgement: &mut Judgement,
    ) -> OperationResult<Verdict<'a>> {
        let is_read = |variable| rules.iter().any(|rule| rule.reads(variable));
        let context = if is_read(Variable::Context) {
            (input.context)()?
        } else {
            None
        };
        let context = context.as_ref().map(CanonicalJson::parse);
        let parties = if is_read(Variable::Subject) || is_read(Variable::OnBehalfOf) {
            (input.parties)()?
        } else {
            Parties::default()
        };
        let steps = Steps::default();
        let bindings = Bindings {
            args: (input.args)(),
            context: context.as_ref().map(|context| context.root()),
            agent: Some(self.agent),
            role: Some(role),
            skill: Some(self.skill_ref),
            ran: input.is_session_known.then_some(&self.session.ran),
            opened_by: input.is_session_known.then_some(&self.session.opened_by),
            subject: parties.subject.as_deref(),
            on_behalf_of: parties.on_behalf_of.as_deref(),
            links: Some(self.links).filter(|links| !links.is_empty()),
            steps: Some(&steps),
        };
        let values = self.state.registry.rulebook.values();
        Ok(Verdict::of(
            rules,
            &bindings,
            values,
            &mut |rule, over, charge| {
                let key = (input.totals_key)()?;
                let (named, used) = self.state.weigh_charge(
                    &key,
                    rule,
                    over,
                    charge,
                    self.session.seq,
                    self.now,
                )?;
                judgement.charges.push(named);
                judgement
                    .per_labels
                    .push(excerpt(&charge.per, LABEL_CHARS).into());
                let is_forgotten = self
                    .state
                    .may_have_forgotten_rule_total(over.window, self.now)?;
                Ok((!is_forgotten).then_some(used))
            },
        )?)
    }
}

impl Judgement<'_> {
    pub fn ruling(&self) -> Ruling {
        match &self.denial {
            Some(_) => Ruling::Deny,
            None if self.quorums.is_empty() => Ruling::Allow,
            None => Ruling::Ask,
        }
    }

    pub fn asking_rules(&self) -> Vec<AskingRule> {
        let asking = self.verdict.with_outcome(RuleOutcome::Ask);
        asking
            .map(|finding| AskingRule {
                id: finding.rule.id.clone(),
                reason: finding.reason(),
            })
            .collect()
    }

    /// Returns the ids of the rules that only observe, and would have taken effect.
    pub fn observed(&self) -> Vec<String> {
        self.verdict
            .with_outcome(RuleOutcome::Observed)
            .map(|finding| finding.rule.id.clone())
            .collect()
    }
}
