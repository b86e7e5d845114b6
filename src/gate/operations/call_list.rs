//! The list of calls, and their counts by the hour.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::listing::{Listing, Paging};
use super::scan::Scan;
use super::session_reads::ShownParties;
use super::{Gate, OperationResult};
use crate::calendar::{HOUR, LATEST, Timestamp, iso};
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::history::{
    Column, Condition, Entry, Link, Query, Row, Table, cell_of_email, cell_of_name, mismatch,
    seq_of,
};
use crate::gate::journal::{StoredEvent, Tx};
use crate::gate::rows::Direction;
use crate::gate::state::sessions::Session;
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::{Json, Nulls, Value, name_of, to_json};
use crate::limits::PAGE_ENTRIES;
use crate::makerchecker::routes::queries::CallQuery;
use crate::makerchecker::wire::{ApprovalDecision, CallSummary, HistoryPage, HourlyCount};

const HOURS_SHOWN: Millis = 24;

/// Returns a time as the tables hold it.
fn cell_of_time(at: Millis) -> String {
    iso(at.clamp(0, LATEST))
}

/// Returns the counts of checks and payments in the last 24 hours, oldest first.
pub fn last_day(tx: &Tx) -> Result<Vec<HourlyCount>> {
    let last = tx.now / HOUR;
    let starts: Vec<_> = ((last - HOURS_SHOWN + 1).max(0)..=last)
        .map(|hour| iso(hour * HOUR))
        .collect();
    let query = Query::of(Table::Hours).and(Condition::OneOf(Column::Hour, starts.clone()));
    let hours = tx.history(&query)?;
    let counts = |start: String| {
        let hour = hours.iter().find(|hour| hour.text(Column::Hour) == start);
        let count = |column| hour.and_then(|hour| hour.number(column)).unwrap_or(0);
        HourlyCount {
            allowed: count(Column::Allowed),
            denied: count(Column::Denied),
            start,
        }
    };
    Ok(starts.into_iter().map(counts).collect())
}

/// Store format 2 has `inputDiffers` inside the output, where a tool could put it too. So that
/// place counts only for a check without a claim, and no check of that format has one.
fn says_input_differs(record: &StoredEvent, has_claim: bool) -> bool {
    let is_set = |mark: Value| mark.as_bool() == Some(true);
    is_set(record.visible("inputDiffers"))
        || (!has_claim && is_set(record.visible("output").get("inputDiffers")))
}

/// Arguments, reasons and results come from the chain or the private row, so `redact` has already
/// been applied to them. The summary lacks what only its session and its approval can tell.
fn call_summary(entry: &Entry) -> Result<CallSummary> {
    let check = &*entry.first;
    let record = entry.event(Column::RecordSeq);
    let event = check.read()?;
    let has_claim = matches!(&event, Event::CheckAllowed(it) if it.claim_tag.is_some());
    let cell = |column| entry.row.text_if_any(column).map(String::from);
    let approvers = match &event {
        Event::CheckAllowed(it) if it.approval_id == cell(Column::ApprovalId) => {
            it.approvers.clone()
        }
        _ => Vec::new(),
    };
    let (session_id, agent, skill, rule_id) = match event {
        Event::CheckAllowed(it) => (it.session_id, it.agent_name, it.skill_ref, None),
        Event::Blocked(it) | Event::SodViolation(it) | Event::LimitViolation(it) => {
            (it.session_id, it.agent_name, it.skill_ref, it.rule_id)
        }
        _ => return Err(entry.mismatch()),
    };
    let present = |event: Option<&StoredEvent>, name| {
        Some(event?.visible(name))
            .filter(|value| !value.is_missing())
            .map(|value| to_json(&value))
    };
    Ok(CallSummary {
        id: check.text("id"),
        at: check.text("occurred_at"),
        session_id,
        user: check.root().get("actor").get("name").text().into(),
        subject: None,
        on_behalf_of: None,
        agent,
        skill,
        input: present(Some(check), "input"),
        outcome: entry.variant(Column::Outcome)?,
        code: cell(Column::Code),
        reason: check.visible("reason").as_str().map(String::from),
        rule_id,
        approval_id: cell(Column::ApprovalId),
        approvers,
        policy_hash: cell(Column::PolicyHash),
        output: present(record, "output"),
        error: present(record, "error"),
        stand_ins: record.and_then(|record| record.visible("standIns").decode(Nulls::Absent).ok()),
        input_differs: record
            .is_some_and(|record| says_input_differs(record, has_claim))
            .then_some(true),
    })
}

/// What a list of calls needs of a call's session.
#[derive(Clone)]
struct SessionFacts {
    id: String,
    is_visible: bool,
    parties: ShownParties,
}

impl SessionFacts {
    async fn of(listing: &mut Listing<'_>, caller: &Caller, id: &str) -> Result<Self> {
        let mut facts = Self {
            id: id.into(),
            is_visible: caller.may_read_all(),
            parties: ShownParties::default(),
        };
        if let Some(opening) = listing.events(&[seq_of(id)]).await?.pop() {
            opening.require("id", id)?;
            let Event::SessionOpened(opened) = opening.read()? else {
                return Err(opening.unexpected());
            };
            let session = opening.with_header(|header| Ok(Session::opened(header, &opened)))?;
            facts.is_visible = session.is_open_to(caller);
            facts.parties = ShownParties::of(&opening);
        }
        Ok(facts)
    }
}

