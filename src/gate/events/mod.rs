//! The events on a gate's chain: one enum, and one struct for each payload. `docs/store.md` lists
//! them.
//!
//! A payload is written and read by the same struct. Stored events never change, so a field that is
//! added later must be optional.

mod approvals;
mod calls;
mod chain;
mod erasures;
mod grants;
mod notifications;
mod payments;
mod people;
mod registry;
mod restores;
mod rules;

pub use approvals::*;
pub use calls::*;
pub use chain::*;
pub use erasures::*;
pub use grants::*;
pub use notifications::*;
pub use payments::*;
pub use people::*;
pub use registry::*;
pub use restores::*;
pub use rules::*;
use serde::{Deserialize, Deserializer};

use crate::host::Millis;
use crate::json::{CanonicalJson, Invalid, Value, from_json};
use crate::policy::rules::RulesChange;

/// Each line gives the variant, its payload, its `event_type` and its `entity_type`. After `in`
/// comes the field that names the event's session, if it can have one.
macro_rules! events {
    ($($variant:ident($payload:ty) $name:literal $entity:literal $(in $session:ident)?;)*) => {
        #[derive(Clone)]
        #[allow(
            clippy::large_enum_variant,
            reason = "the largest are a check's, which are also the most common"
        )]
        pub enum Event {
            $($variant($payload),)*
        }

        impl Event {
            pub fn event_type(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                }
            }

            /// Returns the entity's type, which is empty for an event about the whole gate.
            pub fn entity_type(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $entity,)*
                }
            }

            pub fn session_id(&self) -> Option<&str> {
                match self {
                    $($(Self::$variant(payload) => payload.$session.session(),)?)*
                    _ => None,
                }
            }

            /// Returns `None` if the payload holds text that has no canonical form.
            pub fn payload(&self) -> Option<CanonicalJson> {
                match self {
                    $(Self::$variant(payload) => CanonicalJson::encode(payload),)*
                }
            }

            /// Returns `None` for an event type that this release does not know.
            pub fn read(event_type: &str, payload: Value) -> Option<Result<Self, Invalid>> {
                match event_type {
                    $($name => Some(from_json(payload.raw()).map(Self::$variant)),)*
                    _ => None,
                }
            }
        }
    };
}

events! {
    CheckAllowed(CheckAllowed) "proxy.check.allowed" "proxy_session" in session_id;
    ResultRecorded(ResultRecorded) "proxy.result.recorded" "proxy_session" in session_id;
    CheckReleased(CheckReleased) "proxy.check.released" "proxy_session" in session_id;
    CheckPaused(CheckPaused) "proxy.check.paused" "proxy_session" in session_id;
    CheckResumed(CheckAllowed) "proxy.check.resumed" "proxy_session" in session_id;
    Blocked(CheckDenied) "enforcement.blocked" "proxy_session" in session_id;
    SodViolation(CheckDenied) "enforcement.sod_violation" "proxy_session" in session_id;
    LimitViolation(CheckDenied) "enforcement.limit_violation" "proxy_session" in session_id;
    SessionOpened(SessionOpened) "proxy.session.opened" "proxy_session" in session_id;
    SessionClosed(SessionClosed) "proxy.session.closed" "proxy_session" in session_id;
    SessionErased(SessionErased) "proxy.session.erased" "proxy_session" in session_id;
    ErasureBegun(ErasureBegun) "erasure.begun" "erasure";
    ErasureFinished(ErasureFinished) "erasure.finished" "erasure";
    ApprovalRequested(ApprovalRequested) "approval.requested" "approval" in session_id;
    ApprovalDecided(ApprovalDecided) "approval.decided" "approval" in session_id;
    ApprovalResolved(ApprovalResolved) "approval.resolved" "approval" in session_id;
    VoteRefused(VoteRefused) "approval.decision_denied" "approval" in session_id;
    ApprovalWithdrawn(ApprovalEnded) "approval.withdrawn" "approval" in session_id;
    ApprovalExpired(ApprovalEnded) "approval.expired" "approval" in session_id;
    PaymentDecided(PaymentDecided) "payment.decided" "payment";
    PaymentFailed(PaymentFailed) "payment.failed" "payment";
    PaymentResumed(PaymentStep) "payment.resumed" "payment";
    PaymentRetried(PaymentStep) "payment.retried" "payment";
    PaymentExecuted(PaymentExecuted) "payment.executed" "payment";
    PaymentCollected(PaymentStep) "payment.collected" "payment";
    PaymentRefused(PaymentStep) "payment.refused" "payment";
    PaymentOutcomeUnknown(PaymentStep) "payment.outcome_unknown" "payment";
    PaymentResendExpired(PaymentStep) "payment.resend_expired" "payment";
    PaymentSettled(PaymentSettled) "payment.settled" "payment";
    RoleCreated(RoleCreated) "role.created" "role";
    RoleLimitsChanged(RoleLimitsChanged) "role.limits_changed" "role";
    SkillPublished(SkillPublished) "skill.published" "skill";
    SkillApprovalChanged(SkillApprovalChanged) "skill.approval_changed" "skill";
    SkillKeepChanged(SkillKeepChanged) "skill.keep_changed" "skill";
    SkillDeprecated(SkillDeprecated) "skill.deprecated" "skill";
    GrantCreated(GrantCreated) "grant.created" "grant";
    GrantRevoked(GrantRevoked) "grant.revoked" "grant";
    ConstraintCreated(ConstraintCreated) "sod_constraint.created" "sod_constraint";
    ConstraintRevoked(ConstraintRevoked) "sod_constraint.revoked" "sod_constraint";
    AgentCreated(AgentCreated) "agent.created" "agent";
    AgentStatusChanged(AgentStatusChanged) "agent.status_changed" "agent";
    AgentUpdated(AgentUpdated) "agent.updated" "agent";
    RulesChanged(RulesChange) "rules.changed" "";
    TotalsKeyed(TotalsKeyed) "rules.totals_keyed" "";
    UserCreated(UserChanged) "user.created" "user";
    UserUpdated(UserChanged) "user.updated" "user";
    UserRemoved(UserRemoved) "user.removed" "user";
    KeyIssued(KeyChanged) "user.key_issued" "user";
    KeyRevoked(KeyChanged) "user.key_revoked" "user";
    KeyExpired(KeyExpired) "user.key_expired" "user";
    StoreRestored(StoreRestored) "store.restored" "";
    GateFrozen(FreezeChanged) "gate.frozen" "";
    GateUnfrozen(FreezeChanged) "gate.unfrozen" "";
    Subscribed(DeliveryStep) "notification.subscribed" "subscription";
    DeliveryClaimed(DeliveryStep) "notification.claimed" "subscription";
    DeliveryReleased(DeliveryStep) "notification.released" "subscription";
    Genesis(Genesis) "audit.genesis" "";
    ChainClosed(ChainClosed) "audit.closed" "";
    ChainArchived(ChainArchived) "audit.archived" "";
    ChainPruned(ChainPruned) "audit.pruned" "";
    ChainDropped(ChainDropped) "audit.dropped" "";
    StateSwept(StateSwept) "state.swept" "";
    RetentionClaimed(RetentionClaimed) "retention.claimed" "";
    UsersConfigured(UsersConfigured) "users.configured" "";
    PolicyApplied(PolicyApplied) "policy.applied" "";
    PolicyChanged(PolicyChanged) "policy.changed" "";
    OwnerChanged(Owner) "owner.changed" "";
    PaymentPolicyLoaded(PaymentPolicyLoaded) "payment_policy.loaded" "";
}

