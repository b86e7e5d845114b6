//! Sessions, checks and records.

use super::approvals::stage_request;
use super::call::{Call, answer, domain, require, require_uuid};
use crate::error::Result;
use crate::gate::check::{Check, DenialCode, Denied, Verdict, has_exact_version};
use crate::gate::event::EventType;
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::state::State;
use crate::gate::state::sessions::Session;
use crate::http::Response;
use crate::ids::seq_of_event_id;
use crate::json::{Json, ObjectWriter, name_of, to_json};
use crate::limits::ANSWER_BYTES;
use crate::makerchecker::wire::{
    CheckDecision, OpenProxySessionInput, ProxyAction, ProxyCheckResult, ProxySessionDetail, SessionStatus,
};
use crate::object;
use crate::policy::limits::{SKILL_REF_FORM, parse_skill_ref, split_skill_ref};

pub fn visible_session<'s>(call: &Call, state: &'s State) -> Result<&'s Session> {
    let found = state.sessions.by_id.get(call.id).filter(|session| call.caller.may_see(session.owner_id()));
    found.ok_or_else(|| match call.caller.is_admin() && call.request.method != crate::http::Method::Get {
        true => domain(404, &format!("proxy session {} not found", call.id)),
        false => domain(404, "proxy session not found"),
    })
}

fn open_session<'s>(call: &Call, state: &'s State, if_closed: &str) -> Result<&'s Session> {
    let session = visible_session(call, state)?;
    if session.info.status == SessionStatus::Closed {
        return Err(domain(409, &format!("proxy session {} is {if_closed}", call.id)));
    }
    Ok(session)
}

fn session_answer(call: &Call, status: u16, id: &str) -> Result<Response> {
    answer(status, "session", &call.gate.state()?.sessions.by_id.get(id).map(|session| &session.info))
}

pub fn open(call: &Call) -> Result<Response> {
    let input: OpenProxySessionInput = call.decode()?;
    call.text("label")?;
    let id = call.gate.write(call.caller, |tx| {
        tx.require_room()?;
        let id = tx.next_id()?;
        let payload = object! { "sessionId": id, "label": input.label, "externalRef": input.external_ref };
        tx.stage(id.clone(), EventType::SessionOpened, &id, payload).map(|()| id)
    })?;
    session_answer(call, 201, &id)
}

pub fn close(call: &Call) -> Result<Response> {
    call.gate.write(call.caller, |tx| {
        let label = &open_session(call, tx.state, "already closed")?.info.label;
        tx.change(EventType::SessionClosed, call.id, object! { "sessionId": call.id, "label": label })
    })?;
    call.gate.approval_changes.notify();
    session_answer(call, 200, call.id)
}

pub fn check(call: &Call) -> Result<Response> {
    call.require_only(&["agentName", "skillRef", "input"])?;
    let (agent, skill_ref, input) = (call.text("agentName")?, call.text("skillRef")?, call.body.get("input"));
    if parse_skill_ref(&skill_ref).is_none() {
        require(split_skill_ref(&skill_ref).is_some(), "skillRef", SKILL_REF_FORM)?;
        require(!has_exact_version(&skill_ref), "skillRef", "must have a version of at most 2147483647")?;
    }
    require(input.is_missing() || input.is_object(), "input", "must be an object")?;
    if !call.caller.may_act_as(&agent) {
        return Err(domain(403, &format!("this key may not act as agent \"{agent}\"")));
    }
    let result = call.gate.write(call.caller, |tx| {
        let session = open_session(call, tx.state, "closed")?;
        tx.require_room()?;
        stage_check(tx, &Check { session, agent: &agent, skill_ref: &skill_ref, input, now: tx.now })
    })?;
    Ok(Response::json(200, to_json(&result)))
}

