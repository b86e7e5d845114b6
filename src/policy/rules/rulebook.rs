//! The rules and values in force, and the one kind of change that is made to them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Rule;
use super::rule::skill_name;
use crate::json::{Document, Json, ObjectWriter};
use crate::limits::BUNDLE_DEPTH;
use crate::policy::expression::Values;

#[derive(Default)]
pub struct Rulebook {
    /// The rules by id, in the order of the policy.
    rules: IndexMap<String, Rc<Rule>>,
    values: Values,
    /// The positions of the rules that list each `name` or `name@version`, so a check sees no others.
    by_skill: BTreeMap<String, Vec<usize>>,
    on_every_skill: Vec<usize>,
}

/// Everything that applying one policy does to a rulebook.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RulesChange {
    /// The ids of the rules that come first after the change. The others follow in their old order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_rules: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_values: Vec<String>,
    /// Each replaces the rule that has its id, or else comes last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rc<Rule>>,
    /// Each replaces the value that has its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Json>,
}

impl Rulebook {
    /// Returns a rulebook that holds only these rules and values.
    pub fn of(rules: &[Rc<Rule>], values: Option<&Json>) -> Self {
        Self::default().changed(&RulesChange {
            rules: rules.to_vec(),
            values: values.cloned(),
            ..RulesChange::default()
        })
    }

    pub fn changed(&self, change: &RulesChange) -> Self {
        let mut next = Self::default();
        let removed: BTreeSet<_> = change.removed_values.iter().collect();
        for (name, value) in self
            .values
            .iter()
            .filter(|(name, _)| !removed.contains(name))
        {
            next.values.put(name, value.clone());
        }
        for values in change.values.iter().flat_map(Json::parse) {
            for (name, value) in values.root().members() {
                // Each value is parsed on its own, so that a rule finds it by name at once.
                if let Ok(parsed) = Document::parse(value.raw().to_owned(), BUNDLE_DEPTH) {
                    next.values.put(&name.text(), Rc::new(parsed));
                }
            }
        }

        let removed: BTreeSet<_> = change.removed_rules.iter().collect();
        let mut kept = IndexMap::new();
        for rule in self
            .rules()
            .filter(|rule| !removed.contains(&rule.id))
            .chain(&change.rules)
        {
            kept.insert(rule.id.clone(), rule.clone());
        }
        for rule in change
            .order
            .iter()
            .filter_map(|id| kept.get(id))
            .chain(kept.values())
        {
            if next.rule(&rule.id).is_none() {
                next.push(rule);
            }
        }
        next
    }

    fn push(&mut self, rule: &Rc<Rule>) {
        let position = self.rules().len();
        self.rules.insert(rule.id.clone(), rule.clone());
        match &rule.skills {
            None => self.on_every_skill.push(position),
            Some(skills) => skills.iter().for_each(|skill| {
                self.by_skill
                    .entry(skill.clone())
                    .or_default()
                    .push(position)
            }),
        }
    }

    /// Returns the rules in the order of the policy.
    pub fn rules(&self) -> impl ExactSizeIterator<Item = &Rc<Rule>> + Clone {
        self.rules.values()
    }

    pub fn rule(&self, id: &str) -> Option<&Rc<Rule>> {
        self.rules.get(id)
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// Returns the values as a policy writes them.
    pub fn values_object(&self) -> Json {
        let mut object = ObjectWriter::default();
        self.values
            .iter()
            .for_each(|(name, value)| _ = object.put(name, &value.root()));
        object.finish()
    }

    /// Returns the rules that a call of this skill by this role faces, in the order of the policy.
    pub fn covering(&self, skill: &str, role: &str) -> Vec<&Rule> {
        let listing = |name| self.by_skill.get(name).map_or(&[][..], Vec::as_slice);
        let mut lists = [
            listing(skill),
            listing(skill_name(skill)),
            &self.on_every_skill,
        ];
        let mut covering = Vec::new();
        // Each list is in order, so this is a merge. A rule may be in two of them, or twice in one.
        while let Some(&position) = lists.iter().filter_map(|list| list.first()).min() {
            for list in &mut lists {
                while list.first() == Some(&position) {
                    list.split_off_first();
                }
            }
            covering.extend(
                self.rules
                    .get_index(position)
                    .map(|(_, rule)| &**rule)
                    .filter(|rule| rule.covers_role(role)),
            );
        }
        covering
    }
}
