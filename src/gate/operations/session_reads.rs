//! The list of sessions, and the events of one.

use std::rc::Rc;

use super::listing::{Listing, Paging};
use super::pruned_ids::is_pruned_id;
use super::sessions::{visible_session, with_label};
use super::{Gate, OperationError, OperationResult};
use crate::error::Result;
use crate::gate::events::{DenialCode, Event};
use crate::gate::history::{
    Column, Condition, Link, Query, Table, cell_of_email, mismatch, seq_of,
};
use crate::gate::journal::{Lookup, StoredEvent, Tx, archived};
use crate::gate::rows::Direction;
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::registry::Registry;
use crate::gate::users::Caller;
use crate::json::{Json, name_of, to_json};
use crate::makerchecker::routes::queries::SessionQuery;
use crate::makerchecker::wire::{
    CheckDecision, HistoryPage, ProxyAction, ProxySession, ProxySessionDetail, SessionEvents,
    SessionSummary,
};

/// The page for a given call begins this many events before it. That many always fit on a page,
/// whatever their size.
const EVENTS_BEFORE_A_CALL: usize = 3;
/// Bounds the search for a session's agents, since a denied call may name any.
const MOST_LINKS_OF_A_SESSION: usize = 2_000;

/// Whom a session's work is about and for whom it is done, as readers see them or ask for them.
#[derive(Clone, Default)]
pub(super) struct ShownParties {
    pub subject: Option<String>,
    pub on_behalf_of: Option<String>,
}

impl ShownParties {
    pub fn of(opening: &StoredEvent) -> Self {
        let text = |name| opening.visible(name).as_str().map(String::from);
        Self {
            subject: text("subject"),
            on_behalf_of: text("onBehalfOf"),
        }
    }

    /// A payment has neither.
    pub fn of_approval(tx: &Tx, approval: &ApprovalRow) -> Result<Self> {
        let Some(id) = approval.session_id() else {
            return Ok(Self::default());
        };
        let Some(opening) = tx.event_if_kept(seq_of(&id))? else {
            return Ok(Self::default());
        };
        opening.require("id", &id)?;
        Ok(Self::of(&opening))
    }

    /// Whether a session has what these, as a filter, ask for.
    pub fn admits(&self, found: &Self) -> bool {
        (self.subject.is_none() || self.subject == found.subject)
            && (self.on_behalf_of.is_none() || self.on_behalf_of == found.on_behalf_of)
    }
}

/// Returns whether the check has a record, for a client whose record got no answer. It reads one
/// call's row, however long the session is.
pub(in crate::gate) fn has_record(
    tx: &Tx,
    session_id: &str,
    check_id: &str,
) -> OperationResult<bool> {
    let session = visible_session(tx, session_id)?;
    let call = tx.past_call(check_id)?;
    Ok(call.is_some_and(|call| call.session_seq == session.seq && call.first_record_id.is_some()))
}

/// Returns `None` for an event that is not a check, or for a check by an agent that did not exist.
fn action(registry: &Registry, stored: &StoredEvent) -> Result<Option<ProxyAction>> {
    let (agent_name, skill_ref, denial) = match stored.read()? {
        Event::CheckAllowed(check) => (check.agent_name, check.skill_ref, None),
        Event::Blocked(check) | Event::SodViolation(check) | Event::LimitViolation(check) => {
            (check.agent_name, check.skill_ref, Some(check.code))
        }
        _ => return Ok(None),
    };
    let agent = registry
        .agents
        .get(&agent_name)
        .filter(|_| denial != Some(DenialCode::AgentNotFound));
    let reached_skill = !matches!(
        denial,
        Some(DenialCode::AgentNotActive | DenialCode::SkillNotFound)
    );
    Ok(agent.map(|agent| ProxyAction {
        id: stored.text("id"),
        agent_id: agent.info.id.clone(),
        agent: agent_name,
        role_id_snapshot: agent.role_at(stored.seq).into(),
        skill_id: registry
            .skills
            .get(&skill_ref)
            .filter(|_| reached_skill)
            .map(|skill| skill.info.id.clone()),
        skill_ref,
        decision: if denial.is_some() {
            CheckDecision::Denied
        } else {
            CheckDecision::Allowed
        },
        created_at: stored.text("occurred_at"),
    }))
}

