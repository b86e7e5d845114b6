//! Finds the action that answers a check. The candidates are asked in order until one has a say:
//! the call that the check repeats, the approval that it names, the approval of an equal call, and
//! last a new action or the paused call that it resumes. Nothing here writes.

use std::rc::Rc;

use super::{CheckRequest, denials};
use crate::error::Result;
use crate::gate::action::{
    Action, Claimant, Effect, End, Facts, Input, Phase, Reply, Ruling, Subject, step,
};
use crate::gate::journal::Tx;
use crate::gate::operations::approvals::has_backlog;
use crate::gate::operations::judgement::Judgement;
use crate::gate::operations::limits::Check;
use crate::gate::operations::reads::requested;
use crate::gate::operations::sessions::secret_of;
use crate::gate::operations::{Gate, OperationError, OperationResult};
use crate::gate::rows::Place;
use crate::gate::state::actions::Fingerprint;
use crate::gate::state::approvals::{ApprovalRow, Covered};
use crate::gate::state::calls::{Call, ClaimTag, Claimed};
use crate::gate::state::sessions::Session;
use crate::json::CanonicalJson;
use crate::makerchecker::wire::ExpiryCause;

/// The tags by which a repeat of this check is recognised, and the granted call that the check
/// itself repeats, if there is one.
#[derive(Default)]
pub struct Repeat {
    pub claim_tag: Option<ClaimTag>,
    pub fingerprint: Option<Fingerprint>,
    pub call: Option<(Rc<Call>, Claimant)>,
}

impl Repeat {
    pub fn of(tx: &Tx, session: &Session, request: &CheckRequest) -> OperationResult<Self> {
        let claim_tag = request
            .claim
            .as_ref()
            .map(|claim| ClaimTag::of(&tx.caller.id, &session.id, claim));
        let fingerprint = request.fingerprint(tx, session)?;
        let call =
            match claim_tag.map_or(Ok(Claimed::Nothing), |tag| tx.state.claimed(session, tag))? {
                Claimed::Ended => return Err(OperationError::ClaimEnded.into()),
                Claimed::Call(call)
                    if call.fingerprint.is_some() && call.fingerprint != fingerprint =>
                {
                    return Err(OperationError::ClaimOfAnotherCall.into());
                }
                Claimed::Call(call)
                    if request.waited_for.is_some()
                        && call.approval_seq.is_none()
                        && matches!(call.phase, Phase::Granted | Phase::Resumed) =>
                {
                    Some((call, Claimant::Waiter))
                }
                Claimed::Call(call) => Some((call, Claimant::Holder)),
                Claimed::Nothing => match fingerprint.filter(|_| request.call_ref.is_some()) {
                    Some(fingerprint) => tx
                        .state
                        .paused_call(session, fingerprint)?
                        .map(|call| (call, Claimant::Reference)),
                    None => None,
                },
            };
        Ok(Self {
            claim_tag,
            fingerprint,
            call,
        })
    }
}

