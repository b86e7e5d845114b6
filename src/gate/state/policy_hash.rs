//! The hash of the policy in force. It follows from the registry itself, so it is a file's hash
//! only while the registry says what that file says.

use super::registry::Registry;
use crate::policy::{AgentPolicy, AgentStatus, Conflict, Policy, RolePolicy, SkillPolicy};

impl Registry {
    pub fn policy_hash(&self) -> &str {
        self.hash.get_or_init(|| self.as_policy().hash())
    }

    /// Leaves out descriptions, deprecated skills, revoked grants and inactive agents.
    fn as_policy(&self) -> Policy {
        let skills = self.skills.iter().map(|(reference, skill)| {
            let skill = SkillPolicy {
                description: String::new(),
                risk_tier: skill.info.risk_tier,
                approval: skill.approval.clone(),
                keep: skill.keep,
            };
            (reference.clone(), Some(skill))
        });
        let roles = self.roles.values().map(|role| {
            let grants = role
                .active_grants()
                .filter(|(reference, _)| self.is_published(reference))
                .map(|(reference, _)| reference.into());
            let policy = RolePolicy {
                description: String::new(),
                grants: grants.collect(),
                limits: Some(role.info.limits.clone()),
            };
            (role.info.name.clone(), policy)
        });
        let agents = self
            .agents
            .iter()
            .filter(|(_, agent)| agent.info.status == AgentStatus::Active)
            .map(|(name, agent)| {
                let agent = AgentPolicy {
                    description: String::new(),
                    role: self.role_name(&agent.info.role_id).into(),
                };
                (name.clone(), agent)
            });
        let conflicts = self
            .constraints
            .values()
            .filter(|constraint| constraint.revoked_at.is_none())
            .map(|constraint| Conflict {
                description: String::new(),
                roles: [&constraint.role_a_id, &constraint.role_b_id]
                    .map(|id| self.role_name(id).into())
                    .into(),
            });
        Policy {
            schema: String::new(),
            skills: skills.collect(),
            roles: roles.collect(),
            agents: agents.collect(),
            conflicts: conflicts.collect(),
            rules: self.rulebook.rules().cloned().collect(),
            values: Some(self.rulebook.values_object()),
        }
    }
}
