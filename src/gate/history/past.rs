//! What an operation may ask of history. It may use the answer to word a refusal, to take a late
//! record or to show something, and never to grant.

use std::rc::Rc;

use super::{Column, Condition, Entry, Link, Query, Row, Table, seq_of};
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::action::{End, Phase};
use crate::gate::events::{Event, Header};
use crate::gate::journal::Tx;
use crate::gate::rows::Direction;
use crate::gate::state::approvals::{ApprovalRow, Vote};
use crate::gate::state::sessions::Session;
use crate::host::Millis;
use crate::ids::is_uuid;
use crate::json::name_of;
use crate::makerchecker::wire::{
    ApprovalStatus, CallOutcome, ExpiryCause, PaymentOutcome, SessionStatus,
};

/// A prune asks about each event in turn, so rows are loaded for this many seqs at once.
const SEQS_IN_A_BLOCK: u64 = 1_024;

pub struct PastCall {
    pub seq: u64,
    pub session_seq: u64,
    pub agent: String,
    pub skill_ref: String,
    pub outcome: CallOutcome,
    /// The approval that its grant used, or that its denial names.
    pub approval_seq: Option<u64>,
    pub first_record_id: Option<String>,
    pub records: u64,
}

pub struct PastPayment {
    pub seq: u64,
    pub request_hash: String,
    pub outcome: PaymentOutcome,
    pub decided_at: Millis,
    pub decided_seq: u64,
    /// The seq of the event that holds the latest receipt.
    pub answer_seq: u64,
    pub approval_id: Option<String>,
}

/// A session as its row has it, unchecked. `find_session` gives what can be relied on.
pub struct SessionEntry {
    pub seq: u64,
    pub id: String,
    pub is_erased: bool,
}

impl Entry {
    /// Returns the session of an entry of `Table::Sessions`, without what only its calls would add.
    pub fn session(&self) -> Result<Session> {
        let Event::SessionOpened(opened) = self.first.read()? else {
            return Err(self.mismatch());
        };
        let mut session = self
            .first
            .with_header(|header| Ok(Session::opened(header, &opened)))?;
        if self.row.text(Column::Status) == name_of(&SessionStatus::Closed) {
            let closing = self.event(Column::StatusSeq).unwrap_or(&self.first);
            session.closed_at = Some(closing.occurred_at()?);
        }
        session.is_erased = self.row.number(Column::ErasedSeq).is_some();
        Ok(session)
    }

    /// Returns the approval of an entry of `Table::Approvals`. It has ended, whatever the row says,
    /// since an open one is in the state.
    fn ended_approval(&self) -> Result<ApprovalRow> {
        let Event::ApprovalRequested(request) = self.first.read()? else {
            return Err(self.mismatch());
        };
        let mut approval = self
            .first
            .with_header(|header| ApprovalRow::requested(header, request))?;
        for event in self.events(Column::VoteSeqs) {
            if let Event::ApprovalDecided(vote) = event.read()? {
                approval.votes.push(Vote {
                    seq: event.seq,
                    at: event.occurred_at()?,
                    email: event.root().get("actor").get("name").text().into(),
                    decision: vote.decision,
                    key_sha256: None,
                    key_id: None,
                });
            }
        }
        let refused = self.row.text(Column::RefusedVoters).split_whitespace();
        approval.refused_voters = refused.map(String::from).collect();
        let ending = self.event(Column::StatusSeq);
        let end = match self.variant(Column::Status)? {
            ApprovalStatus::Used => End::Used,
            ApprovalStatus::Rejected => End::Rejected,
            ApprovalStatus::Withdrawn => {
                approval.withdrawal_seq = self.row.number(Column::StatusSeq);
                End::Withdrawn { is_told: true }
            }
            ApprovalStatus::Expired => {
                if let Some(ending) =
                    ending.filter(|it| it.occurred_at().is_ok_and(|at| at < approval.expires_at))
                {
                    approval.expires_at = ending.occurred_at()?;
                    approval.cut_short_by = match ending.read()? {
                        Event::SessionClosed(_) => Some(ExpiryCause::SessionClosed),
                        Event::ApprovalExpired(ended) => ended.cause,
                        _ => None,
                    };
                }
                match approval.cut_short_by {
                    None | Some(ExpiryCause::SessionClosed) => End::Expired { is_told: true },
                    Some(_) => End::Outdated,
                }
            }
            // In earlier formats a request for an equal call took its place, with no event to say so.
            ApprovalStatus::Pending | ApprovalStatus::Approved => {
                approval.cut_short_by = Some(ExpiryCause::Replaced);
                End::Outdated
            }
        };
        approval.phase = Phase::Ended(end);
        Ok(approval)
    }
}

