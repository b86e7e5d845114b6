//! One change of a plan: what users are shown of it, and the request that makes it on a server.

use std::collections::BTreeMap;

use serde::Serialize;
use tsify::Tsify;

use super::KnownRegistry;
use crate::json::Json;
use crate::object;
use crate::policy::limits::parse_skill_ref;
use crate::policy::{AgentStatus, KeepPolicy, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum PolicyAction {
    PublishSkill,
    SetApproval,
    SetKeep,
    CreateRole,
    SetLimits,
    AddConflict,
    RevokeGrant,
    RetireAgent,
    CreateAgent,
    MoveAgent,
    RestoreAgent,
    Grant,
    RemoveConflict,
    SetRule,
    RemoveRule,
    OrderRules,
    SetValue,
    RemoveValue,
}

#[derive(Default, Serialize, Tsify)]
pub struct PolicySubject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// The other role of a conflict.
    #[serde(rename = "otherRole", skip_serializing_if = "Option::is_none")]
    pub other_role: Option<String>,
    /// A rule's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// A name under `values`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct PolicyChange {
    pub action: PolicyAction,
    pub subject: PolicySubject,
    /// The change as a sentence.
    pub summary: String,
    /// Whether a `set_limits` or `set_keep` change also takes away what the policy leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removes: Option<bool>,
    /// The setting that the change replaces or removes. It is null for a skill that had no approval
    /// rule, and is left out where `summary` says it all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional, type = "unknown")]
    pub before: Option<Json>,
    /// What takes the place of `before`. It is null if nothing does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional, type = "unknown")]
    pub after: Option<Json>,
    /// The id of the row that changes. It is empty when the change makes a new row.
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub conflict_description: String,
    /// All of the skill's `keep` after `SetKeep`.
    #[serde(skip)]
    pub keep: KeepPolicy,
}

impl PolicyChange {
    /// Returns the names of the agent, role, skill and other role. A name is empty where there is
    /// none.
    pub fn names(&self) -> [&str; 4] {
        let subject = &self.subject;
        [
            &subject.agent,
            &subject.role,
            &subject.skill,
            &subject.other_role,
        ]
        .map(|name| name.as_deref().unwrap_or(""))
    }

    /// Returns the body of the request that makes this change on a MakerChecker server, given the
    /// ids of roles and skills.
    pub fn body(&self, policy: &Policy, ids: &Ids) -> Option<Json> {
        let [agent, role, skill, other_role] = self.names();
        let role_id = ids.roles.get(role);
        Some(match self.action {
            PolicyAction::PublishSkill => {
                let ((name, version), wanted) = parse_skill_ref(skill).zip(policy.skill(skill))?;
                object! {
                    "name": name, "version": version, "description": wanted.description,
                    "inputSchema": object! {}, "outputSchema": object! {},
                    "implementation": object! { "type": "local" }, "riskTier": wanted.risk_tier,
                }
            }
            PolicyAction::CreateRole => {
                let wanted = policy.roles.get(role)?;
                object! { "name": role, "description": wanted.description, "limits": wanted.limits() }
            }
            PolicyAction::AddConflict => {
                object! { "roleAId": role_id, "roleBId": ids.roles.get(other_role), "description": self.conflict_description }
            }
            PolicyAction::CreateAgent => {
                object! { "name": agent, "description": policy.agents.get(agent)?.description, "roleId": role_id }
            }
            PolicyAction::MoveAgent => object! { "roleId": role_id },
            PolicyAction::RetireAgent => object! { "status": AgentStatus::Retired },
            PolicyAction::RestoreAgent => object! { "status": AgentStatus::Active },
            PolicyAction::Grant => object! { "roleId": role_id, "skillId": ids.skills.get(skill) },
            _ => return None,
        })
    }
}

/// The ids of roles and skills by name, including those that a plan has made so far.
#[derive(Default)]
pub struct Ids {
    pub roles: BTreeMap<String, String>,
    pub skills: BTreeMap<String, String>,
}

impl Ids {
    pub fn of(known_registry: &KnownRegistry) -> Self {
        let mut ids = Self::default();
        ids.roles.extend(
            known_registry
                .roles
                .iter()
                .map(|(name, role)| (name.clone(), role.id.clone())),
        );
        ids.skills.extend(
            known_registry
                .skills
                .iter()
                .map(|(name, skill)| (name.clone(), skill.id.clone())),
        );
        ids
    }

    pub fn learn(&mut self, change: &PolicyChange, id: &str) {
        let [_, role, skill, _] = change.names();
        match change.action {
            PolicyAction::CreateRole => _ = self.roles.insert(role.to_owned(), id.into()),
            PolicyAction::PublishSkill => _ = self.skills.insert(skill.to_owned(), id.into()),
            _ => {}
        }
    }
}
