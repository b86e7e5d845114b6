//! Skills, roles, agents, grants and constraints. Every check reads them, so they are held in
//! memory.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::host::Millis;
use crate::makerchecker::wire::{Agent, Grant, Role, Skill, SkillStatus, SodConstraint};
use crate::policy::limits::{RoleLimits, SkillLimits};
use crate::policy::rules::Rulebook;
use crate::policy::{ApprovalRule, Keep, KeepPolicy};

pub struct SkillRow {
    pub info: Skill,
    pub reference: String,
    pub approval: Option<ApprovalRule>,
    pub keep: KeepPolicy,
    /// Whether `keep` comes from an event that could not tell `chain` from no choice.
    pub is_keep_unsure: bool,
    /// Each `keep` that it had before, with the seq of the event that replaced it.
    pub(super) earlier_keeps: Vec<(u64, KeepPolicy)>,
}

pub struct RoleRow {
    pub info: Role,
    pub limits: Rc<RoleLimits>,
    /// The id of each skill's unrevoked grant, if it has one, by the skill's reference.
    pub(super) held: BTreeMap<String, Option<String>>,
    pub grant_ids: Vec<String>,
    pub constraint_ids: Vec<String>,
}

pub struct AgentRow {
    pub info: Agent,
    /// Whether a policy that left the agent out retired it, and not a person.
    pub pruned: bool,
    /// Each role that the agent has had, with the seq from which it had it.
    pub(super) roles: Vec<(u64, String)>,
}

pub struct GrantRow {
    pub info: Grant,
    pub skill_ref: String,
    pub granted_by: Option<String>,
    pub revoked_by: Option<String>,
}

/// When a start found that the database had been put back. The default stands for never.
#[derive(Clone, Copy, Default)]
pub struct Restore {
    pub count: u32,
    pub seq: u64,
}

impl Restore {
    /// Whether what the event with this seq made may have been used in events that are lost.
    pub fn came_after(self, seq: u64) -> bool {
        seq < self.seq
    }
}

#[derive(Default)]
pub struct Registry {
    /// The skills, by reference.
    pub skills: BTreeMap<String, SkillRow>,
    /// The agents, by name.
    pub agents: IndexMap<String, AgentRow>,
    /// Roles, grants and constraints are kept by id.
    pub roles: BTreeMap<String, RoleRow>,
    pub grants: IndexMap<String, GrantRow>,
    pub constraints: IndexMap<String, SodConstraint>,
    /// Each role's id, by its name.
    pub role_ids: BTreeMap<String, String>,
    /// A skill's reference or an agent's name, by id.
    pub(super) names: BTreeMap<String, String>,
    pub rulebook: Rc<Rulebook>,
    /// The key under which the rules' totals are named. It is empty until a rule has a total.
    pub totals_secret: String,
    /// The seq of the last event that changed the registry.
    pub last_seq: u64,
    /// The policy's hash, once somebody has asked for it since the last change.
    pub(super) hash: OnceCell<String>,
    /// The id of the store's first chain.
    pub store_id: String,
    pub last_restore: Restore,
    /// When the chain began.
    pub began_at: Millis,
    /// Whether a user has ever changed it, and not only a gate's `policy` option.
    pub was_changed_at_run_time: bool,
}

impl RoleRow {
    pub fn grant_of(&self, skill_ref: &str) -> Option<&str> {
        self.held.get(skill_ref)?.as_deref()
    }

    /// Returns each granted skill's reference, with the grant's id.
    pub fn active_grants(&self) -> impl Iterator<Item = (&str, &str)> {
        self.held
            .iter()
            .filter_map(|(skill_ref, id)| Some((skill_ref.as_str(), id.as_deref()?)))
    }
}

impl AgentRow {
    pub fn role_at(&self, seq: u64) -> &str {
        self.roles
            .iter()
            .rfind(|(since, _)| *since <= seq)
            .map_or("", |(_, role_id)| role_id)
    }
}

impl SodConstraint {
    pub fn other_role(&self, role_id: &str) -> &str {
        if self.role_a_id == role_id {
            &self.role_b_id
        } else {
            &self.role_a_id
        }
    }
}

impl Registry {
    /// Returns the strictest `keep` that the skill has had since the event `since`, so that a
    /// change never exposes a call that is under way. A version that does not exist gets the
    /// strictest of any version. `fallback` fills in what a skill leaves out.
    pub fn keep_of(&self, skill_ref: &str, since: u64, fallback: Keep) -> Keep {
        let Some(skill) = self.skills.get(skill_ref) else {
            let name = skill_ref.split_inclusive('@').next().unwrap_or("");
            let versions = self
                .skills
                .range(name.to_owned()..)
                .map(|(reference, _)| reference)
                .take_while(|reference| reference.starts_with(name));
            let keeps = versions.map(|reference| self.keep_of(reference, since, fallback));
            return keeps.reduce(Keep::stricter).unwrap_or(fallback);
        };
        let since_then = skill
            .earlier_keeps
            .iter()
            .filter(|(replaced_at, _)| *replaced_at > since);
        since_then.fold(skill.keep.or(fallback), |keep, (_, earlier)| {
            keep.stricter(earlier.or(fallback))
        })
    }

    pub fn is_published(&self, skill_ref: &str) -> bool {
        self.skills
            .get(skill_ref)
            .is_some_and(|skill| skill.info.status == SkillStatus::Published)
    }

    pub fn skill_by_id(&self, id: &str) -> Option<&SkillRow> {
        self.skills
            .get(self.names.get(id)?)
            .filter(|skill| skill.info.id == id)
    }

    pub fn agent_by_id(&self, id: &str) -> Option<&AgentRow> {
        self.agents
            .get(self.names.get(id)?)
            .filter(|agent| agent.info.id == id)
    }

    pub fn role_name(&self, id: &str) -> &str {
        self.roles.get(id).map_or("", |role| &role.info.name)
    }

    pub fn agents_by_name(&self) -> impl Iterator<Item = &AgentRow> {
        BTreeMap::from_iter(&self.agents).into_values()
    }

    pub fn roles_by_name(&self) -> impl Iterator<Item = &RoleRow> {
        self.role_ids.values().filter_map(|id| self.roles.get(id))
    }

    pub fn limits(&self, agent: &AgentRow, skill_ref: &str) -> Option<&SkillLimits> {
        self.roles
            .get(&agent.info.role_id)?
            .limits
            .skills
            .get(skill_ref)
    }

    /// Returns the role's constraints, including revoked ones.
    pub fn constraints_of<'a>(
        &'a self,
        role: &'a RoleRow,
    ) -> impl Iterator<Item = &'a SodConstraint> {
        role.constraint_ids
            .iter()
            .filter_map(|id| self.constraints.get(id))
    }

    /// Returns the role's grants with their skills, including revoked ones.
    pub fn grants_of<'a>(
        &'a self,
        role: &'a RoleRow,
    ) -> impl Iterator<Item = (&'a GrantRow, &'a Skill)> {
        let with_skill =
            |grant: &'a GrantRow| Some((grant, &self.skills.get(&grant.skill_ref)?.info));
        role.grant_ids
            .iter()
            .filter_map(move |id| with_skill(self.grants.get(id)?))
    }
}
