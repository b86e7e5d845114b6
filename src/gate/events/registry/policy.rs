//! What applying a policy does to the registry, as one event.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Limits, RoleCreated, SkillApprovalChanged, SkillPublished};
use crate::policy::KeepPolicy;
use crate::policy::rules::RulesChange;

/// The event holds the changes themselves and not the policy, so a replay does not depend on how
/// they were planned. Things go by their names, and a member with nothing in it is left out.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyChanged {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_skills: Vec<NewSkill>,
    /// The changed approval rules, by skill.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub approvals: BTreeMap<String, SkillApprovalChanged>,
    /// The changed `keep` settings, by skill.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub keeps: BTreeMap<String, KeepPolicy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_roles: Vec<NewRole>,
    /// The changed limits, by role.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Limits>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_conflicts: Vec<PolicyConflict>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_conflicts: Vec<PolicyConflict>,
    /// A grant's id follows from the event's id and the grant's place here, by `ids::part_id`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub granted: Vec<RoleSkills>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoked: Vec<RoleSkills>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_agents: Vec<NewAgent>,
    /// The new role of each agent that moves, by the agent's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moved_agents: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retired_agents: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restored_agents: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<RulesChange>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NewSkill {
    pub id: String,
    pub skill: SkillPublished,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NewRole {
    pub id: String,
    pub role: RoleCreated,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NewAgent {
    pub description: String,
    pub id: String,
    pub name: String,
    pub role: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyConflict {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub id: String,
    pub other_role: String,
    pub role: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RoleSkills {
    pub role: String,
    pub skills: Vec<String>,
}
