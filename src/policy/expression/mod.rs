//! The language of rules: a subset of CEL, with readers for URLs, addresses, paths and commands.
//!
//! An expression that loads gives CEL's answer or an error, never another answer. Loading goes through
//! `tokens` and `parse` to a `tree`, which `check` refuses if it could only fail. `evaluate` walks the
//! tree over parsed JSON, within a `budget`.

mod budget;
mod check;
mod datum;
mod eval_error;
mod evaluate;
mod functions;
mod invalid_expression;
mod members;
mod names;
mod operators;
mod parse;
mod pattern;
mod readers;
#[cfg(test)]
mod tests;
mod tokens;
mod tree;
mod types;
mod values;

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::budget::Steps;
pub use self::datum::{Datum, EXACT_INTEGERS_END};
pub use self::eval_error::{EvalError, EvalErrorKind};
use self::invalid_expression::InvalidExpression;
pub use self::names::{Comparisons, Constant, Mention, NameKind};
use self::pattern::Excess;
pub use self::tree::Variable;
use self::tree::{Form, Node};
pub use self::types::Types;
pub use self::values::Values;
use crate::json::{Value, suggestion};
use crate::policy::paths::Links;

/// What an expression can read of one call. Reading a fact that is not given is an error.
#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    pub args: Option<Value<'a>>,
    pub context: Option<Value<'a>>,
    pub agent: Option<&'a str>,
    pub role: Option<&'a str>,
    /// The skill, as `name@version`.
    pub skill: Option<&'a str>,
    /// The distinct skills allowed so far in the session.
    pub ran: Option<&'a [String]>,
    pub opened_by: Option<&'a str>,
    pub subject: Option<&'a str>,
    pub on_behalf_of: Option<&'a str>,
    /// With these links, `path(x)` stands for the place that `x` leads to. Without them it is the
    /// path as written.
    pub links: Option<&'a Links>,
    /// What is left of the check's budget. Without it, the expression has a whole one to itself.
    pub steps: Option<&'a Steps>,
}

/// A parsed expression. It is stored as its text, and checked whenever it is read.
pub struct Expression {
    source: String,
    root: Node,
    /// One bit for each `Variable` that it reads.
    variables: u16,
}

impl Expression {
    /// Parses an expression. The error says what is wrong, and shows the place with its line and
    /// column.
    pub fn parse(source: &str) -> Result<Self, String> {
        let root = parse::parse(source).map_err(|invalid| invalid.shown_in(source))?;
        let mut variables = 0;
        root.walk(&mut |node| {
            if let Form::Variable(variable) = node.form {
                variables |= variable.bit();
            }
        });
        Ok(Self {
            source: source.into(),
            root,
            variables,
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn reads(&self, variable: Variable) -> bool {
        self.variables & variable.bit() != 0
    }

    /// Fails if the result can be of none of these types, or if a name under `values` is not declared.
    pub fn check(&self, wanted: Types, values: &BTreeSet<String>) -> Result<(), String> {
        let mut outcome = check::require(&self.root, wanted, "the result");
        self.root.walk(&mut |node| match &node.form {
            Form::Value(name) if outcome.is_ok() && !values.contains(name) => {
                let hint = suggestion(name, &Vec::from_iter(values.iter().map(String::as_str)));
                outcome = Err(InvalidExpression::at(
                    node.at,
                    format!("value \"{name}\" is not declared; {hint}"),
                ));
            }
            _ => {}
        });
        outcome.map_err(|invalid| invalid.shown_in(&self.source))
    }

    /// Returns what is wrong with the first of its patterns that cannot be compiled.
    pub fn pattern_excess(&self) -> Option<Excess> {
        let mut excess = None;
        self.root.walk(&mut |node| {
            if let Form::Matches(pattern) = &node.form {
                excess = excess.or(pattern.excess());
            }
        });
        excess
    }

    /// Returns the names under `values` that it reads.
    pub fn value_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.root.walk(&mut |node| {
            if let Form::Value(name) = &node.form {
                names.push(name.as_str());
            }
        });
        names
    }

    /// Returns the constants that it compares with the name of an agent, a role or a skill, or
    /// `None` if it is too intricate to tell.
    pub fn name_comparisons(&self) -> Option<Comparisons<'_>> {
        let names = [
            Variable::Agent,
            Variable::Role,
            Variable::Skill,
            Variable::Ran,
        ];
        if names.into_iter().any(|variable| self.reads(variable)) {
            names::comparisons(&self.root)
        } else {
            Some(Comparisons::new())
        }
    }

    pub fn evaluate<'a>(
        &'a self,
        bindings: &Bindings<'a>,
        values: &'a Values,
    ) -> Result<Datum<'a>, EvalError<'a>> {
        let own = Steps::default();
        bindings
            .steps
            .unwrap_or(&own)
            .spend_on(|budget| evaluate::evaluate(&self.root, bindings, values, budget))
    }

    /// Returns the items of the result if it is a list, or else the result alone.
    pub fn evaluate_list<'a>(
        &'a self,
        bindings: &Bindings<'a>,
        values: &'a Values,
    ) -> Result<Vec<Datum<'a>>, EvalError<'a>> {
        let result = self.evaluate(bindings, values)?;
        let own = Steps::default();
        bindings
            .steps
            .unwrap_or(&own)
            .spend_on(|budget| result.listed(budget))
            .map_err(|kind| self.error(kind))
    }

    /// Evaluates a condition. A result that is not a boolean is an error.
    pub fn holds<'a>(
        &'a self,
        bindings: &Bindings<'a>,
        values: &'a Values,
    ) -> Result<bool, EvalError<'a>> {
        self.evaluate(bindings, values)?
            .boolean()
            .map_err(|kind| self.error(kind))
    }

    /// Returns an error about the result as a whole, for a caller that cannot use that result.
    pub fn error(&self, kind: EvalErrorKind) -> EvalError<'_> {
        EvalError::new(kind, &self.root)
    }
}

impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.source)
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
