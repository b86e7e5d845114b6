//! Applies the event of a whole policy, by the same steps as the events of single changes.

use super::{Stamp, update_agent};
use crate::gate::events::{
    AgentChanges, AgentCreated, AgentUpdated, ConstraintCreated, GrantCreated, NewAgent, NewRole,
    NewSkill, PolicyChanged, PolicyConflict, RoleSkills,
};
use crate::gate::state::registry::Registry;
use crate::ids::part_id;
use crate::policy::AgentStatus;

/// Pairs each role with each of its skills.
fn pairs(list: &[RoleSkills]) -> impl Iterator<Item = (&String, &String)> {
    list.iter()
        .flat_map(|entry| entry.skills.iter().map(move |skill| (&entry.role, skill)))
}

impl Registry {
    /// Returns `None` if the event names something that does not exist.
    pub(super) fn change_policy(
        &mut self,
        event_id: &str,
        changed: &PolicyChanged,
        stamp: &Stamp,
    ) -> Option<()> {
        for NewSkill { id, skill } in &changed.new_skills {
            self.publish_skill(id, skill.clone(), stamp);
        }
        for (skill, rule) in &changed.approvals {
            self.skills
                .get_mut(skill)?
                .approval
                .clone_from(&rule.approval);
        }
        for (skill, keep) in &changed.keeps {
            self.skills.get_mut(skill)?.set_keep(*keep, stamp);
        }
        for NewRole { id, role } in &changed.new_roles {
            self.create_role(id, role.clone(), stamp);
        }
        for (role, limits) in &changed.limits {
            self.roles
                .get_mut(self.role_ids.get(role)?)?
                .set_limits(limits);
        }
        self.change_conflicts(changed, stamp)?;
        self.change_grants(event_id, changed, stamp)?;
        self.change_agents(changed, stamp)?;
        if let Some(rules) = &changed.rules {
            self.rulebook = self.rulebook.changed(rules).into();
        }
        Some(())
    }

    fn change_conflicts(&mut self, changed: &PolicyChanged, stamp: &Stamp) -> Option<()> {
        for PolicyConflict {
            id,
            role: a,
            other_role: b,
            description,
        } in &changed.new_conflicts
        {
            let constraint = ConstraintCreated::between(
                self.role_ids.get(a)?,
                self.role_ids.get(b)?,
                description,
            );
            self.create_constraint(id, constraint, stamp)?;
        }
        for conflict in &changed.removed_conflicts {
            self.constraints.get_mut(&conflict.id)?.revoked_at = Some(stamp.at.clone());
        }
        Some(())
    }

    fn change_grants(
        &mut self,
        event_id: &str,
        changed: &PolicyChanged,
        stamp: &Stamp,
    ) -> Option<()> {
        for (role, skill) in pairs(&changed.revoked) {
            let id = self
                .roles
                .get(self.role_ids.get(role)?)?
                .grant_of(skill)?
                .to_owned();
            self.revoke_grant(&id, stamp)?;
        }
        for ((role, skill), place) in pairs(&changed.granted).zip(0..) {
            let grant = GrantCreated {
                role_id: self.role_ids.get(role)?.clone(),
                skill_id: self.skills.get(skill)?.info.id.clone(),
                skill: skill.clone(),
            };
            self.create_grant(&part_id(event_id, place)?, grant, stamp)?;
        }
        Some(())
    }

    fn change_agents(&mut self, changed: &PolicyChanged, stamp: &Stamp) -> Option<()> {
        for NewAgent {
            id,
            name,
            role,
            description,
        } in &changed.new_agents
        {
            let agent = AgentCreated {
                name: name.clone(),
                role_id: self.role_ids.get(role)?.clone(),
                description: Some(description.clone()),
                model_config: None,
            };
            self.create_agent(id, agent, stamp);
        }
        for (agent, role) in &changed.moved_agents {
            let changes = AgentChanges {
                description: None,
                role_id: Some(self.role_ids.get(role)?.clone()),
            };
            update_agent(
                self.agents.get_mut(agent)?,
                AgentUpdated {
                    changes,
                    model_config: None,
                },
                stamp,
            );
        }
        for agent in &changed.retired_agents {
            self.agents
                .get_mut(agent)?
                .set_status(AgentStatus::Retired, true, stamp);
        }
        for agent in &changed.restored_agents {
            self.agents
                .get_mut(agent)?
                .set_status(AgentStatus::Active, true, stamp);
        }
        Some(())
    }
}
