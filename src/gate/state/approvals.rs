//! Approvals and their votes. The arguments stay in the event that asked.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::lists::{List, Match};
use super::rule_use::Effect;
use super::sessions::place_of;
use super::{Forget, State};
use crate::error::Result;
use crate::gate::events::{ApprovalDecided, ApprovalEnded, ApprovalRequested, Header, Quorum};
use crate::gate::rows::{Direction, Place, row_kinds, unreadable_state};
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::{CanonicalJson, name_of};
use crate::makerchecker::wire::{ApprovalDecision, ApprovalStatus, ApprovalSubject};

#[derive(Clone, Serialize, Deserialize)]
pub struct ApprovalRow {
    /// Of the event that holds the arguments.
    pub seq: u64,
    pub id: String,
    pub subject: ApprovalSubject,
    /// The session's id, or the payment request's hash.
    pub run_id: String,
    /// The skill, or the payment's task.
    pub step_key: String,
    pub agent: String,
    pub requester_id: String,
    pub requester: String,
    pub requested_at: Millis,
    pub expires_at: Millis,
    /// It is approved once each of these has its votes.
    pub quorums: Vec<Quorum>,
    pub votes: Vec<Vote>,
    /// As the events have it. `status` also looks at the deadline.
    pub stored_status: ApprovalStatus,
    /// Of what it covers, until its session is closed. The latest approval is found by it.
    covered_digest: Option<String>,
    forgets_input: bool,
    /// The links themselves stay in the event, with the arguments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_links: bool,
    /// Whether a check has been told that it expired or was withdrawn. The next one asks afresh.
    pub is_end_reported: bool,
    /// The ids of the users whose refused vote is on the chain.
    pub refused_voters: Vec<String>,
    /// The seq of its payment, or of the latest check that came to use it.
    pub call_seq: Option<u64>,
    pub withdrawal_seq: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Vote {
    pub seq: u64,
    pub email: String,
    pub decision: ApprovalDecision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_sha256: Option<String>,
}

/// The seq of the newest approval for one call or payment.
#[derive(Clone, Serialize, Deserialize)]
struct LatestApproval(u64);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Count(u64);

/// The seqs of the open approvals that end at one instant, which is the row's item.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Deadline(Vec<u64>);

/// The earliest of those instants. Every operation asks for it.
#[derive(Clone, Serialize, Deserialize)]
struct NextDeadline(Millis);

row_kinds! {
    ApprovalRow: Approval, LatestApproval: LatestApproval, Count: ApprovalCount,
    Deadline: ApprovalDeadline, NextDeadline: NextDeadline,
}

/// Whether an approval with this status can still lead to a call.
pub fn is_open(status: ApprovalStatus) -> bool {
    matches!(status, ApprovalStatus::Pending | ApprovalStatus::Approved)
}

impl ApprovalRow {
    pub fn status(&self, now: Millis) -> ApprovalStatus {
        let has_lapsed = is_open(self.stored_status) && now >= self.expires_at;
        if has_lapsed { ApprovalStatus::Expired } else { self.stored_status }
    }

    /// Whether people have yet to settle it, as the events have it.
    pub fn is_pending(&self) -> bool {
        self.stored_status == ApprovalStatus::Pending
    }

    /// Whether it asked for each of these. Votes that were gathered under other rules do not count.
    pub fn covers(&self, needed: &[Quorum]) -> bool {
        needed.iter().all(|quorum| self.quorums.contains(quorum))
    }

    /// Whether the caller asked for it, or reads everything.
    pub fn is_open_to(&self, caller: &Caller) -> bool {
        caller.may_read_all() || (caller.id == self.requester_id && caller.own_seqs().contains(&self.seq))
    }

    pub fn session_id(&self) -> Option<String> {
        (self.subject == ApprovalSubject::Tool).then(|| self.run_id.clone())
    }

    pub fn request_hash(&self) -> Option<String> {
        (self.subject == ApprovalSubject::Payment).then(|| self.run_id.clone())
    }
}

/// The call or payment that one approval covers.
pub struct Covered<'a> {
    pub subject: ApprovalSubject,
    pub run_id: &'a str,
    pub agent: &'a str,
    pub step_key: &'a str,
    pub input: &'a CanonicalJson,
}