impl Tx<'_> {
    fn entry(&self, query: Query) -> Result<Option<Entry>> {
        let row = self.history(&query.take(1))?.pop();
        row.map_or(Ok(None), |row| self.checked(row))
    }

    /// Checks a row against its events. Returns `None` if its first is pruned.
    pub fn checked(&self, row: Row) -> Result<Option<Entry>> {
        let events = Entry::named_by(&row).into_iter();
        let events = events.filter_map(|seq| self.event_if_kept(seq).transpose());
        Entry::checked(row, events.collect::<Result<_>>()?)
    }

    fn entry_with_id(&self, table: Table, id: &str) -> Result<Option<Entry>> {
        let seq = seq_of(id);
        if !is_uuid(id) || seq > self.chain().tip.seq {
            return Ok(None);
        }
        self.entry(Query::at(table, seq).with(Column::Id, id))
    }

    /// Returns a session whether it is open or closed. A closed one has no counts.
    pub fn find_session(&self, id: &str) -> Result<Option<Rc<Session>>> {
        if let Some(live) = self.state.session(id)? {
            return Ok(Some(live));
        }
        let Some(entry) = self.entry_with_id(Table::Sessions, id)? else {
            return self.state.closed_session(id);
        };
        let mut session = entry.session()?;
        // Only the state can say that a session is open.
        session.closed_at = session.closed_at.or(Some(entry.first.occurred_at()?));
        Ok(Some(Rc::new(session)))
    }

    /// Returns an approval whether it is open or has ended.
    pub fn find_approval(&self, id: &str) -> Result<Option<Rc<ApprovalRow>>> {
        if let Some(live) = self.state.approval(id)? {
            return Ok(Some(live));
        }
        let entry = self.entry_with_id(Table::Approvals, id)?;
        // If a prune took the event that ended it, nothing says how it ended.
        let is_known =
            |entry: &Entry| !entry.row.is_open_approval() || !self.is_pruned(entry.row.seq());
        let Some(entry) = entry.filter(is_known) else {
            return Ok(None);
        };
        let mut approval = entry.ended_approval()?;
        // No approval outlasts its session.
        if let Some(closed_at) = self
            .find_session(&approval.run_id)?
            .and_then(|session| session.closed_at)
        {
            approval.expires_at = approval.expires_at.min(closed_at);
        }
        Ok(Some(Rc::new(approval)))
    }

    pub fn past_call(&self, check_id: &str) -> Result<Option<PastCall>> {
        let Some(entry) = self.entry_with_id(Table::Calls, check_id)? else {
            return Ok(None);
        };
        let (agent, skill_ref) = match entry.first.read()? {
            Event::CheckAllowed(it) => (it.agent_name, it.skill_ref),
            Event::Blocked(it) | Event::SodViolation(it) | Event::LimitViolation(it) => {
                (it.agent_name, it.skill_ref)
            }
            _ => return Err(entry.mismatch()),
        };
        let row = &entry.row;
        Ok(Some(PastCall {
            seq: row.seq(),
            session_seq: row.number(Column::SessionSeq).unwrap_or(0),
            agent,
            skill_ref,
            outcome: entry.variant(Column::Outcome)?,
            approval_seq: row.text_if_any(Column::ApprovalId).map(seq_of),
            first_record_id: entry.event(Column::RecordSeq).map(|it| it.text("id")),
            records: row.number(Column::Records).unwrap_or(0),
        }))
    }

    pub fn past_payment(&self, request_hash: &str) -> Result<Option<PastPayment>> {
        let Some(entry) = self.entry(Query::of_payment(request_hash))? else {
            return Ok(None);
        };
        let decided = entry.event(Column::DecidedSeq).unwrap_or(&entry.first);
        Ok(Some(PastPayment {
            seq: entry.row.seq(),
            request_hash: request_hash.into(),
            outcome: entry.variant(Column::Outcome)?,
            decided_at: decided.occurred_at()?,
            decided_seq: decided.seq,
            answer_seq: entry.event(Column::AnswerSeq).unwrap_or(decided).seq,
            approval_id: entry.row.text_if_any(Column::ApprovalId).map(String::from),
        }))
    }

    /// Returns the seqs of the session's next events, oldest first and across chains.
    pub fn session_event_seqs(
        &self,
        session_seq: u64,
        after_seq: u64,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let query = Link::EventsOfSession(session_seq).query();
        let links = self.history(&query.after(after_seq).take(limit))?;
        Ok(links.iter().map(Row::seq).collect())
    }

    fn sessions_in(&self, query: Query) -> Result<Vec<SessionEntry>> {
        let entry = |row: &Row| SessionEntry {
            seq: row.seq(),
            id: row.text(Column::Id).into(),
            is_erased: row.number(Column::ErasedSeq).is_some(),
        };
        Ok(self.history(&query)?.iter().map(entry).collect())
    }

    /// Returns the newest session with this lookup of its subject. An erased one has none.
    pub fn newest_session_with_subject(&self, lookup: &str) -> Result<Option<SessionEntry>> {
        let query = Query::of(Table::Sessions).with(Column::SubjectLookup, lookup);
        Ok(self
            .sessions_in(query.going(Direction::Down).take(1))?
            .pop())
    }

    /// Returns the next sessions with this tag of their subject, oldest first.
    pub fn sessions_with_tag(
        &self,
        tag: &str,
        after_seq: u64,
        limit: usize,
    ) -> Result<Vec<SessionEntry>> {
        let query = Query::of(Table::Sessions).with(Column::SubjectTag, tag);
        self.sessions_in(query.after(after_seq).take(limit))
    }

    /// Returns the next open sessions that have had no event since `before`, oldest first.
    pub fn idle_sessions(
        &self,
        before: Millis,
        after_seq: u64,
        limit: usize,
    ) -> Result<Vec<SessionEntry>> {
        // A session that began in a pruned chain may have been in use until that chain ended. Its
        // row does not say so if it was built after the prune, which only a store's can be.
        let after_seq = match self.pruned_before()? {
            Some(at) if at >= before && self.has_store() => {
                after_seq.max(self.chain().origin.pruned_through)
            }
            _ => after_seq,
        };
        let query = Query::of(Table::Sessions)
            .with(Column::Status, name_of(&SessionStatus::Open))
            .and(Condition::Below(Column::LastAt, iso(before.max(0))));
        self.sessions_in(query.after(after_seq).take(limit))
    }

    /// Whether a prune through this seq must keep the event, because something that has later
    /// events could not be shown or erased without it.
    pub fn history_needs(&self, header: &Header, event: &Event, through_seq: u64) -> Result<bool> {
        let goes_on = || Condition::AtLeast(Column::LastSeq, (through_seq + 1).to_string());
        let (table, seq) = match event {
            Event::SessionOpened(_) | Event::SessionClosed(_) | Event::SessionErased(_) => {
                (Table::Sessions, seq_of(header.entity_id))
            }
            Event::CheckAllowed(_) => (Table::Calls, header.seq),
            Event::PaymentDecided(decided) if decided.approval_id.is_some() => {
                let query = Query::of_payment(&decided.request_hash).and(goes_on());
                return Ok(!self.history(&query)?.is_empty());
            }
            Event::PaymentDecided(_) | Event::PaymentFailed(_) => (Table::Payments, header.seq),
            _ if event.entity_type() == "approval" => (Table::Approvals, seq_of(header.entity_id)),
            _ => return Ok(false),
        };
        let first = seq / SEQS_IN_A_BLOCK * SEQS_IN_A_BLOCK;
        let block = Query::of(table).within(&(first..=first + SEQS_IN_A_BLOCK - 1));
        Ok(self
            .history(&block.and(goes_on()))?
            .iter()
            .any(|row| row.seq() == seq))
    }
}
