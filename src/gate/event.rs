//! The events on a gate's chain. `docs/store.md` lists their payloads.

use crate::host::Millis;
use crate::json::{Json, Value, to_json};

macro_rules! event_types {
    ($($variant:ident $name:literal $entity:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EventType {
            $($variant,)*
        }

        impl EventType {
            const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Empty for an event about the whole gate.
            pub fn entity_type(self) -> &'static str {
                match self {
                    $(Self::$variant => $entity,)*
                }
            }
        }
    };
}

event_types! {
    CheckAllowed "proxy.check.allowed" "proxy_session";
    ResultRecorded "proxy.result.recorded" "proxy_session";
    Blocked "enforcement.blocked" "proxy_session";
    SodViolation "enforcement.sod_violation" "proxy_session";
    LimitViolation "enforcement.limit_violation" "proxy_session";
    SessionOpened "proxy.session.opened" "proxy_session";
    SessionClosed "proxy.session.closed" "proxy_session";
    ApprovalRequested "approval.requested" "approval";
    ApprovalDecided "approval.decided" "approval";
    ApprovalResolved "approval.resolved" "approval";
    VoteRefused "approval.decision_denied" "approval";
    PaymentDecided "payment.decided" "payment";
    PaymentFailed "payment.failed" "payment";
    PaymentResumed "payment.resumed" "payment";
    PaymentExecuted "payment.executed" "payment";
    PaymentRefused "payment.refused" "payment";
    PaymentOutcomeUnknown "payment.outcome_unknown" "payment";
    RoleCreated "role.created" "role";
    RoleLimitsChanged "role.limits_changed" "role";
    SkillPublished "skill.published" "skill";
    SkillApprovalChanged "skill.approval_changed" "skill";
    SkillDeprecated "skill.deprecated" "skill";
    GrantCreated "grant.created" "grant";
    GrantRevoked "grant.revoked" "grant";
    ConstraintCreated "sod_constraint.created" "sod_constraint";
    ConstraintRevoked "sod_constraint.revoked" "sod_constraint";
    AgentCreated "agent.created" "agent";
    AgentStatusChanged "agent.status_changed" "agent";
    AgentUpdated "agent.updated" "agent";
    Genesis "audit.genesis" "";
    UsersConfigured "users.configured" "";
    PolicyApplied "policy.applied" "";
    PaymentPolicyLoaded "payment_policy.loaded" "";
}

impl EventType {
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|known| known.name() == name)
    }

    pub fn is_denial(self) -> bool {
        matches!(self, Self::Blocked | Self::SodViolation | Self::LimitViolation)
    }

    /// The payload's member that may hold credentials, and so stays off the chain.
    pub fn withheld(self) -> Option<&'static str> {
        match self {
            Self::SkillPublished => Some("implementation"),
            Self::AgentCreated | Self::AgentUpdated => Some("modelConfig"),
            _ => None,
        }
    }
}

/// A committed event, with the payload as it was before `redact` wherever the gate needs that.
#[derive(Clone, Copy)]
pub struct Fact<'a> {
    pub seq: u64,
    pub id: &'a str,
    pub at: Millis,
    pub kind: EventType,
    pub entity_id: &'a str,
    pub actor_id: &'a str,
    pub actor_name: &'a str,
    pub payload: Value<'a>,
}

impl Fact<'_> {
    #[inline(never)]
    pub fn text(&self, name: &str) -> String {
        self.payload.get(name).text().into_owned()
    }

    #[inline(never)]
    pub fn optional(&self, name: &str) -> Option<String> {
        self.payload.get(name).as_str().map(String::from)
    }

    pub fn object(&self, name: &str) -> Json {
        object_or_empty(self.payload.get(name))
    }
}

/// In canonical form.
#[inline(never)]
pub fn object_or_empty(value: Value) -> Json {
    if value.is_object() {
        value.canonical().unwrap_or_else(|_| to_json(&value))
    } else {
        Json::empty_object()
    }
}
