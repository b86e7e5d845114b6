//! Finding an object's member by its key, and noticing the keys that a tool could take for that one.

use std::collections::{BTreeMap, BTreeSet};

use super::budget::StepBudget;
use super::datum::{MemberList, members};
use super::eval_error::EvalErrorKind;
use crate::json::{Value, utf16_order};
use crate::policy::limits::key_case::{folded, is_lookalike};

/// An object with more members than this is sorted once and then searched, so that a loop which looks up
/// each of its keys is still one pass.
const MEMBERS_SCANNED: usize = 64;
const OBJECTS_KEPT_SORTED: usize = 4;

struct SortedMembers<'a> {
    text: &'a str,
    members: MemberList<'a>,
    /// The keys that have each folded spelling, if the object is part of the arguments.
    spellings: BTreeMap<String, BTreeSet<String>>,
}

pub(super) struct MemberFinder<'a> {
    /// The text of the call's arguments. No tool reads any other object, so only here does case matter.
    args: &'a str,
    /// The objects that are kept sorted, the latest first.
    sorted: Vec<SortedMembers<'a>>,
}

impl<'a> MemberFinder<'a> {
    pub fn new(args: Option<Value<'a>>) -> Self {
        Self {
            args: args.map_or("", Value::raw),
            sorted: Vec::new(),
        }
    }

    fn is_in_args(&self, object: Value) -> bool {
        self.args
            .as_bytes()
            .as_ptr_range()
            .contains(&object.raw().as_ptr())
    }

    pub fn find(
        &mut self,
        object: Value<'a>,
        key: &str,
        budget: &mut StepBudget,
    ) -> Result<Value<'a>, EvalErrorKind> {
        let minds_case = self.is_in_args(object);
        let mut found = Value::MISSING;
        let mut unseen = object.members();
        for (name, value) in unseen.by_ref().take(MEMBERS_SCANNED) {
            budget.spend(name.raw().len() / 8)?;
            let name = name.text();
            // Of a repeated key the last wins, so the scan goes on.
            if name == key {
                found = value;
            } else if minds_case && is_lookalike(&name, key) {
                return Err(EvalErrorKind::AmbiguousKey);
            }
        }
        if unseen.next().is_none() {
            Ok(found)
        } else {
            self.find_in_large(object, key, budget)
        }
    }

    fn find_in_large(
        &mut self,
        object: Value<'a>,
        key: &str,
        budget: &mut StepBudget,
    ) -> Result<Value<'a>, EvalErrorKind> {
        budget.spend(MEMBERS_SCANNED / 4).and(budget.copy(key))?;
        let is_this = |sorted: &&SortedMembers| std::ptr::eq(sorted.text, object.raw());
        if !self.sorted.iter().any(|sorted| is_this(&sorted)) {
            let sorted = self.sort(object, budget)?;
            self.sorted.truncate(OBJECTS_KEPT_SORTED - 1);
            self.sorted.insert(0, sorted);
        }
        let Some(sorted) = self.sorted.iter().find(is_this) else {
            return Ok(Value::MISSING);
        };
        let spellings = sorted.spellings.get(&folded(key).collect::<String>());
        if spellings.is_some_and(|spellings| spellings.iter().any(|spelling| spelling != key)) {
            return Err(EvalErrorKind::AmbiguousKey);
        }
        let position = sorted
            .members
            .binary_search_by(|(name, _)| utf16_order(name, key))
            .ok();
        Ok(position
            .and_then(|position| sorted.members.get(position))
            .map_or(Value::MISSING, |(_, value)| *value))
    }

    fn sort(
        &self,
        object: Value<'a>,
        budget: &mut StepBudget,
    ) -> Result<SortedMembers<'a>, EvalErrorKind> {
        let members = members(object, budget)?;
        let mut spellings: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (name, _) in members.iter().filter(|_| self.is_in_args(object)) {
            budget.keep_item().and(budget.copy(name))?;
            spellings
                .entry(folded(name).collect())
                .or_default()
                .insert(name.to_string());
        }
        Ok(SortedMembers {
            text: object.raw(),
            members,
            spellings,
        })
    }
}
