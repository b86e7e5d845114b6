//! One rule, as a policy writes it and as the chain stores it.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::RuleTotal;
use crate::json::{Path, to_json};
use crate::policy::ApprovalRule;
use crate::policy::expression::{Bindings, EvalError, EvalErrorKind, Expression, Values, Variable};

/// Denies a call, or makes it wait for a person. A rule never allows what a grant does not.
#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The rule's id, which is unique in the policy. It has lower-case letters, digits and hyphens.
    #[cfg_attr(test, schemars(pattern("^[a-z0-9][a-z0-9-]*$")))]
    pub id: String,
    /// The skills that it covers, each as `name@version`, or as `name` for every version. By
    /// default it covers all skills.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub skills: Option<Vec<String>>,
    /// The roles that it covers. By default it covers all roles.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub roles: Option<Vec<String>>,
    /// The rule matches only if this expression is true, such as `args.amount > 100`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub when: Option<Expression>,
    /// The rule does not match if this expression is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub unless: Option<Expression>,
    /// A running total. With it, the rule takes effect only on a call that would put the total past `max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over: Option<RuleTotal>,
    /// What happens to a call that matches, or that the rule cannot be evaluated for.
    pub effect: RuleEffect,
    /// Who must approve, when the effect is `ask`. It has the keys of a skill's `approval`, except
    /// `above`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "Omit<ApprovalRule, \"above\">")]
    #[cfg_attr(
        test,
        schemars(
            default,
            schema_with = "crate::config::schemas::approval_without_threshold"
        )
    )]
    pub approval: Option<ApprovalRule>,
    /// What the model, the approver and the log are told. The default is a sentence that names the
    /// rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub reason: Option<String>,
    /// If true, the rule changes no decision. When it would have, it is listed under `observed` on
    /// the call's event.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub observe: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RuleEffect {
    Deny,
    Ask,
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        to_json(self) == to_json(other)
    }
}

/// Returns the name in `name@version`.
pub(super) fn skill_name(reference: &str) -> &str {
    reference
        .split_once('@')
        .map_or(reference, |(name, _)| name)
}

impl Rule {
    pub fn covers_role(&self, role: &str) -> bool {
        self.roles
            .as_ref()
            .is_none_or(|roles| roles.iter().any(|covered| covered == role))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.when
            .iter()
            .chain(&self.unless)
            .chain(self.over.iter().flat_map(RuleTotal::expressions))
    }

    /// Returns each expression with its path in the rule.
    pub(super) fn placed_expressions(&self) -> Vec<(Path, &Expression)> {
        let mut paths = Vec::new();
        paths.extend(self.when.as_ref().map(|_| Path::of(&["when"])));
        paths.extend(self.unless.as_ref().map(|_| Path::of(&["unless"])));
        paths.extend(self.over.iter().flat_map(RuleTotal::paths));
        paths.into_iter().zip(self.expressions()).collect()
    }

    /// Returns whether the rule reads this fact, so that the gate loads it only for a call that
    /// needs it.
    pub fn reads(&self, variable: Variable) -> bool {
        self.expressions()
            .any(|expression| expression.reads(variable))
    }

    /// Returns whether the rule matches a call. An error in `when` or in `unless` does not matter
    /// if the other rules out a match, unless it is an ambiguous key.
    pub(super) fn matches<'a>(
        &'a self,
        bindings: &Bindings<'a>,
        values: &'a Values,
    ) -> Result<bool, EvalError<'a>> {
        let when = self
            .when
            .as_ref()
            .map_or(Ok(true), |when| when.holds(bindings, values));
        if matches!(when, Ok(false)) || is_ambiguous(&when) {
            return when;
        }
        match self
            .unless
            .as_ref()
            .map_or(Ok(false), |unless| unless.holds(bindings, values))
        {
            Ok(true) => Ok(false),
            unless if is_ambiguous(&unless) => unless,
            unless => when.and(unless).map(|_| true),
        }
    }
}

fn is_ambiguous(outcome: &Result<bool, EvalError>) -> bool {
    outcome.is_err_and(|error| error.kind == EvalErrorKind::AmbiguousKey)
}
