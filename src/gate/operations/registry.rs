//! An administrator's changes to the registry. Each returns the id of what it made or changed.

use super::{Entity, OperationError, OperationResult, require_admin};
use crate::gate::events::{
    AgentChanges, AgentCreated, AgentStatusChanged, AgentUpdated, ConstraintCreated,
    ConstraintRevoked, Event, GrantCreated, GrantRevoked, Limits, RoleCreated, SkillDeprecated,
    SkillPublished,
};
use crate::gate::journal::Tx;
use crate::ids::is_uuid;
use crate::json::{Invalid, Json};
use crate::makerchecker::wire::{
    CreateAgentInput, CreateGrantInput, CreateRoleInput, CreateSodConstraintInput,
    PublishSkillInput, SkillStatus, UpdateAgentInput,
};
use crate::policy::AgentStatus;
use crate::policy::limits::{MAX_SKILL_VERSION, is_skill_name};

pub fn require_uuid(field: &str, id: &str) -> Result<(), Invalid> {
    Invalid::unless(is_uuid(id), field, "must be a UUID in lower case")
}

pub fn require_filled(field: &str, text: &str) -> Result<(), Invalid> {
    Invalid::unless(
        !text.is_empty(),
        field,
        "must be a string that is not empty",
    )
}

fn found<T>(row: Option<T>, entity: Entity) -> OperationResult<T> {
    Ok(row.ok_or(OperationError::NotFound(entity))?)
}

fn require_free(is_taken: bool, entity: Entity, name: &str) -> OperationResult<()> {
    if is_taken {
        Err(OperationError::NameTaken(entity, name.into()).into())
    } else {
        Ok(())
    }
}

/// Deprecates or revokes something, and fails if that has been done already.
fn end(
    tx: &mut Tx,
    id: &str,
    entity: Entity,
    has_ended: bool,
    event: Event,
) -> OperationResult<String> {
    if has_ended {
        return Err(OperationError::AlreadyEnded(entity).into());
    }
    tx.add(id, event)?;
    Ok(id.into())
}

pub fn publish_skill(tx: &mut Tx, input: &PublishSkillInput) -> OperationResult<String> {
    Invalid::unless(
        is_skill_name(&input.name),
        "name",
        "must be lower-case letters, digits and hyphens",
    )?;
    Invalid::unless(
        (1..=MAX_SKILL_VERSION).contains(&input.version),
        "version",
        "must be from 1 to 2147483647",
    )?;
    require_admin(tx.caller)?;
    let reference = format!("{}@{}", input.name, input.version);
    require_free(
        tx.state.registry.skills.contains_key(&reference),
        Entity::Skill,
        &reference,
    )?;
    Ok(tx.create(Event::SkillPublished(SkillPublished {
        name: input.name.clone(),
        version: input.version,
        description: input.description.clone(),
        risk_tier: input.risk_tier,
        input_schema: Some(input.input_schema.clone()),
        output_schema: Some(input.output_schema.clone()),
        implementation: Some(input.implementation.clone()),
        approval: None,
        keep: Default::default(),
    }))?)
}

pub fn deprecate_skill(tx: &mut Tx, id: &str) -> OperationResult<String> {
    require_admin(tx.caller)?;
    let skill = &found(tx.state.registry.skill_by_id(id), Entity::Skill)?.info;
    let event = Event::SkillDeprecated(SkillDeprecated {
        name: skill.name.clone(),
        version: skill.version,
    });
    end(
        tx,
        id,
        Entity::Skill,
        skill.status == SkillStatus::Deprecated,
        event,
    )
}

pub fn create_role(tx: &mut Tx, input: &CreateRoleInput) -> OperationResult<String> {
    require_admin(tx.caller)?;
    let limits = input.limits.clone().unwrap_or_else(Json::empty_object);
    let limits = Limits::read(limits).map_err(OperationError::InvalidLimits)?;
    require_filled("name", &input.name)?;
    require_free(
        tx.state.registry.role_ids.contains_key(&input.name),
        Entity::Role,
        &input.name,
    )?;
    let name = input.name.clone();
    let description = input.description.clone().unwrap_or_default();
    Ok(tx.create(Event::RoleCreated(RoleCreated {
        name,
        description,
        limits,
    }))?)
}

