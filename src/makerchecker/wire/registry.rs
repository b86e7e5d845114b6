//! Roles, skills, agents, grants and constraints.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::RunStatus;
use crate::json::Json;
use crate::policy::{AgentStatus, RiskTier};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum SkillStatus {
    Published,
    Deprecated,
}

#[derive(Clone, Serialize, Tsify)]
pub struct Agent {
    pub id: String,
    pub name: String,
    pub description: String,
    pub status: AgentStatus,
    #[tsify(type = "Record<string, unknown>")]
    pub model_config: Json,
    pub role_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    pub created_at: String,
    pub updated_at: String,
}

#[derive(Serialize, Tsify)]
pub struct AgentSkill {
    pub id: String,
    pub name: String,
    pub version: u32,
    pub risk_tier: RiskTier,
    #[tsify(optional)]
    pub status: SkillStatus,
    #[tsify(optional)]
    pub granted_at: String,
}

#[derive(Serialize, Tsify)]
pub struct RecentRun {
    pub id: String,
    pub status: RunStatus,
    pub created_at: String,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct AgentDetail {
    pub agent: Agent,
    pub skills: Vec<AgentSkill>,
    pub recent_runs: Vec<RecentRun>,
}

#[derive(Clone, Serialize, Tsify)]
pub struct Role {
    pub id: String,
    pub name: String,
    pub description: String,
    #[tsify(type = "Record<string, unknown>")]
    pub limits: Json,
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_grant_count: Option<u32>,
}

#[derive(Serialize, Tsify)]
pub struct RoleGrant {
    pub id: String,
    pub skill: String,
    pub version: u32,
    pub risk_tier: RiskTier,
    pub granted_at: String,
    pub revoked_at: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct RoleConstraint {
    pub id: String,
    pub description: String,
    pub revoked_at: Option<String>,
    pub role_a: String,
    pub role_b: String,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct RoleDetail {
    pub role: Role,
    pub grants: Vec<RoleGrant>,
    pub sod_constraints: Vec<RoleConstraint>,
}

#[derive(Clone, Serialize, Tsify)]
pub struct Skill {
    pub id: String,
    pub name: String,
    pub version: u32,
    pub description: String,
    pub risk_tier: RiskTier,
    pub status: SkillStatus,
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "Record<string, unknown>")]
    pub input_schema: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "Record<string, unknown>")]
    pub output_schema: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "Record<string, unknown>")]
    pub implementation: Option<Json>,
}

#[derive(Serialize, Tsify)]
pub struct SkillGrant {
    pub id: String,
    pub role: String,
    pub granted_at: String,
    pub granted_by: Option<String>,
    pub revoked_at: Option<String>,
    pub revoked_by: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct SkillDetail {
    pub skill: Skill,
    pub grant_history: Vec<SkillGrant>,
}

#[derive(Serialize, Tsify)]
pub struct Grant {
    pub id: String,
    pub role_id: String,
    pub skill_id: String,
    pub created_at: String,
    pub revoked_at: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct SodConstraint {
    pub id: String,
    pub role_a_id: String,
    pub role_b_id: String,
    pub scope: String,
    pub description: String,
    pub created_at: String,
    pub revoked_at: Option<String>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateAgentInput {
    pub name: String,
    #[tsify(optional)]
    pub description: Option<String>,
    #[tsify(optional)]
    pub role_id: Option<String>,
    #[tsify(optional)]
    pub role_name: Option<String>,
    #[tsify(optional, type = "Record<string, unknown>")]
    pub model_config: Option<Json>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UpdateAgentInput {
    #[tsify(optional)]
    pub description: Option<String>,
    #[tsify(optional)]
    pub role_id: Option<String>,
    #[tsify(optional, type = "Record<string, unknown>")]
    pub model_config: Option<Json>,
}

#[derive(Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct CreateRoleInput {
    pub name: String,
    #[tsify(optional)]
    pub description: Option<String>,
    #[tsify(optional, type = "RoleLimits | Record<string, unknown>")]
    pub limits: Option<Json>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PublishSkillInput {
    pub name: String,
    pub version: u32,
    pub description: String,
    #[tsify(type = "Record<string, unknown>")]
    pub input_schema: Json,
    #[tsify(type = "Record<string, unknown>")]
    pub output_schema: Json,
    #[tsify(type = "Record<string, unknown>")]
    pub implementation: Json,
    pub risk_tier: RiskTier,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateGrantInput {
    pub role_id: String,
    pub skill_id: String,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateSodConstraintInput {
    pub role_a_id: String,
    pub role_b_id: String,
    #[tsify(optional)]
    pub description: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct AccessReview {
    pub generated_at: String,
    pub roles: Vec<ReviewedRole>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ReviewedRole {
    pub id: String,
    pub name: String,
    pub description: String,
    #[tsify(type = "{ name: string; status: AgentStatus }[]")]
    pub agents: Vec<Json>,
    #[tsify(type = "Omit<ReviewedGrant, \"revokedAt\" | \"revokedBy\">[]")]
    pub active_grants: Vec<Json>,
    pub grant_history: Vec<ReviewedGrant>,
    pub sod_constraints: Vec<ReviewedConstraint>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ReviewedGrant {
    pub skill: String,
    pub version: u32,
    pub granted_at: String,
    pub granted_by: Option<String>,
    pub revoked_at: Option<String>,
    pub revoked_by: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ReviewedConstraint {
    pub with_role: String,
    pub description: String,
    pub created_at: String,
    pub revoked_at: Option<String>,
}
