//! Refuses a rule that compares an agent, a role or a skill with a name that nothing has, since that would
//! silently never match.

use std::collections::BTreeSet;

use super::rule::skill_name;
use super::{Rule, Rulebook};
use crate::json::{Invalid, Path, suggestion};
use crate::policy::expression::{Constant, Mention, NameKind};

pub struct KnownNames<'a> {
    agents: BTreeSet<&'a str>,
    roles: BTreeSet<&'a str>,
    skills: BTreeSet<&'a str>,
    skill_names: BTreeSet<&'a str>,
}

impl<'a> KnownNames<'a> {
    pub fn new(
        agents: BTreeSet<&'a str>,
        roles: BTreeSet<&'a str>,
        skills: BTreeSet<&'a str>,
    ) -> Self {
        Self {
            agents,
            roles,
            skill_names: skills.iter().map(|skill| skill_name(skill)).collect(),
            skills,
        }
    }

    /// Looks only at the constants that `is_concerned` picks.
    pub fn require_in(
        &self,
        book: &Rulebook,
        is_concerned: &dyn Fn(&Rule, &Constant) -> bool,
    ) -> Result<(), Invalid> {
        // Thousands of rules may read one long list.
        let mut checked = BTreeSet::new();
        for (index, rule) in book.rules().enumerate() {
            for (path, expression) in rule.placed_expressions() {
                // Reading a policy refuses an expression that cannot be followed.
                for (constant, kinds) in expression.name_comparisons().unwrap_or_default() {
                    if !is_concerned(rule, &constant)
                        || !checked.insert((constant.clone(), kinds.clone()))
                    {
                        continue;
                    }
                    let mut mentions = constant.mentions(book.values()).into_iter();
                    let unknown =
                        mentions.find(|name| !kinds.iter().any(|kind| self.has(*kind, name)));
                    if let Some((name, kind)) = unknown.zip(kinds.first()) {
                        return Err(self.refusal(
                            rule,
                            path.under(index).under("rules"),
                            *kind,
                            name,
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn names(&self, kind: NameKind) -> (&'static str, &BTreeSet<&'a str>) {
        match kind {
            NameKind::Agent => ("agent", &self.agents),
            NameKind::Role => ("role", &self.roles),
            NameKind::Skill | NameKind::SkillStart => ("skill", &self.skills),
            NameKind::SkillName => ("skill", &self.skill_names),
        }
    }

    fn has(
        &self,
        kind: NameKind,
        Mention {
            text, is_number, ..
        }: &Mention,
    ) -> bool {
        match kind {
            _ if *is_number => false,
            // Nobody misspells a name as the empty text.
            _ if text.is_empty() => true,
            // Part of a name may be meant for skills that come later.
            NameKind::SkillStart if !text.contains('@') => true,
            NameKind::SkillStart => self.skills.iter().any(|skill| skill.starts_with(text)),
            _ => self.names(kind).1.contains(text.as_str()),
        }
    }

    fn refusal(&self, rule: &Rule, expression: Path, kind: NameKind, name: Mention) -> Invalid {
        let (kind, known) = self.names(kind);
        let id = &rule.id;
        let text = &name.text;
        let problem = if name.is_number {
            format!("rule \"{id}\" compares the {kind}'s name with this number; put it in quotes")
        } else {
            let hint = suggestion(text, &Vec::from_iter(known.iter().copied()));
            format!(
                "rule \"{id}\" can never match {kind} \"{text}\", which is not declared; {hint}"
            )
        };
        Invalid::at(name.place.unwrap_or(expression), problem)
    }
}
