//! The administrator's routes that change the registry.

use super::call::{Call, answer, domain, invalid, not_found, refusal, require, require_uuid};
use crate::error::Result;
use crate::gate::event::EventType;
use crate::gate::journal::Tx;
use crate::gate::policy::{constraint_payload, stage_policy};
use crate::http::Response;
use crate::json::{Invalid, Json, Nulls, ObjectWriter, to_json};
use crate::makerchecker::ApplyOptions;
use crate::makerchecker::wire::{
    CreateAgentInput, CreateGrantInput, CreateRoleInput, CreateSodConstraintInput, PublishSkillInput,
    SkillStatus, UpdateAgentInput,
};
use crate::object;
use crate::policy::AgentStatus;
use crate::policy::Policy;
use crate::policy::limits::{MAX_SKILL_VERSION, RoleLimits, is_skill_name};

fn conflict_if(holds: bool, message: &dyn Fn() -> String) -> Result<()> {
    if holds { Err(domain(409, &message())) } else { Ok(()) }
}

fn change(tx: &mut Tx, call: &Call, kind: EventType, payload: Json) -> Result<String> {
    tx.change(kind, call.id, payload).map(|()| call.id.into())
}

/// The row without the members that the server leaves out of this answer.
fn answer_without(name: &str, row: Json, left_out: &[&str]) -> Result<Response> {
    let kept = |row: crate::json::Document| {
        ObjectWriter::default().copy(row.root(), &|key, _| !left_out.contains(&key)).finish()
    };
    answer(200, name, &row.parse().ok().map(kept))
}

pub fn publish_skill(call: &Call) -> Result<Response> {
    let input: PublishSkillInput = call.decode()?;
    require(is_skill_name(&input.name), "name", "must be lower-case letters, digits and hyphens")?;
    require((1..=MAX_SKILL_VERSION).contains(&input.version), "version", "must be from 1 to 2147483647")?;
    let reference = format!("{}@{}", input.name, input.version);
    call.administer(&mut |tx| {
        let exists = tx.state.registry.skills.contains(&reference);
        conflict_if(exists, &|| format!("skill \"{reference}\" already exists; publish a new version"))?;
        tx.add(EventType::SkillPublished, to_json(&call.body))
    })?;
    answer(201, "skill", &call.gate.state()?.registry.skills.get(&reference).map(|skill| &skill.info))
}

pub fn deprecate_skill(call: &Call) -> Result<Response> {
    call.administer(&mut |tx| {
        let skill = &tx.state.registry.skill_by_id(call.id).ok_or_else(|| not_found("skill"))?.info;
        conflict_if(skill.status == SkillStatus::Deprecated, &|| "skill already deprecated".into())?;
        change(tx, call, EventType::SkillDeprecated, object! { "name": skill.name, "version": skill.version })
    })?;
    let skill = to_json(&call.gate.state()?.registry.skill_by_id(call.id).map(|skill| &skill.info));
    answer_without("skill", skill, &["description", "input_schema", "output_schema", "implementation"])
}

pub fn edit_skill(call: &Call) -> Result<Response> {
    call.require_admin()?;
    Err(domain(405, "skills are immutable once published; publish a new version or deprecate"))
}

pub fn create_role(call: &Call) -> Result<Response> {
    call.require_admin()?;
    let limits = call.body.get("limits");
    if let (false, Err(mistake)) = (limits.is_missing(), RoleLimits::read(limits)) {
        let detail = object! { "instancePath": mistake.path().pointer(), "keyword": "limits", "message": mistake.problem() };
        return Err(refusal(400, object! { "error": "invalid role limits", "details": [detail].as_slice() }));
    }
    let CreateRoleInput { name, description, limits } = call.decode()?;
    call.text("name")?;
    let (description, limits) = (description.unwrap_or_default(), limits.unwrap_or_else(Json::empty_object));
    let id = call.administer(&mut |tx| {
        conflict_if(tx.state.registry.role_ids.contains(&name), &|| {
            format!("role \"{name}\" already exists")
        })?;
        tx.add(EventType::RoleCreated, object! { "name": name, "description": description, "limits": limits })
    })?;
    answer(201, "role", &call.gate.state()?.registry.roles.get(&id).map(|role| &role.info))
}

pub fn delete_role(call: &Call) -> Result<Response> {
    call.require_admin()?;
    Err(domain(405, "roles cannot be deleted; they are kept forever"))
}

fn agent_answer(call: &Call, status: u16, id: &str) -> Result<Response> {
    answer(status, "agent", &call.gate.state()?.registry.agent_by_id(id).map(|agent| &agent.info))
}

pub fn create_agent(call: &Call) -> Result<Response> {
    let input: CreateAgentInput = call.decode()?;
    let name = call.text("name")?;
    input.role_id.iter().try_for_each(|id| require_uuid("roleId", id))?;
    let id = call.administer(&mut |tx| {
        let registry = &tx.state.registry;
        let role_id = match (&input.role_id, &input.role_name) {
            (Some(id), _) => Some(id).filter(|id| registry.roles.contains(id)),
            (None, Some(name)) => registry.role_ids.get(name),
            (None, None) => return Err(domain(400, "either roleId or roleName is required")),
        };
        let mut payload = ObjectWriter::default();
        payload.put("name", &input.name).put("roleId", role_id.ok_or_else(|| not_found("role"))?);
        payload
            .put_some("description", input.description.as_ref())
            .put_some("modelConfig", input.model_config.as_ref());
        conflict_if(registry.agents.contains(&name), &|| format!("agent \"{name}\" already exists"))?;
        tx.add(EventType::AgentCreated, payload.finish())
    })?;
    agent_answer(call, 201, &id)
}

