//! Finding the action that a payment request is about, and asking `step`. A request is put to its
//! own payment, then to that payment's approval, then to the approval of an equal payment, and last
//! of all is decided as new.

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

use super::decide::behind_unfinished_payment;
use super::{PaymentAnswer, PaymentProgress, PaymentRefusal, Submission};
use crate::calendar::{LATEST, Timestamp};
use crate::error::Result;
use crate::gate::action::{
    Action, Claimant, Effect, Facts, Hold, Input, Misstep, Phase, Reply, Subject, step,
};
use crate::gate::events::{Event, PaymentStep, Quorum};
use crate::gate::journal::Tx;
use crate::gate::operations::Gate;
use crate::gate::operations::approvals::{Ending, end_approval};
use crate::gate::payments::PaymentVerdict;
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::payments::{PaymentKey, PaymentRow};
use crate::host::Millis;
use crate::json::name_of;
use crate::sbo3l::attempt::{ApprovalNews, FROZEN_CODE};

/// A request is still accepted for this long after its expiry, since its sender's clock may differ.
const GRACE_SECONDS: Millis = 60;

impl Submission {
    fn expired(&self, now: Millis) -> Option<PaymentRefusal> {
        let late_seconds = (now - self.expiry) / 1000;
        (late_seconds > GRACE_SECONDS).then(|| PaymentRefusal::Expired {
            expiry: self.request.expiry.clone(),
            late_seconds,
            now,
        })
    }

    /// Returns the expiry as an event can hold it. An offset can take a time past the year 9999.
    pub(super) fn recorded_expiry(&self) -> Timestamp {
        Timestamp(self.expiry.clamp(0, LATEST))
    }

    /// Answers a request whose nonce has been used. An idempotency key that was answered before
    /// gets the same answer again.
    fn spent(&self, tx: &Tx, key: Option<&PaymentKey>) -> Result<PaymentProgress> {
        match key.and_then(|key| key.answer_seq) {
            Some(seq) => self.stored_answer(tx, seq),
            None => Ok(PaymentProgress::RefuseKey(
                self.expired(tx.now).unwrap_or_else(|| self.nonce_replay()),
            )),
        }
    }

    fn stored_answer(&self, tx: &Tx, seq: u64) -> Result<PaymentProgress> {
        Ok(PaymentProgress::Done(Ok(PaymentAnswer::at(
            tx, seq, &self.hash,
        )?)))
    }
}

impl Gate {
    /// Returns a problem with the request's agent or idempotency key, if it has one. The SBO3L
    /// daemon reports these before a malformed body.
    pub(super) fn problem_before_form(
        &self,
        tx: &Tx,
        agent_id: Option<&str>,
        key_sha256: Option<&str>,
    ) -> Result<Option<PaymentRefusal>> {
        Ok(match key_sha256 {
            _ if agent_id.is_some_and(|agent| !tx.caller.may_act_as(agent)) => {
                Some(PaymentRefusal::NotCallersAgent)
            }
            Some(key) if tx.state.payment_key(key)?.is_some() => Some(PaymentRefusal::KeyConflict),
            Some(key) if self.payments.refused_keys.has(key, tx.now) => {
                Some(PaymentRefusal::KeyRefusedRecently)
            }
            _ => None,
        })
    }

