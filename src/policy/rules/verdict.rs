//! What the rules make of one call.

use serde::Serialize;
use tsify::Tsify;

use super::{Charge, Rule, RuleEffect, RuleTotal};
use crate::decimal::Decimal;
use crate::error::Result;
use crate::policy::expression::{Facts, Fault, Problem, Values};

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
    pub problem: Problem,
    /// It names the field, and quotes no data.
    pub message: String,
}

impl From<Fault<'_>> for Unreadable {
    fn from(fault: Fault) -> Self {
        Self { problem: fault.problem, message: fault.to_string() }
    }
}

pub struct Finding<'a> {
    pub rule: &'a Rule,
    pub outcome: RuleOutcome,
    /// Set if the rule takes effect because it could not be evaluated.
    pub fault: Option<Unreadable>,
    /// What to add to the rule's total if the call is allowed.
    pub charge: Option<Charge>,
}

/// Gives how much of the total that a charge belongs to is used already.
pub type ReadTotal<'r> = dyn FnMut(&Rule, &RuleTotal, &Charge) -> Result<Decimal> + 'r;

#[derive(Default)]
pub struct Verdict<'a> {
    /// One for each rule, in the order of the policy.
    pub findings: Vec<Finding<'a>>,
}

impl<'a> Verdict<'a> {
    /// Fails only if a total cannot be read.
    pub fn of(rules: &[&'a Rule], facts: &Facts, values: &Values, used: &mut ReadTotal) -> Result<Self> {
        let mut findings = Vec::with_capacity(rules.len());
        for rule in rules {
            findings.push(Finding::of(rule, facts, values, used)?);
        }
        Ok(Self { findings })
    }

    pub fn with_outcome(&self, outcome: RuleOutcome) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(move |finding| finding.outcome == outcome)
    }

    /// The first rule that denies. It outranks every ask.
    pub fn denial(&self) -> Option<&Finding<'a>> {
        self.with_outcome(RuleOutcome::Deny).next()
    }
}

impl<'a> Finding<'a> {
    fn of(rule: &'a Rule, facts: &Facts, values: &Values, used: &mut ReadTotal) -> Result<Self> {
        let outcome = match rule.effect {
            _ if rule.observe => RuleOutcome::Observed,
            RuleEffect::Deny => RuleOutcome::Deny,
            RuleEffect::Ask => RuleOutcome::Ask,
        };
        let mut finding = Self { rule, outcome, fault: None, charge: None };
        match (rule.matches(facts, values), &rule.over) {
            (Err(fault), _) => finding.fault = Some(fault.into()),
            (Ok(false), _) => finding.outcome = RuleOutcome::NoMatch,
            (Ok(true), None) => {}
            (Ok(true), Some(over)) => match over.charge(facts, values) {
                Err(fault) => finding.fault = Some(fault.into()),
                Ok(charge) => {
                    if !used(rule, over, &charge)?.plus(&charge.amount).exceeds(&Decimal::of(over.max)) {
                        finding.outcome = RuleOutcome::WithinTotal;
                    }
                    finding.charge = Some(charge);
                }
            },
        }
        Ok(finding)
    }

    /// Why the rule takes effect. Our own wording quotes no argument, context, value or total.
    pub fn reason(&self) -> String {
        let id = &self.rule.id;
        match (self.fault.as_ref().map(|fault| &fault.message), &self.rule.reason) {
            (Some(fault), None) => format!("rule \"{id}\" cannot read this call: {fault}"),
            (Some(fault), Some(reason)) => format!("rule \"{id}\" cannot read this call: {fault}. {reason}"),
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
