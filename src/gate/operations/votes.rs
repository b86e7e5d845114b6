//! Voting on an approval: who may, and whose votes still count.

use std::rc::Rc;

use super::approvals::facts_of_time;
use super::pruned_ids::missing;
use super::{Gate, OperationError, OperationResult};
use crate::error::Result;
use crate::gate::action::{Ballot, Effect, Input, Reply, step};
use crate::gate::directory::Directory;
use crate::gate::events::{
    ApprovalDecided, ApprovalResolved, Event, Quorum, VoteRefusalCode, VoteRefused,
};
use crate::gate::journal::Tx;
use crate::gate::state::approvals::{ApprovalRequest, ApprovalRow};
use crate::gate::users::{Caller, user_id};
use crate::json::name_of;
use crate::makerchecker::wire::ApprovalDecision;

/// Why a vote is refused. The reason is part of the event, so it is worded here and not by the
/// routes.
#[derive(Clone)]
pub struct VoteRefusal {
    pub code: VoteRefusalCode,
    pub reason: String,
}

/// How far an approval has come.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub approved: u32,
    /// At least this many people must approve in all. It grows if some of them do not count for every quorum.
    pub required: u32,
}

impl Tally {
    /// One person's vote counts towards each quorum that they belong to.
    pub fn of(approval: &ApprovalRow, approving: &[&str]) -> Self {
        let approved = approving.len() as u32;
        let required = approval.quorums.iter().map(|quorum| {
            let counted = approving
                .iter()
                .filter(|email| counts_towards(quorum, approval, email))
                .count() as u32;
            approved + quorum.approval.min_approvals.saturating_sub(counted)
        });
        Self {
            approved,
            required: required.fold(1, u32::max),
        }
    }

    pub fn is_complete(self) -> bool {
        self.approved >= self.required
    }
}

fn has_voter(voters: &[&str], email: &str) -> bool {
    voters.iter().any(|voter| voter.eq_ignore_ascii_case(email))
}

fn is_named(quorum: &Quorum, email: &str) -> bool {
    let named = quorum.approval.approver_emails.as_ref();
    named.is_none_or(|named| named.iter().any(|name| name.eq_ignore_ascii_case(email)))
}

fn counts_towards(quorum: &Quorum, approval: &ApprovalRow, email: &str) -> bool {
    is_named(quorum, email)
        && !(quorum.approval.forbid_requester && approval.requester_id == user_id(email))
}

/// Returns why the caller may not vote, in the MakerChecker server's order and words, or `None` if
/// they may. `standing` lists the voters whose votes count.
fn refusal(approval: &ApprovalRow, standing: &[&str], tx: &Tx) -> Option<VoteRefusal> {
    use VoteRefusalCode::*;
    let ApprovalRequest {
        id,
        step_key: key,
        quorums,
        ..
    } = &approval.details;
    let email = tx.caller.name();
    let (_, reply) = step(
        approval,
        Input::Vote(Ballot::Approve),
        &facts_of_time(tx, approval),
    );
    // A request can have all its votes and still be pending, if a voter has got the right back since the
    // last vote. Any voter may then settle it by voting again.
    let has_voted = has_voter(standing, email) && !Tally::of(approval, standing).is_complete();
    let (code, reason) = if !tx.caller.is_approver() {
        (
            NotApprover,
            "you are not authorized to decide this approval".into(),
        )
    } else if reply != Reply::Accepted {
        (
            AlreadySettled,
            format!(
                "approval {id} already {}",
                name_of(&approval.status(tx.now))
            ),
        )
    } else if !quorums.iter().any(|quorum| is_named(quorum, email)) {
        (
            NotNamedApprover,
            format!("user \"{email}\" is not a named approver for gate \"{key}\""),
        )
    } else if !quorums
        .iter()
        .any(|quorum| counts_towards(quorum, approval, email))
    {
        (
            RequesterForbidden,
            format!(
                "the user who triggered this run cannot decide gate \"{key}\" (forbid_requester)"
            ),
        )
    } else if has_voted {
        (
            AlreadyVoted,
            format!("user has already decided approval {id}; the same user cannot decide twice"),
        )
    } else {
        return None;
    };
    Some(VoteRefusal { code, reason })
}

