//! What comes before the policy, in the daemon's order: the idempotency key, the request's form, its
//! nonce, and unfinished payments that it repeats or equals.

use std::rc::Rc;

use super::{PaymentProblem, PaymentStep, Step, Submission};
use crate::calendar::parse_rfc3339;
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::events::Quorum;
use crate::gate::journal::Tx;
use crate::gate::operations::Gate;
use crate::gate::state::approvals::{ApprovalRow, Covered};
use crate::gate::state::executions::{ExecutionRow, Recipient};
use crate::host::Millis;
use crate::keeperhub::EqualPayment;
use crate::makerchecker::wire::{ApprovalStatus, ApprovalSubject, PaymentOutcome};
use crate::sbo3l::aprp::{self, payment_identity};
use crate::sbo3l::wire::Decision;

/// For how long after its expiry a request is still taken, since its sender's clock may differ.
const GRACE_SECONDS: Millis = 60;

fn refused(problem: PaymentProblem) -> Step {
    Step::Done(Err(problem))
}

/// Whoever holds an allow that the gate did not execute goes on to pay. One that it executed only reports.
fn is_licence_to_pay(step: &Step) -> bool {
    matches!(step, Step::Done(Ok(answer)) if answer.receipt.decision == Decision::Allow && answer.receipt.execution_ref.is_none())
}

impl Submission {
    pub(super) fn expiry(&self) -> Millis {
        parse_rfc3339(&self.field("expiry")).unwrap_or(0)
    }

    pub(super) fn with_covered<T>(&self, use_it: impl FnOnce(&Covered) -> T) -> T {
        let (agent, task, input) = (&self.agent, self.field("task_id"), &self.canonical);
        use_it(&Covered {
            subject: ApprovalSubject::Payment,
            run_id: &self.hash,
            agent,
            step_key: &task,
            input,
        })
    }

    fn stored_answer(&self, seq: u64) -> Step {
        self.answer_at(seq).map_or(Step::LoadAnswer { seq }, |answer| Step::Done(Ok(answer)))
    }

    /// Only this process knows that its own attempt is alive. Another gate's may have died with it, so
    /// that one is resumed at once.
    fn is_in_flight_here(&self, execution: &ExecutionRow, now: Millis) -> bool {
        self.is_duplicate.get() && execution.in_flight_until(now).is_some()
    }
}

impl Gate {
    pub(super) fn admit_payment(&self, tx: &mut Tx, submission: &Submission) -> Result<Step> {
        // A request that names no agent fails validation, which says more.
        if submission.request().get("agent_id").as_str().is_some_and(|agent| !tx.caller.may_act_as(&agent)) {
            return Ok(refused(PaymentProblem::NotCallersAgent));
        } else if submission.is_caller_gone.get() {
            return Ok(refused(PaymentProblem::CallerGone));
        }
        let earlier = tx.state.payment_with_nonce(&submission.nonce)?;
        let repeated = earlier.as_ref().filter(|payment| payment.request_hash == submission.hash);
        let (approval, execution) = match repeated {
            Some(_) => (self.granted_approval(tx, submission)?, tx.state.execution(&submission.hash)?),
            None => (None, None),
        };
        if let Some(step) = self.answer_to_key(tx, submission, execution.as_deref(), approval.is_some())? {
            let is_held_back = is_licence_to_pay(&step)
                && (tx.state.freeze()?.is_some() || submission.is_halted_by(&self.config().payments));
            return Ok(if is_held_back { refused(PaymentProblem::Frozen) } else { step });
        }
        if let Some((payment, execution)) = repeated.zip(execution) {
            if execution.undecided().is_some() {
                // The key is not refused: its caller may need it to resume, should the other call fail.
                return match submission.is_in_flight_here(&execution, tx.now) {
                    true => Ok(refused(PaymentProblem::NonceReplay)),
                    false => self.resume_payment(tx, submission, payment, &execution),
                };
            } else if payment.outcome == PaymentOutcome::Executed
                && execution.recipient == Recipient::NextRepeat
            {
                let step = submission.stored_answer(payment.answer_seq);
                if matches!(step, Step::Done(_)) {
                    let idempotency_key_sha256 = submission.key_sha256.clone();
                    let collected = PaymentStep { idempotency_key_sha256, ..submission.step() };
                    tx.add(&submission.hash, Event::PaymentCollected(collected))?;
                }
                return Ok(step);
            }
        }
        if let Err(problem) = self.validate_payment(submission, tx.now) {
            return Ok(Step::RefuseKey(problem));
        } else if earlier.is_some() && approval.is_none() {
            return Ok(Step::RefuseKey(PaymentProblem::NonceReplay));
        } else if let Some(step) = behind_equal_payment(tx, submission)? {
            return Ok(step);
        }
        tx.require_room()?;
        self.decide_payment(tx, submission, approval.as_deref())
    }

