//! What a client and a gate tell each other about a payment beyond the daemon's format.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::client::Payer;
use super::x402::Description;
use crate::error::Result;
use crate::host::LocalFuture;
use crate::http::Response;
use crate::json::Json;

/// The limit on a rejection's reason. Even when it is escaped, an answer's headers stay within the
/// 4 KiB that common proxies allow.
const REASON_BYTES: usize = 1_000;

pub const FROZEN_CODE: &str = "policy.deny_emergency_frozen";
/// The code of the 409 with which a gate holds back an allow that its policy would now deny.
pub const HELD_BACK_CODE: &str = "policy.allow_held_back";

/// One sending of a payment request.
#[derive(Clone, Copy)]
pub struct PaymentAttempt<'a> {
    /// The request as JSON text.
    pub body: &'a str,
    pub idempotency_key: Option<&'a str>,
    pub payer: Payer,
    /// What an x402 payment buys, for approvers to read.
    pub purchase: Option<&'a Description>,
    /// With this, an x402 payment takes up the approval of an equal one. See `Purchase::identity`.
    pub purchase_id: Option<&'a str>,
}

impl<'a> PaymentAttempt<'a> {
    /// Makes a plain attempt, with only what the daemon reads.
    pub fn new(body: &'a str, idempotency_key: Option<&'a str>) -> Self {
        Self {
            body,
            idempotency_key,
            payer: Payer::Workflow,
            purchase: None,
            purchase_id: None,
        }
    }
}

/// What a gate says of the approval that a payment needs. It travels in headers, since the official
/// Python SDK refuses a body with a member that the daemon does not send.
#[derive(Clone, Debug, Default)]
pub struct ApprovalNews {
    pub id: Option<String>,
    /// The approval's status. It is `None` in the answer that opens the approval.
    pub status: Option<String>,
    /// The words of the person who rejected the payment.
    pub reason: Option<String>,
}

impl ApprovalNews {
    pub fn of(response: &Response) -> Self {
        let header = |name| response.headers.get(name);
        Self {
            id: header(Response::APPROVAL_HEADER).map(Into::into),
            status: header(Response::APPROVAL_STATUS_HEADER).map(Into::into),
            reason: header(Response::APPROVAL_REASON_HEADER)
                .map(|reason| percent_decode_str(reason).decode_utf8_lossy().into()),
        }
    }

    pub fn add_to(&self, mut response: Response) -> Response {
        let reason = self.reason.as_ref().map(|reason| {
            let start: String = reason
                .char_indices()
                .take_while(|(at, _)| *at < REASON_BYTES)
                .map(|(_, letter)| letter)
                .collect();
            utf8_percent_encode(&start, NON_ALPHANUMERIC).to_string()
        });
        for (name, value) in [
            (Response::APPROVAL_HEADER, &self.id),
            (Response::APPROVAL_STATUS_HEADER, &self.status),
            (Response::APPROVAL_REASON_HEADER, &reason),
        ] {
            if let Some(value) = value {
                response.headers.add(name, value);
            }
        }
        response
    }
}

/// A gate in this process, which takes a payment with no HTTP request in between.
pub trait LocalGate {
    /// Returns `None` for a malformed attempt. The caller then sends it through the routes, which
    /// refuse it in the daemon's words.
    fn submit(&self, attempt: PaymentAttempt) -> Option<LocalFuture<'_, Result<LocalAnswer>>>;
}

pub struct LocalAnswer {
    /// The decision, or else a problem document.
    pub body: Result<Json, Json>,
    pub approval: ApprovalNews,
}
