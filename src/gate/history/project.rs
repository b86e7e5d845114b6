//! What each event does to the tables. It reads the event alone, and copies no private value.

use super::Column::{self, *};
use super::tables::OPEN_STATUSES;
use super::{Change, Condition, Link, Query, Row, Table, cell_of_email, cell_of_name};
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::gate::events::{
    ApprovalRequested, CheckAllowed, CheckDenied, DenialCode, Event, Header, PaymentDecided,
    SessionOpened,
};
use crate::gate::journal::StoredEvent;
use crate::gate::users::user_id;
use crate::ids::seq_of_event_id;
use crate::json::{from_json, name_of, to_json};
use crate::makerchecker::wire::{
    ApprovalDecision, ApprovalStatus, CallOutcome, PaymentOutcome, SessionStatus,
};
use crate::sbo3l::wire::Decision;

/// What an erasure leaves in place of a lookup.
const NO_LOOKUP: &str = "erased";
/// A call has its own row, and links of its event, its agent, its skill and its `callRef`.
const USUAL_ROWS: u64 = 5;

#[derive(Clone, Default)]
pub struct Projection {
    pub(crate) changes: Vec<Change>,
    pub(crate) sequels: Vec<Sequel>,
}

/// The changes that depend on what the tables say of some approvals.
#[derive(Clone)]
pub(crate) enum Sequel {
    /// The open ones among these approvals expire, with no event of their own.
    Expiry { approvals: Query, seq: u64 },
    /// A call is listed under each rule that asked for its approval.
    Call { approval_seq: u64, seq: u64 },
    /// A payment may take up the approval of an equal one. The events of each request must then
    /// tell the whole story.
    Payment {
        approval_seq: u64,
        request_hash: String,
        seq: u64,
    },
}

impl Sequel {
    pub fn query(&self) -> Query {
        match self {
            Self::Expiry { approvals, .. } => approvals.clone().and(Condition::OneOf(
                Status,
                OPEN_STATUSES.map(String::from).into(),
            )),
            Self::Call { approval_seq, .. } | Self::Payment { approval_seq, .. } => {
                Query::at(Table::Approvals, *approval_seq)
            }
        }
    }

    /// Returns the changes for one row of the query's answer.
    pub fn changes(&self, approval: &Row) -> Vec<Change> {
        match self {
            Self::Expiry { approvals, seq } => {
                let ended = Row::new(Table::Approvals)
                    .with(Seq, approval.seq())
                    .with(Status, name_of(&ApprovalStatus::Expired))
                    .with(StatusSeq, seq)
                    .with(LastSeq, seq);
                Vec::from_iter(approvals.admits(approval).then(|| Change::update(ended)))
            }
            Self::Call { seq, .. } => from_json::<Vec<String>>(approval.text(RuleIds))
                .unwrap_or_default()
                .iter()
                .map(|id| Change::add(Link::CallsOfRule(id).row(*seq)))
                .collect(),
            Self::Payment {
                request_hash, seq, ..
            } => {
                let asked_by = approval.text(RequestHash);
                if asked_by == request_hash {
                    return Vec::new();
                }
                [Seq, VoteSeqs, ResolvedSeq, StatusSeq]
                    .into_iter()
                    .flat_map(|column| approval.seqs(column))
                    .filter(|earlier| earlier < seq)
                    .map(|earlier| Link::EventsOfPayment(request_hash).row(earlier))
                    .chain([Link::EventsOfPayment(asked_by).row(*seq)])
                    .map(Change::add)
                    .collect()
            }
        }
    }
}

/// Returns the seq of the event that made what has this id, or 0, which no event has.
pub fn seq_of(id: &str) -> u64 {
    seq_of_event_id(id).unwrap_or(0)
}

impl Projection {
    pub(crate) fn of(header: &Header, event: &Event) -> Self {
        let mut projector = Projector {
            header,
            at: iso(header.at),
            made: Self::default(),
        };
        projector.project(event);
        projector.made
    }

    /// Returns a generous count of the rows that the event adds, far more cheaply than `of` would.
    pub(crate) fn rows_to_allow_for(event: &Event) -> u64 {
        let listed_under = match event {
            Event::SessionOpened(opened) => opened.shared_with.as_ref().map_or(0, Vec::len),
            Event::CheckAllowed(check) => check.observed.len(),
            _ => event.as_denial().map_or(0, |denied| denied.observed.len()),
        };
        USUAL_ROWS + listed_under as u64
    }

    pub(in crate::gate) fn of_stored(stored: &StoredEvent) -> Result<Self> {
        stored.with_header(|header| Ok(Self::of(header, &stored.read()?)))
    }
}

struct Projector<'a> {
    header: &'a Header<'a>,
    at: String,
    made: Projection,
}