/// The answer to a check, and the events that it is to add.
pub struct Course {
    /// The last approval that the check was put to, the effects on that approval, and the cause if
    /// it is outdated.
    pub met: Option<(Rc<ApprovalRow>, &'static [Effect], Option<ExpiryCause>)>,
    /// The approval that answers the check. With `None`, the repeated call or a new action answers.
    pub approval: Option<Rc<ApprovalRow>>,
    pub effects: &'static [Effect],
    pub reply: Reply,
}

pub fn with_covered<T>(check: &Check, work: impl FnOnce(&Covered) -> T) -> T {
    let input = &check
        .input_text
        .cloned()
        .unwrap_or_else(CanonicalJson::empty_object);
    let run_id = &*check.session.id;
    work(&Covered {
        subject: Subject::Tool,
        run_id,
        agent: check.agent,
        step_key: check.skill_ref,
        input,
    })
}

/// Returns the latest approval for an equal call. Symbolic links play no part in finding it, so
/// that a rejection stands wherever they lead.
pub fn equal_approval(tx: &Tx, check: &Check) -> Result<Option<Rc<ApprovalRow>>> {
    // Most sessions have no approval, and their calls are spared the hash of the arguments.
    if !check.session.has_approval {
        return Ok(None);
    }
    let secret = secret_of(tx, check.session)?;
    with_covered(check, |covered| {
        check
            .state
            .latest_approval_by(&covered.salted_digest(&secret))
    })
}

/// Returns an approval that has left the state, which can only hold a check back.
fn ended_approval(tx: &Tx, id: &str) -> Result<Option<Rc<ApprovalRow>>> {
    // A waiter passes a rejection by, to be stopped by the row that the state keeps of it. With no
    // such row the rejection is history's word alone.
    let approval = tx.find_approval(id)?;
    Ok(approval.filter(|it| matches!(it.phase, Phase::Ended(end) if end != End::Rejected)))
}

fn named_approval(tx: &Tx, check: &Check, id: &str) -> OperationResult<Rc<ApprovalRow>> {
    let approval = match check.state.approval(id)? {
        None => ended_approval(tx, id)?,
        live => live,
    };
    let approval = approval.filter(|approval| {
        *approval.run_id == *check.session.id
            && approval.agent == check.agent
            && approval.step_key == check.skill_ref
    });
    Ok(approval.ok_or(OperationError::ApprovalOfAnotherCall)?)
}

fn facts_of(judgement: &Judgement) -> Facts {
    Facts {
        is_stopped: judgement.is_stopped,
        ruling: judgement.ruling(),
        ..Facts::default()
    }
}

impl Gate {
    /// Decides the check. If it would ask people but its agent has too many pending requests, this
    /// sets the judgement's denial.
    pub(super) fn course(
        &self,
        tx: &Tx,
        check: &Check,
        request: &CheckRequest,
        judgement: &mut Judgement,
        repeat: &Repeat,
    ) -> OperationResult<Course> {
        match &repeat.call {
            // A paused call goes through the approvals as a new call does, and then stands in for
            // the new action.
            Some((call, Claimant::Reference)) => {
                if self.is_still_approved(tx, call, judgement)? {
                    judgement.quorums.clear();
                }
            }
            Some((call, claimant)) => {
                let (effects, reply) = step(call, Input::Claim(*claimant), &facts_of(judgement));
                return Ok(Course {
                    met: None,
                    approval: None,
                    effects,
                    reply,
                });
            }
            None => {}
        }
        let equal = equal_approval(tx, check)?;
        let waited_for = request
            .waited_for
            .as_ref()
            .map(|id| named_approval(tx, check, id))
            .transpose()?;
        let resumed = request
            .approval_id
            .as_ref()
            .map(|id| named_approval(tx, check, id))
            .transpose()?;
        if let Some(resumed) = resumed
            .as_ref()
            .filter(|resumed| resumed.phase == Phase::Approved)
            && equal.as_ref().is_none_or(|equal| equal.seq != resumed.seq)
        {
            return Err(OperationError::ApprovalOfAnotherCall.into());
        }

        let mut met = None;
        for (approval, claimant) in [
            (resumed, Claimant::Resumer),
            (waited_for, Claimant::Waiter),
            (equal, Claimant::Equal),
        ] {
            let Some(approval) = approval else { continue };
            let cause = self.outdated_for_call(tx, check, judgement, &approval)?;
            let facts = Facts {
                is_overdue: approval.is_overdue(tx.now),
                is_outdated: cause.is_some(),
                ..facts_of(judgement)
            };
            let (effects, reply) = step(&approval, Input::Claim(claimant), &facts);
            met = Some((approval.clone(), effects, cause));
            if reply != Reply::Pass {
                return Ok(Course {
                    met,
                    approval: Some(approval),
                    effects,
                    reply,
                });
            }
        }

        if judgement.ruling() == Ruling::Ask && has_backlog(tx, check.agent)? {
            judgement.denial = Some(denials::backlog(check));
        }
        let facts = facts_of(judgement);
        let (effects, reply) = match &repeat.call {
            Some((paused, claimant)) => step(paused, Input::Claim(*claimant), &facts),
            None => step(
                &Action::bare(Subject::Tool, Phase::New),
                Input::Claim(Claimant::Equal),
                &facts,
            ),
        };
        Ok(Course {
            met,
            approval: None,
            effects,
            reply,
        })
    }

    /// Returns whether the approval that the call has used gives all that the call needs now.
    fn is_still_approved(
        &self,
        tx: &Tx,
        call: &Call,
        judgement: &Judgement,
    ) -> OperationResult<bool> {
        let Some(seq) = call.approval_seq else {
            return Ok(false);
        };
        // A used approval keeps all its votes, so it is weighed as if it were still to be used.
        let unused = ApprovalRow {
            phase: Phase::Approved,
            ..tx.state.rows.copy(Place::at(seq))?
        };
        Ok(self.outdated_by(tx, &unused, &judgement.quorums)?.is_none())
    }

    fn outdated_for_call(
        &self,
        tx: &Tx,
        check: &Check,
        judgement: &Judgement,
        approval: &ApprovalRow,
    ) -> OperationResult<Option<ExpiryCause>> {
        let cause = self.outdated_by(tx, approval, &judgement.quorums)?;
        if cause.is_some() || !approval.phase.is_open() || judgement.ruling() != Ruling::Ask {
            return Ok(cause);
        }
        // The call's paths must still lead where the approvers are shown that they do.
        let shown = match approval.has_links {
            true => requested(approval, &*tx.event(approval.seq)?)?.links,
            false => None,
        };
        Ok((shown != check.links.recorded()).then_some(ExpiryCause::LinkChanged))
    }
}