    pub(super) fn admit_payment(
        &self,
        tx: &mut Tx,
        submission: &Submission,
    ) -> Result<PaymentProgress> {
        submission.approval.take();
        if submission.is_caller_gone.get() {
            return Ok(PaymentRefusal::CallerGone.into());
        }
        let earlier = tx.state.payment_with_nonce(&submission.request.nonce)?;
        let own = earlier
            .as_deref()
            .filter(|payment| payment.request_hash == submission.hash);
        let approval = own.map_or(Ok(None), |own| tx.state.approval_of_payment(own))?;
        let key_sha256 = submission.key_sha256.as_deref();
        let key = own
            .and(key_sha256)
            .map_or(Ok(None), |key| tx.state.payment_key(key))?;
        let key = key
            .as_deref()
            .filter(|key| own.is_some_and(|own| own.seq == key.payment_seq));
        match self.problem_before_form(tx, Some(&submission.request.agent_id), key_sha256)? {
            Some(PaymentRefusal::KeyConflict) if key.is_some() => {}
            // The key may have been refused only because people had not answered yet.
            Some(PaymentRefusal::KeyRefusedRecently)
                if approval
                    .as_ref()
                    .is_some_and(|it| it.phase == Phase::Approved) => {}
            Some(problem) => return Ok(problem.into()),
            None => {}
        }

        let Some(own) = own else {
            return if tx.state.is_nonce_spent(&submission.request.nonce)?
                || submission.expired(tx.now).is_some()
            {
                submission.spent(tx, None)
            } else if tx.state.may_have_forgotten_nonce(submission.expiry)? {
                let expiry = submission.request.expiry.clone();
                Ok(PaymentProgress::RefuseKey(PaymentRefusal::NonceForgotten {
                    expiry,
                }))
            } else {
                self.claim_anew(tx, submission)
            };
        };
        let mut reply = match self.claim_payment(tx, submission, own, key)? {
            Break(turn) => return Ok(turn),
            Continue(reply) => reply,
        };
        if let Some(approval) = approval {
            if reply == Reply::Pass && submission.expired(tx.now).is_none() {
                reply = match self.claim_approval(tx, submission, &approval)? {
                    Break(turn) => return Ok(turn),
                    Continue(reply) => reply,
                };
                if matches!(reply, Reply::Pass | Reply::Deny(Hold::Policy)) {
                    return self.claim_anew(tx, submission);
                }
            }
            self.tell_of_approval(tx, submission, &approval)?;
        } else if let Some(id) = &own.approval_id
            && let Some(ended) = tx.find_approval(id)?
        {
            self.tell_of_approval(tx, submission, &ended)?;
        }
        submission.spent(tx, key)
    }

    /// Returns the denial under which no money may move for this request, whatever was decided before.
    pub(super) fn payment_stop(
        &self,
        tx: &Tx,
        submission: &Submission,
    ) -> Result<Option<PaymentVerdict>> {
        if tx.state.freeze()?.is_some() {
            return Ok(Some(PaymentVerdict::denial(FROZEN_CODE)));
        }
        Ok(self
            .payment_policy_in_force(tx)?
            .stop(&submission.request, submission.payer))
    }

    /// Answers the repeat of a request that was allowed.
    fn claim_payment(
        &self,
        tx: &mut Tx,
        submission: &Submission,
        payment: &PaymentRow,
        key: Option<&PaymentKey>,
    ) -> Result<ControlFlow<PaymentProgress, Reply>> {
        let claimant = if key.is_some_and(|key| payment.is_held_by(key)) {
            Claimant::Holder
        } else {
            Claimant::Equal
        };
        let stop = self.payment_stop(tx, submission)?;
        let facts = Facts {
            is_stopped: stop.is_some(),
            // Another gate's attempt may have died with that gate, so only an attempt in this
            // process counts.
            is_in_flight: submission.is_duplicate.get()
                && payment.in_flight_until(tx.now).is_some(),
            ..Facts::default()
        };
        Ok(Break(match step(payment, Input::Claim(claimant), &facts) {
            ([Effect::Resent], _) => self.resume_payment(tx, submission, payment, false)?,
            (_, Reply::Deny(_)) if payment.execution.is_some() => {
                self.resume_payment(tx, submission, payment, true)?
            }
            (_, Reply::Deny(_)) => match stop {
                Some(denial) if denial.deny_code.as_deref() != Some(FROZEN_CODE) => {
                    PaymentRefusal::HeldBack {
                        denial: Box::new(denial),
                        payer: submission.payer,
                    }
                    .into()
                }
                _ => PaymentRefusal::Frozen.into(),
            },
            (effects, Reply::Run | Reply::Receipt) => {
                if effects.contains(&Effect::Collected) {
                    let collected = PaymentStep {
                        idempotency_key_sha256: submission.key_sha256.clone(),
                        ..submission.step()
                    };
                    tx.add(&submission.hash, Event::PaymentCollected(collected))?;
                }
                submission.stored_answer(tx, payment.answer_seq)?
            }
            (_, Reply::Refuse(Misstep::InFlight)) => match key {
                Some(key) if key.answer_seq.is_none() => PaymentRefusal::KeyInFlight.into(),
                Some(_) => submission.spent(tx, key)?,
                // The key is not refused: its caller may need it to resume, should the other call fail.
                None => submission.nonce_replay().into(),
            },
            (_, reply) => return Ok(Continue(reply)),
        }))
    }

