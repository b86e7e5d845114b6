//! Allowed payments on their way to KeeperHub, and what came of them. Every gate on a store reads the
//! same rows, so all of them judge a resend or an equal payment alike.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::payments::PaymentRow;
use crate::error::Result;
use crate::gate::events::{Charge, Header, PaymentDecided, PaymentExecuted, PaymentSettled, PaymentStep};
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::host::Millis;
use crate::keeperhub::{Stage, UnfinishedPayment};
use crate::makerchecker::wire::PaymentOutcome;
use crate::sbo3l::aprp::payment_identity;

/// Who is given the receipt of an executed payment.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    /// Nobody has it yet, so the next repeat of the request gets it.
    NextRepeat,
    /// Only the idempotency key, if any, under which it was given.
    AnsweredKey,
    /// Format 1 does not say who got it, so every key that asked for the payment does.
    EveryKey,
}

/// Kept by its request's hash.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExecutionRow {
    pub payment_seq: u64,
    /// Nothing once the payment is refused, settled, or executed and answered.
    pub unfinished: Option<UnfinishedPayment>,
    pub recipient: Recipient,
    identity: String,
    /// What a refusal gives back.
    charges: Vec<Charge>,
    /// How many calls have begun to send it and not reported their end.
    senders: u32,
    /// When the last of their attempts will have ended. A sender that is silent by then has died.
    sending_until: Millis,
}

/// The request hashes of the unfinished payments that have one `payment_identity`.
#[derive(Clone, Default, Serialize, Deserialize)]
struct EqualPayments(Vec<String>);

row_kinds! { ExecutionRow: Execution, EqualPayments: EqualPayments }

impl ExecutionRow {
    /// When the attempts that may be in flight will have ended, if there are any.
    pub fn in_flight_until(&self, now: Millis) -> Option<Millis> {
        (self.senders > 0 && now < self.sending_until).then_some(self.sending_until)
    }

    /// The payment, for as long as nobody knows whether it was made.
    pub fn undecided(&self) -> Option<&UnfinishedPayment> {
        self.unfinished.as_ref().filter(|payment| payment.stage != Stage::AnswerUncollected)
    }

    fn lose_track(&mut self) {
        if let Some(payment) = self.unfinished.as_mut().filter(|payment| payment.stage == Stage::FirstAttempt)
        {
            payment.stage = Stage::OutcomeUnknown;
        }
    }

    fn expect_attempt(&mut self, step: &PaymentStep) {
        self.lose_track();
        self.sending_until = self.sending_until.max(step.attempt_ends_at.map_or(0, |end| end.0));
    }
}

impl State {
    pub fn execution(&self, request_hash: &str) -> Result<Option<Rc<ExecutionRow>>> {
        self.rows.get(Place::named(&[request_hash]))
    }

    pub fn unfinished_payments(&self, identity: &str) -> Result<Vec<UnfinishedPayment>> {
        let mut payments = Vec::new();
        for request_hash in self.rows.copy_or_default::<EqualPayments>(Place::named(&[identity]))?.0 {
            payments.extend(self.rows.copy::<ExecutionRow>(Place::named(&[&request_hash]))?.unfinished);
        }
        Ok(payments)
    }

    pub(super) fn begin_execution(
        &self,
        header: &Header,
        payment_seq: u64,
        decided: PaymentDecided,
    ) -> Result<()> {
        let identity = decided.request.as_ref().and_then(|request| payment_identity(request.parse().root()));
        let identity = identity.ok_or_else(|| unreadable_state("has a payment without its request"))?;
        // Format 1 does not say when the attempt ends, so there it counts as lost at once.
        let sending_until = decided.attempt_ends_at.map_or(0, |end| end.0);
        let mut unfinished =
            UnfinishedPayment::new(decided.request_hash.clone(), decided.nonce, sending_until);
        unfinished.first_sent(decided.webhook_sha256.as_deref(), header.at);
        let execution = ExecutionRow {
            payment_seq,
            unfinished: Some(unfinished),
            recipient: Recipient::NextRepeat,
            identity,
            charges: decided.charges,
            senders: 1,
            sending_until,
        };
        self.put_execution(&decided.request_hash, execution)
    }

    pub(super) fn resume_payment(&self, header: &Header, step: &PaymentStep) -> Result<()> {
        self.change_execution(header, &|execution, payment| {
            if execution.in_flight_until(header.at).is_none() {
                (execution.senders, execution.sending_until) = (0, 0);
            }
            execution.senders += 1;
            execution.expect_attempt(step);
            self.use_payment_key(step.idempotency_key_sha256.as_deref(), payment.seq, None);
        })
    }

