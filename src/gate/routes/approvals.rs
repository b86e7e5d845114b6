//! Asking for an approval, reading it, and voting on it.

use super::call::{Call, answer, domain, invalid};
use crate::calendar::{HOUR, LATEST, iso};
use crate::error::Result;
use crate::gate::event::{EventType, object_or_empty};
use crate::gate::journal::Tx;
use crate::gate::state::State;
use crate::gate::state::approvals::ApprovalRow;
use crate::host::Millis;
use crate::http::Response;
use crate::json::{Nulls, ObjectWriter, Value};
use crate::limits::{ANSWER_BYTES, INBOX_ENTRIES};
use crate::makerchecker::wire::{Approval, ApprovalDecision, ApprovalStatus, ApprovalSubject};
use crate::policy::ApprovalRule;

/// `subject` is the session's id or the request's hash (under `run_field`), the agent, and the
/// skill or task. Gives the approval's id.
pub fn stage_request(
    tx: &mut Tx,
    run_field: &str,
    subject: [&str; 3],
    input: Value,
    rule: &ApprovalRule,
    no_later_than: Option<Millis>,
) -> Result<String> {
    let (id, [run_id, agent, step_key]) = (tx.next_id()?, subject);
    let expires_at =
        (tx.now + rule.expires_in_ms as Millis).min(no_later_than.unwrap_or(LATEST)).clamp(0, LATEST);
    let mut payload = ObjectWriter::default();
    payload.put("approvalId", &id).put(run_field, run_id).put("agentName", agent).put("stepKey", step_key);
    payload.put("input", &object_or_empty(input)).put("requiredApprovals", &rule.min_approvals);
    payload.put("rule", rule).put("expiresAt", &iso(expires_at));
    tx.stage(id.clone(), EventType::ApprovalRequested, &id, payload.finish()).map(|()| id)
}

fn may_read(call: &Call, row: &ApprovalRow) -> bool {
    call.caller.is_approver() || call.caller.may_see(&row.requester_id)
}

fn view(call: &Call, row: &ApprovalRow, now: Millis) -> Result<Approval> {
    let (status, age) = (row.status(now), (now - row.requested_at).max(0));
    Ok(Approval {
        id: row.id.clone(),
        status,
        flow: row.subject,
        run_id: row.run_id.clone(),
        step_key: row.step_key.clone(),
        agent: row.agent.clone(),
        input: object_or_empty(call.gate.journal.event(row.seq)?.facts().get("input")),
        requested_by: row.requester.clone(),
        requested_at: iso(row.requested_at),
        expires_at: iso(row.expires_at),
        required_approvals: row.rule.min_approvals,
        approved_count: row.count(ApprovalDecision::Approved),
        decisions: row.votes.clone(),
        age_seconds: (age / 1000) as u32,
        overdue: status == ApprovalStatus::Pending && age >= HOUR,
        cannot_decide: row.bar(call.caller, now).map(|(_, reason)| reason),
    })
}

pub fn list(call: &Call) -> Result<Response> {
    let (now, state) = (call.gate.now()?, call.gate.state()?);
    let (mut approvals, mut bytes) = (Vec::new(), 0);
    for row in state.approvals.pending(now).filter(|row| may_read(call, row)).take(INBOX_ENTRIES) {
        let approval = view(call, row, now)?;
        bytes += approval.input.as_str().len();
        approvals.push(approval);
        if bytes > ANSWER_BYTES / 4 {
            break;
        }
    }
    answer(200, "approvals", &approvals)
}

fn find<'s>(
    call: &Call,
    state: &'s State,
    is_visible: &dyn Fn(&ApprovalRow) -> bool,
) -> Result<&'s ApprovalRow> {
    let found = state.approvals.by_id.get(call.id).filter(|row| is_visible(row));
    found.ok_or_else(|| domain(404, &format!("approval {} not found", call.id)))
}

pub fn get(call: &Call) -> Result<Response> {
    let (now, state) = (call.gate.now()?, call.gate.state()?);
    answer(200, "approval", &view(call, find(call, &state, &|row| may_read(call, row))?, now)?)
}

pub fn decide(call: &Call) -> Result<Response> {
    call.require_only(&["decision", "reason"])?;
    let decision = call.body.get("decision").decode(Nulls::Refused);
    let decision = decision.map_err(|_| domain(400, "decision must be \"approved\" or \"rejected\""))?;
    let reason: Option<String> = call.body.decode_member("reason", Nulls::Absent).map_err(invalid)?;
    // A refused vote is committed too, so the refusal leaves the transaction as a value.
    let refused = call.gate.write(call.caller, |tx| {
        let row = find(call, tx.state, &|_| true)?;
        let Some((bar, why)) = row.bar(call.caller, tx.now) else {
            return stage_vote(tx, row, decision, reason.as_deref()).map(|()| None);
        };
        let payload =
            about(row).put("attemptedDecision", &decision).put("code", &bar).put("reason", &why).finish();
        tx.change(EventType::VoteRefused, &row.id, payload).map(|()| Some(domain(bar.status(), &why)))
    })?;
    call.gate.approval_changes.notify();
    refused.map_or_else(|| answer(200, "ok", &true), Err)
}

fn about(row: &ApprovalRow) -> ObjectWriter {
    let mut payload = ObjectWriter::default();
    let run_field = if row.subject == ApprovalSubject::Tool { "sessionId" } else { "requestHash" };
    payload.put("approvalId", &row.id).put(run_field, &row.run_id).put("stepKey", &row.step_key);
    payload
}

fn stage_vote(
    tx: &mut Tx,
    row: &ApprovalRow,
    decision: ApprovalDecision,
    reason: Option<&str>,
) -> Result<()> {
    let after = |kind| row.count(kind) + u32::from(decision == kind);
    let (approved, rejected) = (after(ApprovalDecision::Approved), after(ApprovalDecision::Rejected));
    let tally = || {
        let mut payload = about(row);
        payload
            .put("approvedCount", &approved)
            .put("rejectedCount", &rejected)
            .put("requiredApprovals", &row.rule.min_approvals);
        payload
    };
    tx.change(
        EventType::ApprovalDecided,
        &row.id,
        tally().put("decision", &decision).put("reason", &reason).finish(),
    )?;
    if rejected > 0 || approved >= row.rule.min_approvals {
        tx.change(EventType::ApprovalResolved, &row.id, tally().put("outcome", &decision).finish())?;
    }
    Ok(())
}
