//! Paying: deciding a request, sending an allowed one to KeeperHub, and settling one whose outcome is
//! unknown. `docs/payments.md` gives the rules.

mod admit;
mod decide;
mod execute;
pub mod reads;
mod refused_keys;
pub mod settle;
mod submission;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use self::submission::{Arrival, Submission};

use self::execute::Sending;
use self::refused_keys::RefusedKeys;
use self::submission::Malformed;
use super::{Gate, OperationError, OperationResult};
use crate::error::{ErrorCode, Result};
use crate::gate::events::Event;
use crate::gate::journal::Tx;
use crate::gate::payments::{PaymentVerdict, PolicyFault};
use crate::gate::users::Caller;
use crate::host::{Backoff, Broadcast, Deadline, LocalFuture, Millis, either};
use crate::keeperhub::{TriggerFailure, UnfinishedPayment};
use crate::sbo3l::aprp::InvalidShape;
use crate::sbo3l::attempt::ApprovalNews;
use crate::sbo3l::client::Payer;
use crate::sbo3l::wire::PolicyReceipt;

/// The decision on a payment, which may be a denial.
#[derive(Clone)]
pub struct PaymentAnswer {
    pub receipt: PolicyReceipt,
    pub rule_id: Option<String>,
}

/// Why a request got no decision, or why an allowed payment has no execution to show.
pub enum PaymentRefusal {
    KeyRefused,
    Auditor,
    NotCallersAgent,
    /// An earlier allow is asked for again during a freeze.
    Frozen,
    /// An earlier allow is asked for again, and the policy has come to deny the payment.
    HeldBack {
        denial: Box<PaymentVerdict>,
        payer: Payer,
    },
    Malformed(InvalidShape),
    Expired {
        expiry: String,
        late_seconds: Millis,
        now: Millis,
    },
    NonceReplay {
        agent_id: String,
        nonce: String,
    },
    /// The request may have been paid, and its nonce have left the state.
    NonceForgotten {
        expiry: String,
    },
    KeyConflict,
    KeyInFlight,
    KeyRefusedRecently,
    /// A rollover has dropped the answer that this request repeats.
    Archived,
    /// People have been asked about an equal payment, whose approval this one will use.
    EqualAsked,
    EqualRejected,
    EqualUnfinished(Box<UnfinishedPayment>),
    Policy(PolicyFault),
    Trigger {
        request_hash: String,
        failure: TriggerFailure,
        /// Whether the store is known to hold the payment as unfinished.
        holds_equal_payments: bool,
    },
    CallerGone,
}

pub type Paid = Result<PaymentAnswer, PaymentRefusal>;

/// Returns a future that ends when the caller hangs up, if the connection can tell.
pub type WhenGone<'a> = &'a dyn Fn() -> Option<LocalFuture<'static, ()>>;

/// The result of one turn's work on a payment request.
#[allow(
    clippy::large_enum_variant,
    reason = "the large variant is the usual one, and is never stored"
)]
enum PaymentProgress {
    Done(Paid),
    /// The request is refused, and so is its idempotency key for a while, as on the SBO3L daemon.
    RefuseKey(PaymentRefusal),
    /// The request waits for the first attempt of an equal payment, which has at most this long left.
    Wait {
        equal: Box<UnfinishedPayment>,
        at_most_ms: Millis,
    },
    Send(Box<Sending>),
}

impl From<PaymentRefusal> for PaymentProgress {
    fn from(problem: PaymentRefusal) -> Self {
        Self::Done(Err(problem))
    }
}

/// What only this process can know about payments. Losing it is safe.
#[derive(Default)]
pub struct LocalPayments {
    /// The hash of each request that a task is working on, once for each task.
    under_way: RefCell<Vec<String>>,
    /// Wakes the payments that wait for an equal one.
    attempt_ended: Broadcast,
    refused_keys: RefusedKeys,
}

impl PaymentAnswer {
    /// Reads the receipt that the event with this seq holds.
    fn at(tx: &Tx, seq: u64, request_hash: &str) -> Result<Self> {
        let event = tx.event(seq)?;
        event.require("entity_id", request_hash)?;
        let (receipt, rule_id) = match event.read()? {
            Event::PaymentDecided(it) => (Some(it.receipt), it.matched_rule_id),
            Event::PaymentExecuted(it) => (Some(it.receipt), it.matched_rule_id),
            Event::PaymentSettled(it) => (it.receipt, it.matched_rule_id),
            _ => (None, None),
        };
        Ok(Self {
            receipt: receipt.ok_or_else(|| event.unexpected())?,
            rule_id,
        })
    }
}

/// Marks the caller as gone when it is dropped. A caller in this process gives up by dropping its
/// future.
struct GoneOnDrop(Rc<Submission>);

impl Drop for GoneOnDrop {
    fn drop(&mut self) {
        self.0.is_caller_gone.set(true);
    }
}

