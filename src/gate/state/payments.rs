//! Payments by their nonce, by the idempotency keys that they were asked for under, and by what makes two of
//! them equal. Requests and receipts stay in their events.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::actions::Fingerprint;
use super::approvals::{ApprovalRow, PAYMENT_REJECTION_MS};
use super::executions::Execution;
use super::lists::List;
use super::sessions::place_of;
use crate::calendar::DAY;
use crate::error::Result;
use crate::gate::action::{Action, End, Phase, Subject};
use crate::gate::events::{Event, Header, PaymentDecided, PaymentFailed};
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;
use crate::makerchecker::wire::{CheckDecision, PaymentOutcome};
use crate::sbo3l::wire::{Decision, PaymentRequest};

/// Its seq is that of the first event with its nonce. A payment that needs approval is decided again later.
pub type PaymentRow = Action<Payment>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Payment {
    pub request_hash: String,
    pub agent: String,
    pub owner_id: String,
    /// This is `None` if the policy could not be evaluated.
    pub decision: Option<Decision>,
    pub decided_at: Millis,
    pub decided_seq: u64,
    /// The seq of the event that holds the latest receipt.
    pub answer_seq: u64,
    /// The latest approval that it asked for or took up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// What equal payments share. It is set if the latest decision asked people, or sent the payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// This is set if the gate itself sends the payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution: Option<Execution>,
}