    /// Decides the request under this approval, if `step` says so.
    fn claim_approval(
        &self,
        tx: &mut Tx,
        submission: &Submission,
        approval: &ApprovalRow,
    ) -> Result<ControlFlow<PaymentProgress, Reply>> {
        let needed = self
            .payment_approval_in_force(tx)?
            .map(|rule| Quorum::own(&rule));
        let mut facts = self.approval_facts(tx, approval, needed.as_slice())?;
        let is_approved = approval.phase == Phase::Approved && !facts.is_outdated;
        let judged = self.judge_payment(tx, submission, is_approved)?;
        facts.ruling = judged.ruling();
        let claimant = if submission.shares_approvals {
            Claimant::Waiter
        } else {
            Claimant::Equal
        };
        Ok(match step(approval, Input::Claim(claimant), &facts) {
            ([], reply) => Continue(reply),
            ([Effect::Outdated], reply) => {
                self.outdate(tx, approval, needed.as_slice())?;
                Continue(reply)
            }
            (effects @ [Effect::Dropped], reply) => {
                // The event says that the payment was allowed, so nothing else may be in its way.
                if rejection_of_equal_payment(tx, submission)?.is_none()
                    && behind_unfinished_payment(tx, submission)?.is_none()
                {
                    end_approval(tx, approval, effects, &Ending::default())?;
                }
                Continue(reply)
            }
            (effects, reply) => Break(self.decide_payment(
                tx,
                submission,
                judged,
                effects,
                reply,
                Some(approval),
            )?),
        })
    }

    fn claim_anew(&self, tx: &mut Tx, submission: &Submission) -> Result<PaymentProgress> {
        if let Some(approval) = approval_of_equal_payment(tx, submission)? {
            let problem = match self.claim_approval(tx, submission, &approval)? {
                Break(turn) => return Ok(turn),
                Continue(Reply::Deny(Hold::Rejected)) => Some(PaymentRefusal::EqualRejected),
                Continue(Reply::Deny(Hold::Pending)) => Some(PaymentRefusal::EqualAsked),
                Continue(_) => None,
            };
            if let Some(problem) = problem {
                self.tell_of_approval(tx, submission, &approval)?;
                return Ok(problem.into());
            }
        }
        let judged = self
            .judge_payment(tx, submission, false)?
            .unless_nobody_can_be_asked(tx, submission)?;
        let facts = Facts {
            ruling: judged.ruling(),
            ..Facts::default()
        };
        let new = Action::bare(Subject::Payment, Phase::New);
        let (effects, reply) = step(&new, Input::Claim(Claimant::Equal), &facts);
        self.decide_payment(tx, submission, judged, effects, reply, None)
    }

    pub(super) fn tell_of_approval(
        &self,
        tx: &Tx,
        submission: &Submission,
        approval: &ApprovalRow,
    ) -> Result<()> {
        // A prune drops the vote of an old rejection, and its reason with it.
        let vote = approval
            .rejection()
            .map_or(Ok(None), |vote| tx.event_if_kept(vote.seq))?;
        submission.approval.replace(ApprovalNews {
            id: Some(approval.id.clone()),
            status: Some(name_of(&approval.status(tx.now))),
            reason: vote
                .map_or(Ok(None), |_| self.rejection_reason(tx, approval))?
                .filter(|reason| !reason.is_empty()),
        });
        Ok(())
    }
}

fn rejection_of_equal_payment(tx: &Tx, submission: &Submission) -> Result<Option<Rc<ApprovalRow>>> {
    let purchase = submission.purchase_hashes.as_ref();
    tx.state
        .rejection_of_equal_payment(submission.fingerprint, purchase, tx.now)
}

/// Returns the approval of an equal payment that binds this one. A rejection comes first. Any other
/// approval is shared only among x402 payments.
fn approval_of_equal_payment(tx: &Tx, submission: &Submission) -> Result<Option<Rc<ApprovalRow>>> {
    match (
        rejection_of_equal_payment(tx, submission)?,
        &submission.purchase_hashes,
    ) {
        (None, Some(purchase)) if submission.shares_approvals => {
            // A user's id comes from the email alone, which someone else may have had before.
            let approval = tx.state.approval_of_purchase(&tx.caller.id, purchase)?;
            Ok(approval.filter(|approval| tx.caller.own_seqs().contains(&approval.seq)))
        }
        (rejection, _) => Ok(rejection),
    }
}
