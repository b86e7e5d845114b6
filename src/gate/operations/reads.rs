//! The lists of approvals and of calls, and the use of quotas.

use std::rc::Rc;

use super::approvals::readable_approval;
use super::listing::{Describe, Listing, Paging, PartialEntry, page_of_rows};
use super::sessions::visible_session;
use super::{Gate, OperationError, OperationResult, require_reader};
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::gate::events::{ApprovalRequested, Event};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::rows::{Direction, Place};
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow};
use crate::gate::state::calls::Call;
use crate::gate::state::lists::List;
use crate::gate::state::sessions::place_of;
use crate::gate::state::totals::Account;
use crate::gate::users::Caller;
use crate::json::{CanonicalJson, Json, Nulls, Value, name_of, to_json};
use crate::limits::{ANSWER_BYTES, INBOX_ENTRIES};
use crate::makerchecker::routes::queries::{ApprovalQuery, CallQuery};
use crate::makerchecker::wire::{
    Approval, ApprovalDecisionRecord, ApprovalPage, ApprovalStatus, CallSummary, Page, QuotaUsage,
};
use crate::policy::AgentStatus;
use crate::sbo3l::x402::with_purchase;

/// Returns whether a person who looks for `wanted`, given in ASCII lower case, would expect this
/// approval.
pub(super) fn mentions(approval: &ApprovalRow, input: &str, wanted: &str) -> bool {
    let quoted = to_json(wanted);
    let as_in_json = quoted
        .as_str()
        .get(1..quoted.as_str().len() - 1)
        .unwrap_or(wanted);
    let names = [
        &approval.id,
        &approval.run_id,
        &approval.step_key,
        &approval.agent,
        &approval.requester,
    ];
    names
        .iter()
        .any(|name| name.to_ascii_lowercase().contains(wanted))
        || input.to_ascii_lowercase().contains(as_in_json)
}

pub(super) fn requested(row: &ApprovalRow, event: &StoredEvent) -> Result<ApprovalRequested> {
    event.require("entity_id", &row.id)?;
    match event.read()? {
        Event::ApprovalRequested(requested) => Ok(requested),
        _ => Err(event.unexpected()),
    }
}

/// Drafts one of the forms in which an approval is shown. An approval that lacks the text that is
/// searched for is left out.
pub type Drafter = fn(&Gate, &Tx, Rc<ApprovalRow>, Option<Rc<str>>) -> Result<PartialEntry>;

pub fn draft_approval(
    gate: &Gate,
    tx: &Tx,
    row: Rc<ApprovalRow>,
    text: Option<Rc<str>>,
) -> Result<PartialEntry> {
    let status = row.status(tx.now);
    let age = (tx.now - row.requested_at).max(0);
    let expiry_cause = row.expiry_cause(tx.now);
    let tally = gate.tally(tx, &row, None)?;
    let cannot_decide = gate.vote_refusal(tx, &row)?.map(|refusal| refusal.reason);
    let events = [row.seq]
        .into_iter()
        .chain(row.votes.iter().map(|vote| vote.seq))
        .collect();
    let finish = move |_: &Gate, events: &[StoredEvent]| {
        let Some((request, votes)) = events.split_first() else {
            return Ok(None);
        };
        votes
            .iter()
            .try_for_each(|event| event.require("entity_id", &row.id))?;
        let requested = requested(&row, request)?;
        let decisions = row
            .votes
            .iter()
            .zip(votes)
            .map(|(vote, event)| ApprovalDecisionRecord {
                id: event.text("id"),
                decision: vote.decision,
                reason: event.visible("reason").as_str().map(String::from),
                created_at: event.text("occurred_at"),
                decided_by: Some(vote.email.clone()),
                key_id: event.shown().get("keyId").as_str().map(String::from),
                key_issued_by: event.shown().get("keyIssuedBy").as_str().map(String::from),
            });
        let approval = Approval {
            id: row.id.clone(),
            status,
            flow: row.subject,
            run_id: row.run_id.clone(),
            step_key: row.step_key.clone(),
            agent: row.agent.clone(),
            input: with_purchase(requested.input.parse().root(), request.visible("purchase")),
            links: requested
                .links
                .filter(CanonicalJson::is_object)
                .map(|links| links.to_json()),
            requested_by: row.requester.clone(),
            requested_at: iso(row.requested_at),
            expires_at: iso(row.expires_at),
            expiry_cause,
            required_approvals: tally.required,
            approved_count: tally.approved,
            rules: requested.rules,
            decisions: decisions.collect(),
            age_seconds: (age / 1000) as u32,
            overdue: status == ApprovalStatus::Pending && age >= HOUR,
            cannot_decide,
        };
        Ok(text
            .is_none_or(|text| mentions(&row, approval.input.as_str(), &text))
            .then(|| to_json(&approval)))
    };
    Ok(PartialEntry {
        events,
        finish: Box::new(finish),
    })
}

