//! Paying: deciding a request, sending an allowed one to KeeperHub, and settling one whose outcome is
//! unknown. `docs/payments.md` gives the rules.

mod admit;
mod decide;
mod execute;
mod local;
pub mod reads;
pub mod settle;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use local::LocalPayments;

use self::execute::Sending;
use super::{Gate, OperationError};
use crate::crypto::sha256_hex;
use crate::error::{ErrorCode, Result};
use crate::gate::events::{Event, PaymentStep};
use crate::gate::journal::StoredEvent;
use crate::gate::payments::{PolicyFault, Rulebook};
use crate::gate::users::Caller;
use crate::host::{Backoff, Deadline, LocalFuture, Millis, either};
use crate::json::{CanonicalJson, Document, Hazard, Value};
use crate::keeperhub::{TriggerFailure, UnfinishedPayment};
use crate::makerchecker::wire::ApprovalStatus;
use crate::sbo3l::aprp::Mistake;
use crate::sbo3l::client::Payer;
use crate::sbo3l::wire::{Decision, PolicyReceipt};
use crate::sbo3l::x402::Description;

/// A decision. A denial is one too.
#[derive(Clone)]
pub struct PaymentAnswer {
    pub receipt: PolicyReceipt,
    pub rule_id: Option<String>,
    /// The approval that a `requires_human` waits for.
    pub approval_id: Option<String>,
}

/// Why a request got no decision, or why its allow gave no execution.
pub enum PaymentProblem {
    KeyRefused,
    Auditor,
    NotCallersAgent,
    /// An earlier allow is asked for again while the gate is frozen.
    Frozen,
    Malformed(Mistake),
    Expired {
        late_seconds: Millis,
        now: Millis,
    },
    NonceReplay,
    KeyConflict,
    KeyInFlight,
    KeyRefusedRecently,
    /// A rollover has dropped the answer that this request repeats.
    Archived,
    /// This equal payment is unfinished.
    Pending(Box<UnfinishedPayment>),
    Policy(PolicyFault),
    Trigger {
        failure: TriggerFailure,
        /// Whether the store is known to hold the payment as unfinished.
        holds_equal_payments: bool,
    },
    CallerGone,
}

pub type Paid = Result<PaymentAnswer, PaymentProblem>;

/// One payment request, from its arrival to its answer.
pub struct Submission {
    /// As it was sent, so that a mistake is found where the daemon would find it.
    document: Document<'static>,
    canonical: CanonicalJson,
    pub hash: String,
    pub agent: String,
    pub nonce: String,
    key_sha256: Option<String>,
    payer: Payer,
    /// What an x402 payment buys, which only approvers are shown.
    purchase: Option<Description>,
    /// Of the approval that an earlier submission of this request asked for.
    pub approval_status: Cell<Option<ApprovalStatus>>,
    /// Another call in this process was already working on the same request.
    is_duplicate: Cell<bool>,
    is_caller_gone: Cell<bool>,
    /// An operation cannot read events, so it asks for one and is run again with it.
    loaded_answer: RefCell<Option<(u64, PaymentAnswer)>>,
}

/// What one turn at the state came to.
#[allow(clippy::large_enum_variant, reason = "the large variant is the usual one, and is never stored")]
enum Step {
    Done(Paid),
    /// A problem after which the idempotency key is refused for a while, as on the daemon.
    RefuseKey(PaymentProblem),
    LoadAnswer {
        seq: u64,
    },
    /// For the first attempt of an equal payment, which has at most this long left.
    Wait {
        equal: Box<UnfinishedPayment>,
        at_most_ms: Millis,
    },
    Send(Box<Sending>),
}

impl PaymentAnswer {
    fn of_event(event: &StoredEvent, request_hash: &str) -> Result<Self> {
        event.require("entity_id", request_hash)?;
        let (receipt, rule_id, approval_id) = match event.read()? {
            Event::PaymentDecided(it) => (Some(it.receipt), it.matched_rule_id, it.approval_id),
            Event::PaymentExecuted(it) => (Some(it.receipt), it.matched_rule_id, None),
            Event::PaymentSettled(it) => (it.receipt, it.matched_rule_id, None),
            _ => (None, None, None),
        };
        Ok(Self::new(receipt.ok_or_else(|| event.unexpected())?, rule_id, approval_id))
    }

    fn new(receipt: PolicyReceipt, rule_id: Option<String>, approval_id: Option<String>) -> Self {
        let approval_id = approval_id.filter(|_| receipt.decision == Decision::RequiresHuman);
        Self { receipt, rule_id, approval_id }
    }
}

impl Submission {
    /// Nothing if the request has no canonical form.
    pub fn new(
        document: Document<'static>,
        idempotency_key: Option<&str>,
        payer: Payer,
        purchase: Option<Description>,
    ) -> Option<Rc<Self>> {
        let canonical = CanonicalJson::of(document.root()).ok()?;
        Some(Rc::new(Self {
            hash: sha256_hex(canonical.as_str()),
            key_sha256: idempotency_key.map(sha256_hex),
            agent: document.root().get("agent_id").text().into(),
            nonce: document.root().get("nonce").text().into(),
            payer,
            purchase,
            approval_status: None.into(),
            document,
            canonical,
            is_duplicate: false.into(),
            is_caller_gone: false.into(),
            loaded_answer: None.into(),
        }))
    }

