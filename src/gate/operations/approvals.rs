//! Asking for an approval, using it, and the ways in which it ends unused.

use std::rc::Rc;

use super::judgement::Judgement;
use super::limits::{Check, Objection};
use super::reads::requested;
use super::{Gate, OperationError, Outcome};
use crate::calendar::{LATEST, Timestamp};
use crate::error::{Result, excerpt};
use crate::gate::events::{ApprovalEnded, ApprovalRequested, DenialCode, Event, Quorum};
use crate::gate::journal::Tx;
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow, Covered, is_open};
use crate::gate::users::Caller;
use crate::host::Millis;
use crate::json::{CanonicalJson, Path, to_json};
use crate::limits::PENDING_APPROVALS_OF_AN_AGENT;
use crate::makerchecker::wire::{ApprovalDecision, ApprovalStatus, ApprovalSubject, AskingRule};

/// How much of a rejection's reason the agent is told.
const REASON_CHARS: usize = 1_000;

pub enum ApprovalVerdict {
    /// The call may run. It must end this approval, if it has an open one.
    Cleared(Option<Rc<ApprovalRow>>),
    Held(Objection),
}

/// A request for approval, which must be the next event, since it has that event's id. Gives nothing if too
/// many of the agent's are pending.
pub fn approval_request(
    tx: &Tx,
    covered: &Covered,
    quorums: &[Quorum],
    rules: Vec<AskingRule>,
    no_later_than: Option<Millis>,
) -> Result<Option<ApprovalRequested>> {
    let pending = ApprovalFilter {
        status: Some(ApprovalStatus::Pending),
        agent: Some(covered.agent),
        ..Default::default()
    };
    if tx.state.count_approvals(pending)? >= PENDING_APPROVALS_OF_AN_AGENT {
        return Ok(None);
    }
    let (id, run_id) = (tx.next_id()?, |subject| (covered.subject == subject).then(|| covered.run_id.into()));
    let approvals = || quorums.iter().map(|quorum| &quorum.approval);
    let deadlines = approvals().map(|approval| tx.now + approval.expires_in_ms as Millis);
    let expires_at = deadlines.chain(no_later_than).fold(LATEST, Millis::min).max(0);
    Ok(Some(ApprovalRequested {
        approval_id: id,
        session_id: run_id(ApprovalSubject::Tool),
        request_hash: run_id(ApprovalSubject::Payment),
        step_key: covered.step_key.into(),
        agent_name: covered.agent.into(),
        input: covered.input.clone(),
        links: None,
        rule: approvals().next().cloned().unwrap_or_default(),
        quorums: if rules.is_empty() { Vec::new() } else { quorums.to_vec() },
        rules,
        required_approvals: approvals().map(|approval| approval.min_approvals).fold(1, u32::max),
        expires_at: Timestamp(expires_at),
        forgets_input: false,
        covered_digest: None,
        purchase: None,
    }))
}

/// The approval, if the caller may read it. Those who share its session may, since their own checks can
/// wait for it.
pub(super) fn readable_approval(tx: &Tx, id: &str) -> Outcome<Rc<ApprovalRow>> {
    let not_found = || OperationError::ApprovalNotFound { id: id.into() };
    let approval = tx.state.approval(id)?.ok_or_else(not_found)?;
    let may_read = tx.caller.is_approver()
        || approval.is_open_to(tx.caller)
        || tx.state.session(&approval.run_id)?.is_some_and(|session| session.is_open_to(tx.caller));
    if may_read { Ok(approval) } else { Err(not_found().into()) }
}

pub(super) fn ended(approval: &ApprovalRow, reason: Option<String>) -> ApprovalEnded {
    ApprovalEnded {
        approval_id: approval.id.clone(),
        session_id: approval.session_id(),
        request_hash: approval.request_hash(),
        step_key: approval.step_key.clone(),
        reason,
        needless: false,
    }
}

