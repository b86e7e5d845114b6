//! The paged reads behind the console. None looks at more than a bounded number of rows.

use super::call::{Call, answer, domain};
use super::proxy::visible_session;
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::event::object_or_empty;
use crate::gate::state::payments::Payment;
use crate::http::Response;
use crate::json::{Json, name_of, to_json};
use crate::limits::{ANSWER_BYTES, PAGE_ENTRIES};
use crate::makerchecker::wire::{Page, PaymentSummary, QuotaUsage, SessionEvents, SessionSummary};

const DEFAULT_LIMIT: usize = 50;
/// A page ends here even if a filter has let nothing through.
const ROWS_SCANNED: usize = 20_000;
const PAGE_BYTES: usize = ANSWER_BYTES / 16;

fn number(call: &Call, name: &str) -> Result<Option<usize>> {
    let parse = |text: &str| text.parse().map_err(|_| domain(400, &format!("{name} must be a whole number")));
    call.request.query(name).map(parse).transpose()
}

fn limit(call: &Call) -> Result<usize> {
    Ok(number(call, "limit")?.unwrap_or(DEFAULT_LIMIT).clamp(1, PAGE_ENTRIES))
}

/// Walks rows from the last to the first. A cursor counts the rows still to come, so new rows do
/// not shift a later page.
fn page(
    call: &Call,
    count: usize,
    entries: &dyn Fn(usize, &mut Vec<Json>) -> Result<()>,
) -> Result<Response> {
    let (limit, start) = (limit(call)?, number(call, "cursor")?.unwrap_or(count).min(count));
    let (mut items, mut left, mut bytes) = (Vec::new(), start, 0);
    while left > 0 && items.len() < limit && start - left < ROWS_SCANNED && bytes < PAGE_BYTES {
        left -= 1;
        let before = items.len();
        entries(left, &mut items)?;
        bytes += items.iter().skip(before).map(|item| item.as_str().len()).sum::<usize>();
    }
    Ok(Response::json(200, to_json(&Page { items, next: (left > 0).then(|| left.to_string()) })))
}

pub fn sessions(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let [agent, skill, outcome] = ["agent", "skill", "outcome"].map(|name| call.request.query(name));
    if !matches!(outcome, None | Some("allowed" | "denied")) {
        return Err(domain(400, "outcome must be allowed or denied"));
    }
    let rows = state.sessions.by_id.rows();
    page(call, rows.len(), &|place, items| {
        let matching = rows.get(place).filter(|session| {
            call.caller.may_see(session.owner_id())
                && agent.is_none_or(|agent| session.agents.contains(agent))
                && skill.is_none_or(|skill| session.invocations.contains(skill))
                && outcome.is_none_or(|outcome| {
                    if outcome == "allowed" { session.allowed > 0 } else { session.denied > 0 }
                })
        });
        items.extend(matching.map(|session| {
            let agents = session.agents.keys_from("").map(String::from).collect();
            to_json(&SessionSummary {
                session: session.info.clone(),
                agents,
                allowed: session.allowed,
                denied: session.denied,
            })
        }));
        Ok(())
    })
}

/// Oldest first; a cursor is the `seq` of the last event seen.
pub fn session_events(call: &Call) -> Result<Response> {
    let session = visible_session(call, &*call.gate.state()?)?.info.clone();
    let (limit, mut after) = (limit(call)?, number(call, "cursor")?.unwrap_or(0) as u64);
    let (mut items, mut bytes) = (Vec::new(), 0);
    let next = 'reading: loop {
        let events = call.gate.journal.events(after, call.id, 17)?;
        if events.is_empty() {
            break None;
        }
        for event in events {
            if items.len() == limit || bytes > PAGE_BYTES {
                break 'reading Some(after.to_string());
            }
            (after, bytes) = (event.seq, bytes + event.root().raw().len());
            items.push(event.to_wire());
        }
    };
    Ok(Response::json(200, to_json(&SessionEvents { session, events: Page { items, next } })))
}

pub fn payments(call: &Call) -> Result<Response> {
    let state = call.gate.state()?;
    let [agent, outcome] = ["agent", "outcome"].map(|name| call.request.query(name));
    let is_wanted = |payment: &&Payment| {
        call.caller.may_see(&payment.owner_id)
            && agent.is_none_or(|agent| payment.agent == agent)
            && outcome.is_none_or(|outcome| name_of(&payment.outcome) == outcome)
    };
    let rows = state.payments.by_nonce.rows();
    page(call, rows.len(), &|place, items| {
        let Some(payment) = rows.get(place).filter(is_wanted) else { return Ok(()) };
        let (decided, answered) =
            (call.gate.journal.event(payment.decided_seq)?, call.gate.journal.event(payment.answer_seq)?);
        let from_receipt = |name| answered.root().at("payload.receipt").get(name).as_str().map(String::from);
        items.push(to_json(&PaymentSummary {
            request_hash: payment.request_hash.clone(),
            decided_at: iso(payment.decided_at),
            outcome: payment.outcome,
            request: object_or_empty(decided.root().at("payload.request")),
            deny_code: from_receipt("deny_code"),
            execution_ref: from_receipt("execution_ref"),
        }));
        Ok(())
    })
}

pub fn stats(call: &Call) -> Result<Response> {
    call.require_admin()?;
    let now = call.gate.now()?;
    answer(200, "hours", &call.gate.state()?.activity.last_day(now))
}

pub fn quotas(call: &Call) -> Result<Response> {
    call.require_admin()?;
    let (now, state) = (call.gate.now()?, call.gate.state()?);
    let agents = state.registry.agents.rows();
    page(call, agents.len(), &|place, items| {
        let Some(agent) = agents.get(agents.len() - 1 - place).map(|agent| &agent.info) else {
            return Ok(());
        };
        for (skill, limits) in
            state.registry.roles.get(&agent.role_id).iter().flat_map(|role| role.limits.skills.iter())
        {
            for quota in &limits.quotas {
                let used = state.quotas.used(None, [&agent.name, skill, &quota.key], quota.window, now);
                let (agent, skill, key) = (agent.name.clone(), skill.into(), quota.key.clone());
                items.push(to_json(&QuotaUsage {
                    agent,
                    skill,
                    key,
                    window: quota.window,
                    used,
                    max: quota.max,
                }));
            }
        }
        Ok(())
    })
}

pub fn budgets(call: &Call) -> Result<Response> {
    call.require_admin()?;
    let (now, state) = (call.gate.now()?, call.gate.state()?);
    let budgets = &call.gate.config.payments.policy.budgets;
    page(call, budgets.len(), &|place, items| {
        let usage = budgets
            .get(budgets.len() - 1 - place)
            .map(|budget| crate::gate::payments::usage(budget, &state.payments, now));
        items.extend(usage.iter().flatten().map(to_json));
        Ok(())
    })
}
