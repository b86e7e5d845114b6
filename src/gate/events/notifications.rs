//! How far each receiver has been told. An event's entity is a subscription: one receiver and one
//! type.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use crate::calendar::Timestamp;

// The order is part of the store's format.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum NotificationType {
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "approval.resolved")]
    ApprovalResolved,
    #[serde(rename = "call.denied")]
    CallDenied,
    #[serde(rename = "payment.outcome_unknown")]
    PaymentOutcomeUnknown,
    #[serde(rename = "gate.frozen")]
    GateFrozen,
    #[serde(rename = "chain.head")]
    ChainHead,
}

/// A subscription begins, a gate leases its next notifications, or that gate lets go of them.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeliveryStep {
    /// A count of the type's notifications. Depending on the event, it counts those before the
    /// subscription began, those up to the lease's end, or those that are finished.
    pub through: u64,
    #[serde(rename = "type")]
    pub kind: NotificationType,
    /// No gate takes a new lease before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}