/// Returns one of a session's events as its readers see it.
fn shown_in(session_id: &str, event: &StoredEvent) -> Result<Json> {
    // An event of format 1 has no `run_id`.
    if event.root().get("run_id").is(session_id) || event.read()?.session_id() == Some(session_id) {
        Ok(to_json(&event.to_wire()))
    } else {
        Err(mismatch(Table::Links, event.seq))
    }
}

impl Gate {
    /// Returns each column of `Table::Sessions` that these filters ask about, with its value.
    pub(super) async fn lookups(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        wanted: &ShownParties,
    ) -> OperationResult<Vec<(Column, String)>> {
        if wanted.subject.is_none() && wanted.on_behalf_of.is_none() {
            return Ok(Vec::new());
        }
        let wanted = wanted.clone();
        let lookups = self.read(caller, move |_, tx| {
            let mut lookups = Vec::new();
            if let Some(subject) = &wanted.subject {
                lookups.push((Column::SubjectLookup, tx.lookup(Lookup::Subject(subject))?));
            }
            if let Some(person) = &wanted.on_behalf_of {
                lookups.push((
                    Column::OnBehalfOfLookup,
                    tx.lookup(Lookup::OnBehalfOf(person))?,
                ));
            }
            Ok(lookups)
        });
        lookups.await
    }

    async fn shown_session(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
    ) -> OperationResult<ProxySession> {
        let session = self
            .read(caller, move |_, tx| {
                if is_pruned_id(tx, &id)? {
                    return Err(archived().into());
                }
                visible_session(tx, &id)
            })
            .await?;
        Ok(with_label(
            &session,
            &self.journal.event(session.seq).await?,
        )?)
    }

    /// Returns the session with all its events, or fails if they go on past `max_bytes`.
    pub(in crate::gate) async fn session_detail(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        max_bytes: usize,
    ) -> OperationResult<ProxySessionDetail> {
        let session = self.shown_session(caller, id).await?;
        let events = Link::EventsOfSession(seq_of(&session.id)).query();
        let mut listing = Listing::of(self, caller, events, Paging::default()).await?;
        listing.limit = i32::MAX as usize;
        listing.max_bytes = max_bytes;
        let mut actions = Vec::new();
        let page = listing.page_of_events(|event| {
            actions.extend(action(&*self.journal.registry()?, event)?);
            shown_in(&session.id, event)
        });
        let page = page.await?;
        if page.next.is_some() {
            return Err(OperationError::SessionTooLong.into());
        }
        Ok(ProxySessionDetail {
            session,
            actions,
            audit_events: page.items,
        })
    }

    /// Returns the cursor of a page, oldest first, that holds a list's last `count` seqs up to
    /// `last`. Returns `None` if the list has no such seq.
    async fn cursor_before(&self, list: &Query, last: u64, count: usize) -> Result<Option<u64>> {
        let earlier = list.clone().within(&(0..=last)).going(Direction::Down);
        let seqs = self.journal.history_seqs(&earlier.take(count + 1)).await?;
        Ok(seqs.get(count).copied().or(seqs.first().map(|_| 0)))
    }

