//! Actions that people have been asked about, and their votes. The arguments stay in the event that
//! asked. An event may name an approval that has left, and then changes nothing of it.

mod counts;
mod deadlines;
mod leaving;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use self::counts::ApprovalFilter;
use super::actions::Fingerprint;
use super::lists::List;
use super::rule_use::CountedEffect;
use super::sessions::place_of;
use super::{Forget, State};
use crate::calendar::DAY;
use crate::error::Result;
use crate::gate::action::{Action, End, Phase};
use crate::gate::events::{ApprovalDecided, ApprovalEnded, ApprovalRequested, Header, Quorum};
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::CanonicalJson;
use crate::makerchecker::wire::{ApprovalDecision, ApprovalStatus, ApprovalSubject, ExpiryCause};

/// For how long after the vote a payment's rejection stands.
pub const PAYMENT_REJECTION_MS: Millis = DAY;

/// An action under its approval's id. Its seq is that of the event that holds the arguments.
pub type ApprovalRow = Action<ApprovalRequest>;

/// What people were asked, and how they voted.
#[derive(Clone, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub id: String,
    /// The session's id, or the payment request's hash.
    pub run_id: String,
    /// The skill, or the payment's task.
    pub step_key: String,
    pub agent: String,
    pub requester_id: String,
    pub requester: String,
    pub requested_at: Millis,
    pub expires_at: Millis,
    /// The cause of its expiry, if that was not its deadline.
    pub cut_short_by: Option<ExpiryCause>,
    /// The request is approved once each of these has its votes.
    pub quorums: Vec<Quorum>,
    pub votes: Vec<Vote>,
    /// Stands for the call or payment that the approval covers.
    pub(super) fingerprint: Option<Fingerprint>,
    /// What equal payments share, if it is about a payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) payment_fingerprint: Option<Fingerprint>,
    /// The further fingerprints under which equal payments have been led to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) also_found_by: Vec<Fingerprint>,
    forgets_input: bool,
    /// Whether the call has symbolic links. They stay in the event, with the arguments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_links: bool,
    /// The ids of the users whose refused vote is on the chain.
    pub refused_voters: Vec<String>,
    /// The seq of the latest check or payment that came to use it. That payment may be another than
    /// the one that asked.
    pub call_seq: Option<u64>,
    pub withdrawal_seq: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Vote {
    pub seq: u64,
    /// A row that was converted from format 2 has the time of the request here.
    #[serde(default)]
    pub at: Millis,
    pub email: String,
    pub decision: ApprovalDecision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_sha256: Option<String>,
    /// Set in place of the hash for a vote of format 2, which named its key only by id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
}

row_kinds! { ApprovalRow: ApprovalAction }

fn status_in(phase: Phase) -> ApprovalStatus {
    match phase {
        Phase::Asked => ApprovalStatus::Pending,
        Phase::Approved => ApprovalStatus::Approved,
        Phase::Ended(End::Rejected) => ApprovalStatus::Rejected,
        Phase::Ended(End::Expired { .. } | End::Outdated) => ApprovalStatus::Expired,
        Phase::Ended(End::Withdrawn { .. }) => ApprovalStatus::Withdrawn,
        // Every other phase comes after a grant.
        _ => ApprovalStatus::Used,
    }
}

impl ApprovalRow {
    /// Returns the approval as its request makes it. No equal call finds it yet.
    pub fn requested(header: &Header, request: ApprovalRequested) -> Result<Self> {
        let (subject, run_id) = subject_of(&request)?;
        let details = ApprovalRequest {
            run_id: run_id.into(),
            id: request.approval_id,
            step_key: request.step_key,
            agent: request.agent_name,
            requester_id: header.actor_id.into(),
            requester: header.actor_name.into(),
            requested_at: header.at,
            expires_at: request.expires_at.0,
            cut_short_by: None,
            quorums: if request.quorums.is_empty() {
                vec![Quorum::own(&request.rule)]
            } else {
                request.quorums
            },
            votes: Vec::new(),
            fingerprint: None,
            payment_fingerprint: (subject == ApprovalSubject::Payment)
                .then(|| serde_json::from_str(request.input.as_str()).ok())
                .flatten()
                .map(|payment| Fingerprint::of_payment(&payment)),
            also_found_by: Vec::new(),
            forgets_input: request.forgets_input,
            has_links: request.links.is_some(),
            refused_voters: Vec::new(),
            call_seq: None,
            withdrawal_seq: None,
        };
        Ok(Action {
            seq: header.seq,
            subject,
            phase: Phase::Asked,
            details,
        })
    }

