//! The console's reads of approvals: a list without the long arguments, and what surrounds one request.

use std::cell::Cell;
use std::rc::Rc;

use super::approvals::readable_approval;
use super::listing::PartialEntry;
use super::reads::{count_live, mentions, requested};
use super::session_reads::ShownParties;
use super::{Gate, OperationError, OperationResult};
use crate::calendar::iso;
use crate::error::{Result, excerpt};
use crate::gate::history::{Column, Entry, Query, Table};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::payments::PaymentRulebook;
use crate::gate::rows::Direction;
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::users::Caller;
use crate::json::{Json, ObjectWriter, Value, name_of, to_json};
use crate::makerchecker::routes::queries::ApprovalQuery;
use crate::makerchecker::wire::{
    ApprovalProgress, ApprovalReview, ApprovalStatus, ApprovalSubject, EarlierCall, Inbox,
    InboxEntry, PaymentOutcome,
};
use crate::object;
use crate::sbo3l::aprp;

const PREVIEW_BYTES: usize = 2_000;
const PREVIEW_MEMBER_BYTES: usize = 400;
const NAME_CHARS: usize = 300;
const EARLIER_CALLS: usize = 5;

fn preview(input: Value) -> Json {
    let room = Cell::new(PREVIEW_BYTES);
    let fits = |name: &str, value: Value| {
        let bytes = name.len() + value.raw().len();
        let left = room
            .get()
            .checked_sub(bytes)
            .filter(|_| bytes <= PREVIEW_MEMBER_BYTES);
        left.map(|left| room.set(left)).is_some()
    };
    ObjectWriter::default().copy(input, &fits).finish()
}

/// The latest attempt to use an approval.
struct Attempt {
    outcome: String,
    /// The seq of the event that decided the attempt.
    seq: u64,
    /// The id of that event's entity. A payment may take up the approval of an equal one, which has
    /// another hash.
    entity_id: String,
}

fn attempt(tx: &Tx, row: &ApprovalRow) -> Result<Option<Attempt>> {
    if row.subject == ApprovalSubject::Tool && row.is_pending() {
        return Ok(None);
    }
    let Some(listed) = tx.history(&Query::at(Table::Approvals, row.seq))?.pop() else {
        return Ok(None);
    };
    if let Some(seq) = listed.number(Column::CallSeq) {
        let call = tx.history(&Query::at(Table::Calls, seq))?.pop();
        return Ok(call.map(|call| Attempt {
            outcome: call.text(Column::Outcome).into(),
            seq,
            entity_id: row.run_id.clone(),
        }));
    }
    let request_hash = listed.text_if_any(Column::PaymentHash);
    let Some(payment) = request_hash.map_or(Ok(None), |hash| tx.past_payment(hash))? else {
        return Ok(None);
    };
    // A payment that asked afresh goes on under its newer approval.
    let is_own = match payment.outcome {
        PaymentOutcome::RequiresHuman => false,
        PaymentOutcome::Denied | PaymentOutcome::Failed => payment.decided_at < row.expires_at,
        _ => row.status(tx.now) == ApprovalStatus::Used,
    };
    Ok(is_own.then(|| Attempt {
        outcome: name_of(&payment.outcome),
        seq: payment.decided_seq,
        entity_id: payment.request_hash,
    }))
}

/// Returns how far the approval has come. It loads no tool call's event, so polling every two
/// seconds is cheap however large the arguments are.
fn progress(gate: &Gate, tx: &Tx, row: &ApprovalRow) -> Result<ApprovalProgress> {
    let tally = gate.tally(tx, row, None)?;
    Ok(ApprovalProgress {
        id: row.id.clone(),
        status: row.status(tx.now),
        approved: tally.approved,
        required: tally.required,
        cannot_decide: gate
            .vote_refusal(tx, row)?
            .map(|refusal| name_of(&refusal.code)),
        outcome: attempt(tx, row)?.map(|attempt| attempt.outcome),
    })
}

fn entry(
    payments: &PaymentRulebook,
    row: &ApprovalRow,
    progress: ApprovalProgress,
    parties: ShownParties,
    input: Value,
) -> InboxEntry {
    let payment = if row.subject == ApprovalSubject::Payment {
        input
    } else {
        Value::MISSING
    };
    InboxEntry {
        progress,
        cursor: row.seq.to_string(),
        flow: row.subject,
        agent: row.agent.clone(),
        skill: row.step_key.clone(),
        subject: parties.subject,
        on_behalf_of: parties.on_behalf_of,
        requested_at: iso(row.requested_at),
        expires_at: iso(row.expires_at),
        preview: preview(input),
        wallet: aprp::recipient(payment).as_str().map(String::from),
        recipient: payments.listed_recipient(payment).map(to_json),
    }
}

pub fn draft_entry(
    gate: &Gate,
    tx: &Tx,
    row: Rc<ApprovalRow>,
    text: Option<Rc<str>>,
) -> Result<PartialEntry> {
    let events = vec![row.seq];
    let parties = ShownParties::of_approval(tx, &row)?;
    let progress = progress(gate, tx, &row)?;
    let payments = gate.payment_policy_in_force(tx)?;
    let finish = move |_: &Gate, events: &[StoredEvent]| {
        let Some(request) = events.first() else {
            return Ok(None);
        };
        let input = requested(&row, request)?.input;
        let is_wanted = text.is_none_or(|text| mentions(&row, input.as_str(), &text));
        Ok(is_wanted.then(|| {
            to_json(&entry(
                &payments,
                &row,
                progress,
                parties,
                input.parse().root(),
            ))
        }))
    };
    Ok(PartialEntry {
        events,
        finish: Box::new(finish),
    })
}