    /// Returns a page of the session's events. With no cursor, `call_id` selects the page that
    /// holds that call.
    pub(in crate::gate) async fn session_events(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        call_id: Option<String>,
        paging: Paging,
    ) -> OperationResult<SessionEvents> {
        let session = self.shown_session(caller, id.clone()).await?;
        let events = Link::EventsOfSession(seq_of(&id)).query();
        let mut cursor = paging.cursor;
        let mut call_seq = None;
        if let Some(check_id) = call_id {
            let found = self.read(caller, move |_, tx| {
                let call = tx
                    .past_call(&check_id)?
                    .filter(|call| call.session_seq == seq_of(&id));
                let not_found = || OperationError::CheckNotFound {
                    check_id: check_id.clone(),
                    session_id: id.clone(),
                };
                Ok(call.ok_or_else(not_found)?.seq)
            });
            let seq = found.await?;
            let count = paging.limit().min(EVENTS_BEFORE_A_CALL + 1);
            cursor = cursor.or(self.cursor_before(&events, seq, count).await?);
            call_seq = Some(seq);
        }
        let previous = self
            .cursor_before(&events, cursor.unwrap_or(0), paging.limit())
            .await?;
        let listing = Listing::of(self, caller, events, Paging { cursor, ..paging }).await?;
        let events = listing
            .page_of_events(|event| shown_in(&session.id, event))
            .await?;
        Ok(SessionEvents {
            session,
            events,
            previous: previous.map(|seq| seq.to_string()),
            call_seq: call_seq.map(|seq| seq.to_string()),
        })
    }

    /// Returns the registry's agents that have made a check in the session, sorted.
    async fn agents_of_session(&self, seq: u64) -> Result<Vec<String>> {
        let links = Query::at(Table::Links, seq).take(MOST_LINKS_OF_A_SESSION);
        let links = self.journal.history(&links).await?;
        let registry = self.journal.registry()?;
        let mut agents: Vec<String> = links
            .iter()
            .filter_map(Link::agent_in)
            .filter(|name| registry.agents.contains_key(*name))
            .map(String::from)
            .collect();
        agents.sort();
        Ok(agents)
    }

    /// Lists sessions, newest first.
    pub(in crate::gate) async fn sessions(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        query: SessionQuery,
        paging: Paging,
    ) -> OperationResult<HistoryPage<Json>> {
        let parties = ShownParties {
            subject: query.subject,
            on_behalf_of: query.on_behalf_of,
        };
        let lookups = self.lookups(caller, &parties).await?.into_iter();
        let count = query.outcome.map(|outcome| match outcome {
            CheckDecision::Allowed => Column::Allowed,
            CheckDecision::Denied => Column::Denied,
        });
        let rows = lookups
            .fold(Query::of(Table::Sessions), |rows, (column, lookup)| {
                rows.with(column, lookup)
            })
            .and((!caller.may_read_all()).then(|| Link::SessionsOfUser(&caller.id).has_row()))
            .and(
                query
                    .skill
                    .as_deref()
                    .map(|skill| Link::SessionsWithSkill(skill).has_row()),
            )
            .and(
                query
                    .agent
                    .as_deref()
                    .map(|name| Link::SessionsWithAgent(name).has_row()),
            )
            .with_some(Column::Status, query.status.as_ref().map(name_of))
            .with_some(Column::UserEmail, query.user.as_deref().map(cell_of_email))
            .and(count.map(|count| Condition::AtLeast(count, "1".into())))
            .within(&caller.visible_seqs())
            .going(Direction::Down);
        let mut listing = Listing::of(self, caller, rows, paging).await?;
        while let Some(row) = listing.next().await? {
            let Some(entry) = listing.entry(row).await? else {
                continue;
            };
            let session = entry.session()?;
            let mut summary = SessionSummary {
                session: with_label(&session, &entry.first)?,
                user: session.opened_by.as_ref().into(),
                agents: self.agents_of_session(session.seq).await?,
                allowed: entry.row.number(Column::Allowed).unwrap_or(0),
                denied: entry.row.number(Column::Denied).unwrap_or(0),
            };
            // A rollover of format 2 dropped an open session's calls, and only the state counts them.
            if session.seq <= listing.extent.pruned_through {
                let id = session.id.clone();
                if let Some(live) = self
                    .read(caller, move |_, tx| Ok(tx.state.session(&id)?))
                    .await?
                {
                    summary.agents = live.agents.to_vec();
                    summary.allowed = live.allowed;
                    summary.denied = live.denied;
                }
            }
            let is_wanted =
                session.is_open_to(caller) && parties.admits(&ShownParties::of(&entry.first));
            listing.add(is_wanted.then(|| to_json(&summary)))?;
        }
        Ok(listing.page())
    }
}
