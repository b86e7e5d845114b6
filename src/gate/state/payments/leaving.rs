//! How payments leave the state. A repeat of a payment gets its receipt for as long as the store
//! holds that, so its rows stay until a prune has passed it. Its nonce stays until its request has
//! expired as well.

use serde::{Deserialize, Serialize};

use super::{PaymentKey, PaymentRow, SpentNonce};
use crate::calendar::DAY;
use crate::error::Result;
use crate::gate::events::Header;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::gate::state::State;
use crate::gate::state::clock::{Moment, Tempo};
use crate::gate::state::departures::{Departure, Rest};
use crate::gate::state::executions::SentPayment;
use crate::gate::state::forgotten::Forgotten;
use crate::gate::state::lists::List;
use crate::host::Millis;

/// When a payment's nonce may leave. A payment of store format 1 or 2 has none, since its events
/// need not say when its request expires, and so its nonce stays for ever.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::gate::state) struct NonceTerm {
    place: Place,
    expiry: Millis,
    ends: Moment,
}

/// The place of an idempotency key that was used for the payment whose seq is the row's group.
#[derive(Clone, Serialize, Deserialize)]
struct KeyOfPayment(Place);

row_kinds! { KeyOfPayment: KeyOfPayment }

fn among_keys_of(payment_seq: u64, item: u64) -> Place {
    Place {
        group: payment_seq.into(),
        item,
    }
}

impl State {
    /// Whether a request with this expiry may have been paid, though its nonce has no row.
    pub fn may_have_forgotten_nonce(&self, expiry: Millis) -> Result<bool> {
        self.is_forgotten(Forgotten::Nonces, expiry)
    }

    pub(super) fn nonce_term(
        &self,
        header: &Header,
        place: Place,
        expiry: Millis,
    ) -> Result<NonceTerm> {
        let ends = self.moment_after(Tempo::Long, (expiry - header.at).max(0) + DAY)?;
        Ok(NonceTerm {
            place,
            expiry,
            ends,
        })
    }

    pub(in crate::gate::state) fn put_payment_key(&self, place: Place, key: PaymentKey) {
        self.rows.put(
            among_keys_of(key.payment_seq, place.item),
            KeyOfPayment(place),
        );
        self.rows.put(place, key);
    }

    /// Every prune looks again at the payments that an earlier one had to leave.
    pub(in crate::gate::state) fn schedule_pruned_payments(&self, through: u64) -> Result<()> {
        let first = self.rows.seek::<PaymentRow>(Place::at(0), Direction::Up)?;
        if let Some((from, _)) = first {
            self.schedule(Moment::AT_ONCE, Departure::Payments { from, through })?;
        }
        Ok(())
    }

    pub(in crate::gate::state) fn drop_pruned_payment(
        &self,
        from: u64,
        through: u64,
    ) -> Result<Rest> {
        let next = self
            .rows
            .seek::<PaymentRow>(Place::at(from), Direction::Up)?;
        let Some((seq, payment)) = next.filter(|(seq, _)| *seq <= through) else {
            return Ok(None);
        };
        let has_ended = payment.unfinished().is_none()
            && payment.answer_seq <= through
            && self.approval_of_payment(&payment)?.is_none();
        if has_ended
            && payment
                .stays_until
                .map_or(Ok(true), |end| self.has_come(end))?
        {
            self.drop_payment(&payment)?;
        }
        Ok(Some(Departure::Payments {
            from: seq + 1,
            through,
        }))
    }

    fn drop_payment(&self, payment: &PaymentRow) -> Result<()> {
        let mut from = Some(0);
        while let Some((item, key)) = from.map_or(Ok(None), |from| {
            self.rows
                .seek::<KeyOfPayment>(among_keys_of(payment.seq, from), Direction::Up)
        })? {
            // A refused payment frees its key, which another may have taken since.
            let held = self.rows.get::<PaymentKey>(key.0)?;
            if held.is_some_and(|held| held.payment_seq == payment.seq) {
                self.rows.remove::<PaymentKey>(key.0);
            }
            self.rows
                .remove::<KeyOfPayment>(among_keys_of(payment.seq, item));
            from = Direction::Up.step(item);
        }
        if payment.execution.is_some() {
            self.rows
                .remove::<SentPayment>(Place::named(&[&payment.request_hash]));
        }
        self.remove_from(List::PaymentsWithOutcome(payment.outcome()), payment.seq)?;
        self.rows.remove::<PaymentRow>(Place::at(payment.seq));
        if let Some(NonceTerm {
            place,
            expiry,
            ends,
        }) = payment.nonce_term
        {
            self.schedule(ends, Departure::Nonce { place, expiry })?;
        }
        Ok(())
    }

    pub(in crate::gate::state) fn drop_nonce(
        &self,
        place: Place,
        expiry: Millis,
        now: Millis,
    ) -> Result<()> {
        // The request was made by a clock that was ahead, and would still be accepted.
        if now < expiry + DAY {
            let later = self.moment_after(Tempo::Long, expiry - now)?;
            return self
                .schedule(later, Departure::Nonce { place, expiry })
                .map(drop);
        }
        self.rows.remove::<SpentNonce>(place);
        self.note_forgotten(Forgotten::Nonces, expiry, expiry)
    }
}
