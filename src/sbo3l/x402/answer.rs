//! What one submission tells an x402 payment.

use crate::error::{Denial, Error, ErrorCode, ErrorKind, Result};
use crate::json::{Document, Value};
use crate::limits::BUNDLE_DEPTH;
use crate::sbo3l::attempt::{ApprovalNews, FROZEN_CODE, HELD_BACK_CODE};
use crate::sbo3l::client::{DecidedAnswer, PaymentError};
use crate::sbo3l::receipt::{compare_answer, decision_of};
use crate::sbo3l::wire::Decision;

pub const NEEDS_APPROVAL: &str = "this payment needs a person's approval";
const DENIED: &str = "the payment policy denies this payment";

/// The result of one submission. Every variant but `Allow` holds the error that the caller gets if
/// the fetch ends there.
pub enum Heard {
    /// The payment may be signed.
    Allow,
    Pending {
        approval_id: String,
        denial: PaymentError,
    },
    /// The policy, a budget, a freeze or a person denied the payment.
    Denied(PaymentError),
    /// The payment has an allow, which a freeze or the policy is holding back.
    HeldBack(PaymentError),
    /// This request will never be decided, or not again. A new one may be.
    Spent(PaymentError),
    /// No decision came, and the next try may well bring one. The request may have been decided.
    Outage(PaymentError),
    /// No decision came, and waiting is unlikely to help. An earlier sending may have been decided.
    Failed(PaymentError),
}

impl Heard {
    /// Classifies the result of a submission. Fails for a decision that must not be acted on.
    pub fn of(submitted: Result<DecidedAnswer, PaymentError>) -> Result<Self> {
        submitted.map_or_else(
            |error| Ok(Self::of_error(error)),
            |decided| Self::of_decision(&decided),
        )
    }

    fn of_decision(decided: &DecidedAnswer) -> Result<Self> {
        let document = Document::parse(decided.answer.as_str(), BUNDLE_DEPTH).unwrap_or_default();
        let answer = document.root();
        let rule = answer.get("matched_rule_id");
        compare_answer(answer)?;
        Ok(match decision_of(answer) {
            Some(Decision::Allow) if answer.at("receipt.execution_ref").is_nullish() => Self::Allow,
            Some(Decision::Allow) => {
                let message = "nothing was signed, because the server's workflow has made this payment; upgrade the gate";
                return Err(Error::new(ErrorCode::ProtocolError, message));
            }
            // A rule that asks a person may have a `deny_code` too, which must not hide that the payment waits.
            Some(Decision::RequiresHuman) => Self::of_approval(&decided.approval, rule),
            _ => Self::Denied(match &*answer.get("deny_code").text() {
                "approval_expired" => expired(&decided.approval, rule),
                "approval_withdrawn" => withdrawn(&decided.approval, rule),
                code => {
                    let code = if code.is_empty() {
                        "policy.denied"
                    } else {
                        code
                    };
                    denial(code, DENIED, &ApprovalNews::default(), rule)
                }
            }),
        })
    }

    /// Classifies a request that needs a person, by the status of its approval.
    fn of_approval(approval: &ApprovalNews, rule: Value) -> Self {
        let required = || denial("approval_required", NEEDS_APPROVAL, approval, rule);
        match (approval.status.as_deref(), &approval.id) {
            (Some("rejected"), _) => {
                let why = approval
                    .reason
                    .as_ref()
                    .map_or(String::new(), |reason| format!(": {reason}"));
                Self::Denied(denial(
                    "approval_rejected",
                    &format!("a person rejected this payment{why}"),
                    approval,
                    rule,
                ))
            }
            (Some("withdrawn"), _) => Self::Denied(withdrawn(approval, rule)),
            // An equal payment used the approval first.
            (Some("used"), _) => Self::Spent(required()),
            (None | Some("pending"), Some(id)) => Self::Pending {
                approval_id: id.clone(),
                denial: required(),
            },
            (Some(_), _) => Self::Denied(expired(approval, rule)),
            // A daemon opens no approval, so there is nothing to wait for.
            (None, None) => Self::Denied(required()),
        }
    }

    fn of_error(error: PaymentError) -> Self {
        let (problem, approval) = match &error {
            PaymentError::Transport { .. } => return Self::Outage(error),
            PaymentError::Other(_) => return Self::Failed(error),
            PaymentError::Problem { document, approval } => {
                (document.parse().unwrap_or_default(), approval)
            }
        };
        let has_ended = matches!(
            approval.status.as_deref(),
            Some("rejected" | "withdrawn" | "expired")
        );
        // Only a code says that a request is spent, since a status may be a proxy's.
        let heard = match (
            &*problem.root().get("code").text(),
            problem.root().get("status").raw(),
        ) {
            ("approval_required", _) => return Self::of_approval(approval, Value::MISSING),
            (code @ (FROZEN_CODE | HELD_BACK_CODE), _) => {
                let deny_code = problem.root().get("deny_code").as_str();
                let code = deny_code.as_deref().unwrap_or(code);
                let rule = problem.root().get("matched_rule_id");
                return Self::HeldBack(denial(code, DENIED, approval, rule));
            }
            _ if has_ended => return Self::of_approval(approval, Value::MISSING),
            ("protocol.aprp_expired" | "protocol.nonce_replay" | "event_archived", _) => {
                Self::Spent
            }
            (code, "500") if code.starts_with("policy.") => Self::Spent,
            (code, _) if code.starts_with("schema.") => Self::Spent,
            (_, "429" | "502" | "503" | "504") => Self::Outage,
            _ => Self::Failed,
        };
        drop(problem);
        heard(error)
    }
}

fn denial(code: &str, reason: &str, approval: &ApprovalNews, rule: Value) -> PaymentError {
    let denial = Denial {
        code: code.into(),
        reason: reason.into(),
        approval_id: approval.id.clone(),
        rule_id: rule.as_str().map(String::from),
    };
    Error::from(ErrorKind::Denied(denial)).into()
}

fn expired(approval: &ApprovalNews, rule: Value) -> PaymentError {
    denial(
        "approval_expired",
        "its approval ended unused",
        approval,
        rule,
    )
}

fn withdrawn(approval: &ApprovalNews, rule: Value) -> PaymentError {
    denial(
        "approval_withdrawn",
        "its approval was withdrawn",
        approval,
        rule,
    )
}
