//! The registry as a policy: bringing it to one, and showing it as one.

use std::rc::Rc;

use super::{Gate, OperationError, Outcome, require_admin};
use crate::crypto::hex;
use crate::gate::events::{
    AgentChanges, AgentCreated, AgentStatusChanged, AgentUpdated, ConstraintCreated, ConstraintRevoked,
    Event, GrantCreated, GrantRevoked, Limits, RoleCreated, RoleLimitsChanged, SkillApprovalChanged,
    SkillKeepChanged, SkillPublished, TotalsKeyed,
};
use crate::gate::journal::Tx;
use crate::gate::state::registry::Registry;
use crate::gate::store::grow_heap;
use crate::gate::users::Caller;
use crate::host::Host;
use crate::json::{Invalid, Json, ObjectWriter, name_of};
use crate::makerchecker::ApplyOptions;
use crate::makerchecker::wire::SkillStatus;
use crate::object;
use crate::policy::limits::parse_skill_ref;
use crate::policy::plan::{
    Ids, KnownAgent, KnownConflict, KnownRole, KnownSkill, PolicyAction, PolicyChange, Scope, Snapshot,
    Target, plan, require_known_names, rules_change,
};
use crate::policy::{AgentStatus, Policy};

/// Roughly what one change takes in memory until it is committed: its event, its row and its registry entry.
const BYTES_OF_A_CHANGE: usize = 2 << 10;

