//! Asking for an approval, using it, and the ways in which it ends unused.

use std::cell::Cell;
use std::rc::Rc;

use super::limits::{Check, Objection};
use super::{Gate, OperationError, Outcome};
use crate::calendar::{LATEST, Timestamp};
use crate::error::{Result, excerpt};
use crate::gate::events::{ApprovalEnded, ApprovalRequested, DenialCode, Event};
use crate::gate::journal::{Access, Job, Tx, Work};
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow, Covered, is_open};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::{CanonicalJson, Path, to_json};
use crate::limits::PENDING_APPROVALS_OF_AN_AGENT;
use crate::makerchecker::wire::{ApprovalDecision, ApprovalStatus, ApprovalSubject};
use crate::policy::ApprovalRule;

/// How much of a rejection's reason the agent is told.
const REASON_CHARS: usize = 1_000;
/// Bounds the work of one turn when many approvals have lapsed, as after a long stop.
const EXPIRIES_IN_A_TURN: usize = 128;

pub enum ApprovalVerdict {
    /// The call may run, and uses up this approval if it needed one.
    Cleared {
        approval_id: Option<String>,
    },
    Held(Objection),
}

/// Opens a request, and gives its id. Gives nothing if too many of the agent's are pending.
pub fn request_approval(
    tx: &mut Tx,
    covered: &Covered,
    rule: &ApprovalRule,
    no_later_than: Option<Millis>,
) -> Result<Option<String>> {
    let pending = ApprovalFilter {
        status: Some(ApprovalStatus::Pending),
        agent: Some(covered.agent),
        ..Default::default()
    };
    if tx.state.count_approvals(pending)? >= PENDING_APPROVALS_OF_AN_AGENT {
        return Ok(None);
    }
    let (id, run_id) = (tx.next_id()?, |subject| (covered.subject == subject).then(|| covered.run_id.into()));
    let expires_at =
        (tx.now + rule.expires_in_ms as Millis).min(no_later_than.unwrap_or(LATEST)).clamp(0, LATEST);
    let request = ApprovalRequested {
        approval_id: id.clone(),
        session_id: run_id(ApprovalSubject::Tool),
        request_hash: run_id(ApprovalSubject::Payment),
        step_key: covered.step_key.into(),
        agent_name: covered.agent.into(),
        input: covered.input.clone(),
        rule: rule.clone(),
        required_approvals: rule.min_approvals,
        expires_at: Timestamp(expires_at),
        forgets_input: false,
        covered_digest: None,
    };
    tx.add_with_id(&id, &id, Event::ApprovalRequested(request))?;
    Ok(Some(id))
}

pub(super) fn may_read(caller: &Caller, approval: &ApprovalRow) -> bool {
    caller.is_approver() || caller.may_see(&approval.requester_id)
}

fn ended(approval: &ApprovalRow, reason: Option<String>) -> ApprovalEnded {
    ApprovalEnded {
        approval_id: approval.id.clone(),
        session_id: approval.session_id(),
        request_hash: approval.request_hash(),
        step_key: approval.step_key.clone(),
        reason,
    }
}

fn held(
    check: &Check,
    code: DenialCode,
    approval_id: &str,
    rejection_reason: Option<&str>,
) -> ApprovalVerdict {
    let (news, advice) = match code {
        DenialCode::ApprovalRejected => ("was rejected", "these arguments cannot run in this session"),
        DenialCode::ApprovalExpired => ("expired unused", "call it again to ask again"),
        DenialCode::ApprovalWithdrawn => ("was withdrawn", "call it again to ask again"),
        _ => ("is pending", "call it again with the same arguments once a person has approved"),
    };
    let mut objection =
        check.deny(code, format_args!("needs approval, and approval {approval_id} {news}; {advice}"));
    if let Some(reason) = rejection_reason.filter(|reason| !reason.is_empty()) {
        objection.reason.extend([". The approver's reason: ", to_json(reason).as_str()]);
    }
    ApprovalVerdict::Held(Objection { approval_id: Some(approval_id.into()), ..objection })
}

impl Gate {
    /// Whether the approval lets its call or payment go ahead now. Votes that were gathered under another
    /// rule do not count, nor do those of people who are no longer approvers.
    pub(in crate::gate) fn is_usable(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
        rule: &ApprovalRule,
    ) -> Result<bool> {
        Ok(approval.status(tx.now) == ApprovalStatus::Approved
            && approval.rule == *rule
            && self.standing_votes(tx, approval)? >= rule.min_approvals)
    }

