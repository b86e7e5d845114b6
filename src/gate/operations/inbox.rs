//! The console's reads of approvals: a list without the long arguments, and what surrounds one request.

use std::cell::Cell;
use std::rc::Rc;

use super::approvals::readable_approval;
use super::listing::PartialEntry;
use super::reads::{mentions, only_requester, requested};
use super::{Gate, OperationError, OperationResult};
use crate::calendar::iso;
use crate::error::{Result, excerpt};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::payments::PaymentRulebook;
use crate::gate::rows::{Direction, Place};
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow};
use crate::gate::state::calls::Call;
use crate::gate::state::lists::{List, Match};
use crate::json::{Json, ObjectWriter, Value, name_of, to_json};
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
/// Bounds the search for earlier calls in a session that has many other events.
const SEARCH_STEPS: usize = 64;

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
    let Some(seq) = row.call_seq else {
        return Ok(None);
    };
    if row.subject == ApprovalSubject::Tool {
        return Ok(Some(Attempt {
            outcome: name_of(&tx.state.rows.require::<Call>(Place::at(seq))?.outcome()),
            seq,
            entity_id: row.run_id.clone(),
        }));
    }
    let payment = tx.state.payment(seq)?;
    // A payment that asked afresh goes on under its newer approval.
    let is_own = match payment.outcome() {
        PaymentOutcome::RequiresHuman => false,
        PaymentOutcome::Denied | PaymentOutcome::Failed => payment.decided_at < row.expires_at,
        _ => row.status(tx.now) == ApprovalStatus::Used,
    };
    Ok(is_own.then(|| Attempt {
        outcome: name_of(&payment.outcome()),
        seq: payment.decided_seq,
        entity_id: payment.request_hash.clone(),
    }))
}

/// Returns how far the approval has come. It loads no event, so polling every two seconds is cheap
/// however large the arguments are.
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
    let progress = progress(gate, tx, &row)?;
    let payments = gate.payment_policy_in_force(tx)?;
    let finish = move |_: &Gate, events: &[StoredEvent]| {
        let Some(request) = events.first() else {
            return Ok(None);
        };
        let input = requested(&row, request)?.input;
        let is_wanted = text.is_none_or(|text| mentions(&row, input.as_str(), &text));
        Ok(is_wanted.then(|| to_json(&entry(&payments, &row, progress, input.parse().root()))))
    };
    Ok(PartialEntry {
        events,
        finish: Box::new(finish),
    })
}

/// Returns the session's last few calls before `seq`, oldest first, each with its own seq.
fn calls_before(tx: &Tx, session_seq: u64, seq: u64) -> Result<Vec<(u64, Rc<Call>)>> {
    let lists = [List::EventsOfSession(session_seq).id(), List::Calls.id()];
    let mut calls = Vec::new();
    let mut from = seq;
    for _ in 0..SEARCH_STEPS {
        from = match tx.state.find_in(&lists, from, Direction::Down)? {
            Match::At(seq) if calls.len() < EARLIER_CALLS && !tx.is_archived(seq) => {
                calls.insert(0, (seq, tx.state.rows.require(Place::at(seq))?));
                seq - 1
            }
            Match::NotBefore(seq) => seq,
            Match::At(_) | Match::NoMore => break,
        };
    }
    Ok(calls)
}

pub fn draft_review(
    gate: &Gate,
    tx: &Tx,
    row: Rc<ApprovalRow>,
    _: Option<Rc<str>>,
) -> Result<PartialEntry> {
    let progress = progress(gate, tx, &row)?;
    let session = tx.state.session(&row.run_id)?;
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
    let mut events: Vec<u64> = calls.iter().map(|(seq, _)| *seq).collect();
    let [denial, withdrawal] =
        [denial, row.withdrawal_seq].map(|seq| seq.filter(|seq| !tx.is_archived(*seq)));
    events.extend(
        [Some(row.seq), origin, denial, withdrawal]
            .into_iter()
            .flatten(),
    );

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
        let before = calls
            .iter()
            .zip(events)
            .map(|((_, call), check)| EarlierCall {
                id: call.id.as_ref().into(),
                skill: name(check, "skillRef").unwrap_or_default(),
                outcome: call.outcome(),
                preview: preview(if may_read_session {
                    check.visible("input")
                } else {
                    Value::MISSING
                }),
            });
        Ok(Some(to_json(&ApprovalReview {
            quorums: row.quorums.iter().map(|quorum| quorum.approval.clone()).collect(),
            session_label: at(origin).and_then(|opening| name(opening, "label")),
            may_read_session,
            before: before.collect(),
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
            entry: entry(&payments, &row, progress, request.input.parse().root()),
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
    pub(in crate::gate) fn inbox(
        &self,
        tx: &Tx,
        watch: &str,
        page: Option<Json>,
    ) -> OperationResult<Json> {
        let mut watched = Vec::new();
        for id in watch.split(',') {
            match readable_approval(tx, id) {
                Err(error) if matches!(*error, OperationError::ApprovalNotFound { .. }) => {}
                row => watched.push(progress(self, tx, &*row?)?),
            }
        }
        let status = Some(ApprovalStatus::Pending);
        let requester_id = only_requester(tx.caller);
        Ok(to_json(&Inbox {
            now: iso(tx.now),
            frozen: tx.state.freeze()?.map(Rc::unwrap_or_clone),
            waiting: tx.state.count_approvals_for(
                tx.caller,
                ApprovalFilter {
                    status,
                    requester_id,
                    ..Default::default()
                },
            )?,
            policy_revision: tx.state.registry.last_seq.to_string(),
            watched,
            page,
        }))
    }
}
