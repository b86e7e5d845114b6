//! The mistakes in a policy's rules and values that only the whole policy shows.

use std::collections::BTreeSet;

use super::rule::skill_name;
use super::{Rule, RuleEffect};
use crate::json::{Invalid, Path, Value};
use crate::limits::{EXPRESSION_DEPTH, POLICY_RULES};
use crate::policy::Policy;
use crate::policy::document::undeclared;
use crate::policy::expression::{EXACT_INTEGERS_END, Types};
use crate::policy::limits::{filled, is_skill_name, not_negative};

/// Checks the rules and values. `values` is the policy's member of that name, as it was written.
pub fn validate(policy: &Policy, values: Value) -> Result<(), Invalid> {
    validate_value(values, 0).map_err(|invalid| invalid.under("values"))?;
    let too_many = format!("must list at most {POLICY_RULES} rules");
    Invalid::unless(policy.rules.len() <= POLICY_RULES, "rules", &too_many)?;

    let mut declared = Declared::default();
    for (reference, _) in policy.skills.iter() {
        declared.skills.insert(reference.to_owned());
        declared.skills.insert(skill_name(reference).to_owned());
    }
    declared.roles.extend(policy.roles.keys().cloned());
    declared
        .values
        .extend(values.members().map(|(name, _)| name.text().into_owned()));
    for (index, rule) in policy.rules.iter().enumerate() {
        declared
            .validate(rule)
            .map_err(|invalid| invalid.under(index).under("rules"))?;
        declared.rules.insert(rule.id.clone());
    }
    Ok(())
}

/// Refuses expressions that are too intricate. A misspelt name could hide in an expression whose
/// comparisons cannot be followed, and a pattern that cannot be compiled would fail on every call.
pub fn refuse_intricate_expressions(policy: &Policy) -> Result<(), Invalid> {
    for (index, rule) in policy.rules.iter().enumerate() {
        for (path, expression) in rule.placed_expressions() {
            let problem = if expression.name_comparisons().is_none() {
                "nests too many lists and loops for its names to be checked; simplify it".into()
            } else if let Some(excess) = expression.pattern_excess() {
                format!("has a pattern {excess}")
            } else {
                continue;
            };
            return Err(Invalid::at(path.under(index).under("rules"), problem));
        }
    }
    Ok(())
}

/// The limit on depth bounds this recursion.
fn validate_value(value: Value, depth: usize) -> Result<(), Invalid> {
    if depth > EXPRESSION_DEPTH {
        return Err(Invalid::at(
            Path::root(),
            format!("is more than {EXPRESSION_DEPTH} levels deep"),
        ));
    }
    // JavaScript and YAML round such an integer before it gets here, so it may already be its neighbour.
    if value
        .as_f64()
        .is_some_and(|number| number.abs() >= EXACT_INTEGERS_END)
    {
        return Err(Invalid::at(
            Path::root(),
            "is too large for a double to hold exactly; write it as a string",
        ));
    }
    for (index, item) in value.items().enumerate() {
        validate_value(item, depth + 1).map_err(|invalid| invalid.under(index))?;
    }
    for (name, member) in value.members() {
        validate_value(member, depth + 1).map_err(|invalid| invalid.under(&*name.text()))?;
    }
    Ok(())
}

#[derive(Default)]
struct Declared {
    /// Each skill's reference, and also its name alone.
    skills: BTreeSet<String>,
    roles: BTreeSet<String>,
    values: BTreeSet<String>,
    /// The ids of the rules so far.
    rules: BTreeSet<String>,
}

impl Declared {
    fn validate(&self, rule: &Rule) -> Result<(), Invalid> {
        Invalid::unless(
            is_skill_name(&rule.id),
            "id",
            "must be lower-case letters, digits and hyphens",
        )?;
        Invalid::unless(
            !self.rules.contains(&rule.id),
            "id",
            "is the id of an earlier rule too",
        )?;
        require_declared("skills", "skill", rule.skills.as_deref(), &self.skills)?;
        require_declared("roles", "role", rule.roles.as_deref(), &self.roles)?;
        filled("reason", rule.reason.as_deref())?;
        not_negative("max", rule.over.as_ref().map(|over| over.max))
            .map_err(|invalid| invalid.under("over"))?;
        if let Some(approval) = &rule.approval {
            Invalid::unless(
                rule.effect == RuleEffect::Ask,
                "approval",
                "goes only with the effect \"ask\"",
            )?;
            Invalid::unless(
                approval.above.is_none(),
                "above",
                "is not for a rule; write the condition in \"when\"",
            )
            .and(approval.validate())
            .map_err(|invalid| invalid.under("approval"))?;
        }
        let amount = Types::NUMBER.or(Types::STRING);
        let conditions = rule.when.iter().chain(&rule.unless).map(|_| Types::BOOL);
        let sum = rule.over.iter().flat_map(|over| &over.sum).map(|_| amount);
        let results = conditions
            .chain(sum)
            .chain(std::iter::repeat(amount.or(Types::LIST)));
        for ((path, expression), wanted) in rule.placed_expressions().into_iter().zip(results) {
            expression
                .check(wanted, &self.values)
                .map_err(|problem| Invalid::at(path, problem))?;
        }
        Ok(())
    }
}

fn require_declared(
    key: &str,
    kind: &str,
    listed: Option<&[String]>,
    declared: &BTreeSet<String>,
) -> Result<(), Invalid> {
    let Some(listed) = listed else { return Ok(()) };
    Invalid::unless(
        !listed.is_empty(),
        key,
        "must list at least one; leave the key out to cover all",
    )?;
    match listed
        .iter()
        .enumerate()
        .find(|(_, name)| !declared.contains(*name))
    {
        Some((index, name)) => Err(undeclared(
            Path::of(&[key]).then(index),
            kind,
            name,
            declared.iter(),
        )),
        None => Ok(()),
    }
}