/// Returns the session's last few calls before `seq`, oldest first.
fn calls_before(tx: &Tx, session_seq: u64, seq: u64) -> Result<Vec<Entry>> {
    let earlier = Query::of(Table::Calls)
        .with(Column::SessionSeq, session_seq)
        .within(&(0..=seq))
        .going(Direction::Down);
    let rows = tx.history(&earlier.take(EARLIER_CALLS))?.into_iter().rev();
    rows.filter_map(|row| tx.checked(row).transpose()).collect()
}

pub fn draft_review(
    gate: &Gate,
    tx: &Tx,
    row: Rc<ApprovalRow>,
    _: Option<Rc<str>>,
) -> Result<PartialEntry> {
    let progress = progress(gate, tx, &row)?;
    let session = tx.find_session(&row.run_id)?;
    let expiry = row.expiry_cause(tx.now);
    let may_read_session = session
        .as_ref()
        .is_some_and(|session| session.is_open_to(tx.caller));
    let calls = session.as_ref().map_or(Ok(Vec::new()), |session| {
        calls_before(tx, session.seq, row.seq)
    })?;
    // The origin is the event that opened the session, or else the decision that asked about the
    // payment.
    let origin = match row.subject {
        ApprovalSubject::Tool => session.as_ref().map(|session| session.seq),
        ApprovalSubject::Payment => Some(row.asking_decision_seq()),
    };
    let denied = attempt(tx, &row)?.filter(|attempt| attempt.outcome == "denied");
    let denial = denied.as_ref().map(|attempt| attempt.seq);
    let mut events = vec![row.seq];
    for seq in [origin, denial, row.withdrawal_seq].into_iter().flatten() {
        events.extend(tx.event_if_kept(seq)?.map(|_| seq));
    }
    let parties = ShownParties::of_approval(tx, &row)?;

    let payments = gate.payment_policy_in_force(tx)?;
    let finish = move |_: &Gate, events: &[StoredEvent]| {
        for event in events {
            let subject_id = denied
                .as_ref()
                .filter(|attempt| attempt.seq == event.seq)
                .map_or(&row.run_id, |attempt| &attempt.entity_id);
            event
                .require("entity_id", &row.id)
                .or_else(|_| event.require("entity_id", subject_id))?;
        }
        let at = |seq: Option<u64>| events.iter().find(|event| Some(event.seq) == seq);
        let Some(request) = at(Some(row.seq)) else {
            return Ok(None);
        };
        let request = requested(&row, request)?;
        let name = |event: &StoredEvent, member| {
            event
                .visible(member)
                .as_str()
                .map(|text| String::from(excerpt(&text, NAME_CHARS)))
        };
        let before = calls.iter().map(|call| {
            Ok(EarlierCall {
                id: call.first.text("id"),
                skill: name(&call.first, "skillRef").unwrap_or_default(),
                outcome: call.variant(Column::Outcome)?,
                preview: preview(if may_read_session {
                    call.first.visible("input")
                } else {
                    Value::MISSING
                }),
            })
        });
        Ok(Some(to_json(&ApprovalReview {
            quorums: row.quorums.iter().map(|quorum| quorum.approval.clone()).collect(),
            session_label: at(origin).and_then(|opening| name(opening, "label")),
            may_read_session,
            before: before.collect::<Result<_>>()?,
            payment_rule_id: at(origin).and_then(|decision| name(decision, "matchedRuleId")),
            expiry,
            withdrawal: at(row.withdrawal_seq).map(|event| {
                let reason = event.visible("reason").as_str().map(String::from);
                object! { "by": event.root().get("actor").get("name"), "reason": reason }
            }),
            denial: at(denial).map(|event| {
                let code = event.shown().get("code").as_str();
                let code = code.unwrap_or_else(|| event.shown().get("receipt").get("deny_code").text());
                object! { "code": &*code, "reason": event.visible("reason").as_str().map(String::from) }
            }),
            entry: entry(&payments, &row, progress, parties, request.input.parse().root()),
        })))
    };
    Ok(PartialEntry {
        events,
        finish: Box::new(finish),
    })
}

impl Gate {
    /// `watch` is a comma-separated list of approval ids. Those that the caller cannot read are
    /// skipped.
    pub(in crate::gate) async fn inbox(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        watch: &str,
        page: Option<Json>,
    ) -> OperationResult<Inbox> {
        let mut watched = Vec::new();
        for id in watch
            .split(',')
            .filter(|id| !id.is_empty())
            .map(String::from)
        {
            let found = self.read(caller, move |gate, tx| {
                Ok(progress(gate, tx, &*readable_approval(tx, &id)?)?)
            });
            match found.await {
                Err(error) if matches!(*error, OperationError::ApprovalNotFound { .. }) => {}
                progress => watched.push(progress?),
            }
        }
        let inbox = self.read(caller, |_, tx| {
            let pending = ApprovalQuery {
                status: Some(ApprovalStatus::Pending),
                ..Default::default()
            };
            Ok(Inbox {
                now: iso(tx.now),
                frozen: tx.state.freeze()?.map(Rc::unwrap_or_clone),
                waiting: count_live(tx, &pending)?,
                policy_revision: tx.state.registry.last_seq.to_string(),
                watched: Vec::new(),
                page: None,
            })
        });
        Ok(Inbox {
            watched,
            page,
            ..inbox.await?
        })
    }
}
