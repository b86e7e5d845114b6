//! The part of a plan that concerns rules and values.
//!
//! Each difference is listed as a change of its own, but all are made at once, as one `RulesChange`.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Planner, PolicyAction, PolicyChange, Scope};
use crate::json::{ObjectWriter, Value};
use crate::policy::Policy;
use crate::policy::rules::{Rule, RuleTotal, Rulebook, RulesChange};

fn value_of<'b>(book: &'b Rulebook, name: &str) -> Option<Value<'b>> {
    book.values().get(name).map(|value| value.root())
}

fn value_text<'b>(book: &'b Rulebook, name: &str) -> Option<&'b str> {
    value_of(book, name).map(|value| value.raw())
}

/// Returns the ids of the rules that both books have, in the order of the first.
fn shared_order<'b>(book: &'b Rulebook, other: &Rulebook) -> Vec<&'b str> {
    book.rules()
        .map(|rule| rule.id.as_str())
        .filter(|id| other.rule(id).is_some())
        .collect()
}

impl PolicyAction {
    /// Returns whether `rules_change` makes this change.
    pub fn is_about_rules(self) -> bool {
        matches!(
            self,
            Self::SetRule
                | Self::RemoveRule
                | Self::OrderRules
                | Self::SetValue
                | Self::RemoveValue
        )
    }
}

impl Planner<'_> {
    pub(super) fn rules(&mut self) {
        let current = &self.current.rules;
        let wanted = self.wanted.rulebook();
        // With no earlier policy, everything in this one counts as new.
        let earlier = if let Scope::Since(earlier) = self.scope {
            earlier.rulebook()
        } else {
            Rulebook::default()
        };
        let prunes = matches!(self.scope, Scope::Prune);

        let mut read_values = BTreeSet::new();
        let mut keep = |rule: &Rule| {
            rule.expressions()
                .flat_map(|expression| expression.value_names())
                .for_each(|name| _ = read_values.insert(name.to_owned()));
        };
        let is_set = |rule: &Rc<Rule>| {
            current.rule(&rule.id) != Some(rule) && earlier.rule(&rule.id) != Some(rule)
        };
        for rule in wanted.rules() {
            if is_set(rule) {
                self.set_rule(rule, current.rule(&rule.id));
                keep(rule);
            } else if let Some(held) = current.rule(&rule.id) {
                keep(held);
            }
        }
        for rule in current
            .rules()
            .filter(|rule| wanted.rule(&rule.id).is_none())
        {
            if prunes || earlier.rule(&rule.id).is_some() {
                self.add_named(
                    PolicyAction::RemoveRule,
                    &rule.id,
                    format!("remove rule {}", rule.id),
                );
                self.note_difference(&**rule, &None::<Rule>);
            } else {
                keep(rule);
            }
        }
        let is_reordered =
            |book: &Rulebook| shared_order(book, &wanted) != shared_order(&wanted, book);
        if is_reordered(current)
            && (!matches!(self.scope, Scope::Since(_)) || is_reordered(&earlier))
        {
            self.add_named(
                PolicyAction::OrderRules,
                "",
                "change the order of the rules".into(),
            );
            self.note_difference(
                &shared_order(current, &wanted),
                &shared_order(&wanted, current),
            );
        }

        // A rule that stays in force keeps the values that it reads, whatever a restart would do to them.
        for name in wanted.values().keys() {
            let held = value_text(current, name);
            let text = value_text(&wanted, name);
            if held != text
                && (value_text(&earlier, name) != text
                    || (held.is_none() && read_values.contains(name)))
            {
                let verb = if held.is_some() { "change" } else { "add" };
                self.add_named(PolicyAction::SetValue, name, format!("{verb} value {name}"));
                if held.is_some() {
                    self.note_difference(&value_of(current, name), &value_of(&wanted, name));
                }
            }
        }
        for name in current.values().keys() {
            let is_withdrawn = !wanted.values().contains_key(name)
                && (prunes || earlier.values().contains_key(name));
            if is_withdrawn && !read_values.contains(name) {
                self.add_named(
                    PolicyAction::RemoveValue,
                    name,
                    format!("remove value {name}"),
                );
                self.note_difference(&value_of(current, name), &value_of(&wanted, name));
            }
        }
    }

    fn set_rule(&mut self, rule: &Rule, held: Option<&Rc<Rule>>) {
        let definition = |rule: &Rule| rule.over.as_ref().map(RuleTotal::definition);
        let id = &rule.id;
        let summary = match held {
            None => format!("add rule {id}"),
            Some(held) if rule.over.is_some() && definition(held) != definition(rule) => {
                format!("change rule {id}; its totals start again")
            }
            Some(_) => format!("change rule {id}"),
        };
        self.add_named(PolicyAction::SetRule, id, summary);
        if let Some(held) = held {
            self.note_difference(&**held, rule);
        }
    }

    fn add_named(&mut self, action: PolicyAction, name: &str, summary: String) {
        self.add(action, name, [""; 4]);
        let Some(change) = self.changes.last_mut() else {
            return;
        };
        change.summary = summary;
        match action {
            PolicyAction::SetRule | PolicyAction::RemoveRule => {
                change.subject.rule = Some(name.into())
            }
            PolicyAction::SetValue | PolicyAction::RemoveValue => {
                change.subject.value = Some(name.into())
            }
            _ => {}
        }
    }
}

/// Returns what a plan for this policy does to the rules and values, if anything.
pub fn rules_change(
    changes: &[PolicyChange],
    policy: &Policy,
    current: &Rulebook,
) -> Option<RulesChange> {
    changes
        .iter()
        .find(|change| change.action.is_about_rules())?;
    let wanted = policy.rulebook();
    let mut change = RulesChange::default();
    let mut values = None;
    let mut moves_rules = false;
    for PolicyChange { action, id, .. } in changes {
        match action {
            PolicyAction::SetRule => {
                moves_rules |= current.rule(id).is_none();
                change.rules.extend(wanted.rule(id).cloned());
            }
            PolicyAction::RemoveRule => change.removed_rules.push(id.clone()),
            PolicyAction::OrderRules => moves_rules = true,
            PolicyAction::SetValue => {
                values
                    .get_or_insert_with(ObjectWriter::default)
                    .put(id, &value_of(&wanted, id));
            }
            PolicyAction::RemoveValue => change.removed_values.push(id.clone()),
            _ => {}
        }
    }
    change.values = values.map(|mut values| values.finish());
    if moves_rules && current.rules().next().is_some() {
        change.order = policy.rules.iter().map(|rule| rule.id.clone()).collect();
    }
    Some(change)
}
