//! Converts format 2's payments and executions to actions.

use serde::Deserialize;

use super::{Conversion, Snapshot};
use crate::error::Result;
use crate::gate::action::{Action, End, Phase, Subject};
use crate::gate::events::Event;
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::actions::Fingerprint;
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::executions::{Execution, SentPayment};
use crate::gate::state::payments::{Payment, PaymentCount};
use crate::keeperhub::Stage;
use crate::makerchecker::wire::PaymentOutcome;
use crate::sbo3l::wire::Decision;

const PAYMENT: u8 = 32;
const PAYMENT_KEY: u8 = 34;
const PAYMENT_COUNT: u8 = 35;
const EXECUTION: u8 = 36;
const EQUAL_PAYMENTS: u8 = 37;

pub(super) const CONVERSIONS: &[Conversion] = &[
    Conversion {
        kind: PAYMENT,
        convert: payment,
    },
    Conversion {
        kind: PAYMENT_KEY,
        convert: |state, old, place| {
            state.put_payment_key(place, old.require(PAYMENT_KEY, place)?);
            Ok(())
        },
    },
    Conversion {
        kind: PAYMENT_COUNT,
        convert: count,
    },
    // `payment` takes in its execution, and enters the index of equal actions.
    Conversion::dropping(EXECUTION),
    Conversion::dropping(EQUAL_PAYMENTS),
];

/// Who was to be given the receipt of an executed payment.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ReceiptTaker {
    NextRepeat,
    AnsweredKey,
    EveryKey,
}

fn payment(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    #[derive(Deserialize)]
    struct OldPayment {
        outcome: PaymentOutcome,
    }
    #[derive(Deserialize)]
    struct OldExecution {
        recipient: ReceiptTaker,
    }
    let OldPayment { outcome } = old.require(PAYMENT, place)?;
    let mut details: Payment = old.require(PAYMENT, place)?;
    let by_hash = Place::named(&[&details.request_hash]);
    let recipient = old
        .get::<OldExecution>(EXECUTION, by_hash)?
        .map(|execution| execution.recipient);
    if let Some(mut execution) = old.get::<Execution>(EXECUTION, by_hash)? {
        execution.is_for_every_key = recipient == Some(ReceiptTaker::EveryKey);
        details.execution = Some(execution);
        state.rows.put(by_hash, SentPayment(place.item));
    }

    let is_first_attempt = details
        .unfinished()
        .is_some_and(|payment| payment.stage == Stage::FirstAttempt);
    let not_allowed = Phase::Ended(if details.approval_id.is_some() {
        End::Held
    } else {
        End::Denied
    });
    let (phase, decision) = match outcome {
        PaymentOutcome::Failed => (not_allowed, None),
        PaymentOutcome::Denied => (not_allowed, Some(Decision::Deny)),
        PaymentOutcome::RequiresHuman => (not_allowed, Some(Decision::RequiresHuman)),
        PaymentOutcome::Allowed => (Phase::Granted, Some(Decision::Allow)),
        PaymentOutcome::OutcomeUnknown if is_first_attempt => {
            (Phase::Sending, Some(Decision::Allow))
        }
        PaymentOutcome::OutcomeUnknown => (Phase::Unknown, Some(Decision::Allow)),
        PaymentOutcome::Executed if recipient == Some(ReceiptTaker::NextRepeat) => {
            (Phase::Uncollected, Some(Decision::Allow))
        }
        PaymentOutcome::Executed => (Phase::Done, Some(Decision::Allow)),
        PaymentOutcome::Refused => (Phase::Ended(End::Refused), Some(Decision::Allow)),
    };
    details.decision = decision;

    // A rollover keeps the decision of a payment that is unfinished.
    if details.unfinished().is_some()
        && let Some(Event::PaymentDecided(decided)) = old.event(details.decided_seq)?
    {
        details.fingerprint = decided.fingerprint();
    }
    if let Some(fingerprint) = details.fingerprint {
        state.index_equal(fingerprint, place.item);
    }
    let payment = Action {
        seq: place.item,
        subject: Subject::Payment,
        phase,
        details,
    };
    let approval = state.approval_of_payment(&payment)?;
    state.put_payment(payment)?;
    approval.map_or(Ok(()), |approval| {
        bind_equal_payments(state, old, &approval, place.item)
    })
}

/// A rollover keeps the request of an approval that still counts, and `redact` leaves its input
/// whole.
fn bind_equal_payments(
    state: &State,
    old: &Snapshot,
    approval: &ApprovalRow,
    payment_seq: u64,
) -> Result<()> {
    let Some(Event::ApprovalRequested(request)) = old.event(approval.seq)? else {
        return Ok(());
    };
    let mut converted = approval.clone();
    converted.payment_fingerprint = serde_json::from_str(request.input.as_str())
        .ok()
        .map(|payment| Fingerprint::of_payment(&payment));
    state.rows.put(Place::at(approval.seq), converted);
    approval
        .rejection()
        .map_or(Ok(()), |_| state.reject_payment(payment_seq))
}

/// Rewrites the row without format 2's count of unfinished payments.
fn count(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    state
        .rows
        .put(place, old.require::<PaymentCount>(PAYMENT_COUNT, place)?);
    Ok(())
}
