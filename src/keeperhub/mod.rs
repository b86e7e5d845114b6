//! KeeperHub: triggering a workflow for an allowed payment, and following its execution.

mod executions;
mod trigger;
pub mod wire;

pub use executions::{Executions, KEEPERHUB_URL};
pub use trigger::{Executor, KeeperHubCode, KeeperHubOptions, RESEND_WINDOW_MS, Setback, TriggerFailure};

use serde::Serialize;
use tsify::Tsify;

use crate::error::excerpt;
use crate::http::Response;
use crate::json::Document;

const REFERENCE_PREFIX: &str = "kh-";

/// Why KeeperHub did not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum KeeperHubReason {
    BadRequest,
    Unauthorized,
    WrongKeyType,
    PaymentRequired,
    Forbidden,
    NotFound,
    Disabled,
    RateLimited,
    Halted,
    IdempotencyConflict,
    IdempotencyInProgress,
    ServerError,
    UnexpectedAnswer,
    NoAnswer,
    ReceiptTooOld,
    Frozen,
}

/// The reason for an answer that is not a success, and what it said, without the caller's token.
fn explain(response: &Response, authorization: &str) -> (KeeperHubReason, String) {
    let document = Document::parse(response.body.as_str(), 64).ok();
    let field = |name| document.as_ref().map(|document| document.root().get(name).text()).unwrap_or_default();
    let says = |code: &str| field("code") == code || field("error") == code;
    let reason = match response.status {
        400 => KeeperHubReason::BadRequest,
        401 if says("wrong_key_type") => KeeperHubReason::WrongKeyType,
        401 => KeeperHubReason::Unauthorized,
        402 => KeeperHubReason::PaymentRequired,
        403 => KeeperHubReason::Forbidden,
        404 => KeeperHubReason::NotFound,
        409 if says("idempotency_in_progress") => KeeperHubReason::IdempotencyInProgress,
        409 => KeeperHubReason::IdempotencyConflict,
        410 => KeeperHubReason::Disabled,
        429 => KeeperHubReason::RateLimited,
        503 => KeeperHubReason::Halted,
        500.. => KeeperHubReason::ServerError,
        _ => KeeperHubReason::UnexpectedAnswer,
    };
    let said = without_token(&field("error"), authorization);
    (reason, format!("KeeperHub answered {} {said}", response.status).trim_ascii_end().into())
}

fn without_token(text: &str, authorization: &str) -> String {
    let token = authorization.strip_prefix("Bearer ").unwrap_or(authorization);
    excerpt(&text.replace(token, "[key]"), 300).into()
}
