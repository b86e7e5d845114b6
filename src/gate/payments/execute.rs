//! Posting an allowed payment to KeeperHub, and committing what came of it.

use std::cell::Cell;
use std::rc::Rc;

use super::decide::{answer, stored_answer};
use super::problem;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::gate::event::EventType;
use crate::gate::journal::Tx;
use crate::gate::users::Caller;
use crate::host::{LocalFuture, Millis};
use crate::http::Response;
use crate::json::{Json, ObjectWriter, to_json};
use crate::keeperhub::{
    FailedAttempt, HeldBy, KeeperHubReason, PaymentOwner, RESEND_WINDOW_MS, TriggerFailure,
};
use crate::makerchecker::wire::PaymentOutcome;
use crate::sbo3l::wire::PolicyReceipt;

/// A payment whose decision is committed.
pub struct Trigger {
    pub request: Json,
    pub nonce: String,
    pub receipt: PolicyReceipt,
    pub rule_id: Option<String>,
    pub is_resumed: bool,
}

fn failed(failure: &TriggerFailure) -> Error {
    let title =
        if failure.is_outcome_unknown { "Payment outcome unknown" } else { "KeeperHub refused the payment" };
    problem(failure.status(), failure.code(), title, &failure.advice(HeldBy::Gate, "REQUEST_HASH"))
}

fn unknown(last_attempt: FailedAttempt) -> TriggerFailure {
    TriggerFailure { is_outcome_unknown: true, last_attempt }
}

fn unrecorded() -> Error {
    failed(&unknown(FailedAttempt::no_answer("the gate could not record KeeperHub's answer")))
}

impl PaymentOwner for (&Gate, &Trigger) {
    fn check_send(&self) -> Result<(), FailedAttempt> {
        let issued_at = crate::calendar::parse_rfc3339(&self.1.receipt.issued_at).unwrap_or(0);
        let is_in_time = self.0.now().is_ok_and(|now| now - issued_at <= RESEND_WINDOW_MS);
        if is_in_time { Ok(()) } else { Err(FailedAttempt::too_late()) }
    }

    fn allow_retry<'a>(&'a self, _: &'a FailedAttempt, _: Millis) -> LocalFuture<'a, bool> {
        self.0.desk.first_attempts.remove(&self.1.nonce);
        Box::pin(std::future::ready(true))
    }
}

/// The work is a task of its own, so that its outcome is recorded even if the caller stops waiting.
pub async fn run(gate: Rc<Gate>, caller: Rc<Caller>, trigger: Trigger) -> Result<Response> {
    let (host, outcome) = (gate.host.clone(), Rc::new(Cell::new(None)));
    let (now, longest_ms) =
        (host.now(), gate.desk.executor.as_ref().map_or(0, |executor| 12 * executor.attempt_ms()));
    gate.desk.in_flight.add(&trigger.nonce, now, now + longest_ms);
    gate.desk.first_attempts.add(&trigger.nonce, now, now + longest_ms);
    let ((finish, finished), slot) = (host.oneshot(), outcome.clone());
    host.spawn(Box::pin(async move {
        let posted = trigger.post(&gate).await;
        gate.desk.in_flight.remove(&trigger.nonce);
        gate.desk.first_attempts.remove(&trigger.nonce);
        let concluded = gate.write(&caller, |tx| trigger.conclude(tx, &posted));
        slot.set(
            concluded
                .inspect_err(|fault| {
                    gate.host.warn(&format!("a payment's outcome was not recorded: {fault}"))
                })
                .ok(),
        );
        finish();
    }));
    finished.await;
    outcome.take().unwrap_or_else(|| Err(unrecorded()))
}

impl Trigger {
    async fn post(&self, gate: &Gate) -> Result<String, TriggerFailure> {
        let not_sent = |reason, why: &str| unknown(FailedAttempt::not_sent(reason, why));
        if gate.config.payments.is_halted(&self.receipt.agent_id) {
            return Err(not_sent(KeeperHubReason::Frozen, "the policy now halts this agent's payments"));
        }
        let receipt = to_json(&self.receipt);
        match (&gate.desk.executor, self.request.parse(), receipt.parse(), gate.now()) {
            (Some(executor), Ok(request), Ok(receipt), Ok(_)) => {
                executor.trigger(request.root(), receipt.root(), self.is_resumed, &(gate, self)).await
            }
            _ => Err(not_sent(KeeperHubReason::NoAnswer, "the gate has no working keeperhub or now option")),
        }
    }

    /// The inner result is the answer, to be given once the event is committed.
    fn conclude(&self, tx: &mut Tx, posted: &Result<String, TriggerFailure>) -> Result<Result<Response>> {
        let payment = tx.state.payments.by_nonce.get(&self.nonce).ok_or_else(unrecorded)?;
        // Another gate on the same store may have resumed it meanwhile.
        if payment.outcome == PaymentOutcome::Executed {
            return Ok(stored_answer(tx.journal.event(payment.answer_seq)?.facts()));
        }
        let mut payload = ObjectWriter::default();
        payload
            .put("agentId", &payment.agent)
            .put("nonce", &self.nonce)
            .put("requestHash", &payment.request_hash);
        let (kind, reply) = match posted {
            Ok(reference) => {
                let receipt =
                    PolicyReceipt { execution_ref: Some(reference.clone()), ..self.receipt.clone() }
                        .sign(tx.journal.key()?);
                payload.put("receipt", &receipt).put("matchedRuleId", &self.rule_id);
                (EventType::PaymentExecuted, Ok(answer(receipt, self.rule_id.clone(), None)))
            }
            Err(failure @ TriggerFailure { is_outcome_unknown, last_attempt: setback }) => {
                payload.put("reason", &setback.reason).put("detail", &setback.detail);
                match !is_outcome_unknown && !payment.in_doubt {
                    true => (EventType::PaymentRefused, Err(failed(failure))),
                    false => (EventType::PaymentOutcomeUnknown, Err(failed(&unknown(setback.clone())))),
                }
            }
        };
        tx.change(kind, &payment.request_hash, payload.finish())?;
        Ok(reply)
    }
}
