//! What the payment tool answers, and what an error says about the payment.

use serde::Serialize;
use tsify::Tsify;

use crate::error::{Error, ErrorKind};
use crate::json::name_of;
use crate::keeperhub::{HeldBy, KeeperHubReason, PAYMENT_PENDING, TriggerFailure};
use crate::sbo3l::client::TIMEOUT_MESSAGE;
use crate::sbo3l::wire::Decision;

pub const TRANSPORT_FAILED: &str = "transport.failed";
pub const IN_FLIGHT: &str = "protocol.idempotency_in_flight";

/// A payment endpoint refuses a token with 401, so a 403 comes from somewhere else.
const FORBIDDEN_CAUSE: &str = " (a daemon or gate does not answer 403: check that the client's endpoint is \
    right, and that no proxy or firewall refuses the request)";

#[derive(Serialize, Tsify)]
#[tsify(rename = "SBO3LKeeperHubEnvelope")]
pub struct Envelope {
    pub decision: Decision,
    pub kh_workflow_id_advisory: String,
    pub kh_execution_ref: Option<String>,
    pub audit_event_id: Option<String>,
    pub request_hash: Option<String>,
    pub policy_hash: Option<String>,
    pub matched_rule_id: Option<String>,
    pub deny_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// What has become of that approval, once it is no longer pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_status: Option<String>,
    /// The words of the person who rejected the payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_reason: Option<String>,
}

#[derive(Clone, Serialize, Tsify)]
#[tsify(rename = "SBO3LKeeperHubErrorEnvelope")]
pub struct ErrorEnvelope {
    pub error: String,
    #[serde(default)]
    pub status: Option<u16>,
    #[serde(default)]
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<KeeperHubReason>,
}

impl ErrorEnvelope {
    pub fn new(code: &str, status: Option<u16>, detail: &str) -> Self {
        Self {
            error: code.into(),
            status,
            detail: detail.into(),
            reason: None,
        }
    }

    pub fn not_a_decision() -> Self {
        Self::new(
            TRANSPORT_FAILED,
            None,
            "the answer is not a decision with a receipt",
        )
    }

    pub fn of_trigger(failure: &TriggerFailure, request_hash: &str) -> Self {
        let advice = failure.advice(HeldBy::Tool, request_hash);
        Self {
            reason: Some(failure.last_attempt.reason),
            ..Self::new(failure.code(), Some(failure.status()), &advice)
        }
    }

    /// Returns whether the payment may have been decided or made in spite of this error.
    pub fn leaves_outcome_unknown(&self) -> bool {
        match (self.error.as_str(), self.status) {
            (IN_FLIGHT | TriggerFailure::OUTCOME_UNKNOWN, _) => true,
            ("invalid_option" | "invalid_argument" | "input_too_large", None)
            | (_, Some(400..500)) => false,
            // This also covers a code that only the user's own client knows, such as ECONNRESET.
            _ => !self.is_verdict(),
        }
    }

    /// Returns whether the server judged the request itself, and so would have replayed an earlier
    /// answer. `audit.write_failed` is not a verdict, since a store that fails may hold the payment
    /// all the same. Nor is a policy's 409, with which a frozen gate holds back an allow that it
    /// has given.
    pub fn is_verdict(&self) -> bool {
        [
            "schema.",
            "protocol.",
            "approval_",
            TriggerFailure::REFUSED,
            PAYMENT_PENDING,
        ]
        .iter()
        .any(|kind| self.error.starts_with(kind))
            || (self.error.starts_with("policy.") && self.status != Some(409))
    }

    pub fn is_worth_retrying(&self) -> bool {
        self.error.starts_with("transport.")
            && matches!(self.status, None | Some(502..=504))
            && !self.detail.starts_with(TIMEOUT_MESSAGE)
    }
}

impl From<Error> for ErrorEnvelope {
    fn from(error: Error) -> Self {
        let code = match &*error.0 {
            ErrorKind::Thrown(thrown) => thrown.code.clone(),
            _ => error.code().map(|code| name_of(&code)),
        };
        let code = code.as_deref().unwrap_or(TRANSPORT_FAILED);
        let mut envelope = Self::new(code, error.status(), &error.to_string());
        if envelope.status == Some(403) && code.starts_with("transport.") {
            envelope.detail.push_str(FORBIDDEN_CAUSE);
        }
        envelope
    }
}
