//! Rules that can never match, and names in rules that nothing has.

use super::Rule;
use super::rule::skill_name;
use crate::json::{Invalid, Path};
use crate::policy::Policy;
use crate::policy::document::undeclared;
use crate::policy::expression::{Facts, Values, Variable};
use crate::table::Table;

pub fn warn_of_rules(policy: &Policy, warnings: &mut Vec<Invalid>) {
    let mut holders: Table<Vec<&str>> = Table::default();
    for (name, role) in policy.roles.iter() {
        for key in role.grants.iter().flat_map(|skill| [skill, skill_name(skill)]) {
            holders.update(key, |roles| roles.push(name));
        }
    }
    let [agents, roles, skills] = [policy.agents.keys(), policy.roles.keys(), policy.skills.keys()];
    for (index, rule) in policy.rules.iter().enumerate() {
        let mut warn = |warning: Invalid| warnings.push(warning.under(index).under("rules"));
        if let Some(why) = why_it_never_matches(rule, &holders) {
            warn(Invalid::at(Path::root(), format!("rule \"{}\" can never match: {why}", rule.id)));
        }
        for (path, expression) in rule.placed_expressions() {
            for (variable, name) in expression.compared_names() {
                let (kind, is_declared, declared) = match variable {
                    Variable::Agent => ("agent", policy.agents.get(name).is_some(), &agents),
                    Variable::Role => ("role", policy.roles.get(name).is_some(), &roles),
                    Variable::Skill | Variable::Ran => ("skill", policy.skills.get(name).is_some(), &skills),
                    Variable::Args | Variable::Context | Variable::OpenedBy => continue,
                };
                if !is_declared {
                    warn(undeclared(path.clone(), kind, name, declared));
                }
            }
        }
    }
}

/// `holders` has the roles that are granted each skill, by its reference and by its name.
fn why_it_never_matches(rule: &Rule, holders: &Table<Vec<&str>>) -> Option<&'static str> {
    let is_covered = |roles: &Vec<&str>| roles.iter().any(|role| rule.covers_role(role));
    let is_granted = match &rule.skills {
        Some(skills) => skills.iter().filter_map(|skill| holders.get(skill)).any(is_covered),
        None => holders.rows().iter().any(is_covered),
    };
    let [when, unless] =
        [&rule.when, &rule.unless].map(|condition| condition.as_ref().map(|it| it.source().trim()));
    if !is_granted {
        Some("no role that it covers is granted a skill that it covers")
    } else if when.is_some() && when == unless {
        Some("\"when\" and \"unless\" are the same")
    // Reading a fact that is not given is an error, so an answer without any holds for every call.
    } else if matches!(rule.matches(&Facts::default(), &Values::default()), Ok(false)) {
        Some("\"when\" is always false, or \"unless\" is always true")
    } else {
        None
    }
}
