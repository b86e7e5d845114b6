//! Running totals: what a rule's `over` says, and what one call adds.

use std::fmt;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use tsify::Tsify;

use super::Window;
use super::total_key::{key_part, keys_of};
use crate::decimal::Decimal;
use crate::json::{Path, push_string, to_json};
use crate::policy::expression::{Bindings, Datum, EvalError, EvalErrorKind, Expression, Values};

/// A total is stored with all its digits, so an amount in a string may not bring too many.
const AMOUNT_CHARS: usize = 80;

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RuleTotal {
    /// An expression for what a call adds: a number, or a decimal in a string. The default is 1,
    /// which counts calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub sum: Option<Expression>,
    /// An expression, or a list of them, whose value has a total of its own. By default, all calls
    /// share one total.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "one_or_many"
    )]
    #[tsify(type = "string | string[]")]
    #[cfg_attr(test, schemars(with = "Vec<String>", extend("type" = ["string", "array"], "minItems" = 1)))]
    pub per: Vec<Expression>,
    /// The most that the total may reach.
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub max: f64,
    /// How far back the total looks: `session` or `lifetime`; `day`, `week` or `month` by the UTC
    /// calendar; or a rolling length such as `30s`, `10m`, `1h` or `7d`, up to 31 days.
    #[tsify(
        type = "\"session\" | \"lifetime\" | \"day\" | \"week\" | \"month\" | `${number}${\"s\" | \"m\" | \"h\" | \"d\"}`"
    )]
    #[cfg_attr(
        test,
        schemars(
            with = "String",
            pattern("^(session|lifetime|day|week|month|[1-9][0-9]*[smhd])$")
        )
    )]
    pub window: Window,
}

/// YAML reads `per: [agent, args.orderId]` as a list of two expressions, and not as one that gives a list.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Expression>, D::Error> {
    struct OneOrMany;
    impl<'de> Visitor<'de> for OneOrMany {
        type Value = Vec<Expression>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an expression, or a list of them")
        }

        fn visit_str<E: de::Error>(self, source: &str) -> Result<Self::Value, E> {
            Ok(vec![Expression::parse(source).map_err(E::custom)?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut parts = Vec::new();
            while let Some(part) = list.next_element()? {
                parts.push(part);
            }
            if parts.is_empty() {
                Err(de::Error::custom("must list at least one expression"))
            } else {
                Ok(parts)
            }
        }
    }
    deserializer.deserialize_any(OneOrMany)
}

/// What one call adds to one of a rule's totals.
pub struct Charge {
    /// The value of `per` as a JSON list of strings. It is often a person's address.
    pub per: String,
    /// The value of `per` in the call's own spelling, if that differs. A store may have a total
    /// under it.
    pub per_as_sent: Option<String>,
    pub amount: Decimal,
}

impl RuleTotal {
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.sum.iter().chain(&self.per)
    }

    /// Returns the path in the rule of each of `expressions`.
    pub(super) fn paths(&self) -> Vec<Path> {
        let per = || Path::of(&["over", "per"]);
        let mut paths: Vec<Path> = self
            .sum
            .iter()
            .map(|_| Path::of(&["over", "sum"]))
            .collect();
        match self.per.len() {
            1 => paths.push(per()),
            count => paths.extend((0..count).map(|index| per().then(index))),
        }
        paths
    }

    /// Returns what is counted, as text. While this and the rule's id stay the same, so do the
    /// rule's totals.
    pub fn definition(&self) -> String {
        let mut definition = to_json(&self.window).into_string();
        let sum = self.sum.as_ref().map_or("", Expression::source);
        for source in [sum]
            .into_iter()
            .chain(self.per.iter().map(Expression::source))
        {
            push_string(&mut definition, source.trim());
        }
        definition
    }

    pub(super) fn charge<'a>(
        &'a self,
        bindings: &Bindings<'a>,
        values: &'a Values,
    ) -> Result<Charge, EvalError<'a>> {
        let amount = match &self.sum {
            Some(sum) => amount_of(&sum.evaluate(bindings, values)?)
                .ok_or_else(|| sum.error(EvalErrorKind::NotAmount))?,
            None => Decimal::parse("1"),
        };
        let mut parts = Vec::new();
        for expression in &self.per {
            for part in expression.evaluate_list(bindings, values)? {
                parts.push(key_part(&part).map_err(|kind| expression.error(kind))?);
            }
        }
        let (per, per_as_sent) = keys_of(&parts);
        Ok(Charge {
            per,
            per_as_sent,
            amount,
        })
    }
}

fn amount_of(value: &Datum) -> Option<Decimal> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match value {
        Datum::Int(number) if *number >= 0 => Some(Decimal::parse(&number.to_string())),
        Datum::Double(number) if (0.0..f64::INFINITY).contains(number) => {
            Some(Decimal::of(*number))
        }
        Datum::Text(text) if text.len() <= AMOUNT_CHARS && text.splitn(2, '.').all(is_digits) => {
            Some(Decimal::parse(text))
        }
        _ => None,
    }
}