pub(super) fn held(
    check: &Check,
    code: DenialCode,
    approval_id: &str,
    rejection_reason: Option<&str>,
) -> Objection {
    let (news, advice) = match code {
        DenialCode::ApprovalRejected => ("was rejected", "these arguments cannot run in this session"),
        DenialCode::ApprovalExpired => ("expired unused", "call it again to ask again"),
        DenialCode::ApprovalWithdrawn => ("was withdrawn", "call it again to ask again"),
        DenialCode::ApprovalUsed => ("has let an equal call run", "call it again only if it is to run twice"),
        _ => ("is pending", "call it again with the same arguments once a person has approved"),
    };
    let mut objection =
        check.deny(code, format_args!("needs approval, and approval {approval_id} {news}; {advice}"));
    if let Some(reason) = rejection_reason.filter(|reason| !reason.is_empty()) {
        objection.reason.extend([". The approver's reason: ", to_json(reason).as_str()]);
    }
    Objection { approval_id: Some(approval_id.into()), ..objection }
}

/// Tells the caller which rule asks first, and why each one does.
pub(super) fn with_reasons(mut objection: Objection, judgement: &Judgement) -> Objection {
    for AskingRule { id, reason } in judgement.asking_rules() {
        objection.reason.extend([if objection.reason.ends_with('.') { " " } else { ". " }, &reason]);
        objection.rule_id.get_or_insert(id);
    }
    objection
}

pub(super) fn with_covered<T>(check: &Check, work: impl FnOnce(&Covered) -> T) -> T {
    let input = &check.input_text.cloned().unwrap_or_else(CanonicalJson::empty_object);
    let (subject, run_id) = (ApprovalSubject::Tool, &*check.session.id);
    work(&Covered { subject, run_id, agent: check.agent, step_key: check.skill_ref, input })
}

/// The newest approval of this very call. Links play no part in finding it, so that a rejection stands
/// wherever they lead.
fn approval_of(check: &Check) -> Result<Option<Rc<ApprovalRow>>> {
    // Most sessions have no approval, and their calls are spared the hash of the arguments.
    if !check.session.has_approval {
        return Ok(None);
    }
    with_covered(check, |covered| check.state.latest_approval(covered))
}

/// The id of the approval that people have given this very call, if it is still unused.
pub(super) fn unused_approval(check: &Check) -> Result<Option<String>> {
    Ok(approval_of(check)?
        .filter(|it| it.status(check.now) == ApprovalStatus::Approved)
        .map(|it| it.id.clone()))
}

/// Gives the id of the approval that an allowed call uses up. A request that is still pending is withdrawn
/// instead. Left open, either could be resumed, and run the call a second time.
pub(super) fn spend_approval(tx: &mut Tx, approval: Option<Rc<ApprovalRow>>) -> Result<Option<String>> {
    let Some(approval) = approval else { return Ok(None) };
    if approval.stored_status == ApprovalStatus::Approved {
        return Ok(Some(approval.id.clone()));
    }
    let reason = "the call no longer needed approval, and was allowed";
    let withdrawn = ApprovalEnded { needless: true, ..ended(&approval, Some(reason.into())) };
    tx.add(&approval.id, Event::ApprovalWithdrawn(withdrawn))?;
    Ok(None)
}

/// Opens one request for everything that the call needs from people.
pub(super) fn ask_about_call(tx: &mut Tx, check: &Check, judgement: &Judgement) -> Result<ApprovalVerdict> {
    let ask =
        |covered: &Covered| approval_request(tx, covered, &judgement.quorums, judgement.asking_rules(), None);
    Ok(ApprovalVerdict::Held(match with_covered(check, ask)? {
        Some(request) => {
            let (id, links) = (request.approval_id.clone(), check.links.recorded());
            tx.add_with_id(&id, &id, Event::ApprovalRequested(ApprovalRequested { links, ..request }))?;
            with_reasons(held(check, DenialCode::ApprovalRequired, &id, None), judgement)
        }
        None => check.deny(
            DenialCode::ApprovalBacklog,
            format_args!(
                "needs approval, but {PENDING_APPROVALS_OF_AN_AGENT} requests of this agent are pending; \
                 call it again once some are decided"
            ),
        ),
    }))
}

impl Gate {
    /// Whether the approval lets its call or payment go ahead now. The votes of people who are no longer
    /// approvers do not count, nor those cast with a key that has been revoked.
    pub(in crate::gate) fn is_usable(
        &self,
        tx: &Tx,
        approval: &ApprovalRow,
        needed: &[Quorum],
    ) -> Result<bool> {
        Ok(approval.status(tx.now) == ApprovalStatus::Approved
            && approval.covers(needed)
            && self.tally(tx, approval, None)?.is_complete())
    }

