//! Every operation of the client: its route, and whether repeating it is safe.

use serde::Deserialize;
use tsify::Tsify;

use crate::http::Method::{self, Get, Patch, Post};

/// What to do when a request may have taken effect but its answer was lost.
#[derive(Clone, Copy)]
pub(super) enum OnLoss {
    /// The loss is reported, because a repeat could act twice.
    GiveUp,
    Repeat,
    /// A 409 on the repeat may or may not be our own doing, so it is reported as the original loss.
    RepeatUnlessConflict,
    /// A 409 on the repeat means that the work is done. The answer is then read from the named member of
    /// the other operation's answer.
    RepeatThenRead(Operation, &'static str),
    /// The same where no route can read the row. The answer then holds only its id, under the given name.
    RepeatThenEcho(&'static str),
}

pub(super) struct Route {
    pub method: Method,
    /// A `:` stands for the id.
    pub path: &'static str,
    pub on_loss: OnLoss,
}

macro_rules! operations {
    ($($name:ident $method:ident $path:literal $on_loss:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Tsify)]
        pub enum Operation {
            $($name,)*
        }

        impl Operation {
            pub(super) fn route(self) -> &'static Route {
                use OnLoss::*;
                match self {
                    $(Self::$name => &Route { method: $method, path: $path, on_loss: $on_loss },)*
                }
            }
        }
    };
}

impl Operation {
    pub fn is_read(self) -> bool {
        self.route().method == Get
    }

    /// Every name that the query or the body may have, for the operations that refuse an unknown one.
    /// Only a gate has these operations. The others pass on whatever they are given.
    pub fn strict_fields(self) -> Option<&'static [&'static str]> {
        Some(match self {
            Self::GateApprovals => &["status", "agent", "skill", "text", "cursor", "limit"],
            Self::GateInbox => &["status", "agent", "skill", "text", "watch", "cursor", "limit"],
            Self::GateReview => &[],
            Self::GateCalls => &[
                "agent",
                "skill",
                "outcome",
                "ruleId",
                "sessionId",
                "callRef",
                "from",
                "to",
                "cursor",
                "limit",
            ],
            Self::GateWithdrawApproval => &["reason"],
            Self::GateExplain => &["agentName", "skillRef", "input", "links", "sessionId", "context"],
            Self::GateErase => &["sessionId", "reason"],
            Self::GateSettlePayment => &["executionRef", "executed", "reason"],
            Self::GateApproval | Self::GateUsers | Self::GateStatus => &[],
            Self::GateRuleCounts | Self::GatePaymentPolicy => &[],
            Self::GateRuleTotals | Self::GatePaymentEvents => &["cursor", "limit"],
            Self::GateCreateUser => &["email", "admin", "approver", "auditor", "caller", "agents"],
            Self::GateUpdateUser => &["email", "changes"],
            Self::GateRemoveUser => &["email"],
            Self::GateIssueKey => &["email", "expiresAt"],
            Self::GateRevokeKey => &["email", "keyId"],
            Self::GateFreeze | Self::GateUnfreeze => &["reason"],
            _ => return None,
        })
    }
}