    pub fn is_overdue(&self, now: Millis) -> bool {
        self.phase.is_open() && now >= self.expires_at
    }

    pub fn status(&self, now: Millis) -> ApprovalStatus {
        if self.is_overdue(now) {
            ApprovalStatus::Expired
        } else {
            status_in(self.phase)
        }
    }

    /// Returns `None` unless it has expired.
    pub fn expiry_cause(&self, now: Millis) -> Option<ExpiryCause> {
        (self.status(now) == ApprovalStatus::Expired)
            .then(|| self.cut_short_by.unwrap_or(ExpiryCause::Deadline))
    }

    /// Whether people have yet to settle it. This goes by the events alone, and ignores the
    /// deadline.
    pub fn is_pending(&self) -> bool {
        self.phase == Phase::Asked
    }

    /// Returns the fingerprint by which an equal call finds it, for as long as that must heed it.
    pub(super) fn indexed_by(&self) -> Option<Fingerprint> {
        self.fingerprint.filter(|_| self.phase.binds_equal_calls())
    }

    pub fn rejection(&self) -> Option<&Vote> {
        self.votes
            .iter()
            .find(|vote| vote.decision == ApprovalDecision::Rejected)
    }

    /// Returns the seqs of its request and its votes, for as long as a decision may read them.
    pub(super) fn needed_events(&self, now: Millis) -> Vec<u64> {
        let stands = |vote: &Vote| {
            self.subject == ApprovalSubject::Tool || now < vote.at + PAYMENT_REJECTION_MS
        };
        if self.phase.is_open() || now < self.expires_at || self.rejection().is_some_and(stands) {
            self.votes
                .iter()
                .map(|vote| vote.seq)
                .chain([self.seq])
                .collect()
        } else {
            Vec::new()
        }
    }

    /// Whether the request asked for each of these quorums. Votes that were gathered under other
    /// rules do not count.
    pub fn covers(&self, needed: &[Quorum]) -> bool {
        needed.iter().all(|quorum| self.quorums.contains(quorum))
    }

    /// Whether the caller asked for this approval, or may read everything.
    pub fn is_open_to(&self, caller: &Caller) -> bool {
        caller.may_read_all()
            || (caller.id == self.requester_id && caller.own_seqs().contains(&self.seq))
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
    /// Anyone can work this out from a guess of the input, so it is only for a payment, whose
    /// request is on the chain.
    fn digest(&self) -> String {
        let Place { group, item } =
            Place::named(&[self.run_id, self.agent, self.step_key, self.input.as_str()]);
        format!("{group:x}.{item:x}")
    }

    /// Returns the digest of a call, given its session's secret.
    pub fn salted_digest(&self, secret: &str) -> String {
        with_salt(self.digest(), secret)
    }
}

/// Salts a digest that has no salt, as those of store formats 1 and 2 have none. Any other stays as
/// it is.
pub fn with_salt(digest: String, secret: &str) -> String {
    match digest.contains('.') {
        true => Fingerprint::of(&[secret, &digest]).to_hex(),
        false => digest,
    }
}

fn subject_of(request: &ApprovalRequested) -> Result<(ApprovalSubject, &str)> {
    match (&request.session_id, &request.request_hash) {
        (Some(session_id), _) => Ok((ApprovalSubject::Tool, session_id)),
        (None, Some(request_hash)) => Ok((ApprovalSubject::Payment, request_hash)),
        (None, None) => Err(unreadable_state("has an approval of nothing")),
    }
}

/// Returns a digest that is the same for two requests that one approval would cover.
pub fn digest_of(request: &ApprovalRequested) -> Result<String> {
    let (subject, run_id) = subject_of(request)?;
    let ApprovalRequested {
        agent_name: agent,
        step_key,
        input,
        ..
    } = request;
    Ok(request.covered_digest.clone().unwrap_or_else(|| {
        Covered {
            subject,
            run_id,
            agent,
            step_key,
            input,
        }
        .digest()
    }))
}

pub(super) fn fingerprint_of_digest(digest: &str) -> Fingerprint {
    // A salted digest has no dot. Nor has an approval's id, which stands for one that is erased.
    let group = digest
        .split_once('.')
        .and_then(|(group, _)| Fingerprint::from_hex(group));
    group.unwrap_or_else(|| Fingerprint::of(&[digest]))
}

impl State {
    pub fn approval(&self, id: &str) -> Result<Option<Rc<ApprovalRow>>> {
        Ok(self
            .rows
            .get::<ApprovalRow>(place_of(id))?
            .filter(|approval| approval.id == id))
    }