/// Returns the caller's id if they may see only their own requests, or `None` if they see all.
pub(super) fn only_requester(caller: &Caller) -> Option<&str> {
    (!caller.is_approver() && !caller.may_read_all()).then_some(&caller.id)
}

/// Pending requests come oldest first, as an inbox does. Any other list comes newest first.
fn approval_listing(
    caller: &Caller,
    query: &ApprovalQuery,
    paging: Paging,
    drafter: Drafter,
) -> Listing {
    let lists = [
        query.status.map(List::ApprovalsWithStatus),
        query.agent.as_deref().map(List::ApprovalsOfAgent),
        query.skill.as_deref().map(List::ApprovalsOfSkill),
        Some(only_requester(caller).map_or(List::Approvals, List::ApprovalsOfUser)),
    ];
    let text: Option<Rc<str>> = query
        .text
        .as_ref()
        .map(|text| text.to_ascii_lowercase().into());
    let describe: Describe = Rc::new(move |gate, tx, seq| {
        drafter(
            gate,
            tx,
            tx.state.rows.require(Place::at(seq))?,
            text.clone(),
        )
        .map(Some)
    });
    let direction = if query.status == Some(ApprovalStatus::Pending) {
        Direction::Up
    } else {
        Direction::Down
    };
    let listing =
        Listing::new(List::ids(&lists), direction, paging, describe).with_carried_entries();
    if only_requester(caller).is_some() {
        listing.within(&caller.own_seqs())
    } else {
        listing
    }
}

/// Store format 2 has `inputDiffers` inside the output, where a tool could put it too. So that
/// place counts only for a check without a claim, and no check of that format has one.
fn says_input_differs(record: &StoredEvent, has_claim: bool) -> bool {
    let is_set = |mark: Value| mark.as_bool() == Some(true);
    is_set(record.visible("inputDiffers"))
        || (!has_claim && is_set(record.visible("output").get("inputDiffers")))
}

/// Arguments, reasons and results come from the chain or the private row, so `redact` has already
/// been applied to them.
fn call_summary(
    call: &Call,
    check: &StoredEvent,
    record: Option<&StoredEvent>,
) -> Result<CallSummary> {
    check.require("id", &call.id)?;
    if let Some((record, id)) = record.zip(call.first_record_id.as_ref()) {
        record.require("id", id)?;
    }
    let event = check.read()?;
    let has_claim = matches!(&event, Event::CheckAllowed(it) if it.claim_tag.is_some());
    let (session_id, agent, skill, code, approval_id, rule_id) = match event {
        Event::CheckAllowed(it) => (
            it.session_id,
            it.agent_name,
            it.skill_ref,
            None,
            it.approval_id,
            None,
        ),
        Event::Blocked(it) | Event::SodViolation(it) | Event::LimitViolation(it) => (
            it.session_id,
            it.agent_name,
            it.skill_ref,
            Some(name_of(&it.code)),
            it.approval_id,
            it.rule_id,
        ),
        _ => return Err(check.unexpected()),
    };
    let present = |event: Option<&StoredEvent>, name| {
        Some(event?.visible(name))
            .filter(|value| !value.is_missing())
            .map(|value| to_json(&value))
    };
    Ok(CallSummary {
        id: call.id.as_ref().into(),
        at: iso(call.at),
        session_id,
        agent,
        skill,
        input: present(Some(check), "input"),
        outcome: call.outcome(),
        code,
        reason: check.visible("reason").as_str().map(String::from),
        rule_id,
        approval_id,
        output: present(record, "output"),
        error: present(record, "error"),
        stand_ins: record.and_then(|record| record.visible("standIns").decode(Nulls::Absent).ok()),
        input_differs: record
            .is_some_and(|record| says_input_differs(record, has_claim))
            .then_some(true),
    })
}

impl Gate {
    pub(in crate::gate) async fn approval(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        drafter: Drafter,
    ) -> OperationResult<Option<Json>> {
        let partial = self.read(caller, move |gate, tx| {
            Ok(drafter(gate, tx, readable_approval(tx, &id)?, None)?)
        });
        let PartialEntry { events, finish } = partial.await?;
        Ok(finish(self, &self.journal.events(&events).await?)?)
    }

    /// Returns the oldest pending approvals without paging, as the MakerChecker server's inbox
    /// does.
    pub(in crate::gate) async fn oldest_pending(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
    ) -> OperationResult<Vec<Json>> {
        let pending = ApprovalQuery {
            status: Some(ApprovalStatus::Pending),
            ..Default::default()
        };
        let listing = approval_listing(caller, &pending, Paging::default(), draft_approval);
        Ok(self
            .list(
                caller,
                Listing {
                    limit: INBOX_ENTRIES,
                    max_bytes: ANSWER_BYTES / 4,
                    ..listing
                },
            )
            .await?
            .items)
    }

