//! An administrator ends a payment whose outcome the gate cannot find out.

use std::rc::Rc;

use super::PaymentAnswer;
use super::execute::executed_receipt;
use crate::gate::events::{Event, PaymentSettled};
use crate::gate::journal::Tx;
use crate::gate::operations::{Gate, OperationError, Outcome, require_admin};
use crate::gate::state::payments::PaymentRow;
use crate::gate::users::Caller;
use crate::json::Invalid;
use crate::keeperhub::{execution_id, execution_reference};
use crate::makerchecker::routes::bodies::SettlePaymentBody;
use crate::makerchecker::wire::PaymentOutcome;

impl SettlePaymentBody {
    /// The reference as a receipt holds it. Nothing for a payment that was not executed.
    fn reference(&self) -> Result<Option<String>, Invalid> {
        Invalid::unless(!self.reason.trim_ascii().is_empty(), "reason", "must say how the outcome is known")?;
        match (&self.execution_ref, self.executed) {
            (None, Some(false)) => Ok(None),
            (Some(given), None | Some(true)) => match execution_reference(execution_id(given)) {
                None => Err(Invalid::field(
                    "executionRef",
                    "must be kh-ID or the bare id, of 1 to 250 characters",
                )),
                reference => Ok(reference),
            },
            _ => Err(Invalid::field("executionRef", "must be given, or else executed: false, but not both")),
        }
    }
}

/// The payment and its nonce, if it can be settled now.
fn unfinished(tx: &Tx, request_hash: &str) -> Outcome<(Rc<PaymentRow>, String)> {
    let execution = tx.state.execution(request_hash)?.ok_or(OperationError::PaymentNotSent)?;
    let payment = tx.state.payment(execution.payment_seq)?;
    match (&execution.unfinished, execution.in_flight_until(tx.now)) {
        (None, _) => Err(OperationError::PaymentEnded(payment.outcome).into()),
        (_, Some(until)) => Err(OperationError::PaymentInFlight { until }.into()),
        (Some(unfinished), None) => Ok((payment, unfinished.nonce.clone())),
    }
}

impl Gate {
    pub(in crate::gate) async fn settle_payment(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        request_hash: String,
        settlement: SettlePaymentBody,
    ) -> Outcome<()> {
        require_admin(caller)?;
        let (reference, hash) = (settlement.reference()?, request_hash.clone());
        let answer_seq = self.read(caller, move |_, tx| Ok(unfinished(tx, &hash)?.0.answer_seq)).await?;
        let latest = PaymentAnswer::of_event(&self.journal.event(answer_seq).await?, &request_hash)?;
        let settled = self.write(caller, move |_, tx| {
            require_admin(tx.caller)?;
            let (payment, nonce) = unfinished(tx, &request_hash)?;
            // An execution whose answer nobody collected can be confirmed, but not contradicted.
            let is_confirmed = reference.is_some() && reference == latest.receipt.execution_ref;
            if payment.outcome == PaymentOutcome::Executed && !is_confirmed {
                return Err(OperationError::PaymentEnded(payment.outcome).into());
            }
            let receipt =
                reference.as_ref().map(|reference| executed_receipt(tx, &latest, reference)).transpose()?;
            let settled = PaymentSettled {
                agent_id: payment.agent.clone(),
                executed: receipt.is_some(),
                matched_rule_id: latest.rule_id.clone(),
                nonce,
                reason: Some(settlement.reason.clone()),
                receipt,
                request_hash: request_hash.clone(),
            };
            Ok(tx.add(&request_hash, Event::PaymentSettled(settled))?)
        });
        settled.await
    }
}
