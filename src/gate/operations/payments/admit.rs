//! What comes before the policy, in the daemon's order: the idempotency key, the request's form, its
//! nonce, and unfinished payments that it repeats or equals.

use std::rc::Rc;

use super::{PaymentAnswer, PaymentProblem, Turn, Submission};
use crate::json::name_of;
use crate::sbo3l::attempt::ApprovalNews;
use crate::error::Result;
use crate::gate::events::{Event, PaymentStep};
use crate::gate::events::Quorum;
use crate::gate::journal::Tx;
use crate::gate::operations::{Gate, Outcome};
use crate::gate::state::approvals::{ApprovalRow, Covered};
use crate::gate::state::executions::{ExecutionRow, Recipient};
use crate::host::Millis;
use crate::keeperhub::EqualPayment;
use crate::makerchecker::wire::{ApprovalStatus, ApprovalSubject, PaymentOutcome};
use crate::sbo3l::aprp::payment_identity;
use crate::sbo3l::wire::Decision;

/// For how long after its expiry a request is still taken, since its sender's clock may differ.
const GRACE_SECONDS: Millis = 60;

fn refused(problem: PaymentProblem) -> Turn {
    Turn::Done(Err(problem))
}

/// Whoever holds an allow that the gate did not execute goes on to pay. One that it executed only reports.
fn is_licence_to_pay(step: &Turn) -> bool {
    matches!(step, Turn::Done(Ok(answer)) if answer.receipt.decision == Decision::Allow && answer.receipt.execution_ref.is_none())
}

impl Submission {
    pub(super) fn with_covered<T>(&self, use_it: impl FnOnce(&Covered) -> T) -> T {
        let (agent, task, input) = (&self.request.agent_id, &self.request.task_id, &self.canonical);
        use_it(&Covered {
            subject: ApprovalSubject::Payment,
            run_id: &self.hash,
            agent,
            step_key: task,
            input,
        })
    }

    /// Only this process knows that its own attempt is alive. Another gate's may have died with it, so
    /// that one is resumed at once.
    fn is_in_flight_here(&self, execution: &ExecutionRow, now: Millis) -> bool {
        self.is_duplicate.get() && execution.in_flight_until(now).is_some()
    }
}

impl Gate {
    pub(super) fn admit_payment(&self, tx: &mut Tx, submission: &Submission) -> Outcome<Turn> {
        if !tx.caller.may_act_as(&submission.request.agent_id) {
            return Ok(refused(PaymentProblem::NotCallersAgent));
        } else if submission.is_caller_gone.get() {
            return Ok(refused(PaymentProblem::CallerGone));
        }
        let earlier = tx.state.payment_with_nonce(&submission.request.nonce)?;
        let repeated = earlier.as_ref().filter(|payment| payment.request_hash == submission.hash);
        let (approval, execution) = match repeated {
            Some(_) => (self.granted_approval(tx, submission)?, tx.state.execution(&submission.hash)?),
            None => (None, None),
        };
        if let Some(step) = self.answer_to_key(tx, submission, execution.as_deref(), approval.is_some())? {
            let is_held_back = is_licence_to_pay(&step)
                && self.is_payment_stopped(tx, submission)?;
            return Ok(if is_held_back { refused(PaymentProblem::Stopped) } else { step });
        }
        if let Some((payment, execution)) = repeated.zip(execution) {
            if execution.undecided().is_some() {
                // The key is not refused: its caller may need it to resume, should the other call fail.
                return match submission.is_in_flight_here(&execution, tx.now) {
                    true => Ok(refused(submission.nonce_replay())),
                    false => self.resume_payment(tx, submission, payment, &execution),
                };
            } else if payment.outcome == PaymentOutcome::Executed
                && execution.recipient == Recipient::NextRepeat
            {
                let step = self.repeat_answer(submission, payment.answer_seq)?;
                if matches!(step, Turn::Done(_)) {
                    let idempotency_key_sha256 = submission.key_sha256.clone();
                    let collected = PaymentStep { idempotency_key_sha256, ..submission.step() };
                    tx.add(&submission.hash, Event::PaymentCollected(collected))?;
                }
                return Ok(step);
            }
        }
        let late_seconds = (tx.now - submission.expiry) / 1000;
        if late_seconds > GRACE_SECONDS {
            let expiry = submission.request.expiry.clone();
            return Ok(Turn::RefuseKey(PaymentProblem::Expired { expiry, late_seconds, now: tx.now }));
        } else if earlier.is_some() && approval.is_none() {
            return Ok(Turn::RefuseKey(submission.nonce_replay()));
        } else if let Some(step) = behind_equal_payment(tx, submission)? {
            return Ok(step);
        }
        tx.require_room()?;
        submission.approval.take();
        Ok(self.decide_payment(tx, submission, approval.as_deref())?)
    }