impl Gate {
    pub(in crate::gate) async fn apply_policy(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        policy: Policy,
        options: ApplyOptions,
    ) -> Outcome<Vec<PolicyChange>> {
        let applied = self.write(caller, move |gate, tx| {
            require_admin(tx.caller)?;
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

/// The changes that bring the registry to the policy. The error is one that cannot be made.
pub(super) fn differences(
    registry: &Registry,
    policy: &Policy,
    scope: Scope,
) -> Result<Vec<PolicyChange>, Invalid> {
    plan(&snapshot(registry), policy, scope, Target::Gate)
}

/// `changes` are those that are about to be made for this policy.
pub(super) fn refuse_unknown_names(
    registry: &Registry,
    policy: &Policy,
    changes: &[PolicyChange],
) -> Result<(), Invalid> {
    require_known_names(&snapshot(registry), policy, changes)
}

/// What the policy declares and a person has stopped. No policy undoes that.
pub(super) fn stopped_by_hand(registry: &Registry, policy: &Policy) -> Vec<String> {
    let agents = policy.agents.keys().filter_map(|name| registry.agents.get(name));
    let stopped = agents.filter(|agent| agent.info.status != AgentStatus::Active && !agent.pruned);
    let skills = policy.skills.keys().filter_map(|reference| registry.skills.get(reference));
    let deprecated = skills.filter(|skill| skill.info.status == SkillStatus::Deprecated);
    stopped
        .map(|agent| format!("activate the {} agent {}", name_of(&agent.info.status), agent.info.name))
        .chain(deprecated.map(|skill| format!("replace the deprecated skill {}", skill.reference)))
        .collect()
}

fn snapshot(registry: &Registry) -> Snapshot {
    let mut snapshot = Snapshot { rules: registry.rulebook.clone(), ..Snapshot::default() };
    for skill in registry.skills.values() {
        let known = KnownSkill {
            id: skill.info.id.clone(),
            risk_tier: skill.info.risk_tier,
            approval: skill.approval.clone(),
            keep: skill.keep,
        };
        snapshot.skills.insert(skill.reference.clone(), known);
    }
    for role in registry.roles.values() {
        let grants = role.active_grants().map(|(skill_ref, id)| (skill_ref.into(), id.into())).collect();
        snapshot.roles.insert(
            role.info.name.clone(),
            KnownRole { id: role.info.id.clone(), limits: role.info.limits.clone(), grants },
        );
    }
    for agent in registry.agents.values() {
        let (id, role) = (agent.info.id.clone(), registry.role_name(&agent.info.role_id).into());
        snapshot.agents.insert(
            agent.info.name.clone(),
            KnownAgent { id, role, status: agent.info.status, pruned: agent.pruned },
        );
    }
    for constraint in registry.constraints.values().filter(|constraint| constraint.revoked_at.is_none()) {
        let roles = [&constraint.role_a_id, &constraint.role_b_id].map(|id| registry.role_name(id).into());
        snapshot.conflicts.push(KnownConflict {
            id: constraint.id.clone(),
            roles,
            description: constraint.description.clone(),
        });
    }
    snapshot
}

pub(super) fn add_policy_changes(
    tx: &mut Tx,
    host: &dyn Host,
    policy: &Policy,
    changes: &[PolicyChange],
) -> Outcome<()> {
    grow_heap(changes.len().min(1 << 17) * BYTES_OF_A_CHANGE);
    let (registry, mut ids) = (&tx.state.registry, Ids::default());
    ids.roles.clone_from(&registry.role_ids);
    ids.skills.extend(registry.skills.values().map(|skill| (skill.reference.clone(), skill.info.id.clone())));
    for change in changes.iter().filter(|change| !change.action.is_about_rules()) {
        let unplanned =
            || OperationError::PolicyRefused(Invalid::field("policy", &format!("cannot {}", change.summary)));
        let event = event_for(change, policy, &ids).ok_or_else(unplanned)?;
        match change.id.as_str() {
            "" => ids.learn(change, &tx.create(event)?),
            id => tx.add(id, event)?,
        }
    }
    let Some(change) = rules_change(changes, policy, &registry.rulebook) else { return Ok(()) };
    if registry.totals_secret.is_empty() && change.rules.iter().any(|rule| rule.over.is_some()) {
        let mut secret = [0; 32];
        host.fill_random(&mut secret)?;
        tx.create(Event::TotalsKeyed(TotalsKeyed { secret: hex(&secret) }))?;
    }
    tx.create(Event::RulesChanged(change))?;
    Ok(())
}

fn event_for(change: &PolicyChange, policy: &Policy, ids: &Ids) -> Option<Event> {
    let [agent, role, skill, other_role] = change.names();
    let (role_id, skill_id) = (ids.roles.get(role).cloned(), ids.skills.get(skill).cloned());
    let status = |from, to| Event::AgentStatusChanged(AgentStatusChanged { by_policy: true, from, to });
    Some(match change.action {
        PolicyAction::PublishSkill => {
            let ((name, version), wanted) = parse_skill_ref(skill).zip(policy.skill(skill))?;
            Event::SkillPublished(SkillPublished {
                name: name.into(),
                version,
                risk_tier: wanted.risk_tier,
                description: wanted.description,
                approval: wanted.approval,
                keep: wanted.keep,
                implementation: None,
                input_schema: None,
                output_schema: None,
            })
        }
        PolicyAction::SetApproval => {
            Event::SkillApprovalChanged(SkillApprovalChanged { approval: policy.skill(skill)?.approval })
        }
        PolicyAction::SetKeep => Event::SkillKeepChanged(SkillKeepChanged { keep: change.keep }),
        PolicyAction::CreateRole => {
            let wanted = policy.roles.get(role)?;
            let limits = Limits::read(wanted.limits()).ok()?;
            Event::RoleCreated(RoleCreated {
                name: role.into(),
                description: wanted.description.clone(),
                limits,
            })
        }
        PolicyAction::SetLimits => {
            Event::RoleLimitsChanged(RoleLimitsChanged { limits: Limits::read(change.limits.clone()?).ok()? })
        }
        PolicyAction::AddConflict => Event::ConstraintCreated(ConstraintCreated::between(
            &role_id?,
            ids.roles.get(other_role)?,
            &change.conflict_description,
        )),
        PolicyAction::RemoveConflict => Event::ConstraintRevoked(ConstraintRevoked {}),
        PolicyAction::Grant => {
            Event::GrantCreated(GrantCreated { role_id: role_id?, skill_id: skill_id?, skill: skill.into() })
        }
        PolicyAction::RevokeGrant => {
            Event::GrantRevoked(GrantRevoked { role_id: role_id?, skill_id: skill_id? })
        }
        PolicyAction::CreateAgent => Event::AgentCreated(AgentCreated {
            name: agent.into(),
            role_id: role_id?,
            description: Some(policy.agents.get(agent)?.description.clone()),
            model_config: None,
        }),
        PolicyAction::MoveAgent => Event::AgentUpdated(AgentUpdated {
            changes: AgentChanges { description: None, role_id: Some(role_id?) },
            model_config: None,
        }),
        PolicyAction::RetireAgent => status(AgentStatus::Active, AgentStatus::Retired),
        PolicyAction::RestoreAgent => status(AgentStatus::Retired, AgentStatus::Active),
        // The changes to rules and values make one event together.
        _ => return None,
    })
}

/// What is in force: no deprecated skill, revoked grant or inactive agent.
pub fn policy_in_force(registry: &Registry) -> Json {
    let is_published = |skill_ref: &&str| registry.is_published(skill_ref);
    let [mut skills, mut roles, mut agents] = <[ObjectWriter; 3]>::default();
    for (skill_ref, skill) in
        registry.skills.iter().filter(|(skill_ref, _)| is_published(&skill_ref.as_str()))
    {
        let mut entry = ObjectWriter::default();
        entry.put("description", &skill.info.description).put("riskTier", &skill.info.risk_tier);
        entry.put_some("keep", Some(skill.keep).filter(|keep| !keep.is_default()));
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
    for (name, agent) in registry
        .agents_by_name()
        .map(|agent| (&agent.info.name, agent))
        .filter(|(_, agent)| agent.info.status == AgentStatus::Active)
    {
        agents.put(name, &object! { "role": registry.role_name(&agent.info.role_id), "description": agent.info.description });
    }
    let mut conflicts = Vec::new();
    for constraint in registry.constraints.values().filter(|constraint| constraint.revoked_at.is_none()) {
        let (a, b) = (registry.role_name(&constraint.role_a_id), registry.role_name(&constraint.role_b_id));
        conflicts.push(
            object! { "roles": [a.min(b), a.max(b)].as_slice(), "description": constraint.description },
        );
    }
    let (mut policy, book) = (ObjectWriter::default(), &registry.rulebook);
    policy.put("skills", &skills.finish()).put("roles", &roles.finish()).put("agents", &agents.finish());
    policy
        .put("conflicts", &conflicts)
        .put_some("rules", Some(Vec::from_iter(book.rules())).filter(|rules| !rules.is_empty()));
    policy
        .put_some("values", Some(book.values_object()).filter(|values| *values != Json::empty_object()))
        .finish()
}