impl Projector<'_> {
    fn project(&mut self, event: &Event) {
        let header = self.header;
        match event {
            Event::SessionOpened(opened) => self.open_session(opened),
            Event::SessionClosed(closed) => {
                let session_seq = seq_of(&closed.session_id);
                let session = self.change(Table::Sessions, session_seq);
                self.update(self.with_status(session, &SessionStatus::Closed));
                self.made.sequels.push(Sequel::Expiry {
                    approvals: Query::of(Table::Approvals).with(SessionSeq, session_seq),
                    seq: header.seq,
                });
            }
            Event::SessionErased(erased) => self.update(
                self.change(Table::Sessions, seq_of(&erased.session_id))
                    .with(SubjectLookup, NO_LOOKUP)
                    .with(OnBehalfOfLookup, NO_LOOKUP)
                    .with(ErasedSeq, header.seq),
            ),
            Event::CheckAllowed(check) => self.allow(check),
            Event::Blocked(check) | Event::SodViolation(check) | Event::LimitViolation(check) => {
                self.deny(check)
            }
            Event::CheckResumed(check) => {
                let call = self.call_with(&check.check_id, CallOutcome::Unrecorded);
                self.update(self.with_approval(call, &check.approval_id));
                self.use_approval(&check.approval_id, &check.check_id);
            }
            Event::CheckPaused(paused) => {
                self.update(self.call_with(&paused.check_id, CallOutcome::Paused))
            }
            Event::CheckReleased(released) => {
                if let Some(id) = &released.check_id {
                    self.update(self.call_with(id, CallOutcome::Released));
                }
                if let Some(id) = &released.approval_id {
                    self.update(self.approval_with(id, ApprovalStatus::Approved));
                }
            }
            Event::ResultRecorded(record) => {
                let outcome = match record.is_failure() {
                    true => CallOutcome::Failed,
                    false => CallOutcome::Succeeded,
                };
                let call = self.call_with(&record.check_id, outcome);
                self.update(
                    call.with(RecordSeq, header.seq)
                        .with(RecordId, header.id)
                        .with(Records, 1),
                );
                self.use_approval(&record.approval_id, &record.check_id);
            }
            Event::ApprovalRequested(request) => self.ask(request),
            Event::ApprovalDecided(vote) => {
                let approval = self.change(Table::Approvals, seq_of(&vote.approval_id));
                self.update(approval.with(VoteSeqs, header.seq));
            }
            Event::VoteRefused(refused) => {
                let approval = self.change(Table::Approvals, seq_of(&refused.approval_id));
                self.update(approval.with(RefusedVoters, header.actor_id));
            }
            Event::ApprovalResolved(resolved) => {
                let status = match resolved.outcome {
                    ApprovalDecision::Approved => ApprovalStatus::Approved,
                    ApprovalDecision::Rejected => ApprovalStatus::Rejected,
                };
                self.update(
                    self.approval_with(&resolved.approval_id, status)
                        .with(ResolvedSeq, header.seq),
                );
            }
            Event::ApprovalWithdrawn(ended) => {
                self.update(self.approval_with(&ended.approval_id, ApprovalStatus::Withdrawn))
            }
            Event::ApprovalExpired(ended) => {
                self.update(self.approval_with(&ended.approval_id, ApprovalStatus::Expired))
            }
            Event::PaymentDecided(decided) => self.decide_payment(decided),
            Event::PaymentFailed(failed) => {
                let payment = self.decision(&failed.request_hash, &failed.agent_id);
                self.add(self.with_outcome(payment, &PaymentOutcome::Failed));
            }
            Event::PaymentExecuted(executed) => self.end_payment(&executed.request_hash, true),
            Event::PaymentRefused(step) => self.end_payment(&step.request_hash, false),
            Event::PaymentSettled(settled) => {
                self.end_payment(&settled.request_hash, settled.executed)
            }
            _ => {}
        }
        if let Some(session_seq) = event.session_id().map(seq_of) {
            self.link(Link::EventsOfSession(session_seq), header.seq);
            self.update(
                self.change(Table::Sessions, session_seq)
                    .with(LastAt, &self.at),
            );
        }
        if let Some(request_hash) = event.request_hash() {
            self.link(Link::EventsOfPayment(request_hash), header.seq);
            // A request for approval comes just before the decision that makes the payment's row.
            if !matches!(event, Event::ApprovalRequested(_)) {
                self.update(self.payment(request_hash));
            }
        }
    }

    fn add(&mut self, row: Row) {
        self.made.changes.push(Change::add(row));
    }

    fn update(&mut self, row: Row) {
        self.made.changes.push(Change::update(row));
    }

    fn link(&mut self, link: Link, seq: u64) {
        self.add(link.row(seq));
    }

    /// Begins a change to the row with this seq.
    fn change(&self, table: Table, seq: u64) -> Row {
        Row::new(table)
            .with(Seq, seq)
            .with(LastSeq, self.header.seq)
    }

    /// Begins the row of what this event makes.
    fn new_row(&self, table: Table) -> Row {
        let header = self.header;
        self.change(table, header.seq)
            .with(Id, header.id)
            .with(At, &self.at)
            .with(UserId, header.actor_id)
            .with(UserEmail, cell_of_email(header.actor_name))
    }

    fn with_status(&self, row: Row, status: &impl serde::Serialize) -> Row {
        row.with(Status, name_of(status))
            .with(StatusSeq, self.header.seq)
    }

    fn with_outcome(&self, row: Row, outcome: &impl serde::Serialize) -> Row {
        row.with(Outcome, name_of(outcome))
            .with(OutcomeSeq, self.header.seq)
    }

    fn with_approval(&self, row: Row, id: &Option<String>) -> Row {
        row.with_some(ApprovalId, id.as_ref())
            .with_some(ApprovalIdSeq, id.as_ref().map(|_| self.header.seq))
    }

    fn call_with(&self, check_id: &str, outcome: CallOutcome) -> Row {
        self.with_outcome(self.change(Table::Calls, seq_of(check_id)), &outcome)
    }

    fn approval_with(&self, id: &str, status: ApprovalStatus) -> Row {
        self.with_status(self.change(Table::Approvals, seq_of(id)), &status)
    }

    fn open_session(&mut self, opened: &SessionOpened) {
        let session = self
            .new_row(Table::Sessions)
            .with_some(SubjectTag, opened.subject_tag.as_ref())
            .with_some(SubjectLookup, opened.subject_lookup.as_ref())
            .with_some(OnBehalfOfLookup, opened.on_behalf_of_lookup.as_ref())
            .with(Allowed, 0)
            .with(Denied, 0);
        self.add(self.with_status(session, &SessionStatus::Open));
        let header = self.header;
        self.link(Link::SessionsOfUser(header.actor_id), header.seq);
        for email in opened.shared_with.iter().flatten() {
            self.link(Link::SessionsOfUser(&user_id(email)), header.seq);
        }
    }

    /// Counts a check or a payment in its hour. One that waits for people has no `count`, and only
    /// widens the hour's seqs.
    fn count_in_hour(&mut self, count: Option<Column>) {
        let hour = self
            .change(Table::Hours, self.header.seq)
            .with(Hour, iso(self.header.at / HOUR * HOUR))
            .with(Allowed, 0)
            .with(Denied, 0);
        self.add(
            count
                .into_iter()
                .fold(hour, |hour, count| hour.with(count, 1)),
        );
    }

    /// Counts a call, and lists it and its session. Returns the beginning of its row.
    fn call(&mut self, session_id: &str, agent: &str, skill: &str, count: Option<Column>) -> Row {
        let session_seq = seq_of(session_id);
        self.count_in_hour(count);
        if let Some(count) = count {
            self.update(self.change(Table::Sessions, session_seq).with(count, 1));
        }
        self.new_row(Table::Calls)
            .with(SessionSeq, session_seq)
            .with(Agent, cell_of_name(agent))
            .with(Skill, cell_of_name(skill))
            .with(Records, 0)
    }

    fn list_under_rules<'a>(
        &mut self,
        rule_ids: impl IntoIterator<Item = &'a String>,
        approval_id: &Option<String>,
    ) {
        let seq = self.header.seq;
        for id in rule_ids {
            self.link(Link::CallsOfRule(id), seq);
        }
        self.made
            .sequels
            .extend(approval_id.as_deref().map(|id| Sequel::Call {
                approval_seq: seq_of(id),
                seq,
            }));
    }

    fn use_approval(&mut self, approval_id: &Option<String>, check_id: &str) {
        if let Some(id) = approval_id {
            let approval = self.approval_with(id, ApprovalStatus::Used);
            self.update(approval.with(CallSeq, seq_of(check_id)));
        }
    }

    fn allow(&mut self, check: &CheckAllowed) {
        let agent = &check.agent_name;
        let skill = &check.skill_ref;
        let call = self
            .call(&check.session_id, agent, skill, Some(Allowed))
            .with_some(PolicyHash, check.policy_hash.as_ref());
        let call = self.with_outcome(call, &CallOutcome::Unrecorded);
        self.add(self.with_approval(call, &check.approval_id));
        self.link(Link::SessionsWithAgent(agent), seq_of(&check.session_id));
        self.link(Link::SessionsWithSkill(skill), seq_of(&check.session_id));
        if let Some(call_ref) = &check.call_ref {
            self.link(Link::CallsWithRef(call_ref), self.header.seq);
        }
        self.list_under_rules(&check.observed, &check.approval_id);
        self.use_approval(&check.approval_id, &check.check_id);
    }

    fn deny(&mut self, check: &CheckDenied) {
        let (outcome, count) = match check.code {
            DenialCode::ApprovalRequired => (CallOutcome::Asked, None),
            _ => (CallOutcome::Denied, Some(Denied)),
        };
        let agent = &check.agent_name;
        let skill = &check.skill_ref;
        let call = self
            .call(&check.session_id, agent, skill, count)
            .with_some(PolicyHash, check.policy_hash.as_ref())
            .with(Code, name_of(&check.code))
            .with_some(RuleId, check.rule_id.as_deref().map(cell_of_name));
        let call = self.with_outcome(call, &outcome);
        self.add(self.with_approval(call, &check.approval_id));
        if check.code != DenialCode::AgentNotFound {
            self.link(Link::SessionsWithAgent(agent), seq_of(&check.session_id));
        }
        if check.code != DenialCode::SkillNotFound {
            self.link(Link::SessionsWithSkill(skill), seq_of(&check.session_id));
        }
        let denying = check.rule_id.iter().filter(|_| check.approval_id.is_none());
        self.list_under_rules(check.observed.iter().chain(denying), &check.approval_id);
        if let Some(id) = &check.unused_approval_id {
            let approval = self.change(Table::Approvals, seq_of(id));
            self.update(approval.with(CallSeq, self.header.seq));
        }
        if let (DenialCode::ApprovalExpired, Some(id)) = (check.code, &check.approval_id) {
            // A chain of format 1 has no event for an expiry, other than this denial.
            self.made.sequels.push(Sequel::Expiry {
                approvals: Query::at(Table::Approvals, seq_of(id)),
                seq: self.header.seq,
            });
        }
    }

    fn ask(&mut self, request: &ApprovalRequested) {
        let quorums = request.quorums.iter();
        let rule_ids: Vec<_> = quorums.flat_map(|quorum| &quorum.rule_id).collect();
        let rule_ids = (!rule_ids.is_empty()).then(|| to_json(&rule_ids).into_string());
        let approval = self
            .new_row(Table::Approvals)
            .with_some(SessionSeq, request.session_id.as_deref().map(seq_of))
            .with_some(RequestHash, request.request_hash.as_ref())
            .with(Agent, cell_of_name(&request.agent_name))
            .with(Skill, cell_of_name(&request.step_key))
            .with_some(RuleIds, rule_ids);
        self.add(self.with_status(approval, &ApprovalStatus::Pending));
    }

    /// Begins a change to a payment's row.
    fn payment(&self, request_hash: &str) -> Row {
        Row::new(Table::Payments)
            .with(RequestHash, request_hash)
            .with(LastSeq, self.header.seq)
    }

    /// Begins the row of a payment that this event decides. One that needs approval is decided
    /// again later.
    fn decision(&self, request_hash: &str, agent: &str) -> Row {
        self.new_row(Table::Payments)
            .with(RequestHash, request_hash)
            .with(Agent, cell_of_name(agent))
            .with(DecidedSeq, self.header.seq)
            .with(AnswerSeq, self.header.seq)
    }

    fn decide_payment(&mut self, decided: &PaymentDecided) {
        let decision = decided.receipt.decision;
        let (outcome, count) = match decision {
            Decision::Allow if decided.execute => (PaymentOutcome::OutcomeUnknown, Some(Allowed)),
            Decision::Allow => (PaymentOutcome::Allowed, Some(Allowed)),
            Decision::Deny => (PaymentOutcome::Denied, Some(Denied)),
            Decision::RequiresHuman => (PaymentOutcome::RequiresHuman, None),
        };
        self.count_in_hour(count);
        let payment = self.decision(&decided.request_hash, &decided.agent_id);
        let payment = self.with_outcome(payment, &outcome);
        self.add(self.with_approval(payment, &decided.approval_id));
        let Some(id) = &decided.approval_id else {
            return;
        };
        let approval = match decision {
            Decision::Allow => self.approval_with(id, ApprovalStatus::Used),
            _ => self.change(Table::Approvals, seq_of(id)),
        };
        self.update(approval.with(PaymentHash, &decided.request_hash));
        self.made.sequels.push(Sequel::Payment {
            approval_seq: seq_of(id),
            request_hash: decided.request_hash.clone(),
            seq: self.header.seq,
        });
    }

    fn end_payment(&mut self, request_hash: &str, is_executed: bool) {
        let payment = self.payment(request_hash);
        self.update(match is_executed {
            true => self
                .with_outcome(payment, &PaymentOutcome::Executed)
                .with(AnswerSeq, self.header.seq),
            false => self.with_outcome(payment, &PaymentOutcome::Refused),
        });
    }
}
