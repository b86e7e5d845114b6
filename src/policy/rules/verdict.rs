//! What the rules make of one call.

use serde::Serialize;
use tsify::Tsify;

use super::{Charge, Rule, RuleEffect, RuleTotal};
use crate::decimal::Decimal;
use crate::error::Result;
use crate::policy::expression::{Bindings, EvalError, EvalErrorKind, Values};

/// What one rule makes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum RuleOutcome {
    NoMatch,
    /// It matches, and its total has room for the call.
    WithinTotal,
    Deny,
    Ask,
    /// It would deny or ask, but it only observes.
    Observed,
}

/// Why a rule could not be evaluated.
pub struct Unreadable {
    pub kind: EvalErrorKind,
    /// A message that names the field, and quotes no data.
    pub message: String,
}

impl From<EvalError<'_>> for Unreadable {
    fn from(error: EvalError) -> Self {
        Self {
            kind: error.kind,
            message: error.to_string(),
        }
    }
}

pub struct Finding<'a> {
    pub rule: &'a Rule,
    pub outcome: RuleOutcome,
    /// This is set if the rule takes effect because it could not be evaluated.
    pub unreadable: Option<Unreadable>,
    /// Whether the rule matches only once the call's paths are followed through their links.
    pub is_by_link: bool,
    /// What to add to the rule's total if the call is allowed.
    pub charge: Option<Charge>,
    /// Whether the rule takes effect because what was used of its total is unknown.
    pub is_total_forgotten: bool,
}

/// Returns how much of the total that a charge belongs to is used already, or `None` if that is
/// forgotten.
pub type ReadTotal<'r> = dyn FnMut(&Rule, &RuleTotal, &Charge) -> Result<Option<Decimal>> + 'r;

#[derive(Default)]
pub struct Verdict<'a> {
    /// One finding for each rule, in the order of the policy.
    pub findings: Vec<Finding<'a>>,
}

impl<'a> Verdict<'a> {
    /// Judges a call by these rules. It fails only if a total cannot be read.
    pub fn of(
        rules: &[&'a Rule],
        bindings: &Bindings,
        values: &Values,
        used: &mut ReadTotal,
    ) -> Result<Self> {
        // The rules share one budget of steps. The strictest go first, so that a rule which only asks or
        // observes cannot get a call denied by using the budget up.
        let mut order: Vec<_> = rules.iter().enumerate().collect();
        order.sort_by_key(|(_, rule)| (rule.observe, rule.effect == RuleEffect::Ask));
        let mut findings = Vec::with_capacity(rules.len());
        for (position, rule) in order {
            findings.push((position, Finding::of(rule, bindings, values, used)?));
        }
        findings.sort_by_key(|(position, _)| *position);
        Ok(Self {
            findings: findings.into_iter().map(|(_, finding)| finding).collect(),
        })
    }

    pub fn with_outcome(&self, outcome: RuleOutcome) -> impl Iterator<Item = &Finding<'a>> {
        self.findings
            .iter()
            .filter(move |finding| finding.outcome == outcome)
    }

    /// Returns the first rule that denies. It outranks every ask.
    pub fn denial(&self) -> Option<&Finding<'a>> {
        self.with_outcome(RuleOutcome::Deny).next()
    }
}

impl<'a> Finding<'a> {
    fn of(
        rule: &'a Rule,
        bindings: &Bindings,
        values: &Values,
        used: &mut ReadTotal,
    ) -> Result<Self> {
        let outcome = match rule.effect {
            _ if rule.observe => RuleOutcome::Observed,
            RuleEffect::Deny => RuleOutcome::Deny,
            RuleEffect::Ask => RuleOutcome::Ask,
        };
        let mut finding = Self {
            rule,
            outcome,
            unreadable: None,
            is_by_link: false,
            charge: None,
            is_total_forgotten: false,
        };
        // A call must pass both as it is written and where its links lead, so a link can only deny more.
        let as_written = &Bindings {
            links: None,
            ..*bindings
        };
        let mut matched = rule.matches(as_written, values);
        if bindings.links.is_some() && matches!(matched, Ok(false)) {
            matched = rule.matches(bindings, values);
            finding.is_by_link = matches!(matched, Ok(true));
        }
        match (matched, &rule.over) {
            (Err(error), _) => finding.unreadable = Some(error.into()),
            (Ok(false), _) => finding.outcome = RuleOutcome::NoMatch,
            (Ok(true), None) => {}
            (Ok(true), Some(over)) => match over.charge(as_written, values) {
                Err(error) => finding.unreadable = Some(error.into()),
                Ok(charge) => {
                    let used = used(rule, over, &charge)?;
                    finding.is_total_forgotten = used.is_none();
                    let max = Decimal::of(over.max);
                    if used.is_some_and(|used| !used.plus(&charge.amount).exceeds(&max)) {
                        finding.outcome = RuleOutcome::WithinTotal;
                    }
                    finding.charge = Some(charge);
                }
            },
        }
        // An approver could not tell which of two such keys the tool will read, so even a rule that asks denies.
        if finding.has_ambiguous_key() && !rule.observe {
            finding.outcome = RuleOutcome::Deny;
        }
        Ok(finding)
    }

    /// Returns whether the rule denies or asks, or would if it did not only observe.
    pub fn takes_effect(&self) -> bool {
        !matches!(
            self.outcome,
            RuleOutcome::NoMatch | RuleOutcome::WithinTotal
        )
    }

    pub fn has_ambiguous_key(&self) -> bool {
        self.unreadable
            .as_ref()
            .is_some_and(|error| error.kind == EvalErrorKind::AmbiguousKey)
    }

    /// Returns why the rule takes effect. Our own wording quotes no argument, context, value or
    /// total.
    pub fn reason(&self) -> String {
        let reason = self.reason_of_rule();
        if self.is_by_link {
            format!("a path of this call passes through a symbolic link: {reason}")
        } else {
            reason
        }
    }

    fn reason_of_rule(&self) -> String {
        let id = &self.rule.id;
        match (
            self.unreadable.as_ref().map(|error| &error.message),
            &self.rule.reason,
        ) {
            (Some(error), None) => format!("rule \"{id}\" cannot read this call: {error}"),
            (Some(error), Some(reason)) => {
                format!("rule \"{id}\" cannot read this call: {error}. {reason}")
            }
            (None, _) if self.is_total_forgotten => format!(
                "the total of rule \"{id}\" is forgotten, since the gate's clock was once days \
                 past this window"
            ),
            (None, Some(reason)) => reason.clone(),
            (None, None) if self.charge.is_some() => {
                format!("this call would put the total of rule \"{id}\" past its limit")
            }
            (None, None) if self.rule.effect == RuleEffect::Ask => {
                format!("rule \"{id}\" asks a person about this call")
            }
            (None, None) => format!("rule \"{id}\" does not allow this call"),
        }
    }
}
