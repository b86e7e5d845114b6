//! Asking people about a call or a payment, and the ways in which their approval ends unused.

use std::rc::Rc;

use super::pruned_ids::missing;
use super::{Gate, OperationError, OperationResult};
use crate::calendar::{LATEST, Timestamp};
use crate::error::{Result, excerpt};
use crate::gate::action::{Effect, Facts, Input, Phase, Reply, step};
use crate::gate::events::{ApprovalEnded, ApprovalRequested, Event, Quorum};
use crate::gate::journal::Tx;
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow, Covered};
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::limits::PENDING_APPROVALS_OF_AN_AGENT;
use crate::makerchecker::wire::{ApprovalStatus, ApprovalSubject, AskingRule, ExpiryCause};

/// How much of a rejection's reason the agent is told.
const REASON_CHARS: usize = 1_000;
const NEEDLESS: &str = "the call no longer needed approval, and was allowed";

/// Returns whether so many of the agent's requests are pending that it may open no more.
pub fn has_backlog(tx: &Tx, agent: &str) -> Result<bool> {
    let status = Some(ApprovalStatus::Pending);
    let pending = ApprovalFilter {
        status,
        agent: Some(agent),
        ..Default::default()
    };
    Ok(tx.state.count_approvals(pending)? >= PENDING_APPROVALS_OF_AN_AGENT)
}

/// Builds a request for approval. It takes the next event's id, so it must be the next event added.
pub fn new_request(
    tx: &Tx,
    covered: &Covered,
    quorums: &[Quorum],
    rules: Vec<AskingRule>,
    no_later_than: Option<Millis>,
) -> Result<ApprovalRequested> {
    let run_id = |subject| (covered.subject == subject).then(|| covered.run_id.into());
    let approvals = || quorums.iter().map(|quorum| &quorum.approval);
    let deadlines = approvals().map(|approval| tx.now + approval.expires_in_ms as Millis);
    let expires_at = deadlines
        .chain(no_later_than)
        .fold(LATEST, Millis::min)
        .max(0);
    Ok(ApprovalRequested {
        approval_id: tx.next_id()?,
        session_id: run_id(ApprovalSubject::Tool),
        request_hash: run_id(ApprovalSubject::Payment),
        step_key: covered.step_key.into(),
        agent_name: covered.agent.into(),
        input: covered.input.clone(),
        links: None,
        policy_hash: (covered.subject == ApprovalSubject::Tool)
            .then(|| tx.state.registry.policy_hash().into()),
        rule: approvals().next().cloned().unwrap_or_default(),
        quorums: if rules.is_empty() {
            Vec::new()
        } else {
            quorums.to_vec()
        },
        rules,
        required_approvals: approvals()
            .map(|approval| approval.min_approvals)
            .fold(1, u32::max),
        expires_at: Timestamp(expires_at),
        forgets_input: false,
        covered_digest: None,
        purchase: None,
    })
}

/// Returns the approval if the caller may read it. Users who share its session may, since their own
/// checks can wait for it.
pub(super) fn readable_approval(tx: &Tx, id: &str) -> OperationResult<Rc<ApprovalRow>> {
    let not_found = || OperationError::ApprovalNotFound { id: id.into() };
    let Some(approval) = tx.find_approval(id)? else {
        return missing(tx, id, not_found());
    };
    let may_read = tx.caller.is_approver()
        || approval.is_open_to(tx.caller)
        || tx
            .find_session(&approval.run_id)?
            .is_some_and(|session| session.is_open_to(tx.caller));
    if may_read {
        Ok(approval)
    } else {
        Err(not_found().into())
    }
}

/// The details that go into the event that ends an approval.
#[derive(Default)]
pub struct Ending {
    pub cause: Option<ExpiryCause>,
    pub reason: Option<String>,
}

