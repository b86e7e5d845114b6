//! One call of the payment tool: submit the request, verify the answer, and trigger an allow.

use std::cell::{Cell, RefCell};

use super::open_payments::OpenPayment;
use super::submission::ToolSubmission;
use super::{Envelope, ErrorEnvelope, PaymentTool, Submitter};
use crate::calendar::{HOUR, parse_rfc3339};
use crate::crypto::sha256_hex;
use crate::error::Error;
use crate::govern::pursue;
use crate::host::{LocalFuture, Millis};
use crate::ids::uuid;
use crate::json::{Document, Value};
use crate::keeperhub::{Executor, FailedAttempt, PaymentOwner, RESEND_WINDOW_MS, Stage};
use crate::limits::BUNDLE_DEPTH;
use crate::sbo3l::receipt::{compare_answer, decision_of, verify_answer};
use crate::sbo3l::wire::Decision;

/// An allow that is recovered later than this is not acted on: the policy may have changed long since.
const OLDEST_ALLOW_MS: Millis = 23 * HOUR;

pub struct PaymentCall<'a> {
    pub tool: &'a PaymentTool,
    pub request: Value<'a>,
    pub payment: RefCell<OpenPayment>,
    /// Whether the last answer was a gate's, which said that it holds the payment as unfinished.
    pub is_held_by_gate: Cell<bool>,
}

impl PaymentCall<'_> {
    pub async fn run(&self, submitter: &dyn Submitter) -> Result<Envelope, ErrorEnvelope> {
        let key = self.idempotency_key(submitter).await?;
        let mut submission = ToolSubmission {
            call: self,
            submitter,
            key: &key,
            lost: None,
        };
        // A payment that has begun is never cut short, and the model does its own waiting for a person.
        let decided = pursue(&mut submission, &*self.tool.host, 0, None).await?;
        let document = Document::parse(decided.answer, BUNDLE_DEPTH)
            .map_err(|_| ErrorEnvelope::not_a_decision())?;
        let answer = document.root();
        let receipt = document.root().get("receipt");
        let decision = decision_of(answer).ok_or_else(ErrorEnvelope::not_a_decision)?;
        match &self.tool.public_key {
            Some(key) => verify_answer(answer, key, self.request),
            None => compare_answer(answer),
        }
        .map_err(Error::from)?;

        let text = |value: Value| value.as_str().map(String::from);
        let mut kh_execution_ref =
            text(receipt.get("execution_ref")).filter(|_| decision == Decision::Allow);
        if let (Decision::Allow, None, Some(executor)) =
            (decision, &kh_execution_ref, &self.tool.executor)
        {
            kh_execution_ref = Some(self.execute(executor, receipt).await?);
        }
        Ok(Envelope {
            decision,
            kh_workflow_id_advisory: self.tool.workflow_id.clone(),
            kh_execution_ref,
            audit_event_id: text(answer.get("audit_event_id")),
            request_hash: text(answer.get("request_hash")),
            policy_hash: text(answer.get("policy_hash")),
            matched_rule_id: text(answer.get("matched_rule_id")),
            deny_code: text(answer.get("deny_code")),
            approval_id: decided.approval.id,
            approval_status: decided
                .approval
                .status
                .filter(|status| decision != Decision::Allow && status != "pending"),
            approval_reason: decided.approval.reason,
        })
    }

    /// Changes the payment, and lets the tool's other calls see the change.
    pub fn publish(&self, change: &dyn Fn(&mut OpenPayment)) {
        change(&mut self.payment.borrow_mut());
        self.tool
            .payments
            .borrow_mut()
            .keep(self.payment.borrow().clone());
    }

    async fn idempotency_key(&self, submitter: &dyn Submitter) -> Result<String, Error> {
        if self.payment.borrow().idempotency_key.is_empty() {
            let chosen = submitter.chosen_key(self.request.raw()).await?;
            let key = match (&chosen, &self.tool.executor) {
                // The server repeats an allow only under the same key. So a tool that is restarted with
                // another webhookUrl gets a nonce replay, and cannot pay through a second workflow.
                (Some(key), Some(executor)) => {
                    sha256_hex(&[executor.webhook_sha256(), key].concat())
                }
                (Some(key), None) => key.clone(),
                (None, _) => uuid(&*self.tool.host)?,
            };
            self.publish(&|payment| {
                payment.idempotency_key = key.clone();
                payment.is_key_chosen = chosen.is_some();
            });
        }
        Ok(self.payment.borrow().idempotency_key.clone())
    }

    async fn execute(
        &self,
        executor: &Executor,
        receipt: Value<'_>,
    ) -> Result<String, ErrorEnvelope> {
        let before = self.payment.borrow().clone();
        if let Some(reference) = before.execution_ref {
            return Ok(reference);
        }
        let now = self.tool.host.now();
        let issued_at = parse_rfc3339(&receipt.get("issued_at").text()).unwrap_or(0);
        // If another process may have had this allow, it may have been sent as soon as it was
        // issued, so the resend window counts from then.
        let counts_from_issue = before.is_key_chosen
            || before.begun_at - issued_at > RESEND_WINDOW_MS
            || now - issued_at > OLDEST_ALLOW_MS;
        let first_sent_at = if counts_from_issue {
            issued_at.min(now)
        } else {
            now
        };
        let may_have_run =
            before.may_have_run || (counts_from_issue && issued_at < before.begun_at);
        self.publish(&|payment| {
            payment
                .unfinished
                .first_sent(Some(executor.webhook_sha256()), first_sent_at);
            payment.may_have_run = true;
        });
        let triggered = executor
            .trigger(self.request, receipt, may_have_run, self)
            .await;
        let mut payment = self.payment.borrow_mut();
        payment.may_have_run = triggered
            .as_ref()
            .map_or_else(|failure| failure.is_outcome_unknown, |_| true);
        payment.execution_ref = triggered.as_ref().ok().cloned();
        triggered.map_err(|failure| {
            ErrorEnvelope::of_trigger(&failure, &payment.unfinished.request_hash)
        })
    }
}

impl PaymentOwner for PaymentCall<'_> {
    fn check_send(&self) -> Result<(), FailedAttempt> {
        let payment = &mut self.payment.borrow_mut().unfinished;
        let now = self.tool.host.now();
        self.tool
            .executor
            .iter()
            .try_for_each(|executor| executor.check_send(payment, now))
    }

    fn allow_retry<'a>(&'a self, _: &'a FailedAttempt, within_ms: Millis) -> LocalFuture<'a, bool> {
        let busy_until = Some(self.tool.host.now() + within_ms);
        self.publish(&|payment| {
            payment.unfinished.stage = Stage::OutcomeUnknown;
            payment.busy_until = payment.busy_until.max(busy_until);
        });
        self.tool.attempt_ended.notify();
        Box::pin(std::future::ready(true))
    }
}