fn stage_check(tx: &mut Tx, check: &Check) -> Result<ProxyCheckResult> {
    let session_id = check.session.info.id.as_str();
    let mut payload = ObjectWriter::default();
    payload.put("agentName", check.agent);
    let Denied { code, reason, approval_id } = match check.decide(tx.state) {
        Verdict::Allow { approval_id } => {
            let check_id = tx.next_id()?;
            payload
                .put_some("approvalId", approval_id)
                .put("checkId", &check_id)
                .put_present("input", check.input);
            payload.put("sessionId", session_id).put("skillRef", check.skill_ref);
            tx.stage(check_id.clone(), EventType::CheckAllowed, session_id, payload.finish())?;
            return Ok(ProxyCheckResult::Allowed { allowed: true, check_id });
        }
        Verdict::Deny(denied) => denied,
        Verdict::Ask(rule) => {
            let subject = [session_id, check.agent, check.skill_ref];
            check.held(
                DenialCode::ApprovalRequired,
                &stage_request(tx, "sessionId", subject, check.input, rule, None)?,
            )
        }
    };
    payload.put("via", "proxy").put("sessionId", session_id).put("skillRef", check.skill_ref);
    payload.put("code", &code).put("reason", &reason).put_some("approvalId", approval_id.as_ref());
    tx.change(code.event_type(), session_id, payload.finish())?;
    Ok(ProxyCheckResult::Denied { allowed: false, code: name_of(&code), reason, approval_id })
}

pub fn record(call: &Call) -> Result<Response> {
    call.require_only(&["checkId", "output", "error"])?;
    let check_id = call.text("checkId")?;
    require_uuid("checkId", &check_id)?;
    call.gate.write(call.caller, |tx| {
        visible_session(call, tx.state)?;
        let mut payload = ObjectWriter::default();
        payload.put("checkId", &*check_id).put_present("error", call.body.get("error"));
        payload.put_present("output", call.body.get("output")).put("sessionId", call.id);
        match tx.state.sessions.recent_check(call.id, &check_id) {
            Some(skill_ref) => payload.put("skillRef", skill_ref),
            None => payload.put("skillRef", &skill_of_older_check(tx, call.id, &check_id)?),
        };
        tx.change(EventType::ResultRecorded, call.id, payload.finish())
    })?;
    Ok(Response::json(200, Json::from_valid("{\"ok\":true}".into())))
}

fn skill_of_older_check(tx: &Tx, session_id: &str, check_id: &str) -> Result<String> {
    let seq = seq_of_event_id(check_id).filter(|seq| (1..=tx.state.last_seq).contains(seq));
    let event = seq.map(|seq| tx.journal.event(seq)).transpose()?;
    let action = event
        .filter(|event| event.facts().get("sessionId").is(session_id))
        .and_then(|event| action(tx.state, &event));
    match action.filter(|action| action.id == check_id) {
        Some(action) if action.decision == CheckDecision::Allowed => Ok(action.skill_ref),
        Some(_) => Err(domain(409, &format!("check {check_id} was denied; it has no result to record"))),
        None => Err(domain(404, &format!("check {check_id} not found in session {session_id}"))),
    }
}

/// Nothing for an event that is no check, or a check by an agent that did not exist.
fn action(state: &State, event: &StoredEvent) -> Option<ProxyAction> {
    let (kind, facts) = (event.kind()?, event.facts());
    let is = |code: DenialCode| facts.get("code").is(&name_of(&code));
    if !(kind == EventType::CheckAllowed || kind.is_denial()) || is(DenialCode::AgentNotFound) {
        return None;
    }
    let (agent, skill_ref) =
        (state.registry.agents.get(&facts.get("agentName").text())?, facts.get("skillRef").text());
    let skill = state
        .registry
        .skills
        .get(&skill_ref)
        .filter(|_| !is(DenialCode::AgentNotActive) && !is(DenialCode::SkillNotFound));
    Some(ProxyAction {
        id: event.root().get("id").text().into(),
        agent_id: agent.info.id.clone(),
        agent: agent.info.name.clone(),
        role_id_snapshot: agent.role_at(event.seq).into(),
        skill_id: skill.map(|skill| skill.info.id.clone()),
        skill_ref: skill_ref.into(),
        decision: if kind.is_denial() { CheckDecision::Denied } else { CheckDecision::Allowed },
        created_at: event.root().get("occurred_at").text().into(),
    })
}

pub fn detail(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let session = visible_session(call, &state)?.info.clone();
    let mut detail = ProxySessionDetail { session, actions: Vec::new(), audit_events: Vec::new() };
    let (mut after, mut bytes) = (0, 0);
    loop {
        let events = call.gate.journal.events(after, call.id, 32)?;
        let Some(last) = events.last() else { return Ok(Response::json(200, to_json(&detail))) };
        after = last.seq;
        for event in &events {
            bytes += event.root().raw().len();
            detail.actions.extend(action(&state, event));
            detail.audit_events.push(event.to_wire());
        }
        if bytes > ANSWER_BYTES {
            return Err(domain(
                413,
                "the session is over 64 MiB; read it in pages with client.gate.sessionEvents",
            ));
        }
    }
}
