//! Payments by their nonce, by the idempotency keys that they were asked for under, and by what
//! makes two of them equal. Requests and receipts stay in their events.

mod approvals;
mod leaving;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use self::leaving::NonceTerm;
use super::State;
use super::actions::Fingerprint;
use super::approvals::ApprovalRow;
use super::clock::{Moment, Tempo};
use super::executions::Execution;
use super::lists::List;
use crate::calendar::{DAY, Timestamp};
use crate::error::Result;
use crate::gate::action::{Action, End, Phase, Subject};
use crate::gate::events::{Event, Header, PaymentDecided, PaymentFailed, ShownPurchase};
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;
use crate::makerchecker::wire::PaymentOutcome;
use crate::sbo3l::wire::{Decision, PaymentRequest};

/// A payment's seq is that of the first event with its nonce. One that needs approval is decided
/// again later.
pub type PaymentRow = Action<Payment>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Payment {
    pub request_hash: String,
    pub agent: String,
    /// This is `None` if the policy could not be evaluated.
    pub decision: Option<Decision>,
    pub decided_at: Millis,
    pub decided_seq: u64,
    /// The seq of the event that holds the latest receipt.
    pub answer_seq: u64,
    /// The latest approval that it asked for or took up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// The purchase that approvers were shown when the payment last asked them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown_purchase: Option<ShownPurchase>,
    /// What equal payments share. It is set if the gate sends the payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// This is set if the gate itself sends the payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution: Option<Execution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nonce_term: Option<NonceTerm>,
    /// No prune takes it before then, so that a repeat gets its receipt for a day.
    stays_until: Option<Moment>,
}

/// The seq of the payment that spent a nonce. It may outlast that payment's row.
#[derive(Clone, Serialize, Deserialize)]
struct SpentNonce(u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct PaymentKey {
    pub payment_seq: u64,
    /// The seq of the event with the receipt that this key was answered with, if it has got one.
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
        Self::of_identity(&request.identity())
    }

    pub fn of_identity(identity: &str) -> Self {
        Self::of(&["payment", identity])
    }
}

impl PaymentDecided {
    /// Returns `None` unless the gate sends the payment, and so holds equal ones back.
    pub(super) fn fingerprint(&self) -> Option<Fingerprint> {
        let request = self.request.as_ref().filter(|_| self.execute)?;
        let request = serde_json::from_str(request.as_str()).ok()?;
        Some(Fingerprint::of_payment(&request))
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
}

impl State {
    pub fn payment(&self, seq: u64) -> Result<Rc<PaymentRow>> {
        self.rows.require(Place::at(seq))
    }

    pub fn is_nonce_spent(&self, nonce: &str) -> Result<bool> {
        Ok(self
            .rows
            .get::<SpentNonce>(Place::named(&[nonce]))?
            .is_some())
    }

    /// Returns `None` for a nonce that is unspent, or whose payment a prune has taken.
    pub fn payment_with_nonce(&self, nonce: &str) -> Result<Option<Rc<PaymentRow>>> {
        let spent = self.rows.get::<SpentNonce>(Place::named(&[nonce]))?;
        spent.map_or(Ok(None), |spent| self.rows.get(Place::at(spent.0)))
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

    /// Returns the unfinished payments that have this fingerprint.
    pub fn equal_payments(&self, fingerprint: Fingerprint) -> Result<Vec<Rc<PaymentRow>>> {
        self.equal_actions(fingerprint)?
            .into_iter()
            .map(|seq| self.payment(seq))
            .collect()
    }

    /// Returns `None` if it asked for none, or that has left the state.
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
            && let Some(payment) = self.payment_with_nonce(nonce)?
            && let Some(approval) = self.approval_of_payment(&payment)?
            // The review of an approval shows each decision of its payment.
            && !approval.needed_events(now).is_empty()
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
            decided.expiry,
        )?;
        payment.decision = Some(decision);
        if let Some(id) = &decided.approval_id {
            payment.approval_id = Some(id.clone());
            payment.phase = Phase::Ended(End::Held);
            self.note_call_of_approval(id, payment.seq)?;
            match decision {
                Decision::Allow => self.use_approval(id, payment.seq)?,
                Decision::RequiresHuman => {
                    let purchase = decided.purchase_fingerprint.as_ref();
                    payment.shown_purchase = purchase.and_then(|purchase| purchase.shown.clone());
                    purchase.map_or(Ok(()), |purchase| self.share_approval(id, purchase))?;
                }
                // An approval that is open outlasts a denial, as by a budget or a freeze.
                Decision::Deny if self.approval(id)?.is_some_and(|it| it.phase.is_open()) => {}
                Decision::Deny => self.note_end_reported(id)?,
            }
        }
        if decision == Decision::Allow {
            payment.phase = Phase::Granted;
        }
        payment.fingerprint = decided.fingerprint();
        if let Some(fingerprint) = payment.fingerprint {
            self.index_equal(fingerprint, payment.seq);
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
            failed.expiry,
        )?)
    }

    /// Returns the payment as it is if this event allows nothing. It keeps what an earlier decision
    /// gave it.
    fn spend_nonce(
        &self,
        header: &Header,
        nonce: &str,
        request_hash: &str,
        agent: &str,
        expiry: Option<Timestamp>,
    ) -> Result<PaymentRow> {
        let place = Place::named(&[nonce]);
        let earlier = self.payment_with_nonce(nonce)?;
        if earlier.is_none() {
            self.rows.put(place, SpentNonce(header.seq));
        }
        let earlier = earlier.as_deref();
        Ok(Action {
            seq: earlier.map_or(header.seq, |earlier| earlier.seq),
            subject: Subject::Payment,
            phase: earlier.map_or(Phase::Ended(End::Denied), |earlier| earlier.phase),
            details: Payment {
                request_hash: request_hash.into(),
                agent: agent.into(),
                decision: None,
                decided_at: header.at,
                decided_seq: header.seq,
                answer_seq: header.seq,
                approval_id: earlier.and_then(|earlier| earlier.approval_id.clone()),
                shown_purchase: earlier.and_then(|earlier| earlier.shown_purchase.clone()),
                fingerprint: None,
                execution: None,
                nonce_term: expiry
                    .map(|expiry| self.nonce_term(header, place, expiry.0))
                    .transpose()?,
                stays_until: None,
            },
        })
    }

    /// Writes the payment's row, and keeps the lists in step with it.
    pub(super) fn put_payment(&self, mut payment: PaymentRow) -> Result<()> {
        let seq = payment.seq;
        if let Some(before) = self.rows.get::<PaymentRow>(Place::at(seq))? {
            self.remove_from(List::PaymentsWithOutcome(before.outcome()), seq)?;
        }
        self.add_to(List::PaymentsWithOutcome(payment.outcome()), seq)?;
        payment.stays_until = Some(self.moment_after(Tempo::Long, DAY)?);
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
            self.put_payment_key(
                Place::named(&[key]),
                PaymentKey {
                    payment_seq,
                    answer_seq,
                },
            );
        }
    }
}
