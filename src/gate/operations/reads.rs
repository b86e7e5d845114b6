//! The lists of approvals, and the use of quotas.

use std::rc::Rc;

use super::approvals::readable_approval;
use super::listing::{Listing, Paging, PartialEntry, page_of_rows};
use super::pruned_ids::is_pruned_id;
use super::scan::Scan;
use super::session_reads::ShownParties;
use super::{Gate, OperationResult, require_reader};
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::gate::events::{ApprovalRequested, Event};
use crate::gate::history::{Column, Query, Table, cell_of_name};
use crate::gate::journal::{StoredEvent, Tx, archived};
use crate::gate::rows::{Direction, Place};
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow};
use crate::gate::state::lists::List;
use crate::gate::state::totals::Account;
use crate::gate::users::Caller;
use crate::json::{CanonicalJson, Json, name_of, to_json};
use crate::limits::{ANSWER_BYTES, INBOX_ENTRIES};
use crate::makerchecker::routes::queries::ApprovalQuery;
use crate::makerchecker::wire::{
    Approval, ApprovalDecisionRecord, ApprovalPage, ApprovalStatus, HistoryPage, Page, QuotaUsage,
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
    let parties = ShownParties::of_approval(tx, &row)?;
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
            subject: parties.subject,
            on_behalf_of: parties.on_behalf_of,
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

/// Whether the state holds every approval with this status. Those are listed from there, so that
/// nobody can hide a request from its approvers by changing a table.
fn is_live(status: &ApprovalStatus) -> bool {
    matches!(status, ApprovalStatus::Pending | ApprovalStatus::Approved)
}

/// Pending requests come oldest first, as an inbox does. Any other list comes newest first.
fn approval_scan<'a>(gate: &'a Rc<Gate>, caller: &Caller, query: &ApprovalQuery) -> Scan<'a> {
    let requester = only_requester(caller);
    let rows = Query::of(Table::Approvals)
        .with_some(Column::UserId, requester)
        .with_some(Column::Status, query.status.as_ref().map(name_of))
        .with_some(Column::Agent, query.agent.as_deref().map(cell_of_name))
        .with_some(Column::Skill, query.skill.as_deref().map(cell_of_name))
        .within(&requester.map_or(0..=u64::MAX, |_| caller.own_seqs()))
        .going(match query.status {
            Some(ApprovalStatus::Pending) => Direction::Up,
            _ => Direction::Down,
        });
    let scan = Scan::of(gate, rows);
    match query.status.filter(is_live) {
        Some(status) => scan.of_live(List::ApprovalsWithStatus(status).id()),
        None => scan,
    }
}

fn is_wanted(tx: &Tx, query: &ApprovalQuery, approval: &ApprovalRow) -> bool {
    only_requester(tx.caller).is_none_or(|_| approval.is_open_to(tx.caller))
        && query
            .status
            .is_none_or(|status| status == approval.status(tx.now))
        && query
            .agent
            .as_ref()
            .is_none_or(|agent| *agent == approval.agent)
        && query
            .skill
            .as_ref()
            .is_none_or(|skill| *skill == approval.step_key)
}

impl Gate {
    pub(in crate::gate) async fn approval(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        drafter: Drafter,
    ) -> OperationResult<Option<Json>> {
        let partial = self.read(caller, move |gate, tx| {
            if is_pruned_id(tx, &id)? {
                return Err(archived().into());
            }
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
        let scan = approval_scan(self, caller, &pending);
        let mut listing = Listing::of_scan(self, caller, scan, Paging::default()).await?;
        listing.limit = INBOX_ENTRIES;
        listing.max_bytes = ANSWER_BYTES / 4;
        let page = self.page_of_approvals(caller, listing, pending.into(), draft_approval);
        Ok(page.await?.items)
    }

    async fn page_of_approvals(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        mut listing: Listing<'_>,
        query: Rc<ApprovalQuery>,
        drafter: Drafter,
    ) -> OperationResult<HistoryPage<Json>> {
        while let Some(row) = listing.next().await? {
            let query = query.clone();
            let partial = self.read(caller, move |gate, tx| {
                let approval = match row.text_if_any(Column::Id) {
                    Some(id) => tx.find_approval(id)?,
                    None => tx.state.rows.get::<ApprovalRow>(Place::at(row.seq()))?,
                };
                let text = query
                    .text
                    .as_ref()
                    .map(|text| text.to_ascii_lowercase().into());
                let approval = approval.filter(|approval| is_wanted(tx, &query, approval));
                Ok(approval
                    .map(|approval| drafter(gate, tx, approval, text))
                    .transpose()?)
            });
            // A row that is not wanted has cost no event, and must not cut the page short.
            if let Some(partial) = partial.await? {
                let item = listing.finish(partial).await?;
                listing.add(item)?;
            }
        }
        Ok(listing.page())
    }

    pub(in crate::gate) async fn approvals(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        query: ApprovalQuery,
        paging: Paging,
        drafter: Drafter,
    ) -> OperationResult<ApprovalPage> {
        let query = Rc::new(query);
        let scan = || approval_scan(self, caller, &query);
        let listing = Listing::of_scan(self, caller, scan(), paging).await?;
        let page = self
            .page_of_approvals(caller, listing, query.clone(), drafter)
            .await?;
        let total = match query.status.filter(is_live) {
            Some(_) => {
                self.read(caller, move |_, tx| Ok(count_live(tx, &query)?))
                    .await?
            }
            None => scan().count().await?,
        };
        Ok(ApprovalPage {
            items: page.items,
            next: page.next,
            pruned_before: page.pruned_before,
            total,
        })
    }
}

/// Counts the approvals that the caller may see, for a query whose status is a live one.
pub(super) fn count_live(tx: &Tx, query: &ApprovalQuery) -> Result<u64> {
    let filter = ApprovalFilter {
        status: query.status,
        agent: query.agent.as_deref(),
        skill: query.skill.as_deref(),
        requester_id: only_requester(tx.caller),
    };
    tx.state.count_approvals_for(tx.caller, filter)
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
