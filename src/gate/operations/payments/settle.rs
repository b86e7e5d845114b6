//! An administrator ends a payment whose outcome the gate cannot find out.

use std::rc::Rc;

use super::PaymentAnswer;
use super::execute::executed_receipt;
use crate::gate::action::{Facts, Input, Misstep, Reply, step};
use crate::gate::events::{Event, PaymentSettled};
use crate::gate::operations::{Gate, OperationError, OperationResult, require_admin};
use crate::gate::users::Caller;
use crate::json::Invalid;
use crate::keeperhub::{execution_id, execution_reference};
use crate::makerchecker::routes::bodies::SettlePaymentBody;

impl SettlePaymentBody {
    /// Returns the reference as a receipt holds it, or `None` for a payment that was not executed.
    fn reference(&self) -> Result<Option<String>, Invalid> {
        Invalid::unless(
            !self.reason.trim_ascii().is_empty(),
            "reason",
            "must say how the outcome is known",
        )?;
        match (&self.execution_ref, self.executed) {
            (None, Some(false)) => Ok(None),
            (Some(given), None | Some(true)) => match execution_reference(execution_id(given)) {
                None => Err(Invalid::field(
                    "executionRef",
                    "must be kh-ID or the bare id, of 1 to 250 characters",
                )),
                reference => Ok(reference),
            },
            _ => Err(Invalid::field(
                "executionRef",
                "must be given, or else executed: false, but not both",
            )),
        }
    }
}

impl Gate {
    pub(in crate::gate) async fn settle_payment(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        request_hash: String,
        settlement: SettlePaymentBody,
    ) -> OperationResult<()> {
        require_admin(caller)?;
        let reference = settlement.reference()?;
        let settled = self.write(caller, move |_, tx| {
            require_admin(tx.caller)?;
            let payment = tx
                .state
                .sent_payment(&request_hash)?
                .ok_or(OperationError::PaymentNotSent)?;
            let in_flight_until = payment.in_flight_until(tx.now);
            let facts = Facts {
                is_in_flight: in_flight_until.is_some(),
                ..Facts::default()
            };
            let ended = || OperationError::PaymentEnded(payment.outcome()).into();
            let nonce = match (
                step(&payment, Input::Settle, &facts).1,
                in_flight_until,
                payment.unfinished(),
            ) {
                (Reply::Accepted, _, Some(unfinished)) => unfinished.nonce.clone(),
                (Reply::Refuse(Misstep::InFlight), Some(until), _) => {
                    return Err(OperationError::PaymentInFlight { until }.into());
                }
                _ => return Err(ended()),
            };
            let latest = PaymentAnswer::at(tx, payment.answer_seq, &request_hash)?;
            // An execution whose answer nobody collected can be confirmed, but not contradicted.
            if latest.receipt.execution_ref.is_some() && reference != latest.receipt.execution_ref {
                return Err(ended());
            }
            let receipt = reference
                .as_ref()
                .map(|reference| executed_receipt(tx, &latest, reference))
                .transpose()?;
            let settled = PaymentSettled {
                agent_id: payment.agent.clone(),
                executed: receipt.is_some(),
                matched_rule_id: latest.rule_id,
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
