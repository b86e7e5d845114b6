//! Why a payment got no decision, in the daemon's words where it has some.

use crate::calendar::iso;
use crate::gate::operations::payments::PaymentRefusal;
use crate::gate::payments::{PaymentVerdict, PolicyFault};
use crate::gate::users::Caller;
use crate::json::{Json, ObjectWriter, to_json};
use crate::keeperhub::{HeldBy, PAYMENT_PENDING};
use crate::sbo3l::attempt::{ApprovalNews, FROZEN_CODE, HELD_BACK_CODE};
use crate::sbo3l::client::Payer;
use crate::sbo3l::wire::ProblemDetail;

/// A problem document, with its status.
pub struct Problem {
    pub status: u16,
    pub document: Json,
}

impl Problem {
    /// Adds a member. The official Python SDK loses the code of a document that has extra members,
    /// so few problems have any.
    fn with(self, name: &str, value: Json) -> Self {
        let mut document = ObjectWriter::default();
        document
            .copy(self.document.parse().unwrap_or_default().root(), &|_, _| {
                true
            })
            .put(name, &value);
        Self {
            document: document.finish(),
            ..self
        }
    }
}

pub fn problem(status: u16, code: &str, title: &str, detail: &str) -> Problem {
    Problem {
        status,
        document: to_json(&ProblemDetail::new(status, code, title, detail)),
    }
}

pub fn invalid_token() -> Problem {
    problem(
        401,
        "auth.invalid_token",
        "Invalid authorization token",
        "bearer or JWT validation failed",
    )
}

/// A model reads only the detail, so the detail repeats what the headers say of the rejection.
fn rejection(approval: &ApprovalNews) -> String {
    let mut words = String::from("A person rejected this payment, so do not ask for it again.");
    if let Some(reason) = &approval.reason {
        words.extend([" The approver's reason: ", to_json(reason).as_str()]);
    }
    words
}

/// The problem's code tells a client to keep its request, so it cannot be the denial's own code,
/// which a rule may choose freely.
fn held_back(denial: &PaymentVerdict, payer: Payer) -> Problem {
    let deny_code = denial.deny_code.as_deref().unwrap_or("policy.denied");
    let detail = format!(
        "this request was allowed earlier, and that allow is held back while the policy denies the payment as {deny_code}"
    );
    let held_back = problem(409, HELD_BACK_CODE, "Allow held back", &detail);
    match payer {
        Payer::Workflow => held_back,
        Payer::Caller => held_back
            .with("deny_code", to_json(deny_code))
            .with("matched_rule_id", to_json(&denial.rule_id)),
    }
}

pub fn describe(
    refused: PaymentRefusal,
    approval: &ApprovalNews,
    caller: &Caller,
    key: &str,
) -> Problem {
    use PaymentRefusal::*;
    let about_key =
        |code, title, detail: &str| problem(409, code, title, &format!("key={key} {detail}"));
    let mismatch = |title, detail| problem(401, "auth.agent_id_mismatch", title, detail);
    match refused {
        NotCallersAgent if caller.is_jwt => mismatch(
            "JWT subject does not match APRP agent_id",
            "the JWT `sub` claim must equal the APRP `agent_id`",
        ),
        NotCallersAgent => mismatch(
            "Key does not match APRP agent_id",
            "this key may not act as the APRP `agent_id`",
        ),
        KeyRefused => invalid_token(),
        Auditor => problem(403, "auth.forbidden", "Forbidden", "an auditor only reads"),
        HeldBack { denial, payer } => held_back(&denial, payer),
        Frozen => problem(
            409,
            FROZEN_CODE,
            "Gate frozen",
            "this request was allowed earlier, and that allow is held back while the gate is frozen",
        ),
        Malformed(invalid) => problem(400, invalid.code, invalid.title, &invalid.detail()),
        Expired {
            expiry,
            late_seconds,
            now,
        } => {
            let now = iso(now);
            let detail = format!(
                "request.expiry {expiry} is {late_seconds}s in the past (now={now}, skew tolerance=60s)"
            );
            let detail = match approval.status.as_deref() {
                Some("rejected") => format!("{detail}. {}", rejection(approval)),
                _ => detail,
            };
            problem(400, "protocol.aprp_expired", "APRP expired", &detail)
        }
        NonceForgotten { expiry } => problem(
            409,
            "protocol.nonce_replay",
            "Nonce has already been used",
            &format!(
                "the gate's clock was once past request.expiry {expiry}, and the nonces of that time \
                 are forgotten, so this request may have been paid already"
            ),
        ),
        NonceReplay { agent_id, nonce } => {
            let replay = |detail: &str| {
                problem(
                    409,
                    "protocol.nonce_replay",
                    "Nonce has already been used",
                    detail,
                )
            };
            let detail = format!("agent_id={agent_id}, nonce={nonce} — replay rejected");
            match approval.status.as_deref() {
                Some("rejected") => replay(&format!("{detail}. {}", rejection(approval))),
                Some("withdrawn") => replay(&detail).with("approval_status", to_json("withdrawn")),
                _ => replay(&detail),
            }
        }
        EqualRejected => problem(
            409,
            "approval_rejected",
            "Payment rejected",
            &rejection(approval),
        ),
        EqualAsked => problem(
            409,
            "approval_required",
            "Approval pending",
            "a person has been asked about an equal payment; send this request again once they have answered",
        ),
        KeyConflict => about_key(
            "protocol.idempotency_conflict",
            "Idempotency-Key conflict",
            "was used previously with a different canonical request body",
        ),
        KeyInFlight => about_key(
            "protocol.idempotency_in_flight",
            "Idempotency-Key in flight",
            "is still being processed",
        ),
        KeyRefusedRecently => about_key(
            "protocol.idempotency_in_flight",
            "Idempotency-Key in flight (failed within grace window)",
            "failed in last 60s; retries are blocked during the grace window",
        ),
        Archived => {
            let detail =
                "the answer to this request was pruned, and is in its chain's archived bundle";
            let archived = problem(410, "event_archived", "Answer archived", detail);
            approval.status.iter().fold(archived, |problem, status| {
                problem.with("approval_status", to_json(status))
            })
        }
        EqualUnfinished(equal) => problem(
            409,
            PAYMENT_PENDING,
            "Payment pending",
            &equal.pending_advice(HeldBy::Gate),
        ),
        Policy(fault) => {
            let title = match fault {
                PolicyFault::BrokenRule(_) => "policy engine error",
                PolicyFault::NotADecimal(_) => "budget configuration error",
                PolicyFault::AmountTooLarge(_) => "audit append failed",
            };
            problem(500, fault.code(), title, fault.detail())
        }
        Trigger {
            request_hash,
            failure,
            holds_equal_payments,
        } => {
            let title = if failure.is_outcome_unknown {
                "Payment outcome unknown"
            } else {
                "KeeperHub refused the payment"
            };
            problem(
                failure.status(),
                failure.code(),
                title,
                &failure.advice(HeldBy::Gate, &request_hash),
            )
            .with("request_hash", to_json(&request_hash))
            .with("holds_equal_payments", to_json(&holds_equal_payments))
        }
        CallerGone => problem(
            408,
            "transport.caller_gone",
            "Caller gone",
            "the caller hung up before an answer",
        ),
    }
}
