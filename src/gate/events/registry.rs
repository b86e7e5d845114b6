//! Changes to the registry, and what a gate notes of its options as it starts. The event's entity
//! is the skill, role, grant, constraint or agent that is made or changed.

mod configured;
mod policy;

use std::rc::Rc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::configured::*;
pub use self::policy::*;
use crate::json::{Invalid, Json};
use crate::policy::limits::RoleLimits;
use crate::policy::{AgentStatus, ApprovalRule, KeepPolicy, RiskTier};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SkillPublished {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRule>,
    pub description: String,
    /// It may hold credentials, so it never reaches the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub implementation: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Json>,
    #[serde(default, skip_serializing_if = "KeepPolicy::is_empty")]
    pub keep: KeepPolicy,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
    pub risk_tier: RiskTier,
    pub version: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SkillApprovalChanged {
    /// This is `null` when the rule is lifted. A missing member must never read as a lifted rule.
    #[serde(deserialize_with = "crate::json::given")]
    pub approval: Option<ApprovalRule>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SkillKeepChanged {
    pub keep: KeepPolicy,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SkillDeprecated {
    pub name: String,
    pub version: u32,
}

/// A role's limits, both as they were written and as they are enforced.
#[derive(Clone)]
pub struct Limits {
    pub text: Json,
    pub enforced: Rc<RoleLimits>,
}

impl Limits {
    pub fn read(text: Json) -> Result<Self, Invalid> {
        let enforced = Rc::new(RoleLimits::read(text.parse().unwrap_or_default().root())?);
        Ok(Self { text, enforced })
    }
}

impl Serialize for Limits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Limits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Json::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RoleCreated {
    pub description: String,
    pub limits: Limits,
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RoleLimitsChanged {
    pub limits: Limits,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantCreated {
    pub role_id: String,
    /// The skill's reference.
    pub skill: String,
    pub skill_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantRevoked {
    pub role_id: String,
    pub skill_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConstraintCreated {
    pub description: String,
    pub role_a_id: String,
    pub role_b_id: String,
}

impl ConstraintCreated {
    /// The roles go in the order of their ids, as on the server.
    pub fn between(a: &str, b: &str, description: &str) -> Self {
        Self {
            description: description.into(),
            role_a_id: a.min(b).into(),
            role_b_id: a.max(b).into(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ConstraintRevoked {}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentCreated {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// It may hold credentials, so it never reaches the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_config: Option<Json>,
    pub name: String,
    pub role_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatusChanged {
    /// Whether a policy made the change, so that a later policy may undo it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_policy: bool,
    pub from: AgentStatus,
    pub to: AgentStatus,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentUpdated {
    pub changes: AgentChanges,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_config: Option<Json>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentChanges {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_id: Option<String>,
}