impl Gate {
    /// Returns the people who have approved, each once. While the approval is open, only those
    /// count who are still approvers and still hold the key that they voted with.
    pub(super) fn standing_voters<'a>(
        &self,
        tx: &Tx,
        approval: &'a ApprovalRow,
    ) -> Result<Vec<&'a str>> {
        let config = self.config();
        let directory = Directory {
            configured: &config.users,
            tx,
        };
        let mut standing = Vec::new();
        for vote in approval
            .votes
            .iter()
            .filter(|vote| vote.decision == ApprovalDecision::Approved)
        {
            let counts = !approval.phase.is_open() || directory.vote_stands(vote)?;
            if counts && !has_voter(&standing, &vote.email) {
                standing.push(vote.email.as_str());
            }
        }
        Ok(standing)
    }

    /// Counts the approving votes, including that of `new_voter`.
    pub(super) fn tally(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
        new_voter: Option<&str>,
    ) -> Result<Tally> {
        let mut standing = self.standing_voters(tx, approval)?;
        standing.extend(new_voter.filter(|email| !has_voter(&standing, email)));
        Ok(Tally::of(approval, &standing))
    }

    pub(super) fn vote_refusal(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
    ) -> Result<Option<VoteRefusal>> {
        Ok(refusal(approval, &self.standing_voters(tx, approval)?, tx))
    }

    pub(in crate::gate) async fn vote(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        decision: ApprovalDecision,
        reason: Option<String>,
    ) -> OperationResult<()> {
        // A refused vote is committed too. An error would undo the turn, so the refusal is returned
        // as a value.
        let voted = self.write(caller, move |gate, tx| {
            let Some(approval) = tx.find_approval(&id)? else {
                return missing(tx, &id, OperationError::ApprovalNotFound { id: id.clone() });
            };
            let refused = gate.vote_refusal(tx, &approval)?;
            match &refused {
                None => gate.add_vote(tx, &approval, decision, reason.clone())?,
                // Only a voter's first refusal is recorded, or any key could grow the chain without
                // end.
                Some(_) if approval.refused_voters.contains(&tx.caller.id) => {}
                Some(refused) => add_refusal(tx, &approval, decision, refused.clone())?,
            }
            Ok(refused)
        });
        let refused = voted.await?;
        self.approval_changes.notify();
        refused.map_or(Ok(()), |refused| {
            Err(OperationError::VoteRefused(refused).into())
        })
    }

    fn add_vote(
        &self,
        tx: &mut Tx,
        approval: &ApprovalRow,
        decision: ApprovalDecision,
        reason: Option<String>,
    ) -> Result<()> {
        let rejected_count = u32::from(decision == ApprovalDecision::Rejected);
        let tally = self.tally(
            tx,
            approval,
            (rejected_count == 0).then(|| tx.caller.name()),
        )?;
        let Tally {
            approved: approved_count,
            required: required_approvals,
        } = tally;
        let vote = ApprovalDecided {
            approval_id: approval.id.clone(),
            session_id: approval.session_id(),
            request_hash: approval.request_hash(),
            step_key: approval.step_key.clone(),
            approved_count,
            rejected_count,
            required_approvals,
            decision,
            key_id: tx.caller.key().map(|key| key.key_id.clone()),
            key_issued_by: tx.caller.key().map(|key| key.issued_by.clone()),
            key_sha256: tx.caller.key_sha256().map(String::from),
            reason,
        };
        let ballot = match decision {
            ApprovalDecision::Rejected => Ballot::Reject,
            ApprovalDecision::Approved if tally.is_complete() => Ballot::Complete,
            ApprovalDecision::Approved => Ballot::Approve,
        };
        let ApprovalDecided {
            approval_id,
            session_id,
            request_hash,
            step_key,
            ..
        } = vote.clone();
        let resolved = ApprovalResolved {
            approval_id,
            session_id,
            request_hash,
            step_key,
            approved_count,
            rejected_count,
            required_approvals,
            outcome: decision,
        };
        let (effects, _) = step(approval, Input::Vote(ballot), &facts_of_time(tx, approval));
        let events = [
            (Effect::Voted, Event::ApprovalDecided(vote)),
            (Effect::Resolved, Event::ApprovalResolved(resolved)),
        ];
        let mut events = events
            .into_iter()
            .filter(|(effect, _)| effects.contains(effect));
        events.try_for_each(|(_, event)| tx.add(&approval.id, event))
    }
}

fn add_refusal(
    tx: &mut Tx,
    approval: &ApprovalRow,
    attempted: ApprovalDecision,
    refused: VoteRefusal,
) -> Result<()> {
    let refused = VoteRefused {
        approval_id: approval.id.clone(),
        session_id: approval.session_id(),
        request_hash: approval.request_hash(),
        step_key: approval.step_key.clone(),
        attempted_decision: attempted,
        code: refused.code,
        reason: Some(refused.reason),
    };
    tx.add(&approval.id, Event::VoteRefused(refused))
}
