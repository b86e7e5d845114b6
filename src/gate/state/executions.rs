//! Allowed payments on their way to KeeperHub, and what came of them. Every gate on a store reads
//! the same rows, so all of them judge a resend or an equal payment alike.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::payments::{Payment, PaymentRow};
use crate::error::Result;
use crate::gate::action::{End, Phase};
use crate::gate::events::{
    BudgetCharge, Header, PaymentDecided, PaymentExecuted, PaymentSettled, PaymentStep,
};
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::host::Millis;
use crate::keeperhub::{Stage, UnfinishedPayment};

#[derive(Clone, Serialize, Deserialize)]
pub struct Execution {
    /// This is `None` once the payment is refused, settled, or executed and answered.
    unfinished: Option<UnfinishedPayment>,
    /// Format 1 does not say who got the receipt, so there every key that asked for the payment
    /// does.
    #[serde(default)]
    pub(super) is_for_every_key: bool,
    /// What a refusal gives back.
    charges: Vec<BudgetCharge>,
    /// How many calls have begun to send it and not reported their end.
    senders: u32,
    /// When the last of their attempts will have ended. A sender that is silent by then has died.
    sending_until: Millis,
}

/// The seq of a payment that the gate has sent, by its request's hash.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SentPayment(pub u64);

row_kinds! { SentPayment: SentPayment }

impl Payment {
    /// Returns the payment for as long as it holds equal ones back.
    pub fn unfinished(&self) -> Option<&UnfinishedPayment> {
        self.execution.as_ref()?.unfinished.as_ref()
    }

    /// Returns when the attempts that may be in flight will have ended, if there are any.
    pub fn in_flight_until(&self, now: Millis) -> Option<Millis> {
        self.execution.as_ref()?.in_flight_until(now)
    }
}

impl Execution {
    fn in_flight_until(&self, now: Millis) -> Option<Millis> {
        (self.senders > 0 && now < self.sending_until).then_some(self.sending_until)
    }

    fn expect_attempt(&mut self, step: &PaymentStep) {
        self.sending_until = self
            .sending_until
            .max(step.attempt_ends_at.map_or(0, |end| end.0));
    }
}

impl State {
    pub fn sent_payment(&self, request_hash: &str) -> Result<Option<Rc<PaymentRow>>> {
        self.rows
            .get::<SentPayment>(Place::named(&[request_hash]))?
            .map(|sent| self.payment(sent.0))
            .transpose()
    }

    pub(super) fn begin_execution(
        &self,
        header: &Header,
        payment: &mut PaymentRow,
        decided: PaymentDecided,
    ) {
        self.rows.put(
            Place::named(&[&decided.request_hash]),
            SentPayment(payment.seq),
        );
        // Format 1 does not say when the attempt ends, so there it counts as lost at once.
        let sending_until = decided.attempt_ends_at.map_or(0, |end| end.0);
        let mut unfinished =
            UnfinishedPayment::new(decided.request_hash, decided.nonce, sending_until);
        unfinished.first_sent(decided.webhook_sha256.as_deref(), header.at);
        payment.phase = Phase::Sending;
        payment.execution = Some(Execution {
            unfinished: Some(unfinished),
            is_for_every_key: false,
            charges: decided.charges,
            senders: 1,
            sending_until,
        });
    }

    pub(super) fn resume_payment(&self, header: &Header, step: &PaymentStep) -> Result<()> {
        self.move_payment(header, Phase::Unknown, |payment, execution| {
            if execution.in_flight_until(header.at).is_none() {
                execution.senders = 0;
                execution.sending_until = 0;
            }
            execution.senders += 1;
            execution.expect_attempt(step);
            self.use_payment_key(step.idempotency_key_sha256.as_deref(), payment.seq, None);
        })
    }

    pub(super) fn retry_payment(&self, header: &Header, step: &PaymentStep) -> Result<()> {
        self.move_payment(header, Phase::Unknown, |_, execution| {
            execution.expect_attempt(step)
        })
    }