    /// For a call that passes everything else. Opens a request unless one stands.
    pub(super) fn approval_of_call(
        &self,
        tx: &mut Tx,
        check: &Check,
        rule: &ApprovalRule,
        inexact_number: Option<&Path>,
    ) -> Outcome<ApprovalVerdict> {
        if let Some(path) = inexact_number {
            let place = path.to_string();
            let problem = format_args!(
                "needs approval, but the number at {} has more digits than can be shown to an approver \
                 exactly; send it as a string",
                excerpt(&place, 300)
            );
            return Ok(ApprovalVerdict::Held(check.deny(DenialCode::InputInexact, problem)));
        }
        let input = check.input_text.cloned().unwrap_or_else(CanonicalJson::empty_object);
        let (subject, run_id) = (ApprovalSubject::Tool, &*check.session.id);
        let covered =
            Covered { subject, run_id, agent: check.agent, step_key: check.skill_ref, input: &input };
        if let Some(approval) = tx.state.latest_approval(&covered)? {
            if self.is_usable(tx, &approval, rule)? {
                return Ok(ApprovalVerdict::Cleared { approval_id: Some(approval.id.clone()) });
            }
            let standing = match approval.status(tx.now) {
                ApprovalStatus::Rejected => Some(DenialCode::ApprovalRejected),
                _ if approval.rule != *rule || approval.is_end_reported => None,
                ApprovalStatus::Pending => Some(DenialCode::ApprovalRequired),
                ApprovalStatus::Expired => Some(DenialCode::ApprovalExpired),
                ApprovalStatus::Withdrawn => Some(DenialCode::ApprovalWithdrawn),
                ApprovalStatus::Approved | ApprovalStatus::Used => None,
            };
            if let Some(code) = standing {
                return Ok(held(check, code, &approval.id, self.rejection_reason(&approval)?.as_deref()));
            }
        }
        Ok(match request_approval(tx, &covered, rule, None)? {
            Some(id) => held(check, DenialCode::ApprovalRequired, &id, None),
            None => ApprovalVerdict::Held(check.deny(
                DenialCode::ApprovalBacklog,
                format_args!(
                    "needs approval, but {PENDING_APPROVALS_OF_AN_AGENT} requests of this agent are pending; \
                     call it again once some are decided"
                ),
            )),
        })
    }

    /// It may quote an argument, so it stays in the vote's event and out of the state.
    fn rejection_reason(&self, approval: &ApprovalRow) -> Outcome<Option<String>> {
        let Some(vote) = approval.votes.iter().find(|vote| vote.decision == ApprovalDecision::Rejected)
        else {
            return Ok(None);
        };
        let event = self.cached_event(vote.seq)?;
        event.require("entity_id", &approval.id)?;
        Ok(event.visible("reason").as_str().map(|reason| excerpt(&reason, REASON_CHARS).into()))
    }

    /// The requester or an administrator ends a request. An approver, who rejects a pending one, may end
    /// one that is approved and unused.
    pub(in crate::gate) async fn withdraw(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        reason: Option<String>,
    ) -> Outcome<()> {
        let withdrawn = self.write(caller, move |_, tx| {
            let approval = tx.state.approval(&id)?.filter(|approval| may_read(tx.caller, approval));
            let approval = approval.ok_or_else(|| OperationError::ApprovalNotFound { id: id.clone() })?;
            let status = approval.status(tx.now);
            if !is_open(status) {
                return Err(OperationError::ApprovalEnded { id: id.clone(), status });
            } else if status == ApprovalStatus::Pending && !tx.caller.may_see(&approval.requester_id) {
                return Err(OperationError::MayNotWithdraw);
            }
            Ok(tx.add(&id, Event::ApprovalWithdrawn(ended(&approval, reason.clone())))?)
        });
        withdrawn.await.inspect(|()| self.approval_changes.notify())
    }

    /// Puts the end of some overdue approvals on the chain.
    pub(super) async fn expire_approvals(&self) -> Result<()> {
        let fault = Rc::new(Cell::new(None));
        let slot = fault.clone();
        let work: Work = Rc::new(move |tx| {
            let expired =
                (0..EXPIRIES_IN_A_TURN).try_for_each(|_| match tx.state.overdue_approval(tx.now)? {
                    Some(approval) => tx.add(&approval.id, Event::ApprovalExpired(ended(&approval, None))),
                    None => Ok(()),
                });
            slot.set(expired.clone().err());
            expired.is_ok()
        });
        let job = Job { caller: Rc::new(Caller::system()), access: Access::Write, work };
        self.journal.run(job, Pace::Yielding).await?;
        fault.take().map_or(Ok(()), Err)
    }
}