/// Adds an event for each effect that ends an approval unused, and skips the other effects.
pub fn end_approval(
    tx: &mut Tx,
    approval: &ApprovalRow,
    effects: &[Effect],
    ending: &Ending,
) -> Result<()> {
    let ended = || ApprovalEnded {
        approval_id: approval.id.clone(),
        session_id: approval.session_id(),
        request_hash: approval.request_hash(),
        step_key: approval.step_key.clone(),
        reason: ending.reason.clone(),
        needless: false,
        cause: None,
    };
    for effect in effects {
        let event = match effect {
            Effect::Expired => Event::ApprovalExpired(ended()),
            Effect::Outdated => Event::ApprovalExpired(ApprovalEnded {
                cause: ending.cause,
                ..ended()
            }),
            Effect::Withdrawn => Event::ApprovalWithdrawn(ended()),
            Effect::Dropped => Event::ApprovalWithdrawn(ApprovalEnded {
                needless: true,
                reason: Some(NEEDLESS.into()),
                ..ended()
            }),
            _ => continue,
        };
        tx.add(&approval.id, event)?;
    }
    Ok(())
}

/// Returns the facts about an approval that depend only on the time, and not on the policy.
pub(super) fn facts_of_time(tx: &Tx, approval: &ApprovalRow) -> Facts {
    Facts {
        is_overdue: approval.is_overdue(tx.now),
        ..Facts::default()
    }
}

impl Gate {
    /// Returns why the approval does not give what is `needed`, or `None` if it does or still can.
    pub(in crate::gate) fn outdated_by(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
        needed: &[Quorum],
    ) -> Result<Option<ExpiryCause>> {
        if tx.state.registry.last_restore.came_after(approval.seq) {
            return Ok(Some(ExpiryCause::StoreRestored));
        } else if !approval.covers(needed) {
            return Ok(Some(ExpiryCause::RuleChanged));
        }
        let has_lost_votes =
            approval.phase == Phase::Approved && !self.tally(tx, approval, None)?.is_complete();
        Ok(has_lost_votes.then_some(ExpiryCause::VoterLostRight))
    }

    pub(in crate::gate) fn approval_facts(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
        needed: &[Quorum],
    ) -> Result<Facts> {
        Ok(Facts {
            is_outdated: self.outdated_by(tx, approval, needed)?.is_some(),
            ..facts_of_time(tx, approval)
        })
    }

    /// Adds the event for `Effect::Outdated`, with its cause.
    pub(in crate::gate) fn outdate(
        &self,
        tx: &mut Tx,
        approval: &ApprovalRow,
        needed: &[Quorum],
    ) -> Result<()> {
        let ending = Ending {
            cause: self.outdated_by(tx, approval, needed)?,
            reason: None,
        };
        end_approval(tx, approval, &[Effect::Outdated], &ending)
    }

    /// Returns the reason that a rejecting approver gave. It may quote an argument, so it is kept
    /// in the vote's event and not in the state.
    pub(in crate::gate) fn rejection_reason(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
    ) -> Result<Option<String>> {
        let Some(vote) = approval.rejection() else {
            return Ok(None);
        };
        let event = tx.event(vote.seq)?;
        event.require("entity_id", &approval.id)?;
        Ok(event
            .visible("reason")
            .as_str()
            .map(|reason| excerpt(&reason, REASON_CHARS).into()))
    }

    /// Withdraws a request, as its requester or an administrator may. An approver may withdraw only
    /// one that is approved and unused, and rejects a pending one instead.
    pub(in crate::gate) async fn withdraw(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        reason: Option<String>,
    ) -> OperationResult<()> {
        let withdrawn = self.write(caller, move |_, tx| {
            let approval = readable_approval(tx, &id)?;
            let status = approval.status(tx.now);
            let (effects, Reply::Accepted) =
                step(&approval, Input::Withdraw, &facts_of_time(tx, &approval))
            else {
                return Err(OperationError::ApprovalEnded {
                    id: id.clone(),
                    status,
                }
                .into());
            };
            let is_approvers_to_end = status == ApprovalStatus::Approved && tx.caller.is_approver();
            if !is_approvers_to_end && !approval.is_open_to(tx.caller) {
                return Err(OperationError::MayNotWithdraw.into());
            }
            Ok(end_approval(
                tx,
                &approval,
                effects,
                &Ending {
                    cause: None,
                    reason: reason.clone(),
                },
            )?)
        });
        withdrawn.await.inspect(|()| self.approval_changes.notify())
    }
}
