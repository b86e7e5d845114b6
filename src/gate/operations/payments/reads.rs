//! Payments and their events, the use of budgets, and the daemon's status.

use std::rc::Rc;

use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::history::{Column, Entry, Link, Query, Table, cell_of_name, mismatch};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::operations::listing::{Listing, Paging, page_of_rows};
use crate::gate::operations::{Gate, OperationError, OperationResult, require_reader};
use crate::gate::payments::usage;
use crate::gate::rows::Direction;
use crate::gate::users::Caller;
use crate::json::{Json, to_json};
use crate::makerchecker::wire::{HistoryPage, Page, PaymentEvents, PaymentSummary};

/// These figures count only payment decisions, as the SBO3L daemon's do. Anyone can read them
/// without a key, so they say nothing of the rest of the chain.
pub struct PaymentStatistics {
    pub decisions: u64,
    pub last_decision_hash: Option<String>,
    pub uptime_seconds: u64,
}

/// The summary lacks its approval's status.
fn payment_summary(entry: &Entry, is_detailed: bool) -> Result<PaymentSummary> {
    let decided = entry.event(Column::DecidedSeq).unwrap_or(&entry.first);
    let answered = entry.event(Column::AnswerSeq).unwrap_or(decided);
    let request = decided.shown().get("request");
    let text_at = |path| answered.shown().at(path).as_str().map(String::from);
    let approval_id = entry.row.text_if_any(Column::ApprovalId);
    Ok(PaymentSummary {
        request_hash: entry.row.text(Column::RequestHash).into(),
        decided_at: decided.text("occurred_at"),
        outcome: entry.variant(Column::Outcome)?,
        request: if request.is_object() {
            to_json(&request)
        } else {
            Json::empty_object()
        },
        deny_code: text_at("receipt.deny_code"),
        execution_ref: text_at("receipt.execution_ref"),
        matched_rule_id: text_at("matchedRuleId").filter(|_| is_detailed),
        approval_id: approval_id.filter(|_| is_detailed).map(String::from),
        approval_status: None,
    })
}

/// Returns one of a payment's events. Those of an approval that it shares with an equal payment are
/// among them.
fn shown_in(request_hash: &str, stored: &StoredEvent) -> Result<Json> {
    let event = stored.read()?;
    let is_shared = match &event {
        Event::PaymentDecided(decided) => decided.approval_id.is_some(),
        _ => event.entity_type() == "approval",
    };
    match event.request_hash() {
        Some(hash) if hash == request_hash || is_shared => Ok(to_json(&stored.to_wire())),
        _ => Err(mismatch(Table::Links, stored.seq)),
    }
}

/// Selects the payments that the caller may see. A user who is neither an administrator nor an
/// auditor sees only their own.
fn visible(payments: Query, caller: &Caller) -> Query {
    payments
        .with_some(
            Column::UserId,
            (!caller.may_read_all()).then_some(&caller.id),
        )
        .within(&caller.visible_seqs())
        .going(Direction::Down)
}

impl Gate {
    async fn page_of_payments(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        payments: Query,
        is_detailed: bool,
        paging: Paging,
    ) -> OperationResult<HistoryPage<Json>> {
        let mut listing = Listing::of(self, caller, payments, paging).await?;
        while let Some(row) = listing.next().await? {
            let Some(entry) = listing.entry(row).await? else {
                continue;
            };
            let mut payment = payment_summary(&entry, is_detailed)?;
            if let Some(id) = payment.approval_id.clone() {
                let status = self.read(caller, move |_, tx| {
                    Ok(tx
                        .find_approval(&id)?
                        .map(|approval| approval.status(tx.now)))
                });
                payment.approval_status = status.await?;
            }
            listing.add(Some(to_json(&payment)))?;
        }
        Ok(listing.page())
    }

    /// Lists payments, newest first. No payment has an outcome that does not exist.
    pub(in crate::gate) async fn payment_list(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        agent: Option<String>,
        outcome: Option<String>,
        is_detailed: bool,
        paging: Paging,
    ) -> OperationResult<HistoryPage<Json>> {
        let payments = Query::of(Table::Payments)
            .with_some(Column::Outcome, outcome.as_deref().map(cell_of_name))
            .with_some(Column::Agent, agent.as_deref().map(cell_of_name));
        self.page_of_payments(caller, visible(payments, caller), is_detailed, paging)
            .await
    }

    /// Returns one payment, with its decisions, its approvals and its attempts, oldest first.
    pub(in crate::gate) async fn payment_events(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        request_hash: &str,
        paging: Paging,
    ) -> OperationResult<PaymentEvents> {
        let wanted = visible(Query::of_payment(request_hash), caller);
        let mut found = self
            .page_of_payments(caller, wanted, true, Paging::default())
            .await?;
        let payment = found.items.pop().ok_or(OperationError::PaymentNotFound)?;
        let links = Link::EventsOfPayment(request_hash).query();
        let listing = Listing::of(self, caller, links, paging).await?;
        let events = listing
            .page_of_events(|event| shown_in(request_hash, event))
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
