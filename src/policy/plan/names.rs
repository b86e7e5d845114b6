//! The names in rules. A registry may have some that a policy does not declare, so they are checked when the
//! policy is applied and not when it is read.

use std::collections::BTreeSet;

use super::{KnownRegistry, PolicyChange, rules_change};
use crate::json::Invalid;
use crate::policy::Policy;
use crate::policy::rules::KnownNames;

/// Refuses a rule that uses an unknown name. `changes` are those that are planned for this policy.
pub fn require_known_names(
    current: &KnownRegistry,
    wanted: &Policy,
    changes: &[PolicyChange],
) -> Result<(), Invalid> {
    let known = KnownNames::new(
        current
            .agents
            .keys()
            .chain(wanted.agents.keys())
            .map(String::as_str)
            .collect(),
        current
            .roles
            .keys()
            .chain(wanted.roles.keys())
            .map(String::as_str)
            .collect(),
        current
            .skills
            .keys()
            .chain(wanted.skills.keys())
            .map(String::as_str)
            .collect(),
    );
    known.require_in(&wanted.rulebook(), &|_, _| true)?;

    // A rule that stays in force may read a new value, and a new rule a value that stays. A mistake that the
    // registry has already must not stand in the way of other changes.
    let Some(change) = rules_change(changes, wanted, &current.rules) else {
        return Ok(());
    };
    let rules: BTreeSet<&str> = changes
        .iter()
        .filter_map(|change| change.subject.rule.as_deref())
        .collect();
    let values: BTreeSet<&str> = changes
        .iter()
        .filter_map(|change| change.subject.value.as_deref())
        .collect();
    known.require_in(&current.rules.changed(&change), &|rule, constant| {
        constant
            .value_name()
            .is_some_and(|name| values.contains(name) || rules.contains(rule.id.as_str()))
    })
}
