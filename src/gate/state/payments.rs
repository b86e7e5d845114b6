//! Payments by their nonce, and the idempotency keys that they were asked for under. Requests and
//! receipts stay in their events.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::lists::List;
use super::sessions::place_of;
use crate::calendar::DAY;
use crate::error::Result;
use crate::gate::events::{Event, Header, PaymentDecided, PaymentFailed};
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;
use crate::makerchecker::wire::{CheckDecision, PaymentOutcome};
use crate::sbo3l::wire::Decision;

#[derive(Clone, Serialize, Deserialize)]
pub struct PaymentRow {
    /// Of the first event with this nonce. A payment that needs approval is decided twice.
    pub seq: u64,
    pub request_hash: String,
    pub agent: String,
    pub owner_id: String,
    /// `OutcomeUnknown` from the allow until KeeperHub's answer is committed.
    pub outcome: PaymentOutcome,
    pub decided_at: Millis,
    pub decided_seq: u64,
    /// Of the event that holds the latest receipt.
    pub answer_seq: u64,
    /// The latest approval that it asked for.
    pub approval_id: Option<String>,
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
    /// While this is zero, no request can be equal to an unfinished payment.
    pub unfinished: u64,
}

row_kinds! { PaymentRow: Payment, SpentNonce: SpentNonce, PaymentKey: PaymentKey, PaymentCount: PaymentCount }

impl PaymentRow {
    fn new(header: &Header, request_hash: &str, agent: &str, outcome: PaymentOutcome) -> Self {
        Self {
            seq: header.seq,
            request_hash: request_hash.into(),
            agent: agent.into(),
            owner_id: header.actor_id.into(),
            outcome,
            decided_at: header.at,
            decided_seq: header.seq,
            answer_seq: header.seq,
            approval_id: None,
        }
    }

    pub fn outcome(&self) -> PaymentOutcome {
        self.outcome
    }

    fn lists(&self) -> [List<'_>; 3] {
        [
            List::PaymentsOfUser(&self.owner_id),
            List::PaymentsOfAgent(&self.agent),
            List::PaymentsWithOutcome(self.outcome),
        ]
    }
}

impl State {
    pub fn payment(&self, seq: u64) -> Result<Rc<PaymentRow>> {
        self.rows.require(Place::at(seq))
    }

    pub fn payment_with_nonce(&self, nonce: &str) -> Result<Option<Rc<PaymentRow>>> {
        self.rows.get::<SpentNonce>(Place::named(&[nonce]))?.map(|spent| self.payment(spent.0)).transpose()
    }

    pub fn payment_key(&self, key_sha256: &str) -> Result<Option<Rc<PaymentKey>>> {
        self.rows.get(Place::named(&[key_sha256]))
    }

    /// Whether a later decision may read this event of a payment.
    pub fn is_needed_by_payment(&self, event: &Event, occurred_at: Millis, now: Millis) -> Result<bool> {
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
        Ok(self.execution(event.request_hash().unwrap_or(""))?.is_some_and(|sent| sent.unfinished.is_some()))
    }

    pub fn payment_count(&self) -> Result<PaymentCount> {
        self.rows.copy_or_default(Place::ONLY)
    }

    pub(super) fn decide_payment(&self, header: &Header, decided: PaymentDecided) -> Result<()> {
        let (outcome, counted_as) = match decided.receipt.decision {
            Decision::Allow if decided.execute => {
                (PaymentOutcome::OutcomeUnknown, Some(CheckDecision::Allowed))
            }
            Decision::Allow => (PaymentOutcome::Allowed, Some(CheckDecision::Allowed)),
            Decision::Deny => (PaymentOutcome::Denied, Some(CheckDecision::Denied)),
            Decision::RequiresHuman => (PaymentOutcome::RequiresHuman, None),
        };
        if let Some(decision) = counted_as {
            self.count_decision(header.at, decision)?;
        }
        // An approved payment that a budget or a freeze denies can be sent again once that has passed.
        if decided.receipt.decision == Decision::Allow {
            decided.approval_id.iter().try_for_each(|id| self.use_approval(id))?;
        }
        self.note_time_of_call(header)?;
        self.charge_budgets(&decided.agent_id, &decided.charges, header.at)?;
        let count = self.payment_count()?;
        self.rows.put(
            Place::ONLY,
            PaymentCount { decisions: count.decisions + 1, last_decision_seq: header.seq, ..count },
        );

        let row = PaymentRow::new(header, &decided.request_hash, &decided.agent_id, outcome);
        let seq =
            self.spend_nonce(&decided.nonce, PaymentRow { approval_id: decided.approval_id.clone(), ..row })?;
        decided.approval_id.iter().try_for_each(|id| self.note_call_of_approval(id, seq))?;
        let answer_seq = (!decided.execute).then_some(header.seq);
        self.use_payment_key(decided.idempotency_key_sha256.as_deref(), seq, answer_seq);
        if decided.execute { self.begin_execution(header, seq, decided) } else { Ok(()) }
    }

    pub(super) fn fail_payment(&self, header: &Header, failed: &PaymentFailed) -> Result<()> {
        let row = PaymentRow::new(header, &failed.request_hash, &failed.agent_id, PaymentOutcome::Failed);
        self.spend_nonce(&failed.nonce, row).map(drop)
    }

    /// Gives the payment's seq, which is that of its earlier decision if it has one.
    fn spend_nonce(&self, nonce: &str, mut row: PaymentRow) -> Result<u64> {
        let place = Place::named(&[nonce]);
        match self.rows.get::<SpentNonce>(place)? {
            Some(spent) => {
                row.seq = spent.0;
                row.approval_id = row.approval_id.or(self.payment(spent.0)?.approval_id.clone());
            }
            None => {
                self.rows.put(place, SpentNonce(row.seq));
                self.add_to(List::Payments, row.seq)?;
            }
        }
        let seq = row.seq;
        self.put_payment(row).map(|()| seq)
    }

    /// Keeps the lists in step with the row.
    pub(super) fn put_payment(&self, row: PaymentRow) -> Result<()> {
        if let Some(before) = self.rows.get::<PaymentRow>(Place::at(row.seq))? {
            before.lists().into_iter().try_for_each(|list| self.remove_from(list, row.seq))?;
        }
        row.lists().into_iter().try_for_each(|list| self.add_to(list, row.seq))?;
        self.rows.put(Place::at(row.seq), row);
        Ok(())
    }

    pub(super) fn use_payment_key(
        &self,
        key_sha256: Option<&str>,
        payment_seq: u64,
        answer_seq: Option<u64>,
    ) {
        if let Some(key) = key_sha256 {
            self.rows.put(Place::named(&[key]), PaymentKey { payment_seq, answer_seq });
        }
    }
}
