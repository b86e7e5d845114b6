//! Changing a role's limits one by one, so that a policy which is silent on a limit does not lift it.

use std::collections::BTreeMap;

use crate::json::{Json, ObjectWriter, Value};

/// Which of a role's limits something is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LimitName {
    /// A member of `run`.
    OfRun { name: String },
    /// A limit on one skill, such as `pathScope`.
    OfSkill { skill: String, name: String },
    Quota {
        skill: String,
        key: String,
        window: String,
    },
}

/// A role's limits. Only quotas can be several under one name.
#[derive(Default)]
pub(super) struct LimitList {
    texts: BTreeMap<LimitName, Vec<Json>>,
    /// The names in the order in which they are written, which is the order in which quotas are
    /// checked.
    order: Vec<LimitName>,
}

impl LimitList {
    pub fn of(limits: &Json) -> Self {
        let mut list = Self::default();
        let Ok(limits) = limits.parse() else {
            return list;
        };
        let text = |value: Value| value.text().into_owned();
        let json = |value: Value| Json::from_valid(value.raw().into());
        for (name, limit) in limits.root().get("run").members() {
            list.push(LimitName::OfRun { name: text(name) }, json(limit));
        }
        for (skill, entry) in limits.root().get("skills").members() {
            for (name, limit) in entry.members().filter(|(name, _)| !name.is("quotas")) {
                list.push(
                    LimitName::OfSkill {
                        skill: text(skill),
                        name: text(name),
                    },
                    json(limit),
                );
            }
            for quota in entry.get("quotas").items() {
                let key = text(quota.get("key"));
                let window = text(quota.get("window"));
                list.push(
                    LimitName::Quota {
                        skill: text(skill),
                        key,
                        window,
                    },
                    json(quota),
                );
            }
        }
        list
    }

    fn push(&mut self, name: LimitName, text: Json) {
        if !self.texts.contains_key(&name) {
            self.order.push(name.clone());
        }
        self.texts.entry(name).or_default().push(text);
    }

    pub fn get(&self, name: &LimitName) -> Option<&[Json]> {
        self.texts.get(name).map(Vec::as_slice)
    }

    /// Returns this list with each limit that `follows_policy` picks set as in `wanted`, or `None`
    /// if that changes no limit.
    pub fn changed(
        &self,
        wanted: &Self,
        follows_policy: &dyn Fn(&LimitName) -> bool,
    ) -> Option<Self> {
        let mut next = Self::default();
        for name in wanted
            .order
            .iter()
            .chain(self.order.iter().filter(|name| wanted.get(name).is_none()))
        {
            let texts = if follows_policy(name) {
                wanted.get(name)
            } else {
                self.get(name)
            };
            texts
                .into_iter()
                .flatten()
                .for_each(|text| next.push(name.clone(), text.clone()));
        }
        (next.texts != self.texts).then_some(next)
    }

    /// Returns the limits that `is_wanted` picks, in the order of their names.
    pub fn sorted(mut self, is_wanted: &dyn Fn(&LimitName) -> bool) -> Self {
        self.texts.retain(|name, _| is_wanted(name));
        self.order = self.texts.keys().cloned().collect();
        self
    }

    pub fn lacks_any_of(&self, other: &Self) -> bool {
        other.order.iter().any(|name| self.get(name).is_none())
    }

    pub fn to_json(&self) -> Json {
        let mut run = None::<ObjectWriter>;
        let mut entries = BTreeMap::<&str, (ObjectWriter, Vec<&Json>)>::new();
        for name in &self.order {
            for text in self.get(name).into_iter().flatten() {
                match name {
                    LimitName::OfRun { name } => _ = run.get_or_insert_default().put(name, text),
                    LimitName::OfSkill { skill, name } => {
                        _ = entries.entry(skill).or_default().0.put(name, text)
                    }
                    LimitName::Quota { skill, .. } => {
                        entries.entry(skill).or_default().1.push(text)
                    }
                }
            }
        }
        let mut skills = None::<ObjectWriter>;
        for (skill, (mut entry, quotas)) in entries {
            entry.put_some("quotas", Some(quotas).filter(|quotas| !quotas.is_empty()));
            skills.get_or_insert_default().put(skill, &entry.finish());
        }
        let [run, skills] = [run, skills].map(|part| part.map(|mut part| part.finish()));
        ObjectWriter::default()
            .put_some("run", run)
            .put_some("skills", skills)
            .finish()
    }
}
