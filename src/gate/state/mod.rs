//! What the events so far amount to. Only `apply` changes it, and `apply` cannot fail.
//!
//! Nothing here grows with the number of checks: an id leads to its event, which is read when needed.

pub mod activity;
pub mod approvals;
pub mod payments;
pub mod quotas;
pub mod registry;
pub mod sessions;

use self::activity::Activity;
use self::approvals::Approvals;
use self::payments::Payments;
use self::quotas::Quotas;
use self::registry::Registry;
use self::sessions::Sessions;
use super::check::DenialCode;
use super::event::{EventType, Fact};
use crate::json::{Json, Value, name_of};
use crate::makerchecker::wire::CheckDecision;

/// The configuration of the last start.
#[derive(Default)]
pub struct Configured {
    pub users: Option<Json>,
    pub policy: Option<Json>,
    pub payment_policy_hash: Option<String>,
}

#[derive(Default)]
pub struct State {
    pub last_seq: u64,
    pub configured: Configured,
    pub registry: Registry,
    pub sessions: Sessions,
    pub quotas: Quotas,
    pub approvals: Approvals,
    pub payments: Payments,
    pub activity: Activity,
}

impl State {
    pub fn apply(&mut self, fact: &Fact) {
        use EventType::*;
        self.last_seq = fact.seq;
        match fact.kind {
            CheckAllowed => self.apply_allow(fact),
            Blocked | SodViolation | LimitViolation => self.apply_denial(fact),
            SessionOpened => self.sessions.open(fact),
            SessionClosed => {
                self.sessions.close(fact);
                self.approvals.end_session(fact.entity_id, fact.at);
            }
            ApprovalRequested => self.approvals.request(fact),
            ApprovalDecided => self.approvals.vote(fact),
            PaymentDecided | PaymentFailed => {
                if let Some(decision) = self.payments.decide(fact) {
                    self.activity.count(fact.at, decision);
                    if decision == CheckDecision::Allowed {
                        self.approvals.spend(&fact.payload.get("approvalId").text());
                    }
                }
            }
            PaymentResumed | PaymentExecuted | PaymentRefused | PaymentOutcomeUnknown => {
                self.payments.follow(fact)
            }
            RoleCreated | RoleLimitsChanged | SkillPublished | SkillApprovalChanged | SkillDeprecated
            | GrantCreated | GrantRevoked | ConstraintCreated | ConstraintRevoked | AgentCreated
            | AgentStatusChanged | AgentUpdated => {
                self.registry.apply(fact);
            }
            UsersConfigured => {
                self.configured.users = Some(crate::object! { "users": fact.payload.get("users") })
            }
            PolicyApplied => self.configured.policy = Some(fact.object("policy")),
            PaymentPolicyLoaded => self.configured.payment_policy_hash = fact.optional("policyHash"),
            Genesis | ResultRecorded | ApprovalResolved | VoteRefused => {}
        }
    }

    fn apply_allow(&mut self, fact: &Fact) {
        let (agent_name, skill_ref) =
            (fact.payload.get("agentName").text(), fact.payload.get("skillRef").text());
        let Some(agent) = self.registry.agents.get(&agent_name) else { return };
        let Some(session) = self.sessions.allow(fact, agent, &skill_ref) else { return };
        for quota in self.registry.limits(agent, &skill_ref).iter().flat_map(|limits| &limits.quotas) {
            let amount = quotas::contribution(quota, fact.payload.get("input")).unwrap_or(0.0);
            self.quotas.charge(session, [&agent_name, &skill_ref, &quota.key], amount, fact.at);
        }
        self.approvals.spend(&fact.payload.get("approvalId").text());
        self.activity.count(fact.at, CheckDecision::Allowed);
    }

    fn apply_denial(&mut self, fact: &Fact) {
        let is = |code: DenialCode| fact.payload.get("code").is(&name_of(&code));
        let (agent_name, skill_ref) = (fact.text("agentName"), fact.text("skillRef"));
        // Names that the registry does not know are the caller's text, of any size.
        let agent = Some(agent_name.as_str()).filter(|name| self.registry.agents.contains(name));
        let skill = Some(skill_ref.as_str()).filter(|name| self.registry.skills.contains(name));
        let is_waiting = is(DenialCode::ApprovalRequired);
        self.sessions.deny(fact.entity_id, agent, skill, is_waiting);
        if !is_waiting {
            self.activity.count(fact.at, CheckDecision::Denied);
        }
        if is(DenialCode::ApprovalExpired) {
            self.approvals.report_expiry(&fact.text("approvalId"));
        }
    }

    /// The input fields that the quotas of an allowed check add up.
    pub fn quota_fields(&self, check: Value) -> Vec<&str> {
        let agent = self.registry.agents.get(&check.get("agentName").text());
        let limits = agent.and_then(|agent| self.registry.limits(agent, &check.get("skillRef").text()));
        limits
            .into_iter()
            .flat_map(|limits| &limits.quotas)
            .filter_map(|quota| quota.field.as_deref())
            .collect()
    }
}