    pub(super) fn note_unknown_outcome(&self, header: &Header) -> Result<()> {
        self.move_payment(header, Phase::Unknown, |_, execution| {
            execution.senders = execution.senders.saturating_sub(1);
        })
    }

    pub(super) fn end_resending(&self, header: &Header) -> Result<()> {
        self.move_payment(header, Phase::Unknown, |_, execution| {
            execution
                .unfinished
                .iter_mut()
                .for_each(UnfinishedPayment::close_window);
        })
    }

    pub(super) fn refuse_payment(&self, header: &Header) -> Result<()> {
        self.move_payment(header, Phase::Ended(End::Refused), |_, _| {})
    }

    pub(super) fn execute_payment(
        &self,
        header: &Header,
        executed: &PaymentExecuted,
    ) -> Result<()> {
        let phase = if executed.answered == Some(false) {
            Phase::Uncollected
        } else {
            Phase::Done
        };
        self.move_payment(header, phase, |payment, execution| {
            payment.answer_seq = header.seq;
            execution.is_for_every_key = executed.answered.is_none();
            if executed.answered == Some(true) {
                self.use_payment_key(
                    executed.idempotency_key_sha256.as_deref(),
                    payment.seq,
                    Some(header.seq),
                );
            }
        })
    }

    pub(super) fn collect_receipt(&self, header: &Header, step: &PaymentStep) -> Result<()> {
        self.move_payment(header, Phase::Done, |payment, _| {
            self.use_payment_key(
                step.idempotency_key_sha256.as_deref(),
                payment.seq,
                Some(payment.answer_seq),
            );
        })
    }

    pub(super) fn settle_payment(&self, header: &Header, settled: &PaymentSettled) -> Result<()> {
        if !settled.executed {
            return self.refuse_payment(header);
        }
        self.move_payment(header, Phase::Uncollected, |payment, execution| {
            payment.answer_seq = header.seq;
            execution.unfinished = None;
        })
    }

    /// Moves a sent payment to a phase, and keeps the rest of its row and the budgets in step. Only
    /// a refused payment is not charged.
    fn move_payment(
        &self,
        header: &Header,
        to: Phase,
        change: impl FnOnce(&mut PaymentRow, &mut Execution),
    ) -> Result<()> {
        let not_sent = || unreadable_state("lacks a payment that was sent");
        let mut payment =
            PaymentRow::clone(&*self.sent_payment(header.entity_id)?.ok_or_else(not_sent)?);
        let mut execution = payment.execution.take().ok_or_else(not_sent)?;
        let from = payment.phase;
        // News of an attempt does not undo an outcome that is known.
        if to != Phase::Unknown || from == Phase::Sending {
            payment.phase = to;
        }
        change(&mut payment, &mut execution);

        match [from, payment.phase].map(|phase| phase == Phase::Ended(End::Refused)) {
            [false, true] => {
                self.refund_budgets(&payment.agent, &execution.charges, payment.decided_at)?
            }
            [true, false] => {
                self.charge_budgets(&payment.agent, &execution.charges, payment.decided_at)?
            }
            _ => {}
        }
        if payment.phase != Phase::Unknown {
            execution.senders = 0;
        }
        match (&mut execution.unfinished, payment.phase) {
            (Some(unfinished), phase @ (Phase::Unknown | Phase::Uncollected)) => {
                unfinished.stage = if phase == Phase::Unknown {
                    Stage::OutcomeUnknown
                } else {
                    Stage::AnswerUncollected
                };
                unfinished.note_time(header.at);
            }
            _ => {
                execution.unfinished = None;
                payment
                    .fingerprint
                    .into_iter()
                    .for_each(|fingerprint| self.unindex_equal(fingerprint, payment.seq));
            }
        }
        payment.execution = Some(execution);
        self.put_payment(payment)
    }
}
