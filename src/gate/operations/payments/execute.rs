//! Sending an allowed payment to KeeperHub, and committing what came of it. Every attempt is announced
//! by an event before it is made.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Paid, PaymentAnswer, PaymentProgress, PaymentRefusal, Submission};
use crate::calendar::Timestamp;
use crate::error::{Error, Result};
use crate::gate::action::{Claimant, Effect, Facts, Input, Phase, Reply, Sent, step};
use crate::gate::events::{Event, PaymentExecuted, PaymentStep};
use crate::gate::journal::Tx;
use crate::gate::operations::{Gate, OperationError};
use crate::gate::rows::unreadable_state;
use crate::gate::state::payments::PaymentRow;
use crate::gate::users::Caller;
use crate::host::{LocalFuture, Millis};
use crate::json::{name_of, to_json};
use crate::keeperhub::{
    Executor, FailedAttempt, KeeperHubReason, PaymentOwner, TriggerFailure, UnfinishedPayment,
};
use crate::sbo3l::wire::PolicyReceipt;

/// A payment whose next attempt is announced on the chain.
pub struct Sending {
    pub allow: PaymentAnswer,
    pub payment: UnfinishedPayment,
    /// The executor as it was when the attempt was announced, whatever is reloaded meanwhile.
    pub executor: Rc<Executor>,
    pub is_resumed: bool,
}

impl Sending {
    /// Returns the first attempt of a payment whose allow has just been added.
    pub(super) fn first(tx: &Tx, allow: PaymentAnswer, executor: Rc<Executor>) -> Result<Self> {
        let payment = sent_payment(tx, &allow.receipt.request_hash)?
            .unfinished()
            .cloned()
            .ok_or_else(not_sent)?;
        Ok(Self {
            allow,
            payment,
            executor,
            is_resumed: false,
        })
    }
}

fn not_sent() -> Error {
    unreadable_state("lacks a payment that was sent")
}

fn sent_payment(tx: &Tx, request_hash: &str) -> Result<Rc<PaymentRow>> {
    tx.state.sent_payment(request_hash)?.ok_or_else(not_sent)
}

fn outcome_unknown(
    submission: &Submission,
    last_attempt: FailedAttempt,
    holds_equal_payments: bool,
) -> Paid {
    let failure = TriggerFailure {
        is_outcome_unknown: true,
        last_attempt,
    };
    Err(PaymentRefusal::Trigger {
        request_hash: submission.hash.clone(),
        failure,
        holds_equal_payments,
    })
}

fn step_after(submission: &Submission, failed: &FailedAttempt) -> PaymentStep {
    PaymentStep {
        reason: Some(name_of(&failed.reason)),
        detail: Some(failed.detail.clone()),
        ..submission.step()
    }
}

/// Returns the decision's receipt, signed again with the execution's reference.
pub(super) fn executed_receipt(
    tx: &Tx,
    allow: &PaymentAnswer,
    reference: &str,
) -> Result<PolicyReceipt> {
    Ok(PolicyReceipt {
        execution_ref: Some(reference.into()),
        ..allow.receipt.clone()
    }
    .sign(&*tx.signing_key()?))
}

impl Gate {
    /// Returns the executor if this gate may send the payment at `now`, or else the reason why not.
    fn check_resend(
        &self,
        payment: &mut UnfinishedPayment,
        now: Millis,
    ) -> Result<Rc<Executor>, FailedAttempt> {
        payment.note_time(now);
        let no_webhook = || {
            FailedAttempt::not_sent(
                KeeperHubReason::WebhookChanged,
                "this gate has no keeperhub option",
            )
        };
        let executor = self.executor().ok_or_else(no_webhook)?;
        executor.check_send(payment, now).map(|()| executor)
    }

