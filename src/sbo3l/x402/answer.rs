//! What one submission tells an x402 payment.

use crate::error::{Denial, Error, ErrorCode, Result};
use crate::json::{Document, Json};
use crate::limits::BUNDLE_DEPTH;
use crate::sbo3l::client::{Decided, PaymentError};
use crate::sbo3l::receipt::{compare_answer, decision_of};
use crate::sbo3l::wire::Decision;

const REJECTED: (&str, &str) = ("approval_rejected", "a person rejected this payment");

pub enum Answer {
    Allowed,
    /// By the policy, a budget or a freeze.
    Denied(Denial),
    Pending(Denial),
    Rejected(Denial),
    /// It needs a person, and this request will never get one's approval.
    Ended(Denial),
    /// This request will never be decided, or not again.
    Spent(PaymentError),
    /// The request may have been decided all the same.
    None {
        error: PaymentError,
        may_pass: bool,
    },
}

fn denial((code, reason): (&str, &str), approval_id: Option<String>) -> Denial {
    Denial { code: code.into(), reason: reason.into(), approval_id, rule_id: None }
}

/// For when the gate no longer says how it ended.
pub fn ended_approval(approval_id: Option<String>) -> Denial {
    denial(("approval_expired", "its approval can no longer be used"), approval_id)
}

impl Answer {
    /// Fails for a decision that must not be acted on.
    pub fn of(submitted: Result<Decided, PaymentError>) -> Result<Self> {
        Ok(match submitted {
            Ok(decided) => Self::of_decision(decided)?,
            Err(PaymentError::Problem(problem)) => Self::of_problem(problem),
            Err(error) => Self::None { may_pass: matches!(error, PaymentError::Transport { .. }), error },
        })
    }

    fn of_problem(problem: Json) -> Self {
        let document = problem.parse().unwrap_or_default();
        let (code, status) = (document.root().get("code").text(), document.root().get("status").raw());
        if document.root().get("approval_status").is("rejected") {
            return Self::Rejected(denial(REJECTED, None));
        }
        let is_spent = status == "400"
            || (status == "500" && code.starts_with("policy."))
            || matches!(&*code, "protocol.nonce_replay" | "event_archived");
        let (may_pass, error) =
            (matches!(status, "429" | "502" | "503" | "504"), PaymentError::Problem(problem.clone()));
        if is_spent { Self::Spent(error) } else { Self::None { error, may_pass } }
    }

    fn of_decision(decided: Decided) -> Result<Self> {
        let document = Document::parse(decided.answer, BUNDLE_DEPTH).unwrap_or_default();
        let answer = document.root();
        compare_answer(answer)?;
        let text = |name| answer.get(name).as_str().map(String::from);
        let has_approval = decided.approval_id.is_some();
        let because =
            |words| Denial { rule_id: text("matched_rule_id"), ..denial(words, decided.approval_id) };
        Ok(match decision_of(answer) {
            Some(Decision::Allow) if answer.at("receipt.execution_ref").is_nullish() => Self::Allowed,
            Some(Decision::Allow) => {
                let message = "nothing was signed, because the server's workflow has made this payment; upgrade the gate";
                return Err(Error::new(ErrorCode::ProtocolError, message));
            }
            // A rule that asks a person may have a `deny_code` too, which must not hide that the payment waits.
            Some(Decision::RequiresHuman) => {
                let (kind, words): (fn(Denial) -> Self, _) = match decided.approval_status.as_deref() {
                    Some("rejected") => (Self::Rejected, REJECTED),
                    Some("expired") => (Self::Ended, ("approval_expired", "its approval expired unused")),
                    // The gate repeats its first answer although people have approved, so it cannot use their votes.
                    Some("approved") => (
                        Self::Ended,
                        ("approval_expired", "the approval rule has changed since it was approved"),
                    ),
                    Some("withdrawn") => (Self::Ended, ("approval_withdrawn", "its approval was withdrawn")),
                    _ => (
                        if has_approval { Self::Pending } else { Self::Ended },
                        ("approval_required", "this payment needs a person's approval"),
                    ),
                };
                kind(because(words))
            }
            _ => Self::Denied(because((
                text("deny_code").as_deref().unwrap_or("policy.denied"),
                "the payment policy denies this payment",
            ))),
        })
    }
}