impl Covered<'_> {
    fn digest(&self) -> String {
        let Place { group, item } =
            Place::named(&[self.run_id, self.agent, self.step_key, self.input.as_str()]);
        format!("{group:x}.{item:x}")
    }
}

fn subject_of(request: &ApprovalRequested) -> Result<(ApprovalSubject, &str)> {
    match (&request.session_id, &request.request_hash) {
        (Some(session_id), _) => Ok((ApprovalSubject::Tool, session_id)),
        (None, Some(request_hash)) => Ok((ApprovalSubject::Payment, request_hash)),
        (None, None) => Err(unreadable_state("has an approval of nothing")),
    }
}

/// The same for two requests that one approval would cover.
pub fn digest_of(request: &ApprovalRequested) -> Result<String> {
    let ((subject, run_id), ApprovalRequested { agent_name: agent, step_key, input, .. }) =
        (subject_of(request)?, request);
    Ok(request
        .covered_digest
        .clone()
        .unwrap_or_else(|| Covered { subject, run_id, agent, step_key, input }.digest()))
}

/// A field that is `None` matches every approval.
#[derive(Clone, Copy, Default)]
pub struct ApprovalFilter<'a> {
    pub status: Option<ApprovalStatus>,
    pub agent: Option<&'a str>,
    pub skill: Option<&'a str>,
    pub requester_id: Option<&'a str>,
}

impl ApprovalFilter<'_> {
    fn place(&self) -> Place {
        let status = self.status.as_ref().map(name_of);
        Place::named(
            &[status.as_deref(), self.agent, self.skill, self.requester_id].map(Option::unwrap_or_default),
        )
    }
}

impl State {
    pub fn approval(&self, id: &str) -> Result<Option<Rc<ApprovalRow>>> {
        Ok(self.rows.get::<ApprovalRow>(place_of(id))?.filter(|approval| approval.id == id))
    }

    pub fn latest_approval(&self, covered: &Covered) -> Result<Option<Rc<ApprovalRow>>> {
        let latest = self.rows.get::<LatestApproval>(Place::named(&[&covered.digest()]))?;
        latest.map(|latest| self.rows.require(Place::at(latest.0))).transpose()
    }

    /// Whether a later decision on a call, or on a request to people, may read this event.
    pub fn is_needed_by_action(&self, _seq: u64, entity_id: &str, now: Millis) -> Result<bool> {
        let Some(approval) = self.approval(entity_id)? else { return Ok(false) };
        let is_current = is_open(approval.stored_status) || now < approval.expires_at;
        let Some(session) = self.session(&approval.run_id)? else { return Ok(is_current) };
        Ok(session.closed_at.is_none() && (is_current || approval.stored_status == ApprovalStatus::Rejected))
    }

    pub fn count_approvals(&self, filter: ApprovalFilter) -> Result<u64> {
        Ok(self.rows.copy_or_default::<Count>(filter.place())?.0)
    }

    /// As `count_approvals`, but without the requests of an earlier user who had the requester's email.
    pub fn count_approvals_for(&self, caller: &Caller, filter: ApprovalFilter) -> Result<u64> {
        let mut count = self.count_approvals(filter)?;
        let Some(requester_id) = filter.requester_id else { return Ok(count) };
        let lists = List::ids(&[
            Some(List::ApprovalsOfUser(requester_id)),
            filter.status.map(List::ApprovalsWithStatus),
            filter.agent.map(List::ApprovalsOfAgent),
            filter.skill.map(List::ApprovalsOfSkill),
        ]);
        let (mut from, created_seq) = (0, *caller.own_seqs().start());
        while from < created_seq {
            from = match self.find_in(&lists, from, Direction::Up)? {
                Match::At(seq) if seq < created_seq => {
                    count = count.saturating_sub(1);
                    seq + 1
                }
                Match::NotBefore(seq) => seq,
                Match::At(_) | Match::NoMore => break,
            };
        }
        Ok(count)
    }

    /// An open approval whose deadline has come.
    pub fn overdue_approval(&self, now: Millis) -> Result<Option<Rc<ApprovalRow>>> {
        let Some(next) = self.rows.get::<NextDeadline>(Place::ONLY)?.filter(|next| next.0 <= now) else {
            return Ok(None);
        };
        let due = self.rows.require::<Deadline>(Place::at(next.0 as u64))?;
        due.0.first().map(|seq| self.rows.require(Place::at(*seq))).transpose()
    }