    pub(super) fn retry_payment(&self, header: &Header, step: &PaymentStep) -> Result<()> {
        self.change_execution(header, &|execution, _| execution.expect_attempt(step))
    }

    pub(super) fn note_unknown_outcome(&self, header: &Header) -> Result<()> {
        self.change_execution(header, &|execution, _| {
            execution.senders = execution.senders.saturating_sub(1);
            execution.lose_track();
        })
    }

    pub(super) fn end_resending(&self, header: &Header) -> Result<()> {
        self.change_execution(header, &|execution, _| {
            execution.lose_track();
            execution.unfinished.iter_mut().for_each(UnfinishedPayment::close_window);
        })
    }

    pub(super) fn refuse_payment(&self, header: &Header) -> Result<()> {
        self.change_execution(header, &|execution, payment| {
            (payment.outcome, execution.unfinished, execution.senders) = (PaymentOutcome::Refused, None, 0);
        })
    }

    pub(super) fn execute_payment(&self, header: &Header, executed: &PaymentExecuted) -> Result<()> {
        self.change_execution(header, &|execution, payment| {
            (payment.outcome, payment.answer_seq, execution.senders) =
                (PaymentOutcome::Executed, header.seq, 0);
            match executed.answered {
                Some(true) => {
                    self.give_receipt(execution, payment, executed.idempotency_key_sha256.as_deref())
                }
                Some(false) => {
                    execution
                        .unfinished
                        .iter_mut()
                        .for_each(|payment| payment.stage = Stage::AnswerUncollected);
                }
                None => (execution.recipient, execution.unfinished) = (Recipient::EveryKey, None),
            }
        })
    }

    pub(super) fn collect_receipt(&self, header: &Header, step: &PaymentStep) -> Result<()> {
        self.change_execution(header, &|execution, payment| {
            self.give_receipt(execution, payment, step.idempotency_key_sha256.as_deref());
        })
    }

    pub(super) fn settle_payment(&self, header: &Header, settled: &PaymentSettled) -> Result<()> {
        if !settled.executed {
            return self.refuse_payment(header);
        }
        self.change_execution(header, &|execution, payment| {
            (payment.outcome, payment.answer_seq) = (PaymentOutcome::Executed, header.seq);
            (execution.unfinished, execution.senders) = (None, 0);
        })
    }

    fn give_receipt(&self, execution: &mut ExecutionRow, payment: &PaymentRow, key_sha256: Option<&str>) {
        (execution.recipient, execution.unfinished) = (Recipient::AnsweredKey, None);
        self.use_payment_key(key_sha256, payment.seq, Some(payment.answer_seq));
    }

    /// Keeps the budgets in step with the outcome: every payment but a refused one is charged.
    fn change_execution(
        &self,
        header: &Header,
        change: &dyn Fn(&mut ExecutionRow, &mut PaymentRow),
    ) -> Result<()> {
        let mut execution: ExecutionRow = self.rows.copy(Place::named(&[header.entity_id]))?;
        let mut payment: PaymentRow = self.rows.copy(Place::at(execution.payment_seq))?;
        let was_refused = payment.outcome == PaymentOutcome::Refused;
        change(&mut execution, &mut payment);
        match (was_refused, payment.outcome == PaymentOutcome::Refused) {
            (false, true) => self.refund_budgets(&payment.agent, &execution.charges, payment.decided_at)?,
            (true, false) => self.charge_budgets(&payment.agent, &execution.charges, payment.decided_at)?,
            _ => {}
        }
        execution.unfinished.iter_mut().for_each(|unfinished| unfinished.note_time(header.at));
        self.put_payment(payment)?;
        self.put_execution(header.entity_id, execution)
    }

    /// Keeps the index of equal payments, and their count, in step with the row.
    fn put_execution(&self, request_hash: &str, execution: ExecutionRow) -> Result<()> {
        let place = Place::named(&[&execution.identity]);
        let EqualPayments(mut hashes) = self.rows.copy_or_default(place)?;
        let (mut count, before) = (self.payment_count()?, hashes.len() as u64);
        hashes.retain(|hash| hash != request_hash);
        hashes.extend(execution.unfinished.is_some().then(|| request_hash.into()));
        count.unfinished = count.unfinished + hashes.len() as u64 - before;
        self.rows.put(Place::ONLY, count);
        if hashes.is_empty() {
            self.rows.remove::<EqualPayments>(place);
        } else {
            self.rows.put(place, EqualPayments(hashes));
        }
        self.rows.put(Place::named(&[request_hash]), execution);
        Ok(())
    }
}
