//! What one submission tells an x402 payment.

use crate::error::{Denial, Error, ErrorCode, ErrorKind, Result};
use crate::json::{Document, Value};
use crate::limits::BUNDLE_DEPTH;
use crate::sbo3l::client::{Decided, PaymentError};
use crate::sbo3l::receipt::{compare_answer, decision_of};
use crate::sbo3l::wire::Decision;

pub const NEEDS_APPROVAL: &str = "this payment needs a person's approval";

/// Why a submission gave no allow.
#[derive(Clone, Copy)]
pub enum Setback {
    /// By the policy, a budget or a freeze.
    Denied,
    Pending,
    Rejected,
    /// It needs a person, and this request will never get one's approval.
    Ended,
    /// This request will never be decided, or not again.
    Spent,
    /// There is no answer, and the next try may well get one. The request may have been decided.
    Outage,
    /// The same, where waiting is unlikely to help.
    Failed,
}

pub struct Refusal {
    pub setback: Setback,
    pub error: PaymentError,
}

fn denial(code: &str, reason: &str, approval_id: Option<&str>, rule: Value) -> PaymentError {
    let (approval_id, rule_id) = (approval_id.map(String::from), rule.as_str().map(String::from));
    Error::from(ErrorKind::Denied(Denial { code: code.into(), reason: reason.into(), approval_id, rule_id }))
        .into()
}

/// For a request that needs a person. `status` is that of its approval.
pub fn about_approval(status: &str, approval_id: Option<&str>, rule: Value) -> Refusal {
    let (setback, code, reason) = match status {
        "rejected" => (Setback::Rejected, "approval_rejected", "a person rejected this payment"),
        "withdrawn" => (Setback::Ended, "approval_withdrawn", "its approval was withdrawn"),
        "expired" => (Setback::Ended, "approval_expired", "its approval expired unused"),
        // The gate repeats its first answer although people have approved, so it cannot use their votes.
        "approved" => {
            (Setback::Ended, "approval_expired", "the approval rule has changed since it was approved")
        }
        _ if approval_id.is_some() => (Setback::Pending, "approval_required", NEEDS_APPROVAL),
        _ => (Setback::Ended, "approval_required", NEEDS_APPROVAL),
    };
    Refusal { setback, error: denial(code, reason, approval_id, rule) }
}

/// Nothing for an allow that may be signed. Fails for a decision that must not be acted on.
pub fn refusal_in(decided: &Decided, approval_id: Option<&str>) -> Result<Option<Refusal>> {
    let document = Document::parse(decided.answer.as_str(), BUNDLE_DEPTH).unwrap_or_default();
    let (answer, rule) = (document.root(), document.root().get("matched_rule_id"));
    compare_answer(answer)?;
    Ok(Some(match decision_of(answer) {
        Some(Decision::Allow) if answer.at("receipt.execution_ref").is_nullish() => return Ok(None),
        Some(Decision::Allow) => {
            let message =
                "nothing was signed, because the server's workflow has made this payment; upgrade the gate";
            return Err(Error::new(ErrorCode::ProtocolError, message));
        }
        // A rule that asks a person may have a `deny_code` too, which must not hide that the payment waits.
        Some(Decision::RequiresHuman) => {
            about_approval(decided.approval.status.as_deref().unwrap_or(""), approval_id, rule)
        }
        _ => {
            let code = answer.get("deny_code").as_str().unwrap_or("policy.denied".into());
            let error = denial(&code, "the payment policy denies this payment", None, rule);
            Refusal { setback: Setback::Denied, error }
        }
    }))
}

pub fn refusal_for(error: PaymentError, approval_id: Option<&str>) -> Refusal {
    let setback = match &error {
        PaymentError::Transport { .. } => Setback::Outage,
        PaymentError::Other(_) => Setback::Failed,
        PaymentError::Problem { document: problem, .. } => {
            let document = problem.parse().unwrap_or_default();
            let field = |name| document.root().get(name);
            if let status @ ("rejected" | "withdrawn") = &*field("approval_status").text() {
                return about_approval(status, approval_id, Value::MISSING);
            }
            // Only a code says that a request is spent, since a status may be a proxy's.
            match (&*field("code").text(), field("status").raw()) {
                ("protocol.aprp_expired" | "protocol.nonce_replay" | "event_archived", _) => Setback::Spent,
                (code, "500") if code.starts_with("policy.") => Setback::Spent,
                (code, _) if code.starts_with("schema.") => Setback::Spent,
                (_, "429" | "502" | "503" | "504") => Setback::Outage,
                _ => Setback::Failed,
            }
        }
    };
    Refusal { setback, error }
}
