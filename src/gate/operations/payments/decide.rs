//! The policy's decision on an admitted request, with its signed receipt.

use super::execute::Sending;
use super::{PaymentAnswer, PaymentProblem, Turn, Submission};
use crate::calendar::{Timestamp, iso};
use crate::error::Result;
use crate::gate::events::{ApprovalRequested, DenialCode, Event, PaymentDecided, PaymentFailed, Quorum};
use crate::gate::journal::Tx;
use crate::gate::operations::Gate;
use crate::gate::operations::approvals::approval_request;
use crate::gate::payments::Ruling;
use crate::gate::state::approvals::ApprovalRow;
use crate::ids::ulid;
use crate::json::name_of;
use crate::sbo3l::client::Payer;
use crate::sbo3l::receipt::RECEIPT_TYPE;
use crate::sbo3l::wire::{Decision, PolicyReceipt};

impl Gate {
    /// If too few of `approval`'s voters are still approvers, the payment asks afresh.
    pub(super) fn decide_payment(
        &self,
        tx: &mut Tx,
        submission: &Submission,
        approval: Option<&ApprovalRow>,
    ) -> Result<Turn> {
        let rule = self.payment_approval_in_force(tx)?.unwrap_or_default();
        // A frozen gate denies the payment, and leaves its approval for afterwards.
        let is_frozen = tx.state.freeze()?.is_some();
        let mut approval_id = match approval.filter(|_| !is_frozen) {
            Some(approval) if self.is_usable(tx, approval, &[Quorum::own(&rule)])? => {
                Some(approval.id.clone())
            }
            _ => None,
        };
        let (agent_id, nonce) = (submission.request.agent_id.clone(), submission.request.nonce.clone());
        let (request, request_hash) = (Some(submission.canonical.clone()), submission.hash.clone());
        let idempotency_key_sha256 = submission.key_sha256.clone();
        let ruled = self.payment_policy_in_force(tx)?.decide(
            &submission.request,
            submission.payer,
            approval_id.is_some(),
            tx.state,
            tx.now,
        )?;
        let mut ruling = match ruled {
            Ok(ruling) => ruling,
            Err(fault) => {
                let (code, detail) = (fault.code().into(), Some(fault.detail().into()));
                let failed = PaymentFailed {
                    agent_id,
                    code,
                    detail,
                    idempotency_key_sha256,
                    nonce,
                    request,
                    request_hash,
                };
                tx.add(&submission.hash, Event::PaymentFailed(failed))?;
                return Ok(Turn::RefuseKey(PaymentProblem::Policy(fault)));
            }
        };
        if ruling.decision == Decision::Allow {
            // Only an open approval gets a request past its spent nonce. So an allow uses it up even if
            // the policy no longer needs it, or each repeat would be allowed again.
            approval_id = approval.map(|approval| approval.id.clone());
        } else if ruling.decision == Decision::RequiresHuman {
            match self.ask_about_payment(tx, submission)? {
                Ok(id) => {
                    submission.approval.borrow_mut().id = Some(id.clone());
                    approval_id = Some(id);
                }
                Err(code) => ruling = ruling.denied(&name_of(&code)),
            }
        }
        let receipt = self.receipt(tx, submission, &ruling)?;
        let answer = PaymentAnswer { receipt: receipt.clone(), rule_id: ruling.rule_id.clone() };
        let executor = self
            .executor()
            .filter(|_| ruling.decision == Decision::Allow && submission.payer == Payer::Workflow);
        let decided = PaymentDecided {
            agent_id,
            approval_id,
            attempt_ends_at: executor.as_ref().map(|executor| Timestamp(tx.now + executor.attempt_ms())),
            charges: ruling.charges,
            execute: executor.is_some(),
            idempotency_key_sha256,
            matched_rule_id: ruling.rule_id,
            nonce,
            purchase_fingerprint: None,
            receipt,
            request,
            request_hash,
            webhook_sha256: executor.as_ref().map(|executor| executor.webhook_sha256().into()),
        };
        tx.add(&submission.hash, Event::PaymentDecided(decided))?;
        let unfinished = match &executor {
            Some(_) => {
                tx.state.execution(&submission.hash)?.and_then(|execution| execution.unfinished.clone())
            }
            None => None,
        };
        Ok(match unfinished.zip(executor) {
            Some((payment, executor)) => {
                Turn::Send(Box::new(Sending { allow: answer, payment, executor, is_resumed: false }))
            }
            None => Turn::Done(Ok(answer)),
        })
    }

    /// Gives the approval's id, or why nobody can be asked.
    fn ask_about_payment(&self, tx: &mut Tx, submission: &Submission) -> Result<Result<String, DenialCode>> {
        if submission.has_inexact_number {
            return Ok(Err(DenialCode::InputInexact));
        }
        let (rule, expiry) = (&self.payment_approval_in_force(tx)?.unwrap_or_default(), Some(submission.expiry));
        let request = submission.with_covered(|covered| {
            approval_request(tx, covered, &[Quorum::own(rule)], Vec::new(), expiry)
        })?;
        let Some(request) = request else { return Ok(Err(DenialCode::ApprovalBacklog)) };
        let (id, purchase) =
            (request.approval_id.clone(), submission.purchase.clone());
        tx.add_with_id(&id, &id, Event::ApprovalRequested(ApprovalRequested { purchase, ..request }))?;
        Ok(Ok(id))
    }

    fn receipt(&self, tx: &Tx, submission: &Submission, ruling: &Ruling) -> Result<PolicyReceipt> {
        let rulebook = self.payment_policy_in_force(tx)?;
        let receipt = PolicyReceipt {
            agent_id: submission.request.agent_id.clone(),
            audit_event_id: ["evt-", &ulid(&*self.host, tx.now)?].concat(),
            decision: ruling.decision,
            deny_code: ruling.deny_code.clone(),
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
