//! What the policy makes of a request, and the decision with its signed receipt.

use super::execute::Sending;
use super::{PaymentAnswer, PaymentProgress, PaymentRefusal, Submission};
use crate::calendar::{Timestamp, iso};
use crate::error::Result;
use crate::gate::action::{Effect, Hold, Reply, Ruling, Subject};
use crate::gate::events::{
    ApprovalRequested, DenialCode, Event, PaymentDecided, PaymentFailed, Quorum,
};
use crate::gate::journal::Tx;
use crate::gate::operations::Gate;
use crate::gate::operations::approvals::{has_backlog, new_request};
use crate::gate::payments::{PaymentVerdict, PolicyFault};
use crate::gate::state::approvals::{ApprovalRow, Covered};
use crate::ids::ulid;
use crate::json::name_of;
use crate::keeperhub::EqualPayment;
use crate::sbo3l::attempt::FROZEN_CODE;
use crate::sbo3l::client::Payer;
use crate::sbo3l::receipt::RECEIPT_TYPE;
use crate::sbo3l::wire::{Decision, PolicyReceipt};

/// The policy's verdict on a request, or why it has none.
pub(super) struct Judged(Result<PaymentVerdict, PolicyFault>);

impl Judged {
    pub fn ruling(&self) -> Ruling {
        match self.0.as_ref().map(|verdict| verdict.decision) {
            Ok(Decision::Allow) => Ruling::Allow,
            Ok(Decision::RequiresHuman) => Ruling::Ask,
            Ok(Decision::Deny) | Err(_) => Ruling::Deny,
        }
    }

    pub fn unless_nobody_can_be_asked(self, tx: &Tx, submission: &Submission) -> Result<Self> {
        Ok(match self.ruling() {
            Ruling::Ask if submission.has_inexact_number => self.denied(DenialCode::InputInexact),
            Ruling::Ask if has_backlog(tx, &submission.request.agent_id)? => {
                self.denied(DenialCode::ApprovalBacklog)
            }
            _ => self,
        })
    }

    fn denied(self, code: DenialCode) -> Self {
        Self(self.0.map(|verdict| verdict.denied(&name_of(&code))))
    }
}

impl Gate {
    /// `is_approved` says that people have approved the request, so that only the budgets are left.
    pub(super) fn judge_payment(
        &self,
        tx: &Tx,
        submission: &Submission,
        is_approved: bool,
    ) -> Result<Judged> {
        if tx.state.freeze()?.is_some() {
            return Ok(Judged(Ok(PaymentVerdict::denial(FROZEN_CODE))));
        }
        let rulebook = self.payment_policy_in_force(tx)?;
        rulebook
            .judge(
                &submission.request,
                submission.payer,
                is_approved,
                tx.state,
                tx.now,
            )
            .map(Judged)
    }

    /// Adds the events of a step that asks, denies or grants. `approval` is the action that took
    /// the step, or `None` if a new action took it.
    pub(super) fn decide_payment(
        &self,
        tx: &mut Tx,
        submission: &Submission,
        judged: Judged,
        effects: &[Effect],
        reply: Reply,
        approval: Option<&ApprovalRow>,
    ) -> Result<PaymentProgress> {
        if let Some(turn) = behind_unfinished_payment(tx, submission)? {
            return Ok(turn);
        }
        tx.require_room()?;
        let judged = match (reply, approval) {
            (Reply::Deny(hold @ (Hold::Expired | Hold::Withdrawn)), Some(approval)) => {
                self.tell_of_approval(tx, submission, approval)?;
                judged.denied(if hold == Hold::Expired {
                    DenialCode::ApprovalExpired
                } else {
                    DenialCode::ApprovalWithdrawn
                })
            }
            _ => judged,
        };
        let verdict = match judged.0 {
            Ok(verdict) => verdict,
            Err(fault) => return fail(tx, submission, fault),
        };
        let asks = effects.contains(&Effect::Asked);
        let approval_id = match asks {
            true => Some(self.ask_about_payment(tx, submission)?),
            false => approval.map(|approval| approval.id.clone()),
        };
        let answer = PaymentAnswer {
            receipt: self.receipt(tx, submission, &verdict)?,
            rule_id: verdict.rule_id,
        };
        let executor = self
            .executor()
            .filter(|_| reply == Reply::Run && submission.payer == Payer::Workflow);
        let approved_request_hash = approval
            .filter(|approval| reply == Reply::Run && approval.run_id != submission.hash)
            .map(|approval| approval.run_id.clone());
        let purchase = approved_request_hash
            .as_ref()
            .and(submission.purchase.clone());
        let decided = PaymentDecided {
            agent_id: submission.request.agent_id.clone(),
            approval_id,
            approved_request_hash,
            attempt_ends_at: executor
                .as_ref()
                .map(|executor| Timestamp(tx.now + executor.attempt_ms())),
            charges: verdict.charges,
            execute: executor.is_some(),
            expiry: Some(submission.recorded_expiry()),
            idempotency_key_sha256: submission.key_sha256.clone(),
            matched_rule_id: answer.rule_id.clone(),
            nonce: submission.request.nonce.clone(),
            purchase,
            purchase_fingerprint: submission.purchase_hashes.clone().filter(|_| asks),
            receipt: answer.receipt.clone(),
            request: Some(submission.canonical.clone()),
            request_hash: submission.hash.clone(),
            webhook_sha256: executor
                .as_ref()
                .map(|executor| executor.webhook_sha256().into()),
        };
        tx.add(&submission.hash, Event::PaymentDecided(decided))?;
        match executor {
            Some(executor) => Ok(PaymentProgress::Send(Box::new(Sending::first(
                tx, answer, executor,
            )?))),
            None => Ok(PaymentProgress::Done(Ok(answer))),
        }
    }