operations! {
    Health Get "/healthz" Repeat;
    Ready Get "/readyz" Repeat;
    Metrics Get "/metrics" Repeat;
    OpenApi Get "/api/openapi.json" Repeat;
    TriggerFlow Post "/api/flows/:/runs" GiveUp;
    PublishFlow Post "/api/flows" GiveUp;
    ListFlows Get "/api/flows" Repeat;
    GetFlow Get "/api/flows/:" Repeat;
    ListRuns Get "/api/runs" Repeat;
    GetRun Get "/api/runs/:" Repeat;
    ListApprovals Get "/api/approvals" Repeat;
    GetApproval Get "/api/approvals/:" Repeat;
    DecideApproval Post "/api/approvals/:/decision" RepeatUnlessConflict;
    ListAgents Get "/api/agents" Repeat;
    CreateAgent Post "/api/agents" RepeatUnlessConflict;
    GetAgent Get "/api/agents/:" Repeat;
    UpdateAgent Patch "/api/agents/:" GiveUp;
    SetAgentStatus Post "/api/agents/:/status" Repeat;
    ListRoles Get "/api/roles" Repeat;
    CreateRole Post "/api/roles" RepeatUnlessConflict;
    GetRole Get "/api/roles/:" Repeat;
    ListSkills Get "/api/skills" Repeat;
    PublishSkill Post "/api/skills" RepeatUnlessConflict;
    GetSkill Get "/api/skills/:" Repeat;
    DeprecateSkill Post "/api/skills/:/deprecate" RepeatThenRead(Operation::GetSkill, "skill");
    CreateGrant Post "/api/grants" RepeatUnlessConflict;
    RevokeGrant Post "/api/grants/:/revoke" RepeatThenEcho("grant");
    CreateConstraint Post "/api/sod-constraints" GiveUp;
    RevokeConstraint Post "/api/sod-constraints/:/revoke" RepeatThenEcho("sodConstraint");
    VerifyAudit Get "/api/audit/verify" Repeat;
    OpenSession Post "/api/proxy/sessions" GiveUp;
    Check Post "/api/proxy/sessions/:/check" GiveUp;
    Record Post "/api/proxy/sessions/:/record" GiveUp;
    CloseSession Post "/api/proxy/sessions/:/close" RepeatThenRead(Operation::GetSession, "session");
    GetSession Get "/api/proxy/sessions/:" Repeat;
    CreateTrigger Post "/api/triggers" GiveUp;
    UpdateTrigger Patch "/api/triggers/:" GiveUp;
    ListTriggers Get "/api/triggers" Repeat;
    CreateWebhookEndpoint Post "/api/webhook-endpoints" GiveUp;
    ListWebhookEndpoints Get "/api/webhook-endpoints" Repeat;
    AccessReview Get "/api/reports/access-review" Repeat;
    GateMe Get "/api/gate/me" Repeat;
    GateStatus Get "/api/gate/status" Repeat;
    GateFreeze Post "/api/gate/freeze" Repeat;
    GateUnfreeze Post "/api/gate/unfreeze" GiveUp;
    GateUsers Get "/api/gate/users" Repeat;
    GateCreateUser Post "/api/gate/users" RepeatUnlessConflict;
    GateUpdateUser Post "/api/gate/users/update" GiveUp;
    GateRemoveUser Post "/api/gate/users/remove" GiveUp;
    GateIssueKey Post "/api/gate/users/issue-key" GiveUp;
    GateRevokeKey Post "/api/gate/users/revoke-key" GiveUp;
    GateSessions Get "/api/gate/sessions" Repeat;
    GateSessionEvents Get "/api/gate/sessions/:/events" Repeat;
    GatePayments Get "/api/gate/payments" Repeat;
    GatePaymentEvents Get "/api/gate/payments/:/events" Repeat;
    GatePaymentPolicy Get "/api/gate/payment-policy" Repeat;
    GateSettlePayment Post "/api/gate/payments/:/settle" RepeatUnlessConflict;
    GateApprovals Get "/api/gate/approvals" Repeat;
    GateApproval Get "/api/gate/approvals/:" Repeat;
    GateReview Get "/api/gate/approvals/:/review" Repeat;
    GateInbox Get "/api/gate/inbox" Repeat;
    GateWithdrawApproval Post "/api/gate/approvals/:/withdraw" RepeatUnlessConflict;
    GateExplain Post "/api/gate/explain" Repeat;
    GateErase Post "/api/gate/erase" Repeat;
    GateCalls Get "/api/gate/calls" Repeat;
    GateStats Get "/api/gate/stats" Repeat;
    GateQuotas Get "/api/gate/quotas" Repeat;
    GateRuleCounts Get "/api/gate/rule-counts" Repeat;
    GateRuleTotals Get "/api/gate/rule-totals" Repeat;
    GateBudgets Get "/api/gate/budgets" Repeat;
    GatePolicy Get "/api/gate/policy" Repeat;
    GateApplyPolicy Post "/api/gate/policy" GiveUp;
}