    /// Answers a repeated request for a payment whose outcome is unknown.
    pub(super) fn resume_payment(
        &self,
        tx: &mut Tx,
        submission: &Submission,
        row: &PaymentRow,
        is_stopped: bool,
    ) -> Result<PaymentProgress> {
        let mut payment = row.unfinished().cloned().ok_or_else(not_sent)?;
        let was_closed = payment.is_window_closed();
        // Other events show how far the clock had got, should it have been set back since.
        if let Some(latest) = tx.state.latest_time_after(row.decided_seq)? {
            payment.note_time(latest);
        }
        let mut sendable = self.check_resend(&mut payment, tx.now);
        if tx.state.registry.last_restore.came_after(row.decided_seq) {
            sendable = Err(FailedAttempt::not_sent(
                KeeperHubReason::ReceiptTooOld,
                "the gate's database was restored from a backup, and may lack what became of it",
            ));
        }
        if is_stopped {
            let detail = match tx.state.freeze()? {
                Some(_) => "the gate is frozen",
                None => {
                    "the policy halts this agent's payments, denies this payee, or has a rule against this payment"
                }
            };
            sendable = sendable.and(Err(FailedAttempt::not_sent(
                KeeperHubReason::Frozen,
                detail,
            )));
        }
        let executor = match sendable {
            Ok(executor) => executor,
            Err(held_back) => {
                if payment.is_window_closed() && !was_closed {
                    tx.add(
                        &submission.hash,
                        Event::PaymentResendExpired(submission.step()),
                    )?;
                }
                let holds_equal_payments = row.in_flight_until(tx.now).is_none();
                return Ok(PaymentProgress::Done(outcome_unknown(
                    submission,
                    held_back,
                    holds_equal_payments,
                )));
            }
        };
        let allow = PaymentAnswer::at(tx, row.decided_seq, &submission.hash)?;
        let resumed = PaymentStep {
            attempt_ends_at: Some(Timestamp(tx.now + executor.attempt_ms())),
            idempotency_key_sha256: submission.key_sha256.clone(),
            ..submission.step()
        };
        tx.add(&submission.hash, Event::PaymentResumed(resumed))?;
        Ok(PaymentProgress::Send(Box::new(Sending {
            allow,
            payment,
            executor,
            is_resumed: true,
        })))
    }

    /// A retry within one call is a repeat like any other, and must pass the same stops.
    fn may_retry(&self, tx: &Tx, submission: &Submission) -> Result<bool> {
        let facts = Facts {
            is_stopped: self.payment_stop(tx, submission)?.is_some(),
            ..Facts::default()
        };
        let (_, reply) = step(
            &*sent_payment(tx, &submission.hash)?,
            Input::Claim(Claimant::Holder),
            &facts,
        );
        Ok(reply == Reply::Run)
    }

    /// Returns `None` if the payment was finished elsewhere and its receipt waits to be collected.
    pub(super) async fn execute_payment(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        submission: &Rc<Submission>,
        Sending {
            allow,
            payment,
            executor,
            is_resumed,
        }: Sending,
    ) -> Option<Paid> {
        let sender = PaymentSender {
            gate: self,
            caller,
            submission,
            payment: payment.into(),
        };
        let receipt = to_json(&allow.receipt);
        let receipt = receipt.parse().unwrap_or_default();
        let triggered = executor
            .trigger(
                submission.canonical.parse().root(),
                receipt.root(),
                is_resumed,
                &sender,
            )
            .await;
        let shared = submission.clone();
        // Money may have moved, so the outcome is recorded even if the key has been revoked meanwhile.
        let concluded = self
            .write(&caller.unchecked(), move |_, tx| {
                Ok(conclude(tx, &shared, &allow, &triggered)?)
            })
            .await;
        self.payments.attempt_ended.notify();
        concluded
            .map_err(OperationError::into_fault)
            .unwrap_or_else(|fault| {
                self.host
                    .warn(&format!("a payment's outcome was not recorded: {fault}"));
                Some(outcome_unknown(
                    submission,
                    FailedAttempt::no_answer("the gate could not record KeeperHub's answer"),
                    false,
                ))
            })
    }
}

