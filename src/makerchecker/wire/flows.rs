//! Flows, their runs and their approval gates, which only a real server has.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::AuditEvent;
use crate::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Pending,
    Running,
    WaitingApproval,
    Completed,
    Failed,
    Cancelled,
    TimedOut,
}

impl RunStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::WaitingApproval)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalDecision {
    Approved,
    Rejected,
}

#[derive(Tsify)]
pub struct RunSummary {
    pub id: String,
    pub flow: String,
    pub version: u32,
    pub status: RunStatus,
    pub failure_reason: Option<String>,
    pub created_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
}

#[derive(Tsify)]
pub struct StepRun {
    pub id: String,
    pub step_index: u32,
    pub step_key: String,
    pub status: String,
    pub attempt: u32,
    #[tsify(type = "unknown")]
    pub input: Json,
    #[tsify(type = "unknown")]
    pub output: Json,
    #[tsify(type = "unknown")]
    pub error: Json,
    pub agent: Option<String>,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
}

#[derive(Clone, Serialize, Tsify)]
pub struct ApprovalDecisionRecord {
    pub id: String,
    pub decision: ApprovalDecision,
    pub reason: Option<String>,
    pub created_at: String,
    pub decided_by: Option<String>,
    /// The id of the key that the vote was cast with, if any. Only a gate sends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// The administrator who issued that key, or `"config"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_issued_by: Option<String>,
}

#[derive(Tsify)]
pub struct ApprovalRecord {
    pub id: String,
    pub step_key: String,
    #[tsify(type = "\"pending\" | ApprovalDecision")]
    pub status: String,
    pub requested_at: String,
    pub decided_at: Option<String>,
    pub reason: Option<String>,
    pub decided_by: Option<String>,
    #[tsify(optional)]
    pub required_approvals: Option<u32>,
    #[tsify(optional)]
    pub decisions: Option<Vec<ApprovalDecisionRecord>>,
}

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct RunDetail {
    #[tsify(type = "Record<string, unknown> & { id: string; flow: string; status: RunStatus }")]
    pub run: Json,
    pub steps: Vec<StepRun>,
    pub approvals: Vec<ApprovalRecord>,
    pub audit_events: Vec<AuditEvent>,
}

#[derive(Tsify)]
pub struct FlowSummary {
    pub id: String,
    pub name: String,
    pub created_at: String,
    pub latest_version: u32,
    pub latest_status: String,
}

#[derive(Tsify)]
pub struct FlowVersion {
    pub id: String,
    pub version: u32,
    pub status: String,
    #[tsify(type = "Record<string, unknown>")]
    pub definition: Json,
    pub created_at: String,
}

#[derive(Tsify)]
pub struct FlowDetail {
    #[tsify(type = "Pick<FlowSummary, \"id\" | \"name\" | \"created_at\">")]
    pub flow: Json,
    pub versions: Vec<FlowVersion>,
}

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct PublishedFlow {
    pub flow_id: String,
    pub flow_version_id: String,
    pub version: u32,
}

#[derive(Tsify)]
#[serde(rename_all = "snake_case")]
pub enum TriggerType {
    Cron,
    Event,
    Manual,
}

#[derive(Tsify)]
pub struct Trigger {
    pub id: String,
    #[tsify(optional)]
    pub flow_id: Option<String>,
    #[tsify(optional)]
    pub flow: Option<String>,
    pub r#type: TriggerType,
    #[tsify(type = "Record<string, unknown>")]
    pub config: Json,
    pub enabled: bool,
    pub created_at: String,
}

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct CreateTriggerInput {
    pub flow_name: String,
    pub r#type: TriggerType,
    #[tsify(optional, type = "Record<string, unknown>")]
    pub config: Option<Json>,
}

#[derive(Tsify)]
pub struct WebhookEndpoint {
    pub id: String,
    pub url: String,
    pub enabled: bool,
    pub created_at: String,
}

#[derive(Tsify)]
pub struct CreateWebhookEndpointInput {
    pub url: String,
    pub secret: String,
    #[tsify(optional)]
    pub enabled: Option<bool>,
}