    pub(in crate::gate) async fn approvals(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        query: ApprovalQuery,
        paging: Paging,
        drafter: Drafter,
    ) -> OperationResult<ApprovalPage> {
        let Page { items, next } = self
            .list(caller, approval_listing(caller, &query, paging, drafter))
            .await?;
        let total = self.read(caller, move |_, tx| {
            let agent = query.agent.as_deref();
            let skill = query.skill.as_deref();
            let filter = ApprovalFilter {
                status: query.status,
                agent,
                skill,
                requester_id: only_requester(tx.caller),
            };
            Ok(tx.state.count_approvals_for(tx.caller, filter)?)
        });
        Ok(ApprovalPage {
            items,
            next,
            total: total.await?,
        })
    }

    /// Lists calls, newest first. A user who is neither an administrator nor an auditor sees only
    /// the calls in their own sessions.
    pub(in crate::gate) async fn calls(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        query: CallQuery,
        paging: Paging,
    ) -> OperationResult<Page<Json>> {
        let from = query.from.map(|time| time.0);
        let to = query.to.map(|time| time.0);
        let session_id = query.session_id;
        let scope = self.read(caller, move |_, tx| {
            let session = match session_id
                .as_ref()
                .map(|id| visible_session(tx, id))
                .transpose()
            {
                Err(error) if matches!(*error, OperationError::SessionNotFound { .. }) => {
                    return Ok(None);
                }
                found => found?,
            };
            Ok(Some((
                session.map(|session| session.seq),
                tx.state.seqs_between(from, to)?,
            )))
        });
        let Some((session_seq, seqs)) = scope.await? else {
            return Ok(Page {
                items: Vec::new(),
                next: None,
            });
        };
        let lists = [
            session_seq.map(List::EventsOfSession),
            query.call_ref.as_deref().map(List::CallsWithRef),
            query.rule_id.as_deref().map(List::CallsOfRule),
            query.outcome.map(List::CallsWithOutcome),
            query.agent.as_deref().map(List::CallsOfAgent),
            query.skill.as_deref().map(List::CallsOfSkill),
            Some(if caller.may_read_all() {
                List::Calls
            } else {
                List::CallsOfUser(&caller.id)
            }),
        ];
        let describe: Describe = Rc::new(move |_, tx, seq| {
            let call = tx.state.rows.require::<Call>(Place::at(seq))?;
            let is_in_time =
                from.is_none_or(|from| call.at >= from) && to.is_none_or(|to| call.at < to);
            if !is_in_time || !tx.caller.visible_seqs().contains(&call.session_seq) {
                return Ok(None);
            }
            let events = [seq]
                .into_iter()
                .chain(call.first_record_id.as_ref().map(|id| place_of(id).item))
                .collect();
            let finish = move |_: &Gate, events: &[StoredEvent]| {
                let summary = events
                    .first()
                    .map(|check| call_summary(&call, check, events.get(1)));
                Ok(summary.transpose()?.map(|summary| to_json(&summary)))
            };
            Ok(Some(PartialEntry {
                events,
                finish: Box::new(finish),
            }))
        });
        let listing = Listing::new(List::ids(&lists), Direction::Down, paging, describe);
        // An unfinished call that has a `callRef` outlasts a rollover, so that its record can still find it.
        let listing = if query.call_ref.is_some() {
            listing.with_carried_entries()
        } else {
            listing
        };
        self.list(caller, listing.within(&seqs).within(&caller.visible_seqs()))
            .await
    }
}

/// Lists the quotas that can limit a call: those of active agents, on published skills that their
/// roles are granted.
pub fn quotas(tx: &Tx, paging: Paging) -> OperationResult<Page<Json>> {
    require_reader(tx.caller)?;
    let state = tx.state;
    let agents = &state.registry.agents;
    Ok(page_of_rows(paging, agents.len(), &|place, items| {
        let agent = agents
            .get_index(place)
            .map(|(_, agent)| &agent.info)
            .filter(|agent| agent.status == AgentStatus::Active);
        let Some((agent, role)) =
            agent.and_then(|agent| Some((agent, state.registry.roles.get(&agent.role_id)?)))
        else {
            return Ok(());
        };
        for (skill, limits) in role.limits.skills.iter() {
            if role.grant_of(skill).is_none() || !state.registry.is_published(skill) {
                continue;
            }
            for quota in &limits.quotas {
                let account = Account::of_quota(&agent.name, skill, quota);
                let used = state
                    .total(
                        account,
                        quota.window,
                        state.latest_session(account)?,
                        tx.now,
                    )?
                    .to_f64();
                let agent = agent.name.clone();
                let skill = skill.into();
                let key = quota.key.clone();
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
    })?)
}
