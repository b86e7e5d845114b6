//! Applying a policy to the registry, and showing the registry as a policy.

mod event;

use std::rc::Rc;

pub(super) use self::event::add_policy_changes;
use super::{Gate, OperationError, OperationResult, require_admin, require_reader};
use crate::gate::journal::Access;
use crate::gate::state::registry::Registry;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::json::{Invalid, Json, ObjectWriter, name_of};
use crate::makerchecker::ApplyOptions;
use crate::makerchecker::wire::SkillStatus;
use crate::object;
use crate::policy::plan::{
    KnownAgent, KnownConflict, KnownRegistry, KnownRole, KnownSkill, PolicyChange, Scope, Target,
    plan, require_known_names,
};
use crate::policy::{AgentStatus, Policy};

impl Gate {
    pub(in crate::gate) async fn apply_policy(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        policy: Policy,
        options: ApplyOptions,
    ) -> OperationResult<Vec<PolicyChange>> {
        let access = if options.dry_run {
            Access::Read
        } else {
            Access::Write
        };
        let applied = self.operate(caller, access, Pace::Yielding, move |gate, tx| {
            if options.dry_run {
                require_reader(tx.caller)?;
            } else {
                require_admin(tx.caller)?;
            }
            let changes = differences(&tx.state.registry, &policy, options.scope())
                .map_err(OperationError::PolicyRefused)?;
            refuse_unknown_names(&tx.state.registry, &policy, &changes)
                .map_err(OperationError::PolicyRefused)?;
            if !options.dry_run {
                add_policy_changes(tx, &*gate.host, &policy, &changes)?;
            }
            Ok(changes)
        });
        applied.await
    }
}

/// Returns the changes that bring the registry to the policy, or fails on one that cannot be made.
pub(super) fn differences(
    registry: &Registry,
    policy: &Policy,
    scope: Scope,
) -> Result<Vec<PolicyChange>, Invalid> {
    plan(&known_registry(registry), policy, scope, Target::Gate)
}

/// `changes` are those that are about to be made for this policy.
pub(super) fn refuse_unknown_names(
    registry: &Registry,
    policy: &Policy,
    changes: &[PolicyChange],
) -> Result<(), Invalid> {
    require_known_names(&known_registry(registry), policy, changes)
}

/// Describes each agent and skill that the policy declares but a person has stopped. Applying a
/// policy does not undo those stops.
pub(super) fn stopped_by_hand(registry: &Registry, policy: &Policy) -> Vec<String> {
    let agents = policy
        .agents
        .keys()
        .filter_map(|name| registry.agents.get(name));
    let stopped = agents.filter(|agent| agent.info.status != AgentStatus::Active && !agent.pruned);
    let skills = policy
        .skills
        .keys()
        .filter_map(|reference| registry.skills.get(reference));
    let deprecated = skills.filter(|skill| skill.info.status == SkillStatus::Deprecated);
    stopped
        .map(|agent| {
            format!(
                "activate the {} agent {}",
                name_of(&agent.info.status),
                agent.info.name
            )
        })
        .chain(deprecated.map(|skill| format!("replace the deprecated skill {}", skill.reference)))
        .collect()
}

fn known_registry(registry: &Registry) -> KnownRegistry {
    let mut known_registry = KnownRegistry {
        rules: registry.rulebook.clone(),
        ..KnownRegistry::default()
    };
    for skill in registry.skills.values() {
        let known = KnownSkill {
            id: skill.info.id.clone(),
            risk_tier: skill.info.risk_tier,
            approval: skill.approval.clone(),
            keep: skill.keep,
            is_keep_unsure: skill.is_keep_unsure,
        };
        known_registry.skills.insert(skill.reference.clone(), known);
    }
    for role in registry.roles.values() {
        let grants = role
            .active_grants()
            .map(|(skill_ref, id)| (skill_ref.into(), id.into()))
            .collect();
        known_registry.roles.insert(
            role.info.name.clone(),
            KnownRole {
                id: role.info.id.clone(),
                limits: role.info.limits.clone(),
                grants,
            },
        );
    }
    for agent in registry.agents.values() {
        let id = agent.info.id.clone();
        let role = registry.role_name(&agent.info.role_id).into();
        known_registry.agents.insert(
            agent.info.name.clone(),
            KnownAgent {
                id,
                role,
                status: agent.info.status,
                pruned: agent.pruned,
            },
        );
    }
    for constraint in registry
        .constraints
        .values()
        .filter(|constraint| constraint.revoked_at.is_none())
    {
        let roles =
            [&constraint.role_a_id, &constraint.role_b_id].map(|id| registry.role_name(id).into());
        known_registry.conflicts.push(KnownConflict {
            id: constraint.id.clone(),
            roles,
            description: constraint.description.clone(),
        });
    }
    known_registry
}

/// Returns the registry as a policy, without deprecated skills, revoked grants or inactive agents.
pub fn policy_in_force(registry: &Registry) -> Json {
    let is_published = |skill_ref: &&str| registry.is_published(skill_ref);
    let [mut skills, mut roles, mut agents] = <[ObjectWriter; 3]>::default();
    for (skill_ref, skill) in registry
        .skills
        .iter()
        .filter(|(skill_ref, _)| is_published(&skill_ref.as_str()))
    {
        let mut entry = ObjectWriter::default();
        entry
            .put("description", &skill.info.description)
            .put("riskTier", &skill.info.risk_tier);
        entry.put_some("keep", Some(skill.keep).filter(|keep| !keep.is_empty()));
        skills.put(
            skill_ref,
            &entry.put_some("approval", skill.approval.as_ref()).finish(),
        );
    }
    for role in registry.roles_by_name() {
        let grants: Vec<&str> = role
            .active_grants()
            .map(|(skill_ref, _)| skill_ref)
            .filter(is_published)
            .collect();
        roles.put(
            &role.info.name,
            &object! { "description": role.info.description, "grants": grants, "limits": role.info.limits },
        );
    }
    for (name, agent) in registry
        .agents_by_name()
        .map(|agent| (&agent.info.name, agent))
        .filter(|(_, agent)| agent.info.status == AgentStatus::Active)
    {
        agents.put(name, &object! { "role": registry.role_name(&agent.info.role_id), "description": agent.info.description });
    }
    let mut conflicts = Vec::new();
    for constraint in registry
        .constraints
        .values()
        .filter(|constraint| constraint.revoked_at.is_none())
    {
        let a = registry.role_name(&constraint.role_a_id);
        let b = registry.role_name(&constraint.role_b_id);
        conflicts.push(
            object! { "roles": [a.min(b), a.max(b)].as_slice(), "description": constraint.description },
        );
    }
    let mut policy = ObjectWriter::default();
    let book = &registry.rulebook;
    policy
        .put("skills", &skills.finish())
        .put("roles", &roles.finish())
        .put("agents", &agents.finish());
    policy.put("conflicts", &conflicts).put_some(
        "rules",
        Some(Vec::from_iter(book.rules())).filter(|rules| !rules.is_empty()),
    );
    policy
        .put_some(
            "values",
            Some(book.values_object()).filter(|values| *values != Json::empty_object()),
        )
        .finish()
}