    pub fn request(&self) -> Value<'_> {
        self.document.root()
    }

    pub fn field(&self, name: &str) -> String {
        self.request().get(name).text().into_owned()
    }

    fn is_halted_by(&self, rulebook: &Rulebook) -> bool {
        rulebook.is_halted(self.request(), self.payer)
    }

    fn has_inexact_number(&self) -> bool {
        self.request().first_hazard(&[Hazard::InexactNumber]).is_some()
    }

    fn answer_at(&self, seq: u64) -> Option<PaymentAnswer> {
        self.loaded_answer.borrow().clone().filter(|(loaded, _)| *loaded == seq).map(|(_, answer)| answer)
    }

    /// The fields that every later event of this payment has.
    fn step(&self) -> PaymentStep {
        PaymentStep {
            agent_id: self.agent.clone(),
            nonce: self.nonce.clone(),
            request_hash: self.hash.clone(),
            ..Default::default()
        }
    }
}

/// A caller in this process gives up by dropping its future.
struct GoneOnDrop(Rc<Submission>);

impl Drop for GoneOnDrop {
    fn drop(&mut self) {
        self.0.is_caller_gone.set(true);
    }
}

impl Gate {
    /// `when_gone` ends if the caller hangs up. Only the gate's own faults are errors.
    pub(in crate::gate) async fn pay(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        submission: &Rc<Submission>,
        when_gone: &dyn Fn() -> Option<LocalFuture<'static, ()>>,
    ) -> Result<Paid> {
        let work = Box::pin(self.clone().see_through(caller.clone(), submission.clone()));
        if self.executor().is_none() {
            return work.await;
        }
        // The work is a task of its own, so that its outcome is recorded even if the caller stops waiting.
        let (gone_on_drop, when_gone) = (GoneOnDrop(submission.clone()), when_gone());
        let [(wake_first, woken_first), (wake, woken)] = [self.host.oneshot(), self.host.oneshot()];
        let (gate, hash, outcome) = (self.clone(), submission.hash.clone(), Rc::new(Cell::new(None)));
        submission.is_duplicate.set(self.payments.begin(&hash));
        let slot = outcome.clone();
        self.host.spawn(Box::pin(async move {
            slot.set(Some(work.await));
            gate.payments.end(&hash);
            wake_first();
            wake();
        }));
        either(Some(woken_first), when_gone).await;
        drop(gone_on_drop);
        woken.await;
        outcome.take().unwrap_or(Ok(Err(PaymentProblem::CallerGone)))
    }

    async fn see_through(self: Rc<Self>, caller: Rc<Caller>, submission: Rc<Submission>) -> Result<Paid> {
        let mut pauses = Backoff::new(10, 250);
        // Counting the pauses ends a wait even if the gate's clock stands still or is set back.
        let (mut awaited_hash, mut wait_left_ms) = (String::new(), 0);
        loop {
            let shared = submission.clone();
            let step = self.write(&caller, move |gate, tx| Ok(gate.admit_payment(tx, &shared)?));
            let step = match step.await.map_err(|error| *error) {
                Err(OperationError::KeyRefused) => Step::Done(Err(PaymentProblem::KeyRefused)),
                Err(OperationError::AuditorOnlyReads) => Step::Done(Err(PaymentProblem::Auditor)),
                step => step.map_err(|error| Box::new(error).into_fault())?,
            };
            match step {
                Step::Done(paid) => return Ok(paid),
                Step::RefuseKey(problem) => {
                    let now = self.journal.now()?;
                    submission.key_sha256.iter().for_each(|key| self.payments.refuse_key(key, now));
                    return Ok(Err(problem));
                }
                Step::LoadAnswer { seq } => {
                    let answer = match self.journal.event(seq).await {
                        Err(error) if error.code() == Some(ErrorCode::EventArchived) => {
                            return Ok(Err(PaymentProblem::Archived));
                        }
                        event => PaymentAnswer::of_event(&event?, &submission.hash)?,
                    };
                    submission.loaded_answer.replace(Some((seq, answer)));
                }
                Step::Wait { equal, at_most_ms } => {
                    if equal.request_hash != awaited_hash {
                        (awaited_hash, wait_left_ms) = (equal.request_hash.clone(), at_most_ms);
                    } else if wait_left_ms <= 0 {
                        return Ok(Err(PaymentProblem::Pending(equal)));
                    }
                    // Another gate's attempt ends without a word, so the state is read again after a pause.
                    let (host, pause_ms) = (&*self.host, pauses.pause_ms());
                    let attempt_ended = self.payments.attempt_ended.next(host);
                    if Deadline::new(host, Some(pause_ms), None).limit(host, attempt_ended).await.is_err() {
                        wait_left_ms -= Millis::from(pause_ms);
                    }
                    self.require_not_closed()?;
                }
                Step::Send(sending) => {
                    if let Some(paid) = self.execute_payment(&caller, &submission, *sending).await {
                        return Ok(paid);
                    }
                }
            }
        }
    }
}