    /// Votes that were gathered under another rule do not count under this one.
    fn granted_approval(&self, tx: &Tx, submission: &Submission) -> Result<Option<Rc<ApprovalRow>>> {
        let latest = submission.with_covered(|covered| tx.state.latest_approval(covered))?;
        submission.approval_status.set(latest.as_ref().map(|approval| approval.status(tx.now)));
        Ok(latest.filter(|approval| {
            approval.status(tx.now) == ApprovalStatus::Approved
                && approval.covers(&[Quorum::own(&self.config().payment_approval)])
        }))
    }

    /// Nothing if the key does not settle the matter. A request that has been approved since its key was
    /// answered or refused is decided again.
    fn answer_to_key(
        &self,
        tx: &Tx,
        submission: &Submission,
        execution: Option<&ExecutionRow>,
        is_approved: bool,
    ) -> Result<Option<Step>> {
        let Some(key) = &submission.key_sha256 else { return Ok(None) };
        let used = tx.state.payment_key(key)?;
        let payment = used.as_ref().map(|used| tx.state.payment(used.payment_seq)).transpose()?;
        // A payment that KeeperHub refused frees its key.
        let holder = used.zip(payment).filter(|(used, payment)| {
            used.answer_seq.is_some() || payment.outcome != PaymentOutcome::Refused
        });
        let Some((used, payment)) = holder else {
            let is_refused = !is_approved && self.payments.is_key_refused(key, tx.now);
            return Ok(is_refused.then(|| refused(PaymentProblem::KeyRefusedRecently)));
        };
        Ok(match (used.answer_seq, execution) {
            _ if payment.request_hash != submission.hash => Some(refused(PaymentProblem::KeyConflict)),
            _ if is_approved => None,
            (Some(seq), _) => Some(submission.stored_answer(seq)),
            (None, Some(execution)) if execution.recipient == Recipient::EveryKey => {
                Some(submission.stored_answer(payment.answer_seq))
            }
            (None, Some(execution)) if submission.is_in_flight_here(execution, tx.now) => {
                Some(refused(PaymentProblem::KeyInFlight))
            }
            (None, _) => None,
        })
    }

    fn validate_payment(&self, submission: &Submission, now: Millis) -> Result<(), PaymentProblem> {
        aprp::validate(submission.request(), &*self.host).map_err(PaymentProblem::Malformed)?;
        let late_seconds = (now - submission.expiry()) / 1000;
        if late_seconds > GRACE_SECONDS { Err(PaymentProblem::Expired { late_seconds, now }) } else { Ok(()) }
    }
}

/// A model that hears nothing, or "unknown", tends to ask again with a new nonce, and would pay twice.
fn behind_equal_payment(tx: &Tx, submission: &Submission) -> Result<Option<Step>> {
    if tx.state.payment_count()?.unfinished == 0 {
        return Ok(None);
    }
    let Some(identity) = payment_identity(submission.request()) else { return Ok(None) };
    let mut step = None;
    for equal in tx.state.unfinished_payments(&identity)?.into_iter().map(Box::new) {
        match equal.equal_payment(tx.now) {
            EqualPayment::Refused => return Ok(Some(refused(PaymentProblem::Pending(equal)))),
            EqualPayment::Waits { until } => step = Some(Step::Wait { equal, at_most_ms: until - tx.now }),
        }
    }
    Ok(step)
}
