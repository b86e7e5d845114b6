//! The routes that show the registry.

use super::call::{Call, answer, not_found};
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::policy::policy_in_force;
use crate::gate::state::registry::{AgentRow, GrantRow, Registry, RoleRow};
use crate::http::Response;
use crate::json::{Json, to_json};
use crate::makerchecker::wire::{
    AccessReview, Agent, AgentDetail, AgentSkill, ReviewedConstraint, ReviewedGrant, ReviewedRole, Role,
    RoleConstraint, RoleDetail, RoleGrant, Skill, SkillDetail, SkillGrant,
};
use crate::object;
use crate::table::Table;

pub fn skills(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let mut by_name = Table::default();
    for skill in state.registry.skills.rows().iter().map(|skill| &skill.info) {
        let summary =
            Skill { input_schema: None, output_schema: None, implementation: None, ..skill.clone() };
        by_name.put(&format!("{} {:010}", skill.name, skill.version), to_json(&summary));
    }
    answer(200, "skills", &by_name.by_key().map(|(_, skill)| skill).collect::<Vec<_>>())
}

pub fn skill(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let mut skill = state.registry.skill_by_id(call.id).ok_or_else(|| not_found("skill"))?.info.clone();
    if !call.caller.is_admin() {
        let only_type = |whole: Json| Some(object! { "type": whole.parse().ok()?.root().get("type") });
        skill.implementation = skill.implementation.and_then(only_type);
    }
    let history = |grant: &GrantRow| SkillGrant {
        id: grant.info.id.clone(),
        role: state.registry.role_name(&grant.info.role_id).into(),
        granted_at: grant.info.created_at.clone(),
        granted_by: grant.granted_by.clone(),
        revoked_at: grant.info.revoked_at.clone(),
        revoked_by: grant.revoked_by.clone(),
    };
    let grant_history = state
        .registry
        .grants
        .rows()
        .iter()
        .filter(|grant| grant.info.skill_id == call.id)
        .map(history)
        .collect();
    Ok(Response::json(200, to_json(&SkillDetail { skill, grant_history })))
}

pub fn roles(call: &Call) -> Result<Response> {
    let counted = |role: &RoleRow| {
        to_json(&Role { active_grant_count: Some(role.active_grants().count() as u32), ..role.info.clone() })
    };
    answer(200, "roles", &call.gate.state()?.registry.roles_by_name().map(counted).collect::<Vec<_>>())
}

pub fn role(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let registry = &state.registry;
    let role = registry.roles.get(call.id).ok_or_else(|| not_found("role"))?;
    let grants = registry.grants_of(role).map(|(grant, skill)| RoleGrant {
        id: grant.info.id.clone(),
        skill: skill.name.clone(),
        version: skill.version,
        risk_tier: skill.risk_tier,
        granted_at: grant.info.created_at.clone(),
        revoked_at: grant.info.revoked_at.clone(),
    });
    let constraints = registry.constraints_of(role).map(|constraint| RoleConstraint {
        id: constraint.id.clone(),
        description: constraint.description.clone(),
        revoked_at: constraint.revoked_at.clone(),
        role_a: registry.role_name(&constraint.role_a_id).into(),
        role_b: registry.role_name(&constraint.role_b_id).into(),
    });
    let detail = RoleDetail {
        role: role.info.clone(),
        grants: grants.collect(),
        sod_constraints: constraints.collect(),
    };
    Ok(Response::json(200, to_json(&detail)))
}

fn with_role(registry: &Registry, agent: &AgentRow) -> Agent {
    Agent { role: Some(registry.role_name(&agent.info.role_id).into()), ..agent.info.clone() }
}

pub fn agents(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let agents = state.registry.agents.by_key().map(|(_, agent)| to_json(&with_role(&state.registry, agent)));
    answer(200, "agents", &agents.collect::<Vec<_>>())
}

pub fn agent(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let registry = &state.registry;
    let agent = registry.agent_by_id(call.id).ok_or_else(|| not_found("agent"))?;
    let granted = registry.roles.get(&agent.info.role_id).into_iter().flat_map(RoleRow::active_grants);
    let skills = granted.filter_map(|(skill_ref, grant_id)| {
        let Skill { id, name, version, risk_tier, status, .. } = registry.skills.get(skill_ref)?.info.clone();
        Some(AgentSkill {
            id,
            name,
            version,
            risk_tier,
            status,
            granted_at: registry.grants.get(grant_id)?.info.created_at.clone(),
        })
    });
    let detail =
        AgentDetail { agent: with_role(registry, agent), skills: skills.collect(), recent_runs: Vec::new() };
    Ok(Response::json(200, to_json(&detail)))
}

pub fn access_review(call: &Call) -> Result<Response> {
    call.require_admin()?;
    let (generated_at, state) = (iso(call.gate.now()?), call.gate.state()?);
    let mut agents: Table<Vec<Json>> = Table::default();
    for (name, agent) in state.registry.agents.by_key() {
        agents.update(&agent.info.role_id, |listed| {
            listed.push(object! { "name": name, "status": agent.info.status })
        });
    }
    let review = |role: &RoleRow| {
        reviewed(&state.registry, role, agents.get(&role.info.id).cloned().unwrap_or_default())
    };
    Ok(Response::json(
        200,
        to_json(&AccessReview { generated_at, roles: state.registry.roles_by_name().map(review).collect() }),
    ))
}

fn reviewed(registry: &Registry, role: &RoleRow, agents: Vec<Json>) -> ReviewedRole {
    let history = registry.grants_of(role).map(|(grant, skill)| ReviewedGrant {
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
    let constraints = registry.constraints_of(role).map(|constraint| ReviewedConstraint {
        with_role: registry.role_name(constraint.other_role(&role.info.id)).into(),
        description: constraint.description.clone(),
        created_at: constraint.created_at.clone(),
        revoked_at: constraint.revoked_at.clone(),
    });
    let Role { id, name, description, .. } = role.info.clone();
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

pub fn policy(call: &Call) -> Result<Response> {
    answer(200, "policy", &policy_in_force(&call.gate.state()?.registry))
}