/// Returns the conditions on a call, with the one that is likely to be rarest first.
fn calls_matching(query: &CallQuery) -> Query {
    let time = |time: Option<Timestamp>| time.map(|time| cell_of_time(time.0));
    Query::of(Table::Calls)
        .and(
            query
                .call_ref
                .as_deref()
                .map(|name| Link::CallsWithRef(name).has_row()),
        )
        .with_some(Column::SessionSeq, query.session_id.as_deref().map(seq_of))
        .and(
            query
                .rule_id
                .as_deref()
                .map(|id| Link::CallsOfRule(id).has_row()),
        )
        .with_some(Column::Skill, query.skill.as_deref().map(cell_of_name))
        .with_some(Column::Outcome, query.outcome.as_ref().map(name_of))
        .with_some(Column::Agent, query.agent.as_deref().map(cell_of_name))
        .with_some(Column::UserEmail, query.user.as_deref().map(cell_of_email))
        .and(time(query.from).map(|from| Condition::AtLeast(Column::At, from)))
        .and(time(query.to).map(|to| Condition::Below(Column::At, to)))
        .going(Direction::Down)
}

impl Gate {
    /// Returns a span that holds the seq of every call in the query's time, however the clock has
    /// jumped. It may hold other calls too.
    async fn span_of_time(
        self: &Rc<Self>,
        query: &CallQuery,
    ) -> OperationResult<Option<RangeInclusive<u64>>> {
        let from = query.from.map(|from| cell_of_time(from.0 / HOUR * HOUR));
        let hours = Query::of(Table::Hours)
            .and(from.map(|from| Condition::AtLeast(Column::Hour, from)))
            .and(
                query
                    .to
                    .map(|to| Condition::Below(Column::Hour, cell_of_time(to.0))),
            );
        let mut scan = Scan::of(self, hours);
        let mut span: Option<RangeInclusive<u64>> = None;
        loop {
            let hours = scan.rows(PAGE_ENTRIES).await?;
            if hours.is_empty() {
                return Ok(span);
            }
            span = (hours.iter().map(Row::span).chain(span))
                .reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
        }
    }

    /// Returns the emails of those who voted for an approval, each once. It is for a call whose
    /// event does not say whose votes counted, as none of store formats 1 and 2 does.
    async fn approvers(&self, listing: &mut Listing<'_>, approval_id: &str) -> Result<Vec<String>> {
        let query = Query::at(Table::Approvals, seq_of(approval_id));
        let approval = self.journal.history(&query).await?;
        let seqs: Vec<u64> = approval
            .iter()
            .flat_map(|row| row.seqs(Column::VoteSeqs))
            .collect();
        let mut emails = Vec::new();
        for event in listing.events(&seqs).await? {
            let vote = match event.read()? {
                Event::ApprovalDecided(vote) if vote.approval_id == approval_id => vote,
                _ => return Err(mismatch(Table::Approvals, event.seq)),
            };
            let email = event.root().get("actor").get("name").text().into_owned();
            if vote.decision == ApprovalDecision::Approved && !emails.contains(&email) {
                emails.push(email);
            }
        }
        Ok(emails)
    }

    /// Lists calls, newest first. A user who is neither an administrator nor an auditor sees only
    /// the calls in their own sessions.
    pub(in crate::gate) async fn calls(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        query: CallQuery,
        paging: Paging,
    ) -> OperationResult<HistoryPage<Json>> {
        let parties = ShownParties {
            subject: query.subject.clone(),
            on_behalf_of: query.on_behalf_of.clone(),
        };
        let mut rows = calls_matching(&query).within(&caller.visible_seqs());
        let mut of_sessions = Vec::new();
        for (column, lookup) in self.lookups(caller, &parties).await? {
            rows = rows.and(Condition::SessionHas(column, lookup.clone()));
            of_sessions.push(Condition::Is(column, lookup));
        }
        if !caller.may_read_all() {
            let own = Link::SessionsOfUser(&caller.id);
            rows = rows.and(Condition::Listed(Column::SessionSeq, own.list()));
            of_sessions.push(own.has_row());
        }
        let mut listing = Listing::of(self, caller, rows, paging).await?;
        if let Some(condition) = of_sessions.into_iter().next()
            && query.call_ref.is_none()
            && query.session_id.is_none()
            && let Some(spans) = self.spans_of_sessions(condition).await?
        {
            listing.keep_within(&spans);
        }
        if query.from.is_some() || query.to.is_some() {
            // A call can outlast a prune that has taken its hour.
            let pruned = 0..=listing.extent.pruned_through;
            let spans: Vec<_> = [pruned]
                .into_iter()
                .chain(self.span_of_time(&query).await?)
                .collect();
            listing.keep_within(&spans);
        }

        let mut last_session: Option<SessionFacts> = None;
        while let Some(row) = listing.next().await? {
            let Some(entry) = listing.entry(row).await? else {
                continue;
            };
            let mut call = call_summary(&entry)?;
            let session = match last_session.take().filter(|it| it.id == call.session_id) {
                Some(session) => session,
                None => SessionFacts::of(&mut listing, caller, &call.session_id).await?,
            };
            let is_wanted = session.is_visible
                && parties.admits(&session.parties)
                && query.session_id.as_ref().is_none_or(|id| *id == session.id);
            call.subject = session.parties.subject.clone();
            call.on_behalf_of = session.parties.on_behalf_of.clone();
            last_session = Some(session);
            let lacks_approvers = call.code.is_none() && call.approvers.is_empty();
            if let Some(id) = call.approval_id.as_ref().filter(|_| lacks_approvers) {
                call.approvers = self.approvers(&mut listing, id).await?;
            }
            listing.add(is_wanted.then(|| to_json(&call)))?;
        }
        Ok(listing.page())
    }
}
