//! Rules that can never match. One that lets through what it was written to stop is refused, and the others
//! get a warning.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use super::Rule;
use super::rule::skill_name;
use crate::json::{Invalid, Path};
use crate::policy::Policy;
use crate::policy::expression::{Bindings, Values};
use crate::policy::limits::parse_skill_ref;

pub fn refuse_idle_rules(policy: &Policy) -> Result<(), Invalid> {
    let coverage = Coverage::of(policy);
    for (index, rule) in policy
        .rules
        .iter()
        .enumerate()
        .filter(|(_, rule)| !rule.observe)
    {
        if let Some(why) = contradiction_in(rule) {
            let advice = "mend it or remove it, or switch it off with \"observe: true\"";
            return Err(never_matches(index, rule, &format!("{why}; {advice}")));
        }
        for (position, listed) in rule.skills.iter().flatten().enumerate() {
            if let Some(newer) = coverage.unruled_successor(rule, listed) {
                let path = Path::of(&["rules"])
                    .then(index)
                    .then("skills")
                    .then(position);
                let name = skill_name(listed);
                let problem = format!(
                    "\"{newer}\" is granted in place of \"{listed}\", and no rule lists it; \
                     write \"{name}\" to cover every version, or take \"{listed}\" out"
                );
                return Err(Invalid::at(path, problem));
            }
        }
    }
    Ok(())
}

/// Warns of each rule that can never match. A rule on what nobody is granted stays valid, so that
/// revoking a grant is never refused.
pub fn warn_of_idle_rules(policy: &Policy, warnings: &mut Vec<Invalid>) {
    let coverage = Coverage::of(policy);
    for (index, rule) in policy.rules.iter().enumerate() {
        let why = if coverage.meets_a_grant(rule) {
            contradiction_in(rule)
        } else {
            Some("no role that it covers is granted a skill that it covers")
        };
        warnings.extend(why.map(|why| never_matches(index, rule, why)));
    }
}

fn never_matches(index: usize, rule: &Rule, why: &str) -> Invalid {
    Invalid::at(
        Path::of(&["rules"]).then(index),
        format!("rule \"{}\" can never match: {why}", rule.id),
    )
}

fn contradiction_in(rule: &Rule) -> Option<&'static str> {
    let [when, unless] =
        [&rule.when, &rule.unless].map(|condition| condition.as_ref().map(|it| it.source().trim()));
    if when.is_some() && when == unless {
        Some("\"when\" and \"unless\" are the same")
    // Reading a fact that is not given is an error, so an answer without any holds for every call.
    } else if matches!(
        rule.matches(&Bindings::default(), &Values::default()),
        Ok(false)
    ) {
        Some("\"when\" is always false, or \"unless\" is always true")
    } else {
        None
    }
}

struct Coverage<'a> {
    /// The roles that are granted each skill, by its reference and by its name.
    holders: BTreeMap<String, Vec<&'a str>>,
    /// Each entry of any rule's `skills`.
    listed: BTreeSet<&'a str>,
}

impl<'a> Coverage<'a> {
    fn of(policy: &'a Policy) -> Self {
        let mut holders: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (name, role) in policy.roles.iter() {
            for key in role
                .grants
                .iter()
                .flat_map(|skill| [skill, skill_name(skill)])
            {
                holders.entry(key.to_owned()).or_default().push(name);
            }
        }
        let listed = policy
            .rules
            .iter()
            .flat_map(|rule| rule.skills.iter().flatten())
            .map(String::as_str);
        Self {
            holders,
            listed: listed.collect(),
        }
    }

    fn is_granted(&self, rule: &Rule, skill: &str) -> bool {
        self.holders
            .get(skill)
            .is_some_and(|roles| roles.iter().any(|role| rule.covers_role(role)))
    }

    fn meets_a_grant(&self, rule: &Rule) -> bool {
        match &rule.skills {
            Some(skills) => skills.iter().any(|skill| self.is_granted(rule, skill)),
            None => self
                .holders
                .values()
                .flatten()
                .any(|role| rule.covers_role(role)),
        }
    }

    /// Returns the later version that the grant has moved to, if it left this rule behind and got
    /// none of its own.
    fn unruled_successor(&self, rule: &Rule, skill: &str) -> Option<&str> {
        let (name, version) = parse_skill_ref(skill).filter(|_| !self.is_granted(rule, skill))?;
        let start = [name, "@"].concat();
        let mut versions = self
            .holders
            .range(start.clone()..)
            .map(|(skill, _)| skill.as_str())
            .take_while(|other| other.starts_with(&start));
        versions.find(|other| {
            parse_skill_ref(other).is_some_and(|(_, later)| later > version)
                && self.is_granted(rule, other)
                && !self.listed.contains(other)
        })
    }
}
