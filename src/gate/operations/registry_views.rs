//! The registry as its readers see it. Only these functions decide who is shown a credential.

use std::collections::BTreeMap;

use super::policy::policy_in_force;
use super::{Entity, OperationError, OperationResult, require_reader};
use crate::calendar::iso;
use crate::gate::journal::Tx;
use crate::gate::state::registry::{AgentRow, GrantRow, Registry, RoleRow};
use crate::json::{Json, ObjectWriter};
use crate::makerchecker::wire::{
    AccessReview, Agent, AgentDetail, AgentSkill, ReviewedConstraint, ReviewedGrant, ReviewedRole,
    Role, RoleConstraint, RoleDetail, RoleGrant, Skill, SkillDetail, SkillGrant,
};
use crate::object;

/// The sections of the policy that an agent's key is shown. A MakerChecker server shows the same to
/// every user.
const OPEN_SECTIONS: [&str; 4] = ["skills", "roles", "agents", "conflicts"];

pub fn policy(tx: &Tx) -> Json {
    let whole = policy_in_force(&tx.state.registry);
    if tx.caller.may_read_rules() {
        return whole;
    }
    let whole = whole.parse().unwrap_or_default();
    ObjectWriter::default()
        .copy(whole.root(), &|name, _| OPEN_SECTIONS.contains(&name))
        .finish()
}

/// Returns the skills, sorted by name and then by version.
pub fn skills(tx: &Tx) -> Vec<Skill> {
    let mut by_name = BTreeMap::new();
    for skill in tx.state.registry.skills.values().map(|skill| &skill.info) {
        by_name.insert(format!("{} {:010}", skill.name, skill.version), skill);
    }
    let summary = |skill: &Skill| Skill {
        input_schema: None,
        output_schema: None,
        implementation: None,
        ..skill.clone()
    };
    by_name.values().map(|skill| summary(skill)).collect()
}

/// Only administrators, and keys bound to an agent that is granted the skill, see its whole
/// `implementation`. Others see only the `type`.
pub fn skill(tx: &Tx, id: &str) -> OperationResult<SkillDetail> {
    let registry = &tx.state.registry;
    let row = registry
        .skill_by_id(id)
        .ok_or(OperationError::NotFound(Entity::Skill))?;
    let is_granted_to = |agent: &String| {
        let role = registry
            .agents
            .get(agent)
            .and_then(|agent| registry.roles.get(&agent.info.role_id));
        role.is_some_and(|role| role.grant_of(&row.reference).is_some())
    };
    let mut skill = row.info.clone();
    if !tx.caller.is_admin() && !tx.caller.bound_agents().iter().any(is_granted_to) {
        let only_type =
            |whole: Json| Some(object! { "type": whole.parse().ok()?.root().get("type") });
        skill.implementation = skill.implementation.and_then(only_type);
    }
    let history = |grant: &GrantRow| SkillGrant {
        id: grant.info.id.clone(),
        role: registry.role_name(&grant.info.role_id).into(),
        granted_at: grant.info.created_at.clone(),
        granted_by: grant.granted_by.clone(),
        revoked_at: grant.info.revoked_at.clone(),
        revoked_by: grant.revoked_by.clone(),
    };
    let grants = registry
        .grants
        .values()
        .filter(|grant| grant.info.skill_id == id);
    Ok(SkillDetail {
        skill,
        grant_history: grants.map(history).collect(),
    })
}

pub fn roles(tx: &Tx) -> Vec<Role> {
    let counted = |role: &RoleRow| Role {
        active_grant_count: Some(role.active_grants().count() as u32),
        ..role.info.clone()
    };
    tx.state.registry.roles_by_name().map(counted).collect()
}

pub fn role(tx: &Tx, id: &str) -> OperationResult<RoleDetail> {
    let registry = &tx.state.registry;
    let role = registry
        .roles
        .get(id)
        .ok_or(OperationError::NotFound(Entity::Role))?;
    let grants = registry.grants_of(role).map(|(grant, skill)| RoleGrant {
        id: grant.info.id.clone(),
        skill: skill.name.clone(),
        version: skill.version,
        risk_tier: skill.risk_tier,
        granted_at: grant.info.created_at.clone(),
        revoked_at: grant.info.revoked_at.clone(),
    });
    let constraints = registry
        .constraints_of(role)
        .map(|constraint| RoleConstraint {
            id: constraint.id.clone(),
            description: constraint.description.clone(),
            revoked_at: constraint.revoked_at.clone(),
            role_a: registry.role_name(&constraint.role_a_id).into(),
            role_b: registry.role_name(&constraint.role_b_id).into(),
        });
    Ok(RoleDetail {
        role: role.info.clone(),
        grants: grants.collect(),
        sod_constraints: constraints.collect(),
    })
}