/// Records what came of an attempt. Another gate may have resumed the payment meanwhile, or an
/// administrator may have settled it. Returns `None` if its receipt waits to be collected.
fn conclude(
    tx: &mut Tx,
    submission: &Submission,
    allow: &PaymentAnswer,
    triggered: &Result<String, TriggerFailure>,
) -> Result<Option<Paid>> {
    let payment = sent_payment(tx, &submission.hash)?;
    let sent = match triggered {
        Ok(_) => Sent::Executed,
        Err(failure) if failure.is_outcome_unknown => Sent::Unknown,
        Err(_) => Sent::Refused,
    };
    let (effects, _) = step(&payment, Input::Report(sent), &Facts::default());
    let (event, paid) = match (effects, triggered) {
        ([Effect::Executed], Ok(reference)) => {
            let receipt = executed_receipt(tx, allow, reference)?;
            let PaymentStep {
                agent_id,
                nonce,
                request_hash,
                ..
            } = submission.step();
            let executed = PaymentExecuted {
                agent_id,
                answered: Some(!submission.is_caller_gone.get()),
                idempotency_key_sha256: submission.key_sha256.clone(),
                matched_rule_id: allow.rule_id.clone(),
                nonce,
                receipt: receipt.clone(),
                request_hash,
            };
            (
                Event::PaymentExecuted(executed),
                Ok(PaymentAnswer {
                    receipt,
                    ..allow.clone()
                }),
            )
        }
        ([Effect::Refused], Err(failure)) => (
            Event::PaymentRefused(step_after(submission, &failure.last_attempt)),
            Err(PaymentRefusal::Trigger {
                request_hash: submission.hash.clone(),
                failure: failure.clone(),
                holds_equal_payments: false,
            }),
        ),
        ([Effect::LostTrack], Err(TriggerFailure { last_attempt, .. })) => (
            Event::PaymentOutcomeUnknown(step_after(submission, last_attempt)),
            outcome_unknown(submission, last_attempt.clone(), true),
        ),
        _ if payment.phase == Phase::Uncollected => return Ok(None),
        (_, Err(failure)) if payment.phase != Phase::Done => {
            return Ok(Some(outcome_unknown(
                submission,
                failure.last_attempt.clone(),
                false,
            )));
        }
        // One execution is answered with only one allow. A caller who shares the answered key gets
        // that allow by asking again.
        _ => {
            let key = submission
                .key_sha256
                .as_ref()
                .map_or(Ok(None), |key| tx.state.payment_key(key))?;
            let is_answered = key.is_some_and(|key| key.answer_seq.is_some());
            return Ok(Some(Err(if is_answered {
                PaymentRefusal::KeyInFlight
            } else {
                submission.nonce_replay()
            })));
        }
    };
    tx.add(&submission.hash, event)?;
    Ok(Some(paid))
}

/// Lets the executor ask the gate whether it may send, on behalf of one call.
struct PaymentSender<'a> {
    gate: &'a Rc<Gate>,
    caller: &'a Rc<Caller>,
    submission: &'a Rc<Submission>,
    payment: RefCell<UnfinishedPayment>,
}

impl PaymentOwner for PaymentSender<'_> {
    fn check_send(&self) -> Result<(), FailedAttempt> {
        let no_clock =
            |_| FailedAttempt::not_sent(KeeperHubReason::NoAnswer, "the gate's now option failed");
        let now = self.gate.journal.now().map_err(no_clock)?;
        self.gate
            .check_resend(&mut self.payment.borrow_mut(), now)
            .map(drop)
    }

    /// Besides the stops, a resend is held back if the caller's key is no longer valid or the store
    /// cannot be read.
    fn is_stopped(&self) -> LocalFuture<'_, bool> {
        let submission = self.submission.clone();
        let is_stopped = self.gate.read(self.caller, move |gate, tx| {
            Ok(!gate.may_retry(tx, &submission)?)
        });
        Box::pin(async { is_stopped.await.unwrap_or(true) })
    }

    fn allow_retry<'a>(
        &'a self,
        failed: &'a FailedAttempt,
        within_ms: Millis,
    ) -> LocalFuture<'a, bool> {
        let submission = self.submission.clone();
        let after = step_after(&submission, failed);
        let announced = self.gate.write(self.caller, move |gate, tx| {
            let may_retry = gate.may_retry(tx, &submission)?;
            if may_retry {
                let retried = PaymentStep {
                    attempt_ends_at: Some(Timestamp(tx.now + within_ms)),
                    ..after.clone()
                };
                tx.add(&submission.hash, Event::PaymentRetried(retried))?;
            }
            Ok(may_retry)
        });
        Box::pin(async move {
            let is_announced = matches!(announced.await, Ok(true));
            self.gate.payments.attempt_ended.notify();
            is_announced
        })
    }
}