    /// Returns the approval that a request for this call or payment must heed, if there is one.
    pub fn latest_approval(&self, covered: &Covered) -> Result<Option<Rc<ApprovalRow>>> {
        self.latest_approval_by(&covered.digest())
    }

    pub fn latest_approval_by(&self, digest: &str) -> Result<Option<Rc<ApprovalRow>>> {
        let seq = self.newest_equal_action(fingerprint_of_digest(digest))?;
        seq.map(|seq| self.rows.require(Place::at(seq))).transpose()
    }

    /// Whether an approval that was used can be opened again. It cannot once it has expired, or
    /// while a later request for an equal call stands in its way, as an open or rejected one does.
    pub fn can_reopen(&self, approval: &ApprovalRow, now: Millis) -> Result<bool> {
        let Some(fingerprint) = approval.fingerprint else {
            return Ok(false);
        };
        Ok(now < approval.expires_at && self.newest_equal_action(fingerprint)?.is_none())
    }

    pub(super) fn request_approval(
        &self,
        header: &Header,
        request: ApprovalRequested,
    ) -> Result<()> {
        let fingerprint = fingerprint_of_digest(&digest_of(&request)?);
        if let Some(replaced) = self.newest_equal_action(fingerprint)? {
            self.cut_approval_short(replaced, header.at, ExpiryCause::Replaced)?;
            self.change_approval(Place::at(replaced), &tell_of_end)?;
        }
        for rule in &request.rules {
            self.count_effect(&rule.id, CountedEffect::Asked)?;
        }
        let mut row = ApprovalRow::requested(header, request)?;
        row.fingerprint = Some(fingerprint);
        row.session_id()
            .map_or(Ok(()), |id| self.note_approval_in_session(&id))?;
        self.add_approval(row)
    }

    /// Writes the row of an approval that the state lacks, with every way of finding it.
    pub(super) fn add_approval(&self, row: ApprovalRow) -> Result<()> {
        if let Some(id) = row.session_id() {
            self.add_to(List::ApprovalsOfSession(place_of(&id).item), row.seq)?;
        }
        if let Some(fingerprint) = row.indexed_by() {
            self.index_equal(fingerprint, row.seq);
        }
        if row.phase.is_open() {
            self.list_open_approval(&row, true)?;
            self.add_deadline(&row)?;
        } else if row.subject == ApprovalSubject::Payment {
            self.schedule_payment_approval(row.seq)?;
        }
        self.rows.put(Place::at(row.seq), row);
        Ok(())
    }

    /// Only open approvals are listed and counted by their status.
    fn list_open_approval(&self, row: &ApprovalRow, is_listed: bool) -> Result<()> {
        if !row.phase.is_open() {
            return Ok(());
        }
        let status = status_in(row.phase);
        self.set_listed(List::ApprovalsWithStatus(status), row.seq, is_listed)?;
        self.add_to_counts(row, status, if is_listed { 1 } else { -1 })
    }

    pub(super) fn add_vote(&self, header: &Header, vote: ApprovalDecided) -> Result<()> {
        self.change_approval(place_of(header.entity_id), &|row| {
            row.votes.push(Vote {
                seq: header.seq,
                at: header.at,
                email: header.actor_name.into(),
                decision: vote.decision,
                key_sha256: vote.key_sha256.clone(),
                key_id: vote.key_id.clone().filter(|_| vote.key_sha256.is_none()),
            });
        })
    }

