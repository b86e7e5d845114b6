//! Skills, roles, agents, grants and constraints.

use crate::calendar::iso;
use crate::gate::event::{EventType, Fact, object_or_empty};
use crate::json::{Json, Nulls};
use crate::makerchecker::wire::{Agent, Grant, Role, Skill, SkillStatus, SodConstraint};
use crate::object;
use crate::policy::ApprovalRule;
use crate::policy::limits::{RoleLimits, SkillLimits};
use crate::policy::{AgentStatus, RiskTier};
use crate::table::Table;

pub struct SkillRow {
    pub info: Skill,
    pub reference: String,
    pub approval: Option<ApprovalRule>,
}

pub struct RoleRow {
    pub info: Role,
    pub limits: RoleLimits,
    /// By skill reference: the id of the unrevoked grant, if there is one.
    held: Table<Option<String>>,
    pub grant_ids: Vec<String>,
    pub constraint_ids: Vec<String>,
}

pub struct AgentRow {
    pub info: Agent,
    /// Retired by a policy that left it out, not by a person.
    pub pruned: bool,
    /// Each role that it has had, with the `seq` from which.
    roles: Vec<(u64, String)>,
}

pub struct GrantRow {
    pub info: Grant,
    pub skill_ref: String,
    pub granted_by: Option<String>,
    pub revoked_by: Option<String>,
}

#[derive(Default)]
pub struct Registry {
    /// By reference.
    pub skills: Table<SkillRow>,
    /// By name.
    pub agents: Table<AgentRow>,
    /// These three by id.
    pub roles: Table<RoleRow>,
    pub grants: Table<GrantRow>,
    pub constraints: Table<SodConstraint>,
    /// By name.
    pub role_ids: Table<String>,
    /// A skill's reference or an agent's name, by id.
    names: Table<String>,
}

impl RoleRow {
    pub fn grant_of(&self, skill_ref: &str) -> Option<&str> {
        self.held.get(skill_ref)?.as_deref()
    }

    /// Each granted skill's reference, with the grant's id.
    pub fn active_grants(&self) -> impl Iterator<Item = (&str, &str)> {
        self.held.by_key().filter_map(|(skill_ref, id)| Some((skill_ref, id.as_deref()?)))
    }
}

impl AgentRow {
    pub fn role_at(&self, seq: u64) -> &str {
        self.roles.iter().rfind(|(since, _)| *since <= seq).map_or("", |(_, role_id)| role_id)
    }
}

impl SodConstraint {
    pub fn other_role(&self, role_id: &str) -> &str {
        if self.role_a_id == role_id { &self.role_b_id } else { &self.role_a_id }
    }
}

impl Registry {
    pub fn skill_by_id(&self, id: &str) -> Option<&SkillRow> {
        self.skills.get(self.names.get(id)?).filter(|skill| skill.info.id == id)
    }

    pub fn agent_by_id(&self, id: &str) -> Option<&AgentRow> {
        self.agents.get(self.names.get(id)?).filter(|agent| agent.info.id == id)
    }

    pub fn role_name(&self, id: &str) -> &str {
        self.roles.get(id).map_or("", |role| &role.info.name)
    }

    pub fn roles_by_name(&self) -> impl Iterator<Item = &RoleRow> {
        self.role_ids.by_key().filter_map(|(_, id)| self.roles.get(id))
    }

    pub fn limits(&self, agent: &AgentRow, skill_ref: &str) -> Option<&SkillLimits> {
        self.roles.get(&agent.info.role_id)?.limits.skills.get(skill_ref)
    }

    /// Revoked ones too.
    pub fn constraints_of<'a>(&'a self, role: &'a RoleRow) -> impl Iterator<Item = &'a SodConstraint> {
        role.constraint_ids.iter().filter_map(|id| self.constraints.get(id))
    }

