//! Why a request to KeeperHub failed, and what its caller should do next.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::HeldBy;
use crate::error::excerpt;
use crate::http::Response;
use crate::json::{Document, name_of};

/// Why KeeperHub did not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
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
    WebhookChanged,
    Frozen,
}

/// A request that returned no execution, or that was never sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedAttempt {
    pub reason: KeeperHubReason,
    pub detail: String,
    /// Whether this attempt may have started the workflow all the same.
    pub may_have_run: bool,
}

impl FailedAttempt {
    pub fn not_sent(reason: KeeperHubReason, why: &str) -> Self {
        Self {
            reason,
            detail: format!("{why}, so it was not sent"),
            may_have_run: false,
        }
    }

    pub fn too_late() -> Self {
        Self::not_sent(
            KeeperHubReason::ReceiptTooOld,
            "its first attempt may be over 9 minutes old, and KeeperHub could run it a second time",
        )
    }

    pub fn no_answer(detail: &str) -> Self {
        Self {
            reason: KeeperHubReason::NoAnswer,
            detail: detail.into(),
            may_have_run: true,
        }
    }

    /// Reads an answer that holds no execution. The detail never holds the caller's token.
    pub(super) fn of_answer(response: &Response, authorization: &str) -> Self {
        use KeeperHubReason as Reason;
        let document = Document::parse(response.body.as_str(), 64).ok();
        let field = |name| {
            document
                .as_ref()
                .map(|document| document.root().get(name).text())
                .unwrap_or_default()
        };
        let says = |code: &str| field("code") == code || field("error") == code;
        let reason = match response.status {
            400 => Reason::BadRequest,
            401 if says("wrong_key_type") => Reason::WrongKeyType,
            401 => Reason::Unauthorized,
            402 => Reason::PaymentRequired,
            403 => Reason::Forbidden,
            404 => Reason::NotFound,
            409 if says("idempotency_in_progress") => Reason::IdempotencyInProgress,
            409 => Reason::IdempotencyConflict,
            410 => Reason::Disabled,
            429 => Reason::RateLimited,
            // KeeperHub sends this text before it starts anything. Any other 503 may be a proxy's.
            503 if says("Workflow temporarily halted") => Reason::Halted,
            500.. => Reason::ServerError,
            _ => Reason::UnexpectedAnswer,
        };
        let likely_cause = match reason {
            Reason::Forbidden if field("error").is_empty() => {
                " (the answer is not in KeeperHub's form, so a proxy or firewall probably refused it)"
            }
            Reason::Forbidden => " (the key belongs to another organisation than the workflow)",
            _ => "",
        };
        let said = without_token(&field("error"), authorization);
        let answered = format!("KeeperHub answered {} {said}", response.status);
        Self {
            reason,
            detail: [answered.trim_ascii_end(), likely_cause].concat(),
            may_have_run: reason != Reason::Halted
                && !matches!(response.status, 400..=407 | 410..=431),
        }
    }

    pub(super) fn is_worth_retrying(&self) -> bool {
        use KeeperHubReason::{IdempotencyInProgress, NoAnswer, ServerError};
        matches!(self.reason, NoAnswer | ServerError | IdempotencyInProgress)
    }
}

pub(super) fn without_token(text: &str, authorization: &str) -> String {
    let token = authorization
        .strip_prefix("Bearer ")
        .unwrap_or(authorization);
    excerpt(&text.replace(token, "[key]"), 300).into()
}

/// How a trigger ended when it returned no execution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TriggerFailure {
    /// Whether any attempt so far may have started the workflow.
    pub is_outcome_unknown: bool,
    pub last_attempt: FailedAttempt,
}

impl TriggerFailure {
    pub const REFUSED: &str = "keeperhub.refused";
    pub const OUTCOME_UNKNOWN: &str = "keeperhub.outcome_unknown";

    pub fn code(&self) -> &'static str {
        if self.is_outcome_unknown {
            Self::OUTCOME_UNKNOWN
        } else {
            Self::REFUSED
        }
    }

    pub fn status(&self) -> u16 {
        if self.is_outcome_unknown { 504 } else { 502 }
    }

    /// Says what happened and what to do next, for a model or a person.
    pub fn advice(&self, held_by: HeldBy, request_hash: &str) -> String {
        use KeeperHubReason::{Frozen, IdempotencyConflict, ReceiptTooOld, WebhookChanged};
        let FailedAttempt { reason, detail, .. } = &self.last_attempt;
        let (next, settle) = match reason {
            _ if !self.is_outcome_unknown => {
                ("Nothing was paid. Another try needs a new nonce", false)
            }
            ReceiptTooOld | WebhookChanged | IdempotencyConflict | Frozen => (
                "It may have been paid, and must be reconciled by hand: ",
                true,
            ),
            _ => (
                "It may have been paid. Repeat exactly the same request, with the same nonce, within 9 minutes \
                 of the first attempt to find out. After that, ",
                true,
            ),
        };
        let settle = if settle {
            held_by.how_to_settle(request_hash)
        } else {
            String::new()
        };
        format!("{}: {detail}. {next}{settle}", name_of(reason))
    }
}
