//! Payments and their events, the use of budgets, and the daemon's status.

use std::rc::Rc;

use crate::calendar::iso;
use crate::error::Result;
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::operations::listing::{Describe, Listing, Paging, PartialEntry, page_of_rows};
use crate::gate::operations::sessions::events_of;
use crate::gate::operations::{Gate, OperationError, OperationResult, require_reader};
use crate::gate::payments::usage;
use crate::gate::rows::Direction;
use crate::gate::state::lists::List;
use crate::gate::users::Caller;
use crate::json::{Json, to_json};
use crate::makerchecker::wire::{Page, PaymentEvents, PaymentOutcome, PaymentSummary};

/// These figures count only payment decisions, as the SBO3L daemon's do. Anyone can read them
/// without a key, so they say nothing of the rest of the chain.
pub struct PaymentStatistics {
    pub decisions: u64,
    pub last_decision_hash: Option<String>,
    pub uptime_seconds: u64,
}

fn draft_payment(tx: &Tx, seq: u64, is_detailed: bool) -> Result<PartialEntry> {
    let payment = tx.state.payment(seq)?;
    let approval_id = payment.approval_id.clone().filter(|_| is_detailed);
    let approval = approval_id
        .as_ref()
        .map_or(Ok(None), |id| tx.state.approval(id))?;
    let approval_status = approval.map(|approval| approval.status(tx.now));
    let mut events = vec![payment.decided_seq, payment.answer_seq];
    events.dedup();
    let finish = move |_: &Gate, events: &[StoredEvent]| {
        events
            .iter()
            .try_for_each(|event| event.require("entity_id", &payment.request_hash))?;
        Ok(events
            .first()
            .zip(events.last())
            .map(|(decided, answered)| {
                let request = decided.shown().get("request");
                let text_at = |path| answered.shown().at(path).as_str().map(String::from);
                to_json(&PaymentSummary {
                    request_hash: payment.request_hash.clone(),
                    decided_at: iso(payment.decided_at),
                    outcome: payment.outcome(),
                    request: if request.is_object() {
                        to_json(&request)
                    } else {
                        Json::empty_object()
                    },
                    deny_code: text_at("receipt.deny_code"),
                    execution_ref: text_at("receipt.execution_ref"),
                    matched_rule_id: text_at("matchedRuleId").filter(|_| is_detailed),
                    approval_id,
                    approval_status,
                })
            }))
    };
    Ok(PartialEntry {
        events,
        finish: Box::new(finish),
    })
}

/// Lists payments, newest first. A user who is neither an administrator nor an auditor sees only
/// their own.
fn payments_in(
    caller: &Caller,
    filters: &[Option<List>],
    paging: Paging,
    describe: Describe,
) -> Listing {
    let mut lists = List::ids(filters);
    lists.push(
        if caller.may_read_all() {
            List::Payments
        } else {
            List::PaymentsOfUser(&caller.id)
        }
        .id(),
    );
    Listing::new(lists, Direction::Down, paging, describe)
        .with_carried_entries()
        .within(&caller.visible_seqs())
}

impl Gate {
    pub(in crate::gate) async fn payment_list(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        agent: Option<String>,
        outcome: Option<PaymentOutcome>,
        is_detailed: bool,
        paging: Paging,
    ) -> OperationResult<Page<Json>> {
        let filters = [
            outcome.map(List::PaymentsWithOutcome),
            agent.as_deref().map(List::PaymentsOfAgent),
        ];
        let describe: Describe =
            Rc::new(move |_, tx, seq| draft_payment(tx, seq, is_detailed).map(Some));
        self.list(caller, payments_in(caller, &filters, paging, describe))
            .await
    }

    /// Returns one payment, with its decisions, its approvals and its attempts, oldest first.
    pub(in crate::gate) async fn payment_events(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        request_hash: &str,
        paging: Paging,
    ) -> OperationResult<PaymentEvents> {
        let events = List::EventsOfPayment(request_hash);
        let wanted = request_hash.to_owned();
        // The list also has the decisions of equal payments that took up this one's approval.
        let describe: Describe = Rc::new(move |_, tx, seq| {
            (tx.state.payment(seq)?.request_hash == wanted)
                .then(|| draft_payment(tx, seq, true))
                .transpose()
        });
        let mut found = self
            .list(
                caller,
                payments_in(caller, &[Some(events)], Paging::default(), describe),
            )
            .await?;
        let payment = found.items.pop().ok_or(OperationError::PaymentNotFound)?;
        let events = self
            .list(caller, events_of(events, paging, Rc::new(|_, _| Ok(()))))
            .await?;
        Ok(PaymentEvents { payment, events })
    }

    pub(in crate::gate) fn payment_policy_shown(&self, tx: &Tx) -> OperationResult<Json> {
        require_reader(tx.caller)?;
        Ok(self.payment_policy_in_force(tx)?.normal_form.clone())
    }

    pub(in crate::gate) fn budgets(&self, tx: &Tx, paging: Paging) -> OperationResult<Page<Json>> {
        require_reader(tx.caller)?;
        let rulebook = self.payment_policy_in_force(tx)?;
        let budgets = &rulebook.policy.budgets;
        Ok(page_of_rows(paging, budgets.len(), &|place, items| {
            let usage = budgets
                .get(place)
                .map(|budget| usage(budget, tx.state, tx.now))
                .transpose()?;
            items.extend(usage.iter().flatten().map(to_json));
            Ok(())
        })?)
    }

    pub(in crate::gate) async fn payment_status(
        self: &Rc<Self>,
    ) -> OperationResult<PaymentStatistics> {
        let read = self.read(&Caller::system(), |_, tx| {
            Ok((
                tx.state.payment_count()?,
                tx.chain().origin.after_seq,
                tx.now,
            ))
        });
        let (count, after_seq, now) = read.await?;
        let last_decision_hash = match count.last_decision_seq > after_seq {
            false => None,
            true => Some(
                self.journal
                    .event(count.last_decision_seq)
                    .await?
                    .text("hash"),
            ),
        };
        let uptime_seconds = (now - self.started_at.get()).max(0) as u64 / 1000;
        Ok(PaymentStatistics {
            decisions: count.decisions,
            last_decision_hash,
            uptime_seconds,
        })
    }
}