pub fn update_agent(call: &Call) -> Result<Response> {
    let input: UpdateAgentInput = call.decode()?;
    input.role_id.iter().try_for_each(|id| require_uuid("roleId", id))?;
    call.administer(&mut |tx| {
        if call.body.members().next().is_none() {
            return Err(domain(400, "no fields to update"));
        }
        tx.state.registry.agent_by_id(call.id).ok_or_else(|| not_found("agent"))?;
        if input.role_id.as_ref().is_some_and(|id| !tx.state.registry.roles.contains(id)) {
            return Err(not_found("role"));
        }
        let mut payload = ObjectWriter::default();
        payload.put(
            "changes",
            &ObjectWriter::default().copy(call.body, &|name, _| name != "modelConfig").finish(),
        );
        change(
            tx,
            call,
            EventType::AgentUpdated,
            payload.put_some("modelConfig", input.model_config.as_ref()).finish(),
        )
    })?;
    agent_answer(call, 200, call.id)
}

pub fn set_agent_status(call: &Call) -> Result<Response> {
    call.require_only(&["status"])?;
    let status: AgentStatus = call.body.decode_member("status", Nulls::Refused).map_err(invalid)?;
    call.administer(&mut |tx| {
        let agent = tx.state.registry.agent_by_id(call.id).ok_or_else(|| not_found("agent"))?;
        change(tx, call, EventType::AgentStatusChanged, object! { "from": agent.info.status, "to": status })
    })?;
    agent_answer(call, 200, call.id)
}

fn grant_answer(call: &Call, status: u16, id: &str) -> Result<Response> {
    answer(status, "grant", &call.gate.state()?.registry.grants.get(id).map(|grant| &grant.info))
}

pub fn create_grant(call: &Call) -> Result<Response> {
    let CreateGrantInput { role_id, skill_id } = call.decode()?;
    require_uuid("roleId", &role_id).and(require_uuid("skillId", &skill_id))?;
    let id = call.administer(&mut |tx| {
        let role = tx.state.registry.roles.get(&role_id).ok_or_else(|| not_found("role"))?;
        let skill = tx.state.registry.skill_by_id(&skill_id).ok_or_else(|| not_found("skill"))?;
        if let Some(grant_id) = role.grant_of(&skill.reference) {
            return Err(refusal(
                409,
                object! { "error": "an active identical grant already exists", "grantId": grant_id },
            ));
        }
        tx.add(
            EventType::GrantCreated,
            object! { "roleId": role_id, "skillId": skill_id, "skill": skill.reference },
        )
    })?;
    grant_answer(call, 201, &id)
}

pub fn revoke_grant(call: &Call) -> Result<Response> {
    call.administer(&mut |tx| {
        let grant = &tx.state.registry.grants.get(call.id).ok_or_else(|| not_found("grant"))?.info;
        conflict_if(grant.revoked_at.is_some(), &|| "grant already revoked".into())?;
        change(
            tx,
            call,
            EventType::GrantRevoked,
            object! { "roleId": grant.role_id, "skillId": grant.skill_id },
        )
    })?;
    grant_answer(call, 200, call.id)
}

pub fn create_constraint(call: &Call) -> Result<Response> {
    let CreateSodConstraintInput { role_a_id, role_b_id, description } = call.decode()?;
    require_uuid("roleAId", &role_a_id).and(require_uuid("roleBId", &role_b_id))?;
    let id = call.administer(&mut |tx| {
        let roles = &tx.state.registry.roles;
        if role_a_id == role_b_id {
            return Err(domain(400, "a role cannot be SoD-constrained against itself"));
        } else if !roles.contains(&role_a_id) || !roles.contains(&role_b_id) {
            return Err(not_found("one or both roles"));
        }
        tx.add(
            EventType::ConstraintCreated,
            constraint_payload(&role_a_id, &role_b_id, description.as_deref().unwrap_or("")),
        )
    })?;
    answer(201, "sodConstraint", &call.gate.state()?.registry.constraints.get(&id))
}

pub fn revoke_constraint(call: &Call) -> Result<Response> {
    call.administer(&mut |tx| {
        let constraint = tx.state.registry.constraints.get(call.id).ok_or_else(|| not_found("constraint"))?;
        conflict_if(constraint.revoked_at.is_some(), &|| "constraint already revoked".into())?;
        change(tx, call, EventType::ConstraintRevoked, Json::empty_object())
    })?;
    answer_without(
        "sodConstraint",
        to_json(&call.gate.state()?.registry.constraints.get(call.id)),
        &["scope"],
    )
}

pub fn apply_policy(call: &Call) -> Result<Response> {
    let refused = |mistake: Invalid| {
        refusal(
            422,
            object! { "error": mistake.to_string(), "path": mistake.path(), "problem": mistake.problem() },
        )
    };
    call.require_admin()?;
    call.require_only(&["policy", "dryRun", "prune"])?;
    let flag = |name| call.body.decode_member::<Option<bool>>(name, Nulls::Absent).map_err(invalid);
    let options =
        ApplyOptions { dry_run: flag("dryRun")?.unwrap_or(false), prune: flag("prune")?.unwrap_or(false) };
    let policy = Policy::read(call.body.get("policy")).map_err(refused)?;
    let changes = call.gate.write(call.caller, |tx| {
        stage_policy(tx, &policy, options.scope(), options.dry_run)?.map_err(refused)
    })?;
    answer(200, "changes", &changes)
}