    /// Votes that were gathered under another rule do not count under this one.
    fn granted_approval(&self, tx: &Tx, submission: &Submission) -> Result<Option<Rc<ApprovalRow>>> {
        let latest = submission.with_covered(|covered| tx.state.latest_approval(covered))?;
        submission.approval.replace(ApprovalNews {
            id: latest.as_ref().map(|approval| approval.id.clone()),
            status: latest.as_ref().map(|approval| name_of(&approval.status(tx.now))),
            reason: None,
        });
        let rule = self.payment_approval_in_force(tx)?.unwrap_or_default();
        Ok(latest.filter(|approval| {
            approval.status(tx.now) == ApprovalStatus::Approved
                && approval.covers(&[Quorum::own(&rule)])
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
    ) -> Outcome<Option<Turn>> {
        let Some(key) = &submission.key_sha256 else { return Ok(None) };
        let used = tx.state.payment_key(key)?;
        let payment = used.as_ref().map(|used| tx.state.payment(used.payment_seq)).transpose()?;
        // A payment that KeeperHub refused frees its key.
        let holder = used.zip(payment).filter(|(used, payment)| {
            used.answer_seq.is_some() || payment.outcome != PaymentOutcome::Refused
        });
        let Some((used, payment)) = holder else {
            let is_refused = !is_approved && self.payments.refused_keys.has(key, tx.now);
            return Ok(is_refused.then(|| refused(PaymentProblem::KeyRefusedRecently)));
        };
        Ok(match (used.answer_seq, execution) {
            _ if payment.request_hash != submission.hash => Some(refused(PaymentProblem::KeyConflict)),
            _ if is_approved => None,
            (Some(seq), _) => Some(self.repeat_answer(submission, seq)?),
            (None, Some(execution)) if execution.recipient == Recipient::EveryKey => {
                Some(self.repeat_answer(submission, payment.answer_seq)?)
            }
            (None, Some(execution)) if submission.is_in_flight_here(execution, tx.now) => {
                Some(refused(PaymentProblem::KeyInFlight))
            }
            (None, _) => None,
        })
    }

    /// The daemon looks at a request's agent and its idempotency key before its form.
    pub(super) fn problem_before_form(
        &self,
        tx: &Tx,
        agent_id: Option<&str>,
        key_sha256: Option<&str>,
    ) -> Result<Option<PaymentProblem>> {
        if agent_id.is_some_and(|agent| !tx.caller.may_act_as(agent)) {
            return Ok(Some(PaymentProblem::NotCallersAgent));
        }
        let Some(key) = key_sha256 else { return Ok(None) };
        Ok(match tx.state.payment_key(key)? {
            Some(used) if used.answer_seq.is_some() || tx.state.payment(used.payment_seq)?.outcome != PaymentOutcome::Refused => {
                Some(PaymentProblem::KeyConflict)
            }
            _ => self.payments.refused_keys.has(key, tx.now).then_some(PaymentProblem::KeyRefusedRecently),
        })
    }

    /// Whether no money may move for this request, whatever was decided before.
    pub(super) fn is_payment_stopped(&self, tx: &Tx, submission: &Submission) -> Result<bool> {
        Ok(tx.state.freeze()?.is_some()
            || self.payment_policy_in_force(tx)?.is_halted(&submission.request, submission.payer))
    }

    pub(super) fn stored_answer(&self, submission: &Submission, seq: u64) -> Outcome<PaymentAnswer> {
        Ok(PaymentAnswer::of_event(&*self.cached_event(seq)?, &submission.hash)?)
    }

    fn repeat_answer(&self, submission: &Submission, seq: u64) -> Outcome<Turn> {
        let answer = self.stored_answer(submission, seq)?;
        if answer.receipt.decision != Decision::RequiresHuman {
            submission.approval.take();
        }
        Ok(Turn::Done(Ok(answer)))
    }
}

/// A model that hears nothing, or "unknown", tends to ask again with a new nonce, and would pay twice.
fn behind_equal_payment(tx: &Tx, submission: &Submission) -> Result<Option<Turn>> {
    if tx.state.payment_count()?.unfinished == 0 {
        return Ok(None);
    }
    let Some(identity) = payment_identity(submission.canonical.parse().root()) else { return Ok(None) };
    let mut step = None;
    for equal in tx.state.unfinished_payments(&identity)?.into_iter().map(Box::new) {
        match equal.equal_payment(tx.now) {
            EqualPayment::Refused => return Ok(Some(refused(PaymentProblem::EqualUnfinished(equal)))),
            EqualPayment::Waits { until } => step = Some(Turn::Wait { equal, at_most_ms: until - tx.now }),
        }
    }
    Ok(step)
}