    /// Revoked ones too.
    pub fn grants_of<'a>(&'a self, role: &'a RoleRow) -> impl Iterator<Item = (&'a GrantRow, &'a Skill)> {
        let with_skill = |grant: &'a GrantRow| Some((grant, &self.skills.get(&grant.skill_ref)?.info));
        role.grant_ids.iter().filter_map(move |id| with_skill(self.grants.get(id)?))
    }

    pub(super) fn apply(&mut self, fact: &Fact) -> Option<()> {
        let (id, at) = (fact.entity_id, iso(fact.at));
        let actor = Some(fact.actor_name.to_owned()).filter(|name| !name.is_empty());
        match fact.kind {
            EventType::SkillPublished => self.publish_skill(fact, at),
            EventType::SkillApprovalChanged => {
                self.skills.get_mut(self.names.get(id)?)?.approval = approval_rule(fact)
            }
            EventType::SkillDeprecated => {
                self.skills.get_mut(self.names.get(id)?)?.info.status = SkillStatus::Deprecated
            }
            EventType::RoleCreated => self.create_role(fact, at),
            EventType::RoleLimitsChanged => {
                let role = self.roles.get_mut(id)?;
                (role.info.limits, role.limits) = role_limits(fact);
            }
            EventType::GrantCreated => {
                let (role_id, skill_id, skill_ref) =
                    (fact.text("roleId"), fact.text("skillId"), fact.text("skill"));
                let role = self.roles.get_mut(&role_id)?;
                role.held.put(&skill_ref, Some(id.into()));
                role.grant_ids.push(id.into());
                let info = Grant { id: id.into(), role_id, skill_id, created_at: at, revoked_at: None };
                self.grants.put(id, GrantRow { info, skill_ref, granted_by: actor, revoked_by: None });
            }
            EventType::GrantRevoked => {
                let grant = self.grants.get_mut(id)?;
                (grant.info.revoked_at, grant.revoked_by) = (Some(at), actor);
                self.roles.get_mut(&grant.info.role_id)?.held.put(&grant.skill_ref, None);
            }
            EventType::ConstraintCreated => {
                let (role_a_id, role_b_id, description) =
                    (fact.text("roleAId"), fact.text("roleBId"), fact.text("description"));
                for role_id in [&role_a_id, &role_b_id] {
                    self.roles.get_mut(role_id)?.constraint_ids.push(id.into());
                }
                let (id, scope) = (id.to_owned(), "flow_run".into());
                let constraint = SodConstraint {
                    id,
                    role_a_id,
                    role_b_id,
                    scope,
                    description,
                    created_at: at,
                    revoked_at: None,
                };
                self.constraints.put(fact.entity_id, constraint);
            }
            EventType::ConstraintRevoked => self.constraints.get_mut(id)?.revoked_at = Some(at),
            EventType::AgentCreated => self.create_agent(fact, at),
            _ => change_agent(self.agents.get_mut(self.names.get(id)?)?, fact, at),
        }
        Some(())
    }

    fn publish_skill(&mut self, fact: &Fact, created_at: String) {
        let implementation = fact.payload.get("implementation");
        let info = Skill {
            id: fact.entity_id.into(),
            name: fact.text("name"),
            version: fact.payload.get("version").decode(Nulls::Refused).unwrap_or(0),
            description: fact.text("description"),
            risk_tier: fact.payload.get("riskTier").decode(Nulls::Refused).unwrap_or(RiskTier::High),
            status: SkillStatus::Published,
            created_at,
            input_schema: Some(fact.object("inputSchema")),
            output_schema: Some(fact.object("outputSchema")),
            implementation: Some(if implementation.is_missing() {
                object! { "type": "local" }
            } else {
                object_or_empty(implementation)
            }),
        };
        let reference = format!("{}@{}", info.name, info.version);
        self.names.put(fact.entity_id, reference.clone());
        self.skills.put(&reference.clone(), SkillRow { info, reference, approval: approval_rule(fact) });
    }

    fn create_role(&mut self, fact: &Fact, created_at: String) {
        let (id, name, description) =
            (fact.entity_id.to_owned(), fact.text("name"), fact.text("description"));
        let (limits_text, limits) = role_limits(fact);
        self.role_ids.put(&name, id.clone());
        let info = Role { id, name, description, limits: limits_text, created_at, active_grant_count: None };
        let (held, grant_ids, constraint_ids) = Default::default();
        self.roles.put(fact.entity_id, RoleRow { info, limits, held, grant_ids, constraint_ids });
    }

    fn create_agent(&mut self, fact: &Fact, at: String) {
        let (name, role_id) = (fact.text("name"), fact.text("roleId"));
        let info = Agent {
            id: fact.entity_id.into(),
            name: name.clone(),
            description: fact.text("description"),
            status: AgentStatus::Active,
            model_config: fact.object("modelConfig"),
            role_id: role_id.clone(),
            role: None,
            created_at: at.clone(),
            updated_at: at,
        };
        self.agents.put(&name, AgentRow { info, pruned: false, roles: vec![(fact.seq, role_id)] });
        self.names.put(fact.entity_id, name);
    }
}

fn change_agent(agent: &mut AgentRow, fact: &Fact, at: String) {
    agent.info.updated_at = at;
    if fact.kind == EventType::AgentStatusChanged {
        agent.info.status = fact.payload.get("to").decode(Nulls::Refused).unwrap_or(AgentStatus::Suspended);
        agent.pruned =
            agent.info.status == AgentStatus::Retired && !fact.payload.get("byPolicy").is_missing();
    }
    if let Some(description) = fact.payload.at("changes.description").as_str() {
        agent.info.description = description.into();
    }
    if fact.payload.get("modelConfig").is_object() {
        agent.info.model_config = fact.object("modelConfig");
    }
    if let Some(role_id) = fact.payload.at("changes.roleId").as_str() {
        agent.info.role_id = role_id.into();
        agent.roles.push((fact.seq, agent.info.role_id.clone()));
    }
}

fn approval_rule(fact: &Fact) -> Option<ApprovalRule> {
    fact.payload.get("approval").decode(Nulls::Refused).ok()
}

/// They were validated before the event was written.
fn role_limits(fact: &Fact) -> (Json, RoleLimits) {
    (fact.object("limits"), RoleLimits::read(fact.payload.get("limits")).unwrap_or_default())
}