    /// The answer to a call, unless it takes a new request for approval.
    pub(super) fn settled_verdict(
        &self,
        tx: &Tx,
        check: &Check,
        judgement: &Judgement,
        inexact_number: Option<&Path>,
    ) -> Outcome<Option<ApprovalVerdict>> {
        if let Some(objection) = &judgement.objection {
            return Ok(Some(ApprovalVerdict::Held(objection.clone())));
        } else if judgement.quorums.is_empty() {
            return self.verdict_without_asking(check).map(Some);
        } else if let Some(path) = inexact_number {
            let place = path.to_string();
            let problem = format_args!(
                "needs approval, but the number at {} has more digits than can be shown to an approver \
                 exactly; send it as a string",
                excerpt(&place, 300)
            );
            return Ok(Some(ApprovalVerdict::Held(check.deny(DenialCode::InputInexact, problem))));
        }
        let Some(approval) = approval_of(check)? else { return Ok(None) };
        if is_open(approval.status(tx.now)) && !self.has_same_links(&approval, check)? {
            return Ok(None);
        } else if self.is_usable(tx, &approval, &judgement.quorums)? {
            return Ok(Some(ApprovalVerdict::Cleared(Some(approval))));
        }
        let code = match approval.status(tx.now) {
            ApprovalStatus::Rejected => DenialCode::ApprovalRejected,
            _ if !approval.covers(&judgement.quorums) || approval.is_end_reported => return Ok(None),
            ApprovalStatus::Pending => DenialCode::ApprovalRequired,
            ApprovalStatus::Expired => DenialCode::ApprovalExpired,
            ApprovalStatus::Withdrawn => DenialCode::ApprovalWithdrawn,
            ApprovalStatus::Approved | ApprovalStatus::Used => return Ok(None),
        };
        let objection = held(check, code, &approval.id, self.rejection_reason(&approval)?.as_deref());
        let is_pending = code == DenialCode::ApprovalRequired;
        Ok(Some(ApprovalVerdict::Held(if is_pending {
            with_reasons(objection, judgement)
        } else {
            objection
        })))
    }

    /// Whether the call's paths still lead where the approvers are shown that they do.
    fn has_same_links(&self, approval: &ApprovalRow, check: &Check) -> Outcome<bool> {
        if !approval.has_links {
            return Ok(check.links.is_empty());
        }
        Ok(requested(approval, &*self.cached_event(approval.seq)?)?.links == check.links.recorded())
    }

    /// For a call that needs no approval now, but may have asked for one before.
    fn verdict_without_asking(&self, check: &Check) -> Outcome<ApprovalVerdict> {
        let Some(approval) = approval_of(check)? else { return Ok(ApprovalVerdict::Cleared(None)) };
        // A rule can stop asking by itself, as when its window moves on. A person's no must outlast that.
        let code = match approval.status(check.now) {
            ApprovalStatus::Rejected => DenialCode::ApprovalRejected,
            ApprovalStatus::Withdrawn if !approval.is_end_reported => DenialCode::ApprovalWithdrawn,
            status => return Ok(ApprovalVerdict::Cleared(is_open(status).then_some(approval))),
        };
        Ok(ApprovalVerdict::Held(held(
            check,
            code,
            &approval.id,
            self.rejection_reason(&approval)?.as_deref(),
        )))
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
            let approval = readable_approval(tx, &id)?;
            let status = approval.status(tx.now);
            if !is_open(status) {
                return Err(OperationError::ApprovalEnded { id: id.clone(), status }.into());
            }
            let is_approvers_to_end = status == ApprovalStatus::Approved && tx.caller.is_approver();
            if !is_approvers_to_end && !approval.is_open_to(tx.caller) {
                return Err(OperationError::MayNotWithdraw.into());
            }
            Ok(tx.add(&id, Event::ApprovalWithdrawn(ended(&approval, reason.clone())))?)
        });
        withdrawn.await.inspect(|()| self.approval_changes.notify())
    }
}