    pub(super) fn request_approval(&self, header: &Header, request: ApprovalRequested) -> Result<()> {
        let (digest, (subject, run_id)) = (digest_of(&request)?, subject_of(&request)?);
        let run_id = run_id.to_owned();
        let row = ApprovalRow {
            seq: header.seq,
            id: request.approval_id,
            subject,
            run_id,
            step_key: request.step_key,
            agent: request.agent_name,
            requester_id: header.actor_id.into(),
            requester: header.actor_name.into(),
            requested_at: header.at,
            expires_at: request.expires_at.0,
            quorums: if request.quorums.is_empty() {
                vec![Quorum::own(&request.rule)]
            } else {
                request.quorums
            },
            votes: Vec::new(),
            stored_status: ApprovalStatus::Pending,
            covered_digest: Some(digest.clone()),
            forgets_input: request.forgets_input,
            has_links: request.links.is_some(),
            is_end_reported: false,
            refused_voters: Vec::new(),
            call_seq: None,
            withdrawal_seq: None,
        };
        let place = Place::named(&[&digest]);
        if let Some(replaced) = self.rows.get::<LatestApproval>(place)? {
            self.cut_approval_short(replaced.0, header.at)?;
        }
        self.rows.put(place, LatestApproval(row.seq));

        let lists = [
            List::Approvals,
            List::ApprovalsOfUser(&row.requester_id),
            List::ApprovalsOfAgent(&row.agent),
            List::ApprovalsOfSkill(&row.step_key),
            List::ApprovalsWithStatus(ApprovalStatus::Pending),
        ];
        let in_session = row.session_id().map(|id| List::ApprovalsOfSession(place_of(&id).item));
        lists.into_iter().chain(in_session).try_for_each(|list| self.add_to(list, row.seq))?;
        row.session_id().map_or(Ok(()), |id| self.note_approval_in_session(&id))?;
        self.add_to_counts(&row, None, 1)?;
        self.add_to_counts(&row, Some(ApprovalStatus::Pending), 1)?;
        self.add_deadline(&row)?;
        request.rules.iter().try_for_each(|rule| self.count_effect(&rule.id, Effect::Asked))?;
        self.rows.put(Place::at(row.seq), row);
        Ok(())
    }

    pub(super) fn add_vote(&self, header: &Header, vote: ApprovalDecided) -> Result<()> {
        self.change_approval(place_of(header.entity_id), &|row| {
            row.votes.push(Vote {
                seq: header.seq,
                email: header.actor_name.into(),
                decision: vote.decision,
                key_sha256: vote.key_sha256.clone(),
            });
        })
    }

    pub(super) fn resolve_approval(&self, header: &Header, outcome: ApprovalDecision) -> Result<()> {
        let status = match outcome {
            ApprovalDecision::Approved => ApprovalStatus::Approved,
            ApprovalDecision::Rejected => ApprovalStatus::Rejected,
        };
        self.end_approval(header.entity_id, status)
    }

    pub(super) fn note_refused_vote(&self, header: &Header) -> Result<()> {
        self.change_approval(place_of(header.entity_id), &|row| {
            if !row.refused_voters.iter().any(|id| id == header.actor_id) {
                row.refused_voters.push(header.actor_id.into());
            }
        })
    }

    pub(super) fn expire_approval(&self, header: &Header, _: &ApprovalEnded) -> Result<()> {
        self.end_approval(header.entity_id, ApprovalStatus::Expired)
    }

    /// Moves an open approval on. One that has ended stays as it is.
    pub(super) fn end_approval(&self, id: &str, status: ApprovalStatus) -> Result<()> {
        self.change_approval(place_of(id), &|row| {
            if is_open(row.stored_status) {
                row.stored_status = status;
            }
        })
    }

    /// No check is told of a needless request's end, since no person asked to stop the call.
    pub(super) fn withdraw_approval(&self, header: &Header, is_needless: bool) -> Result<()> {
        self.end_approval(header.entity_id, ApprovalStatus::Withdrawn)?;
        self.change_approval(place_of(header.entity_id), &|row| {
            (row.withdrawal_seq, row.is_end_reported) = (Some(header.seq), is_needless);
        })
    }

    pub(super) fn note_call_of_approval(&self, id: &str, seq: u64) -> Result<()> {
        self.change_approval(place_of(id), &|row| row.call_seq = Some(seq))
    }