/// The seq of the payment that spent a nonce.
#[derive(Clone, Serialize, Deserialize)]
struct SpentNonce(u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct PaymentKey {
    pub payment_seq: u64,
    /// The event with the receipt that this key was answered with, if it has got one.
    pub answer_seq: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PaymentCount {
    pub decisions: u64,
    pub last_decision_seq: u64,
}

row_kinds! { PaymentRow: Payment, SpentNonce: SpentNonce, PaymentKey: PaymentKey, PaymentCount: PaymentCount }

impl Fingerprint {
    pub fn of_payment(request: &PaymentRequest) -> Self {
        Self::of(&["payment", &request.identity()])
    }

    pub fn of_purchase(purchase_fingerprint: &str) -> Self {
        Self::of(&["purchase", purchase_fingerprint])
    }
}

impl PaymentDecided {
    /// Returns `None` if it binds no equal payment, or if `redact` has taken its request from an old event.
    pub(super) fn fingerprint(&self) -> Option<Fingerprint> {
        if !self.execute && self.receipt.decision != Decision::RequiresHuman {
            return None;
        }
        self.purchase_fingerprint
            .as_deref()
            .map(Fingerprint::of_purchase)
            .or_else(|| {
                let request = serde_json::from_str(self.request.as_ref()?.as_str()).ok()?;
                Some(Fingerprint::of_payment(&request))
            })
    }
}

impl ApprovalRow {
    /// Whether a person has rejected this payment so lately that equal ones are refused.
    pub fn bars_equal_payments(&self, now: Millis) -> bool {
        self.rejection()
            .is_some_and(|vote| now < vote.at + PAYMENT_REJECTION_MS)
    }
}

impl PaymentRow {
    pub fn outcome(&self) -> PaymentOutcome {
        match (self.phase, self.decision) {
            (Phase::Sending | Phase::Unknown, _) => PaymentOutcome::OutcomeUnknown,
            (Phase::Uncollected | Phase::Done, _) => PaymentOutcome::Executed,
            (Phase::Ended(End::Refused), _) => PaymentOutcome::Refused,
            (_, Some(Decision::Allow)) => PaymentOutcome::Allowed,
            (_, Some(Decision::Deny)) => PaymentOutcome::Denied,
            (_, Some(Decision::RequiresHuman)) => PaymentOutcome::RequiresHuman,
            (_, None) => PaymentOutcome::Failed,
        }
    }

    /// Whether this key has been given the payment's latest receipt, and so may have it again.
    pub fn is_held_by(&self, key: &PaymentKey) -> bool {
        match key.answer_seq {
            Some(seq) => seq == self.answer_seq,
            None => self
                .execution
                .as_ref()
                .is_some_and(|execution| execution.is_for_every_key),
        }
    }

    fn lists(&self) -> [List<'_>; 3] {
        [
            List::PaymentsOfUser(&self.owner_id),
            List::PaymentsOfAgent(&self.agent),
            List::PaymentsWithOutcome(self.outcome()),
        ]
    }
}

impl State {
    pub fn payment(&self, seq: u64) -> Result<Rc<PaymentRow>> {
        self.rows.require(Place::at(seq))
    }

    pub fn payment_with_nonce(&self, nonce: &str) -> Result<Option<Rc<PaymentRow>>> {
        self.rows
            .get::<SpentNonce>(Place::named(&[nonce]))?
            .map(|spent| self.payment(spent.0))
            .transpose()
    }

    /// Returns `None` for a key that is free. A payment that KeeperHub refused has freed its key.
    pub fn payment_key(&self, key_sha256: &str) -> Result<Option<Rc<PaymentKey>>> {
        let Some(key) = self.rows.get::<PaymentKey>(Place::named(&[key_sha256]))? else {
            return Ok(None);
        };
        let is_freed = key.answer_seq.is_none()
            && self.payment(key.payment_seq)?.phase == Phase::Ended(End::Refused);
        Ok((!is_freed).then_some(key))
    }

    /// Returns those that are unfinished, the one that was rejected last, and for a purchase the one that each
    /// user last asked people about.
    pub fn equal_payments(&self, fingerprint: Fingerprint) -> Result<Vec<Rc<PaymentRow>>> {
        self.equal_actions(fingerprint)?
            .into_iter()
            .map(|seq| self.payment(seq))
            .collect()
    }

    pub fn approval_of_payment(&self, payment: &PaymentRow) -> Result<Option<Rc<ApprovalRow>>> {
        payment
            .approval_id
            .as_ref()
            .map_or(Ok(None), |id| self.approval(id))
    }

    /// Whether a later decision may read this event of a payment.
    pub fn is_needed_by_payment(
        &self,
        event: &Event,
        occurred_at: Millis,
        now: Millis,
    ) -> Result<bool> {
        // For a day, a repeat under its idempotency key still gets the receipt.
        if now < occurred_at + DAY {
            return Ok(true);
        }
        if let Event::PaymentDecided(PaymentDecided { nonce, .. }) | Event::PaymentFailed(PaymentFailed { nonce, .. }) = event
            && let Some(id) = self.payment_with_nonce(nonce)?.and_then(|payment| payment.approval_id.clone())
            // The review of an approval shows each decision of its payment.
            && self.is_needed_by_action(place_of(&id).item, &id, now)?
        {
            return Ok(true);
        }
        let sent = self.sent_payment(event.request_hash().unwrap_or(""))?;
        Ok(sent.is_some_and(|payment| payment.unfinished().is_some()))
    }

    pub fn payment_count(&self) -> Result<PaymentCount> {
        self.rows.copy_or_default(Place::ONLY)
    }

    pub(super) fn decide_payment(&self, header: &Header, decided: PaymentDecided) -> Result<()> {
        let decision = decided.receipt.decision;
        match decision {
            Decision::Allow => self.count_decision(header.at, CheckDecision::Allowed)?,
            Decision::Deny => self.count_decision(header.at, CheckDecision::Denied)?,
            Decision::RequiresHuman => {}
        }
        self.note_time_of_call(header)?;
        self.charge_budgets(&decided.agent_id, &decided.charges, header.at)?;
        let decisions = self.payment_count()?.decisions + 1;
        self.rows.put(
            Place::ONLY,
            PaymentCount {
                decisions,
                last_decision_seq: header.seq,
            },
        );

        let mut payment = self.spend_nonce(
            header,
            &decided.nonce,
            &decided.request_hash,
            &decided.agent_id,
        )?;
        payment.decision = Some(decision);
        if let Some(id) = &decided.approval_id {
            payment.approval_id = Some(id.clone());
            payment.phase = Phase::Ended(End::Held);
            self.note_call_of_approval(id, payment.seq)?;
            // An approval that is open outlasts a denial, as by a budget or a freeze.
            if decision == Decision::Allow {
                self.use_approval(id)?;
            } else if self
                .approval(id)?
                .is_some_and(|approval| !approval.phase.is_open())
            {
                self.note_end_reported(id)?;
            }
        }
        if decision == Decision::Allow {
            payment.phase = Phase::Granted;
        }
        payment.fingerprint = decided.fingerprint();
        match payment.fingerprint {
            Some(fingerprint) if decided.execute => self.index_equal(fingerprint, payment.seq),
            Some(fingerprint) if decided.purchase_fingerprint.is_some() => {
                let is_own = |other: &ApprovalRow| {
                    other.requester_id == header.actor_id && other.rejection().is_none()
                };
                self.index_payment(fingerprint, payment.seq, is_own)?;
            }
            _ => {}
        }
        let answer_seq = (!decided.execute).then_some(header.seq);
        self.use_payment_key(
            decided.idempotency_key_sha256.as_deref(),
            payment.seq,
            answer_seq,
        );
        if decided.execute {
            self.begin_execution(header, &mut payment, decided);
        }
        self.put_payment(payment)
    }

    pub(super) fn fail_payment(&self, header: &Header, failed: &PaymentFailed) -> Result<()> {
        self.put_payment(self.spend_nonce(
            header,
            &failed.nonce,
            &failed.request_hash,
            &failed.agent_id,
        )?)
    }

    /// Returns the payment as it is if this event allows nothing. It keeps what an earlier decision gave it.
    fn spend_nonce(
        &self,
        header: &Header,
        nonce: &str,
        request_hash: &str,
        agent: &str,
    ) -> Result<PaymentRow> {
        let place = Place::named(&[nonce]);
        let earlier = self
            .rows
            .get::<SpentNonce>(place)?
            .map(|spent| self.payment(spent.0))
            .transpose()?;
        if earlier.is_none() {
            self.rows.put(place, SpentNonce(header.seq));
            self.add_to(List::Payments, header.seq)?;
        }
        let earlier = earlier.as_deref();
        Ok(Action {
            seq: earlier.map_or(header.seq, |earlier| earlier.seq),
            subject: Subject::Payment,
            phase: earlier.map_or(Phase::Ended(End::Denied), |earlier| earlier.phase),
            details: Payment {
                request_hash: request_hash.into(),
                agent: agent.into(),
                owner_id: header.actor_id.into(),
                decision: None,
                decided_at: header.at,
                decided_seq: header.seq,
                answer_seq: header.seq,
                approval_id: earlier.and_then(|earlier| earlier.approval_id.clone()),
                fingerprint: None,
                execution: None,
            },
        })
    }

    /// Lets the rejection of the payment with this seq bind equal ones, in place of any earlier rejection.
    pub(super) fn reject_payment(&self, seq: u64) -> Result<()> {
        let Some(fingerprint) = self.payment(seq)?.fingerprint else {
            return Ok(());
        };
        self.index_payment(fingerprint, seq, |other| other.rejection().is_some())
    }

    /// The payment takes the place of those whose approval it `replaces`, so a fingerprint never has many.
    fn index_payment(
        &self,
        fingerprint: Fingerprint,
        seq: u64,
        replaces: impl Fn(&ApprovalRow) -> bool,
    ) -> Result<()> {
        for equal in self.equal_payments(fingerprint)? {
            if self
                .approval_of_payment(&equal)?
                .is_some_and(|approval| replaces(&approval))
            {
                self.unindex_equal(fingerprint, equal.seq);
            }
        }
        self.index_equal(fingerprint, seq);
        Ok(())
    }

    /// Keeps the lists in step with the row.
    pub(super) fn put_payment(&self, payment: PaymentRow) -> Result<()> {
        let seq = payment.seq;
        if let Some(before) = self.rows.get::<PaymentRow>(Place::at(seq))? {
            before
                .lists()
                .into_iter()
                .try_for_each(|list| self.remove_from(list, seq))?;
        }
        payment
            .lists()
            .into_iter()
            .try_for_each(|list| self.add_to(list, seq))?;
        self.rows.put(Place::at(seq), payment);
        Ok(())
    }

    pub(super) fn use_payment_key(
        &self,
        key_sha256: Option<&str>,
        payment_seq: u64,
        answer_seq: Option<u64>,
    ) {
        if let Some(key) = key_sha256 {
            self.rows.put(
                Place::named(&[key]),
                PaymentKey {
                    payment_seq,
                    answer_seq,
                },
            );
        }
    }
}