impl Gate {
    /// Decides a payment, and sends it if the gate is to do so. A refusal is returned as a value,
    /// and only the gate's own faults are errors.
    pub(in crate::gate) async fn pay(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        arrival: Arrival,
        when_gone: WhenGone<'_>,
    ) -> Result<(Paid, ApprovalNews)> {
        let submission = match arrival {
            Ok(submission) => Rc::new(submission),
            Err(malformed) => {
                return Ok((
                    Err(self.refuse_malformed(caller, malformed).await?),
                    Default::default(),
                ));
            }
        };
        let paid = match self.executor() {
            Some(_) => {
                self.see_through_in_a_task(caller, &submission, when_gone)
                    .await?
            }
            None => self.see_through(caller, &submission).await?,
        };
        Ok((paid, submission.approval.take()))
    }

    async fn refuse_malformed(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        malformed: Malformed,
    ) -> Result<PaymentRefusal> {
        let Malformed {
            agent_id,
            key_sha256,
            invalid,
        } = malformed;
        let key = key_sha256.clone();
        let earlier = self.write(caller, move |gate, tx| {
            Ok(gate.problem_before_form(tx, agent_id.as_deref(), key.as_deref())?)
        });
        if let Some(problem) = with_problems(earlier.await)?.unwrap_or_else(Some) {
            return Ok(problem);
        }
        self.refuse_key(key_sha256.as_deref())?;
        Ok(PaymentRefusal::Malformed(invalid))
    }

    fn refuse_key(&self, key_sha256: Option<&str>) -> Result<()> {
        if let Some(key) = key_sha256 {
            self.payments.refused_keys.add(key, self.journal.now()?);
        }
        Ok(())
    }

    /// The work goes on if the caller stops waiting, so that what KeeperHub answers is recorded.
    async fn see_through_in_a_task(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        submission: &Rc<Submission>,
        when_gone: WhenGone<'_>,
    ) -> Result<Paid> {
        let gone_on_drop = GoneOnDrop(submission.clone());
        let when_gone = when_gone();
        let (wake_first, woken_first) = self.host.oneshot();
        let (wake, woken) = self.host.oneshot();
        let outcome = Rc::new(Cell::new(None));
        submission
            .is_duplicate
            .set(self.payments.under_way.borrow().contains(&submission.hash));
        self.payments
            .under_way
            .borrow_mut()
            .push(submission.hash.clone());
        self.host.spawn(Box::pin({
            let gate = self.clone();
            let caller = caller.clone();
            let submission = submission.clone();
            let outcome = outcome.clone();
            async move {
                outcome.set(Some(gate.see_through(&caller, &submission).await));
                let hash = &submission.hash;
                gate.payments
                    .under_way
                    .borrow_mut()
                    .extract_if(.., |other| other == hash)
                    .next();
                wake_first();
                wake();
            }
        }));
        either(Some(woken_first), when_gone).await;
        drop(gone_on_drop);
        woken.await;
        outcome
            .take()
            .unwrap_or(Ok(Err(PaymentRefusal::CallerGone)))
    }

    async fn see_through(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        submission: &Rc<Submission>,
    ) -> Result<Paid> {
        let mut pauses = Backoff::new(10, 250);
        // Counting the pauses ends a wait even if the gate's clock stands still or is set back.
        let mut awaited_hash = String::new();
        let mut wait_left_ms = 0;
        loop {
            let shared = submission.clone();
            let turn = self.write(caller, move |gate, tx| Ok(gate.admit_payment(tx, &shared)?));
            match with_problems(turn.await)?.unwrap_or_else(PaymentProgress::from) {
                PaymentProgress::Done(paid) => return Ok(paid),
                PaymentProgress::RefuseKey(problem) => {
                    self.refuse_key(submission.key_sha256.as_deref())?;
                    return Ok(Err(problem));
                }
                PaymentProgress::Wait { equal, at_most_ms } => {
                    if equal.request_hash != awaited_hash {
                        awaited_hash.clone_from(&equal.request_hash);
                        wait_left_ms = at_most_ms;
                    } else if wait_left_ms <= 0 {
                        return Ok(Err(PaymentRefusal::EqualUnfinished(equal)));
                    }
                    // Nothing signals the end of another gate's attempt, so the state is read again
                    // after a pause.
                    let host = &*self.host;
                    let pause_ms = pauses.pause_ms();
                    let attempt_ended = self.payments.attempt_ended.next(host);
                    if Deadline::new(host, Some(pause_ms), None)
                        .limit(host, attempt_ended)
                        .await
                        .is_err()
                    {
                        wait_left_ms -= Millis::from(pause_ms);
                    }
                    self.require_not_closed()?;
                }
                PaymentProgress::Send(sending) => {
                    if let Some(paid) = self.execute_payment(caller, submission, *sending).await {
                        return Ok(paid);
                    }
                }
            }
        }
    }
}

/// Separates the failures that a payer is told of from the gate's own faults.
fn with_problems<T>(outcome: OperationResult<T>) -> Result<Result<T, PaymentRefusal>> {
    match outcome.map_err(|error| *error) {
        Ok(value) => Ok(Ok(value)),
        Err(OperationError::KeyRefused) => Ok(Err(PaymentRefusal::KeyRefused)),
        Err(OperationError::AuditorOnlyReads) => Ok(Err(PaymentRefusal::Auditor)),
        Err(OperationError::Fault(fault)) if fault.code() == Some(ErrorCode::EventArchived) => {
            Ok(Err(PaymentRefusal::Archived))
        }
        Err(error) => Err(Box::new(error).into_fault()),
    }
}