/// A `modelConfig` goes only to administrators, and to keys bound to that agent.
fn shown_agent(tx: &Tx, agent: &AgentRow) -> Agent {
    let mut shown = agent.info.clone();
    shown.role = Some(tx.state.registry.role_name(&shown.role_id).into());
    if !tx.caller.is_admin() && !tx.caller.bound_agents().contains(&shown.name) {
        shown.model_config = Json::empty_object();
    }
    shown
}

pub fn agents(tx: &Tx) -> Vec<Agent> {
    tx.state
        .registry
        .agents_by_name()
        .map(|agent| shown_agent(tx, agent))
        .collect()
}

pub fn agent(tx: &Tx, id: &str) -> OperationResult<AgentDetail> {
    let registry = &tx.state.registry;
    let agent = registry
        .agent_by_id(id)
        .ok_or(OperationError::NotFound(Entity::Agent))?;
    let granted = registry
        .roles
        .get(&agent.info.role_id)
        .into_iter()
        .flat_map(RoleRow::active_grants);
    let skills = granted.filter_map(|(skill_ref, grant_id)| {
        let Skill {
            id,
            name,
            version,
            risk_tier,
            status,
            ..
        } = registry.skills.get(skill_ref)?.info.clone();
        Some(AgentSkill {
            id,
            name,
            version,
            risk_tier,
            status,
            granted_at: registry.grants.get(grant_id)?.info.created_at.clone(),
        })
    });
    Ok(AgentDetail {
        agent: shown_agent(tx, agent),
        skills: skills.collect(),
        recent_runs: Vec::new(),
    })
}

pub fn access_review(tx: &Tx) -> OperationResult<AccessReview> {
    require_reader(tx.caller)?;
    let registry = &tx.state.registry;
    let mut agents = BTreeMap::<String, Vec<Json>>::default();
    for agent in registry.agents_by_name() {
        let name = &agent.info.name;
        let listed = agents.entry(agent.info.role_id.clone()).or_default();
        listed.push(object! { "name": name, "status": agent.info.status });
    }
    let review = |role: &RoleRow| {
        reviewed(
            registry,
            role,
            agents.get(&role.info.id).cloned().unwrap_or_default(),
        )
    };
    Ok(AccessReview {
        generated_at: iso(tx.now),
        roles: registry.roles_by_name().map(review).collect(),
    })
}

fn reviewed(registry: &Registry, role: &RoleRow, agents: Vec<Json>) -> ReviewedRole {
    let history = registry
        .grants_of(role)
        .map(|(grant, skill)| ReviewedGrant {
            skill: skill.name.clone(),
            version: skill.version,
            granted_at: grant.info.created_at.clone(),
            granted_by: grant.granted_by.clone(),
            revoked_at: grant.info.revoked_at.clone(),
            revoked_by: grant.revoked_by.clone(),
        });
    let grant_history: Vec<_> = history.collect();
    let active = grant_history.iter().filter(|grant| grant.revoked_at.is_none()).map(|grant| {
        object! { "skill": grant.skill, "version": grant.version, "grantedAt": grant.granted_at, "grantedBy": grant.granted_by }
    });
    let constraints = registry
        .constraints_of(role)
        .map(|constraint| ReviewedConstraint {
            with_role: registry
                .role_name(constraint.other_role(&role.info.id))
                .into(),
            description: constraint.description.clone(),
            created_at: constraint.created_at.clone(),
            revoked_at: constraint.revoked_at.clone(),
        });
    let Role {
        id,
        name,
        description,
        ..
    } = role.info.clone();
    ReviewedRole {
        id,
        name,
        description,
        agents,
        active_grants: active.collect(),
        sod_constraints: constraints.collect(),
        grant_history,
    }
}