    pub(super) fn use_approval(&self, id: &str) -> Result<()> {
        self.change_approval(place_of(id), &|row| row.stored_status = ApprovalStatus::Used)
    }

    pub(super) fn note_end_reported(&self, id: &str) -> Result<()> {
        // A chain of format 1 has no event for an expiry, other than the denial that reports it.
        self.end_approval(id, ApprovalStatus::Expired)?;
        self.change_approval(place_of(id), &|row| row.is_end_reported = true)
    }

    /// For an approval that can never be used: its session is closed, or a new request replaces it.
    fn cut_approval_short(&self, seq: u64, at: Millis) -> Result<()> {
        self.change_approval(Place::at(seq), &|row| {
            row.expires_at = row.expires_at.min(at);
            if is_open(row.stored_status) {
                row.stored_status = ApprovalStatus::Expired;
            }
        })
    }

    /// No call of a closed session is checked again, so nothing that stems from its arguments is kept.
    pub(super) fn close_approval(&self, seq: u64, at: Millis) -> Result<()> {
        self.cut_approval_short(seq, at)?;
        let mut row: ApprovalRow = self.rows.copy(Place::at(seq))?;
        if let Some(digest) = row.covered_digest.take() {
            self.rows.remove::<LatestApproval>(Place::named(&[&digest]));
        }
        self.rows.put(Place::at(seq), row);
        Ok(())
    }

    /// Keeps the lists, the counts and the deadlines in step with the row's status.
    fn change_approval(&self, place: Place, change: &dyn Fn(&mut ApprovalRow)) -> Result<()> {
        let before = self.rows.require::<ApprovalRow>(place)?;
        let mut row = ApprovalRow::clone(&before);
        change(&mut row);
        let (from, to) = (before.stored_status, row.stored_status);
        if from != to {
            self.remove_from(List::ApprovalsWithStatus(from), row.seq)?;
            self.add_to(List::ApprovalsWithStatus(to), row.seq)?;
            self.add_to_counts(&row, Some(from), -1)?;
            self.add_to_counts(&row, Some(to), 1)?;
        }
        if is_open(from) && !is_open(to) {
            self.remove_deadline(&before)?;
            if row.forgets_input {
                self.forget(Forget::ApprovalInput(row.seq));
            }
        }
        self.rows.put(place, row);
        Ok(())
    }

    /// There is a count for every combination of filters, so that a list's total costs one read.
    fn add_to_counts(&self, row: &ApprovalRow, status: Option<ApprovalStatus>, change: i64) -> Result<()> {
        for agent in [None, Some(row.agent.as_str())] {
            for skill in [None, Some(row.step_key.as_str())] {
                for requester_id in [None, Some(row.requester_id.as_str())] {
                    let filter = ApprovalFilter { status, agent, skill, requester_id };
                    match self.count_approvals(filter)?.saturating_add_signed(change) {
                        0 => self.rows.remove::<Count>(filter.place()),
                        count => self.rows.put(filter.place(), Count(count)),
                    }
                }
            }
        }
        Ok(())
    }

    fn add_deadline(&self, row: &ApprovalRow) -> Result<()> {
        let place = Place::at(row.expires_at as u64);
        let mut deadline: Deadline = self.rows.copy_or_default(place)?;
        deadline.0.push(row.seq);
        self.rows.put(place, deadline);
        if self.rows.get::<NextDeadline>(Place::ONLY)?.is_none_or(|next| row.expires_at < next.0) {
            self.rows.put(Place::ONLY, NextDeadline(row.expires_at));
        }
        Ok(())
    }

    fn remove_deadline(&self, row: &ApprovalRow) -> Result<()> {
        let place = Place::at(row.expires_at as u64);
        let mut deadline: Deadline = self.rows.copy(place)?;
        deadline.0.retain(|seq| *seq != row.seq);
        if !deadline.0.is_empty() {
            self.rows.put(place, deadline);
            return Ok(());
        }
        self.rows.remove::<Deadline>(place);
        if self.rows.require::<NextDeadline>(Place::ONLY)?.0 == row.expires_at {
            match self.rows.seek::<Deadline>(place, Direction::Up)? {
                Some((next, _)) => self.rows.put(Place::ONLY, NextDeadline(next as Millis)),
                None => self.rows.remove::<NextDeadline>(Place::ONLY),
            }
        }
        Ok(())
    }
}
