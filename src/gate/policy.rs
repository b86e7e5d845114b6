//! The registry as a policy: bringing it to one, and showing it as one.

use super::event::EventType;
use super::journal::Tx;
use super::state::registry::Registry;
use crate::error::Result;
use crate::json::{Invalid, Json, ObjectWriter};
use crate::makerchecker::wire::SkillStatus;
use crate::object;
use crate::policy::AgentStatus;
use crate::policy::Policy;
use crate::policy::limits::parse_skill_ref;
use crate::policy::plan::{
    Ids, KnownAgent, KnownConflict, KnownRole, KnownSkill, PolicyAction, PolicyChange, Scope, Snapshot,
    Target, plan,
};
use crate::table::Table;

fn snapshot(registry: &Registry) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for skill in registry.skills.rows() {
        let known = KnownSkill {
            id: skill.info.id.clone(),
            risk_tier: skill.info.risk_tier,
            approval: skill.approval.clone(),
        };
        snapshot.skills.put(&skill.reference, known);
    }
    for role in registry.roles.rows() {
        let mut grants = Table::default();
        role.active_grants().for_each(|(skill_ref, id)| grants.put(skill_ref, id.into()));
        snapshot.roles.put(
            &role.info.name,
            KnownRole { id: role.info.id.clone(), limits: role.info.limits.clone(), grants },
        );
    }
    for agent in registry.agents.rows() {
        let (id, role) = (agent.info.id.clone(), registry.role_name(&agent.info.role_id).into());
        snapshot
            .agents
            .put(&agent.info.name, KnownAgent { id, role, status: agent.info.status, pruned: agent.pruned });
    }
    for constraint in registry.constraints.rows().iter().filter(|constraint| constraint.revoked_at.is_none())
    {
        let roles = [&constraint.role_a_id, &constraint.role_b_id].map(|id| registry.role_name(id).into());
        snapshot.conflicts.push(KnownConflict {
            id: constraint.id.clone(),
            roles,
            description: constraint.description.clone(),
        });
    }
    snapshot
}

/// The inner error is a change that cannot be made; nothing is staged then.
pub fn stage_policy(
    tx: &mut Tx,
    policy: &Policy,
    scope: Scope,
    dry_run: bool,
) -> Result<Result<Vec<PolicyChange>, Invalid>> {
    let current = snapshot(&tx.state.registry);
    let changes = plan(&current, policy, scope, Target::Gate);
    let mut ids = Ids::of(&current);
    for change in changes.iter().flatten().filter(|_| !dry_run) {
        let Some((kind, payload)) = event_for(change, policy, &ids) else { continue };
        match change.id.as_str() {
            "" => ids.learn(change, &tx.add(kind, payload)?),
            id => tx.change(kind, id, payload)?,
        }
    }
    Ok(changes)
}

fn event_for(change: &PolicyChange, policy: &Policy, ids: &Ids) -> Option<(EventType, Json)> {
    let [agent, role, skill, other_role] = change.names();
    let (role_id, skill_id) = (ids.roles.get(role), ids.skills.get(skill));
    let status = |from, to| object! { "from": from, "to": to, "byPolicy": true };
    Some(match change.action {
        PolicyAction::PublishSkill => {
            let ((name, version), wanted) = parse_skill_ref(skill).zip(policy.skill(skill))?;
            let mut payload = ObjectWriter::default();
            payload.put("name", name).put("version", &version).put("riskTier", &wanted.risk_tier);
            (
                EventType::SkillPublished,
                payload
                    .put("description", &wanted.description)
                    .put_some("approval", wanted.approval)
                    .finish(),
            )
        }
        PolicyAction::SetApproval => (EventType::SkillApprovalChanged, change.body(policy, ids)?),
        PolicyAction::CreateRole => (EventType::RoleCreated, change.body(policy, ids)?),
        PolicyAction::SetLimits => (EventType::RoleLimitsChanged, change.body(policy, ids)?),
        PolicyAction::AddConflict => (
            EventType::ConstraintCreated,
            constraint_payload(role_id?, ids.roles.get(other_role)?, &change.conflict_description),
        ),
        PolicyAction::RemoveConflict => (EventType::ConstraintRevoked, Json::empty_object()),
        PolicyAction::Grant => {
            (EventType::GrantCreated, object! { "roleId": role_id, "skillId": skill_id, "skill": skill })
        }
        PolicyAction::RevokeGrant => {
            (EventType::GrantRevoked, object! { "roleId": role_id, "skillId": skill_id })
        }
        PolicyAction::CreateAgent => {
            let description = &policy.agents.get(agent)?.description;
            (
                EventType::AgentCreated,
                object! { "name": agent, "roleId": role_id, "description": description },
            )
        }
        PolicyAction::MoveAgent => {
            (EventType::AgentUpdated, object! { "changes": change.body(policy, ids)? })
        }
        PolicyAction::RetireAgent => {
            (EventType::AgentStatusChanged, status(AgentStatus::Active, AgentStatus::Retired))
        }
        PolicyAction::RestoreAgent => {
            (EventType::AgentStatusChanged, status(AgentStatus::Retired, AgentStatus::Active))
        }
    })
}

pub fn constraint_payload(a: &str, b: &str, description: &str) -> Json {
    object! { "roleAId": a.min(b), "roleBId": a.max(b), "description": description }
}

/// What is in force: no deprecated skill, revoked grant or inactive agent.
pub fn policy_in_force(registry: &Registry) -> Json {
    let is_published = |skill_ref: &&str| {
        registry.skills.get(skill_ref).is_some_and(|skill| skill.info.status == SkillStatus::Published)
    };
    let [mut skills, mut roles, mut agents] = <[ObjectWriter; 3]>::default();
    for (skill_ref, skill) in registry.skills.by_key().filter(|(skill_ref, _)| is_published(skill_ref)) {
        let mut entry = ObjectWriter::default();
        entry.put("description", &skill.info.description).put("riskTier", &skill.info.risk_tier);
        skills.put(skill_ref, &entry.put_some("approval", skill.approval.as_ref()).finish());
    }
    for role in registry.roles_by_name() {
        let grants: Vec<&str> =
            role.active_grants().map(|(skill_ref, _)| skill_ref).filter(is_published).collect();
        roles.put(
            &role.info.name,
            &object! { "description": role.info.description, "grants": grants, "limits": role.info.limits },
        );
    }
    for (name, agent) in
        registry.agents.by_key().filter(|(_, agent)| agent.info.status == AgentStatus::Active)
    {
        agents.put(name, &object! { "role": registry.role_name(&agent.info.role_id), "description": agent.info.description });
    }
    let mut conflicts = Vec::new();
    for constraint in registry.constraints.rows().iter().filter(|constraint| constraint.revoked_at.is_none())
    {
        let (a, b) = (registry.role_name(&constraint.role_a_id), registry.role_name(&constraint.role_b_id));
        conflicts.push(
            object! { "roles": [a.min(b), a.max(b)].as_slice(), "description": constraint.description },
        );
    }
    object! { "skills": skills.finish(), "roles": roles.finish(), "agents": agents.finish(), "conflicts": conflicts }
}