    pub(super) fn resolve_approval(
        &self,
        header: &Header,
        outcome: ApprovalDecision,
    ) -> Result<()> {
        let phase = match outcome {
            ApprovalDecision::Approved => Phase::Approved,
            ApprovalDecision::Rejected => Phase::Ended(End::Rejected),
        };
        self.move_open_approval(header.entity_id, phase)?;
        let Some(approval) = self.approval(header.entity_id)? else {
            return Ok(());
        };
        match (approval.subject, outcome, approval.call_seq) {
            (ApprovalSubject::Payment, ApprovalDecision::Rejected, Some(seq)) => {
                self.reject_payment(seq)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn note_refused_vote(&self, header: &Header) -> Result<()> {
        self.change_approval(place_of(header.entity_id), &|row| {
            if !row.refused_voters.iter().any(|id| id == header.actor_id) {
                row.refused_voters.push(header.actor_id.into());
            }
        })
    }

    pub(super) fn expire_approval(&self, header: &Header, ended: &ApprovalEnded) -> Result<()> {
        match ended.cause {
            Some(cause) => {
                self.cut_approval_short(place_of(header.entity_id).item, header.at, cause)
            }
            None => self.move_open_approval(
                header.entity_id,
                Phase::Ended(End::Expired { is_told: false }),
            ),
        }
    }

    /// No check is told of a needless request's end, since no person asked to stop the call.
    pub(super) fn withdraw_approval(&self, header: &Header, is_needless: bool) -> Result<()> {
        self.move_open_approval(
            header.entity_id,
            Phase::Ended(End::Withdrawn {
                is_told: is_needless,
            }),
        )?;
        self.change_approval(place_of(header.entity_id), &|row| {
            row.withdrawal_seq = Some(header.seq)
        })
    }

    pub(super) fn note_call_of_approval(&self, id: &str, seq: u64) -> Result<()> {
        self.change_approval(place_of(id), &|row| row.call_seq = Some(seq))
    }

    /// `call_seq` is the seq of the check or the payment that uses it.
    pub(super) fn use_approval(&self, id: &str, call_seq: u64) -> Result<()> {
        self.change_approval(place_of(id), &|row| {
            row.phase = Phase::Ended(End::Used);
            row.call_seq = Some(call_seq);
        })
    }

    pub(super) fn reopen_approval(&self, id: &str) -> Result<()> {
        self.change_approval(place_of(id), &|row| row.phase = Phase::Approved)
    }

    pub(super) fn note_end_reported(&self, id: &str) -> Result<()> {
        // A chain of format 1 has no event for an expiry, other than the denial that reports it.
        self.move_open_approval(id, Phase::Ended(End::Expired { is_told: true }))?;
        self.change_approval(place_of(id), &tell_of_end)
    }

    /// No call of a closed session is checked again, so none of its approvals stays.
    pub(super) fn close_approval(&self, seq: u64, at: Millis) -> Result<()> {
        self.cut_approval_short(seq, at, ExpiryCause::SessionClosed)?;
        self.drop_approval(seq)
    }

    /// Moves an open approval to this phase. One that has ended stays as it is.
    fn move_open_approval(&self, id: &str, phase: Phase) -> Result<()> {
        self.change_approval(place_of(id), &|row| {
            if row.phase.is_open() {
                row.phase = phase;
            }
        })
    }

    fn cut_approval_short(&self, seq: u64, at: Millis, cause: ExpiryCause) -> Result<()> {
        let end = match cause {
            ExpiryCause::Deadline | ExpiryCause::SessionClosed => End::Expired { is_told: false },
            _ => End::Outdated,
        };
        self.change_approval(Place::at(seq), &|row| {
            if row.phase.is_open() {
                row.phase = Phase::Ended(end);
                row.cut_short_by = (at < row.expires_at).then_some(cause);
            }
            row.expires_at = row.expires_at.min(at);
        })
    }

    /// Keeps the lists, the counts, the deadlines and the index of equal actions in step with the
    /// row, and drops the row once nothing can read it.
    fn change_approval(&self, place: Place, change: &dyn Fn(&mut ApprovalRow)) -> Result<()> {
        let Some(before) = self.rows.get::<ApprovalRow>(place)? else {
            return Ok(());
        };
        let mut row = ApprovalRow::clone(&before);
        change(&mut row);
        if before.phase != row.phase {
            self.list_open_approval(&before, false)?;
            self.list_open_approval(&row, true)?;
        }
        if before.phase.is_open() && !row.phase.is_open() {
            self.remove_deadline(&before)?;
            if row.forgets_input {
                self.forget(Forget::ApprovalInput(row.seq));
            }
            if row.subject == ApprovalSubject::Payment {
                self.schedule_payment_approval(row.seq)?;
            }
        } else if row.phase.is_open() && !before.phase.is_open() {
            self.add_deadline(&row)?;
        }
        match (before.indexed_by(), row.indexed_by()) {
            (Some(fingerprint), None) => self.unindex_equal(fingerprint, row.seq),
            (None, Some(fingerprint)) => self.index_equal(fingerprint, row.seq),
            _ => {}
        }
        let is_finished = row.is_finished_with();
        self.rows.put(place, row);
        if is_finished {
            self.drop_approval(before.seq)?;
        }
        Ok(())
    }
}

fn tell_of_end(row: &mut ApprovalRow) {
    if let Phase::Ended(End::Expired { is_told } | End::Withdrawn { is_told }) = &mut row.phase {
        *is_told = true;
    }
}