impl Event {
    /// Returns the payload of an allow. A paused call is allowed again with the same type of
    /// payload, under its first check's id.
    pub fn as_allow(&self) -> Option<&CheckAllowed> {
        match self {
            Self::CheckAllowed(check) | Self::CheckResumed(check) => Some(check),
            _ => None,
        }
    }

    pub fn as_denial(&self) -> Option<&CheckDenied> {
        match self {
            Self::Blocked(denied) | Self::SodViolation(denied) | Self::LimitViolation(denied) => {
                Some(denied)
            }
            _ => None,
        }
    }

    /// Returns the request hash of the payment that the event is about. An approval's events can be
    /// about a payment too.
    pub fn request_hash(&self) -> Option<&str> {
        match self {
            Self::PaymentDecided(PaymentDecided { request_hash, .. })
            | Self::PaymentFailed(PaymentFailed { request_hash, .. })
            | Self::PaymentExecuted(PaymentExecuted { request_hash, .. })
            | Self::PaymentSettled(PaymentSettled { request_hash, .. }) => Some(request_hash),
            Self::PaymentResumed(step)
            | Self::PaymentRetried(step)
            | Self::PaymentCollected(step)
            | Self::PaymentRefused(step)
            | Self::PaymentOutcomeUnknown(step)
            | Self::PaymentResendExpired(step) => Some(&step.request_hash),
            Self::ApprovalRequested(ApprovalRequested { request_hash, .. })
            | Self::ApprovalDecided(ApprovalDecided { request_hash, .. })
            | Self::ApprovalResolved(ApprovalResolved { request_hash, .. })
            | Self::VoteRefused(VoteRefused { request_hash, .. })
            | Self::ApprovalWithdrawn(ApprovalEnded { request_hash, .. })
            | Self::ApprovalExpired(ApprovalEnded { request_hash, .. }) => request_hash.as_deref(),
            _ => None,
        }
    }

    /// Returns the call's skill, and the id of the earlier check or approval with which the call
    /// began, if any. Returns `None` unless the event can hold or quote a tool call's arguments or
    /// result.
    pub fn tool_call(&self) -> Option<(&str, Option<&str>)> {
        match self {
            Self::CheckAllowed(check) => Some((&check.skill_ref, check.approval_id.as_deref())),
            Self::CheckResumed(check) => Some((&check.skill_ref, Some(&check.check_id))),
            Self::ResultRecorded(record) => Some((&record.skill_ref, Some(&record.check_id))),
            Self::ApprovalRequested(ApprovalRequested {
                session_id: Some(_),
                step_key,
                approval_id,
                ..
            })
            | Self::ApprovalDecided(ApprovalDecided {
                session_id: Some(_),
                step_key,
                approval_id,
                ..
            })
            | Self::ApprovalWithdrawn(ApprovalEnded {
                session_id: Some(_),
                step_key,
                approval_id,
                ..
            }) => Some((step_key, Some(approval_id))),
            _ => self
                .as_denial()
                .map(|denied| (denied.skill_ref.as_str(), denied.approval_id.as_deref())),
        }
    }
}

/// Lets the list above name a field that always holds a session, or one that only may.
trait SessionField {
    fn session(&self) -> Option<&str>;
}

impl SessionField for String {
    fn session(&self) -> Option<&str> {
        Some(self)
    }
}

impl SessionField for Option<String> {
    fn session(&self) -> Option<&str> {
        self.as_deref()
    }
}

/// What every event has beside its payload.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    pub seq: u64,
    pub id: &'a str,
    pub at: Millis,
    pub entity_id: &'a str,
    /// The actor's id and name are both empty for what the gate does by itself.
    pub actor_id: &'a str,
    pub actor_name: &'a str,
}

/// Reads text that no decision depends on. `redact` may have left anything in its place.
fn text_if_shown<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(CanonicalJson::deserialize(deserializer)?
        .parse()
        .root()
        .as_str()
        .map(String::from))
}
