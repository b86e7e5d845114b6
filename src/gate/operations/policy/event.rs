//! Turns the plan for a policy into its event.

use crate::error::Result;
use crate::gate::events::{
    Event, Limits, NewAgent, NewRole, NewSkill, PolicyChanged, PolicyConflict, RoleCreated,
    RoleSkills, SkillApprovalChanged, SkillPublished,
};
use crate::gate::journal::Tx;
use crate::gate::operations::{OperationError, OperationResult};
use crate::host::Host;
use crate::ids::uuid;
use crate::json::Invalid;
use crate::policy::Policy;
use crate::policy::limits::parse_skill_ref;
use crate::policy::plan::{PolicyAction, PolicyChange, rules_change};

/// An event's size is limited, so a plan with more changes than this takes several, in the same commit.
const CHANGES_IN_AN_EVENT: usize = 16_384;

pub fn add_policy_changes(
    tx: &mut Tx,
    host: &dyn Host,
    policy: &Policy,
    changes: &[PolicyChange],
) -> OperationResult<()> {
    let registry = &tx.state.registry;
    let mut rules = rules_change(changes, policy, &registry.rulebook);
    for part in changes.chunks(CHANGES_IN_AN_EVENT) {
        let mut event = PolicyChanged {
            rules: rules.take(),
            ..PolicyChanged::default()
        };
        for change in part {
            add_change(&mut event, change, policy, id_for(change, host)?).ok_or_else(|| {
                OperationError::PolicyRefused(Invalid::field(
                    "policy",
                    &format!("cannot {}", change.summary),
                ))
            })?;
        }
        tx.create(Event::PolicyChanged(event))?;
    }
    Ok(())
}

/// The event carries each new id, so that every gate and every reader of the chain has the same
/// ids.
fn id_for(change: &PolicyChange, host: &dyn Host) -> Result<String> {
    use PolicyAction::{AddConflict, CreateAgent, CreateRole, PublishSkill};
    match change.action {
        PublishSkill | CreateRole | AddConflict | CreateAgent => uuid(host),
        _ => Ok(change.id.clone()),
    }
}

/// A plan lists the grants of one role together, so only the last entry can be for this role.
fn add_skill(list: &mut Vec<RoleSkills>, role: &str, skill: &str) {
    match list.last_mut().filter(|last| last.role == role) {
        Some(last) => last.skills.push(skill.into()),
        None => list.push(RoleSkills {
            role: role.into(),
            skills: vec![skill.into()],
        }),
    }
}

/// Returns `None` if the change does not fit the policy.
fn add_change(
    event: &mut PolicyChanged,
    change: &PolicyChange,
    policy: &Policy,
    id: String,
) -> Option<()> {
    let [agent, role, skill, other_role] = change.names();
    let conflict = |id| PolicyConflict {
        description: change.conflict_description.clone(),
        id,
        other_role: other_role.into(),
        role: role.into(),
    };
    match change.action {
        PolicyAction::PublishSkill => {
            let (name, version) = parse_skill_ref(skill)?;
            let wanted = policy.skill(skill)?;
            let skill = SkillPublished {
                name: name.into(),
                version,
                risk_tier: wanted.risk_tier,
                description: wanted.description,
                approval: wanted.approval,
                keep: wanted.keep,
                implementation: None,
                input_schema: None,
                output_schema: None,
            };
            event.new_skills.push(NewSkill { id, skill });
        }
        PolicyAction::SetApproval => {
            event.approvals.insert(
                skill.into(),
                SkillApprovalChanged {
                    approval: policy.skill(skill)?.approval,
                },
            );
        }
        PolicyAction::SetKeep => {
            event.keeps.insert(skill.into(), change.keep);
        }
        PolicyAction::CreateRole => {
            let wanted = policy.roles.get(role)?;
            let limits = Limits::read(wanted.limits()).ok()?;
            let role = RoleCreated {
                name: role.into(),
                description: wanted.description.clone(),
                limits,
            };
            event.new_roles.push(NewRole { id, role });
        }
        PolicyAction::SetLimits => {
            event
                .limits
                .insert(role.into(), Limits::read(change.after.clone()?).ok()?);
        }
        PolicyAction::AddConflict => event.new_conflicts.push(conflict(id)),
        PolicyAction::RemoveConflict => event.removed_conflicts.push(conflict(id)),
        PolicyAction::Grant => add_skill(&mut event.granted, role, skill),
        PolicyAction::RevokeGrant => add_skill(&mut event.revoked, role, skill),
        PolicyAction::CreateAgent => {
            let description = policy.agents.get(agent)?.description.clone();
            event.new_agents.push(NewAgent {
                description,
                id,
                name: agent.into(),
                role: role.into(),
            });
        }
        PolicyAction::MoveAgent => {
            event.moved_agents.insert(agent.into(), role.into());
        }
        PolicyAction::RetireAgent => event.retired_agents.push(agent.into()),
        PolicyAction::RestoreAgent => event.restored_agents.push(agent.into()),
        // `rules_change` has gathered these.
        PolicyAction::SetRule
        | PolicyAction::RemoveRule
        | PolicyAction::OrderRules
        | PolicyAction::SetValue
        | PolicyAction::RemoveValue => {}
    }
    Some(())
}
