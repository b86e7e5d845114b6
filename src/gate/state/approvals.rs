//! Approvals, their votes, and who may cast one.

use serde::Serialize;

use crate::calendar::{iso, parse_rfc3339};
use crate::crypto::sha256_hex;
use crate::gate::event::{Fact, object_or_empty};
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::{Nulls, Value, name_of};
use crate::makerchecker::wire::{ApprovalDecision, ApprovalDecisionRecord, ApprovalStatus, ApprovalSubject};
use crate::object;
use crate::policy::ApprovalRule;
use crate::table::Table;

pub struct ApprovalRow {
    pub id: String,
    /// Of the event that holds the arguments.
    pub seq: u64,
    pub subject: ApprovalSubject,
    pub run_id: String,
    pub step_key: String,
    pub agent: String,
    pub requester_id: String,
    pub requester: String,
    pub requested_at: Millis,
    pub expires_at: Millis,
    pub rule: ApprovalRule,
    pub votes: Vec<ApprovalDecisionRecord>,
    /// Without regard to the deadline. `Expired` here means that a check has been told so.
    settled: ApprovalStatus,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VoteBar {
    NotApprover,
    AlreadySettled,
    NotNamedApprover,
    RequesterForbidden,
    AlreadyVoted,
}

impl VoteBar {
    pub fn status(self) -> u16 {
        if matches!(self, Self::AlreadySettled | Self::AlreadyVoted) { 409 } else { 403 }
    }
}

impl ApprovalRow {
    pub fn status(&self, now: Millis) -> ApprovalStatus {
        let can_lapse = matches!(self.settled, ApprovalStatus::Pending | ApprovalStatus::Approved);
        if can_lapse && now >= self.expires_at { ApprovalStatus::Expired } else { self.settled }
    }

    pub fn is_expiry_reported(&self) -> bool {
        self.settled == ApprovalStatus::Expired
    }

    pub fn count(&self, decision: ApprovalDecision) -> u32 {
        self.votes.iter().filter(|vote| vote.decision == decision).count() as u32
    }

    /// Why `caller` may not vote now, in the server's order and words.
    pub fn bar(&self, caller: &Caller, now: Millis) -> Option<(VoteBar, String)> {
        let (id, key, email) = (&self.id, &self.step_key, caller.name());
        let is_caller = |name: &String| name.eq_ignore_ascii_case(email);
        let status = self.status(now);
        let is_own = self.rule.forbid_requester && self.requester_id == caller.id;
        Some(if !caller.is_approver() {
            (VoteBar::NotApprover, "you are not authorized to decide this approval".into())
        } else if status != ApprovalStatus::Pending {
            (VoteBar::AlreadySettled, format!("approval {id} already {}", name_of(&status)))
        } else if self.rule.approver_emails.as_ref().is_some_and(|named| !named.iter().any(is_caller)) {
            (
                VoteBar::NotNamedApprover,
                format!("user \"{email}\" is not a named approver for gate \"{key}\""),
            )
        } else if is_own {
            let reason =
                format!("the user who triggered this run cannot decide gate \"{key}\" (forbid_requester)");
            (VoteBar::RequesterForbidden, reason)
        } else if self.votes.iter().filter_map(|vote| vote.decided_by.as_ref()).any(is_caller) {
            (
                VoteBar::AlreadyVoted,
                format!("user has already decided approval {id}; the same user cannot decide twice"),
            )
        } else {
            return None;
        })
    }
}

/// The same for two requests that one approval covers.
pub fn request_key(run_id: &str, agent: &str, step_key: &str, input: Value) -> String {
    sha256_hex(
        object! { "run": run_id, "agent": agent, "step": step_key, "input": object_or_empty(input) }.as_str(),
    )
}

#[derive(Default)]
pub struct Approvals {
    pub by_id: Table<ApprovalRow>,
    /// The newest approval's id, by `request_key`.
    latest: Table<String>,
    by_session: Table<Vec<String>>,
    /// Ids, oldest first. Some may no longer be pending.
    inbox: Vec<String>,
}

impl Approvals {
    pub fn latest(&self, request_key: &str) -> Option<&ApprovalRow> {
        self.by_id.get(self.latest.get(request_key)?)
    }

    pub fn pending(&self, now: Millis) -> impl Iterator<Item = &ApprovalRow> {
        self.inbox
            .iter()
            .filter_map(|id| self.by_id.get(id))
            .filter(move |row| row.status(now) == ApprovalStatus::Pending)
    }

    pub(super) fn request(&mut self, fact: &Fact) {
        let (subject, run_id) = match fact.optional("sessionId") {
            Some(session_id) => (ApprovalSubject::Tool, session_id),
            None => (ApprovalSubject::Payment, fact.text("requestHash")),
        };
        let row = ApprovalRow {
            id: fact.entity_id.into(),
            seq: fact.seq,
            subject,
            run_id,
            step_key: fact.text("stepKey"),
            agent: fact.text("agentName"),
            requester_id: fact.actor_id.into(),
            requester: fact.actor_name.into(),
            requested_at: fact.at,
            expires_at: parse_rfc3339(&fact.text("expiresAt")).unwrap_or(fact.at),
            rule: fact.payload.get("rule").decode(Nulls::Refused).unwrap_or_default(),
            votes: Vec::new(),
            settled: ApprovalStatus::Pending,
        };
        let key = request_key(&row.run_id, &row.agent, &row.step_key, fact.payload.get("input"));
        // One that was asked for under an earlier rule can never be used now.
        if let Some(replaced) = self.latest.get(&key).and_then(|id| self.by_id.get_mut(id)) {
            replaced.expires_at = replaced.expires_at.min(fact.at);
        }
        self.latest.put(&key, row.id.clone());
        self.by_session.update(&row.run_id, |ids| ids.push(row.id.clone()));
        if self.inbox.len() == self.inbox.capacity() {
            self.inbox = self.pending(fact.at).map(|row| row.id.clone()).collect();
            self.inbox.reserve(self.inbox.len());
        }
        self.inbox.push(row.id.clone());
        self.by_id.put(fact.entity_id, row);
    }

    pub(super) fn vote(&mut self, fact: &Fact) {
        let Some(row) = self.by_id.get_mut(fact.entity_id) else { return };
        let decision =
            fact.payload.get("decision").decode(Nulls::Refused).unwrap_or(ApprovalDecision::Rejected);
        let (reason, decided_by) = (fact.optional("reason"), Some(fact.actor_name.into()));
        row.votes.push(ApprovalDecisionRecord {
            id: fact.id.into(),
            decision,
            reason,
            created_at: iso(fact.at),
            decided_by,
        });
        if decision == ApprovalDecision::Rejected {
            row.settled = ApprovalStatus::Rejected;
        } else if row.count(decision) >= row.rule.min_approvals {
            row.settled = ApprovalStatus::Approved;
        }
    }

    pub(super) fn spend(&mut self, id: &str) {
        self.settle(id, ApprovalStatus::Used);
    }

    pub(super) fn report_expiry(&mut self, id: &str) {
        self.settle(id, ApprovalStatus::Expired);
    }

    fn settle(&mut self, id: &str, status: ApprovalStatus) {
        if let Some(row) = self.by_id.get_mut(id) {
            row.settled = status;
        }
    }

    pub(super) fn end_session(&mut self, session_id: &str, at: Millis) {
        for id in self.by_session.get(session_id).into_iter().flatten() {
            if let Some(row) = self.by_id.get_mut(id) {
                row.expires_at = row.expires_at.min(at);
            }
        }
    }
}