pub fn create_agent(tx: &mut Tx, input: &CreateAgentInput) -> OperationResult<String> {
    require_filled("name", &input.name)?;
    input
        .role_id
        .iter()
        .try_for_each(|id| require_uuid("roleId", id))?;
    require_admin(tx.caller)?;
    let registry = &tx.state.registry;
    let role_id = match (&input.role_id, &input.role_name) {
        (Some(id), _) => Some(id).filter(|id| registry.roles.contains_key(*id)),
        (None, Some(name)) => registry.role_ids.get(name),
        (None, None) => return Err(OperationError::RoleRequired.into()),
    };
    let role_id = found(role_id, Entity::Role)?.clone();
    require_free(
        registry.agents.contains_key(&input.name),
        Entity::Agent,
        &input.name,
    )?;
    Ok(tx.create(Event::AgentCreated(AgentCreated {
        name: input.name.clone(),
        role_id,
        description: input.description.clone(),
        model_config: input.model_config.clone(),
    }))?)
}

pub fn update_agent(tx: &mut Tx, id: &str, input: &UpdateAgentInput) -> OperationResult<String> {
    let UpdateAgentInput {
        description,
        role_id,
        model_config,
    } = input;
    role_id
        .iter()
        .try_for_each(|id| require_uuid("roleId", id))?;
    require_admin(tx.caller)?;
    if description.is_none() && role_id.is_none() && model_config.is_none() {
        return Err(OperationError::NothingToUpdate.into());
    }
    found(tx.state.registry.agent_by_id(id), Entity::Agent)?;
    if let Some(role_id) = role_id {
        found(tx.state.registry.roles.get(role_id), Entity::Role)?;
    }
    let changes = AgentChanges {
        description: description.clone(),
        role_id: role_id.clone(),
    };
    tx.add(
        id,
        Event::AgentUpdated(AgentUpdated {
            changes,
            model_config: model_config.clone(),
        }),
    )?;
    Ok(id.into())
}

pub fn set_agent_status(tx: &mut Tx, id: &str, to: AgentStatus) -> OperationResult<String> {
    require_admin(tx.caller)?;
    let from = found(tx.state.registry.agent_by_id(id), Entity::Agent)?
        .info
        .status;
    tx.add(
        id,
        Event::AgentStatusChanged(AgentStatusChanged {
            by_policy: false,
            from,
            to,
        }),
    )?;
    Ok(id.into())
}

pub fn create_grant(tx: &mut Tx, input: &CreateGrantInput) -> OperationResult<String> {
    let role_id = input.role_id.clone();
    let skill_id = input.skill_id.clone();
    require_uuid("roleId", &role_id).and(require_uuid("skillId", &skill_id))?;
    require_admin(tx.caller)?;
    let role = found(tx.state.registry.roles.get(&role_id), Entity::Role)?;
    let skill = found(tx.state.registry.skill_by_id(&skill_id), Entity::Skill)?
        .reference
        .clone();
    if let Some(grant_id) = role.grant_of(&skill) {
        return Err(OperationError::GrantExists {
            grant_id: grant_id.into(),
        }
        .into());
    }
    Ok(tx.create(Event::GrantCreated(GrantCreated {
        role_id,
        skill_id,
        skill,
    }))?)
}

pub fn revoke_grant(tx: &mut Tx, id: &str) -> OperationResult<String> {
    require_admin(tx.caller)?;
    let grant = &found(tx.state.registry.grants.get(id), Entity::Grant)?.info;
    let event = Event::GrantRevoked(GrantRevoked {
        role_id: grant.role_id.clone(),
        skill_id: grant.skill_id.clone(),
    });
    end(tx, id, Entity::Grant, grant.revoked_at.is_some(), event)
}

pub fn create_constraint(tx: &mut Tx, input: &CreateSodConstraintInput) -> OperationResult<String> {
    let CreateSodConstraintInput {
        role_a_id: a,
        role_b_id: b,
        description,
    } = input;
    require_uuid("roleAId", a).and(require_uuid("roleBId", b))?;
    require_admin(tx.caller)?;
    if a == b {
        return Err(OperationError::RoleConflictsWithItself.into());
    }
    found(
        tx.state
            .registry
            .roles
            .get(a)
            .and(tx.state.registry.roles.get(b)),
        Entity::Roles,
    )?;
    let constraint = ConstraintCreated::between(a, b, description.as_deref().unwrap_or(""));
    Ok(tx.create(Event::ConstraintCreated(constraint))?)
}

pub fn revoke_constraint(tx: &mut Tx, id: &str) -> OperationResult<String> {
    require_admin(tx.caller)?;
    let is_revoked = found(tx.state.registry.constraints.get(id), Entity::Constraint)?
        .revoked_at
        .is_some();
    end(
        tx,
        id,
        Entity::Constraint,
        is_revoked,
        Event::ConstraintRevoked(ConstraintRevoked {}),
    )
}