    /// Asks people about the payment, and returns the id of the approval.
    fn ask_about_payment(&self, tx: &mut Tx, submission: &Submission) -> Result<String> {
        let covered = Covered {
            subject: Subject::Payment,
            run_id: &submission.hash,
            agent: &submission.request.agent_id,
            step_key: &submission.request.task_id,
            input: &submission.canonical,
        };
        let quorum = Quorum::own(&self.payment_approval_in_force(tx)?.unwrap_or_default());
        let request = new_request(tx, &covered, &[quorum], Vec::new(), Some(submission.expiry))?;
        let id = request.approval_id.clone();
        let purchase = submission.purchase.clone();
        tx.add_with_id(
            &id,
            &id,
            Event::ApprovalRequested(ApprovalRequested {
                purchase,
                ..request
            }),
        )?;
        submission.approval.borrow_mut().id = Some(id.clone());
        Ok(id)
    }

    fn receipt(
        &self,
        tx: &Tx,
        submission: &Submission,
        verdict: &PaymentVerdict,
    ) -> Result<PolicyReceipt> {
        let rulebook = self.payment_policy_in_force(tx)?;
        let receipt = PolicyReceipt {
            agent_id: submission.request.agent_id.clone(),
            audit_event_id: ["evt-", &ulid(&*self.host, tx.now)?].concat(),
            decision: verdict.decision,
            deny_code: verdict.deny_code.clone(),
            execution_ref: None,
            expires_at: None,
            // Upstream's verifier rewrites a time with the fewest digits before it checks a signature.
            issued_at: iso(tx.now).replace(".000Z", "Z"),
            policy_hash: rulebook.hash.clone(),
            policy_version: Some(rulebook.policy.version),
            receipt_type: RECEIPT_TYPE.into(),
            request_hash: submission.hash.clone(),
            signature: None,
            version: 1,
        };
        Ok(receipt.sign(&*tx.signing_key()?))
    }
}

/// Records that the policy could not decide. The nonce is spent all the same, as on the SBO3L
/// daemon.
fn fail(tx: &mut Tx, submission: &Submission, fault: PolicyFault) -> Result<PaymentProgress> {
    let failed = PaymentFailed {
        agent_id: submission.request.agent_id.clone(),
        code: fault.code().into(),
        detail: Some(fault.detail().into()),
        expiry: Some(submission.recorded_expiry()),
        idempotency_key_sha256: submission.key_sha256.clone(),
        nonce: submission.request.nonce.clone(),
        request: Some(submission.canonical.clone()),
        request_hash: submission.hash.clone(),
    };
    tx.add(&submission.hash, Event::PaymentFailed(failed))?;
    Ok(PaymentProgress::RefuseKey(PaymentRefusal::Policy(fault)))
}

/// Holds back or refuses a request while an equal payment is unfinished, and otherwise returns
/// `None`. A model that hears nothing, or "unknown", tends to ask again with a new nonce, and would
/// pay twice.
pub(super) fn behind_unfinished_payment(
    tx: &Tx,
    submission: &Submission,
) -> Result<Option<PaymentProgress>> {
    let mut turn = None;
    for payment in tx.state.equal_payments(submission.fingerprint)? {
        let Some(equal) = payment.unfinished().cloned().map(Box::new) else {
            continue;
        };
        match equal.equal_payment(tx.now) {
            EqualPayment::Refused => {
                return Ok(Some(PaymentRefusal::EqualUnfinished(equal).into()));
            }
            EqualPayment::Waits { until } => {
                turn = Some(PaymentProgress::Wait {
                    equal,
                    at_most_ms: until - tx.now,
                })
            }
        }
    }
    Ok(turn)
}
