//! The list of payments, the use of budgets, and the daemon's status.

use std::rc::Rc;

use crate::calendar::iso;
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::operations::listing::{Describe, Draft, Listing, Paging, page_of_rows};
use crate::gate::operations::{Gate, Outcome, require_reader};
use crate::gate::payments::usage;
use crate::gate::rows::Direction;
use crate::gate::state::lists::List;
use crate::gate::users::Caller;
use crate::json::{Json, to_json};
use crate::makerchecker::wire::{Page, PaymentOutcome, PaymentSummary};

/// Counts payment decisions only, as the daemon does. It needs no key, so it says nothing of the rest.
pub struct PaymentStatus {
    pub decisions: u64,
    pub last_decision_hash: Option<String>,
    pub uptime_seconds: u64,
}

impl Gate {
    /// Newest first. A user who is no administrator sees their own payments.
    pub(in crate::gate) async fn payment_list(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        agent: Option<String>,
        outcome: Option<PaymentOutcome>,
        paging: Paging,
    ) -> Outcome<Page<Json>> {
        let lists = [
            outcome.map(List::PaymentsWithOutcome),
            agent.as_deref().map(List::PaymentsOfAgent),
            Some(if caller.may_read_all() { List::Payments } else { List::PaymentsOfUser(&caller.id) }),
        ];
        let describe: Describe = Rc::new(|_, tx, seq| {
            let payment = tx.state.payment(seq)?;
            let mut events = vec![payment.decided_seq, payment.answer_seq];
            events.dedup();
            let finish = move |_: &Gate, events: &[StoredEvent]| {
                events.iter().try_for_each(|event| event.require("entity_id", &payment.request_hash))?;
                Ok(events.first().zip(events.last()).map(|(decided, answered)| {
                    let request = decided.shown().get("request");
                    let from_receipt =
                        |name| answered.shown().get("receipt").get(name).as_str().map(String::from);
                    to_json(&PaymentSummary {
                        request_hash: payment.request_hash.clone(),
                        decided_at: iso(payment.decided_at),
                        outcome: payment.outcome,
                        request: if request.is_object() { to_json(&request) } else { Json::empty_object() },
                        deny_code: from_receipt("deny_code"),
                        execution_ref: from_receipt("execution_ref"),
                    })
                }))
            };
            Ok(Some(Draft { events, finish: Box::new(finish) }))
        });
        self.list(caller, Listing::new(List::ids(&lists), Direction::Down, paging, describe)).await
    }

    pub(in crate::gate) fn budgets(&self, tx: &Tx, paging: Paging) -> Outcome<Page<Json>> {
        require_reader(tx.caller)?;
        let budgets = &self.config().payments.policy.budgets;
        Ok(page_of_rows(paging, budgets.len(), &|place, items| {
            let usage = budgets.get(place).map(|budget| usage(budget, tx.state, tx.now)).transpose()?;
            items.extend(usage.iter().flatten().map(to_json));
            Ok(())
        })?)
    }

    pub(in crate::gate) async fn payment_status(self: &Rc<Self>) -> Outcome<PaymentStatus> {
        let read = self.read(&Rc::new(Caller::system()), |_, tx| Ok((tx.state.payment_count()?, tx.now)));
        let (count, now) = read.await?;
        let last_decision_hash = match count.decisions {
            0 => None,
            _ => Some(self.journal.event(count.last_decision_seq).await?.text("hash")),
        };
        let uptime_seconds = (now - self.started_at.get()).max(0) as u64 / 1000;
        Ok(PaymentStatus { decisions: count.decisions, last_decision_hash, uptime_seconds })
    }
}
