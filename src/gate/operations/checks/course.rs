//! Which action a check is about. It is put to each that could have a say, until one does: the call that it
//! repeats, the approval that it names, that of an equal call, and last a new action. Nothing here writes.

use std::rc::Rc;

use super::{CheckRequest, objections};
use crate::error::Result;
use crate::gate::action::{
    Action, Claimant, Effect, Facts, Input, Phase, Reply, Ruling, Subject, step,
};
use crate::gate::journal::Tx;
use crate::gate::operations::approvals::has_backlog;
use crate::gate::operations::judgement::Judgement;
use crate::gate::operations::limits::Check;
use crate::gate::operations::reads::requested;
use crate::gate::operations::{Gate, OperationError, Outcome};
use crate::gate::state::actions::Fingerprint;
use crate::gate::state::approvals::{ApprovalRow, Covered};
use crate::gate::state::calls::{Call, ClaimTag, Claimed};
use crate::gate::state::sessions::Session;
use crate::json::CanonicalJson;
use crate::makerchecker::wire::ExpiryCause;

/// How a check can be known again, and the granted call that it repeats, if it does.
#[derive(Default)]
pub struct Repeat {
    pub claim_tag: Option<ClaimTag>,
    pub fingerprint: Option<Fingerprint>,
    pub call: Option<(Rc<Call>, Claimant)>,
}

impl Repeat {
    pub fn of(tx: &Tx, session: &Session, request: &CheckRequest) -> Outcome<Self> {
        let claim_tag = request
            .claim
            .as_ref()
            .map(|claim| ClaimTag::of(&tx.caller.id, &session.id, claim));
        let fingerprint = request.fingerprint(tx, session)?;
        let call = match claim_tag.map_or(Ok(Claimed::Nothing), |tag| tx.state.claimed(tag))? {
            Claimed::Ended => return Err(OperationError::ClaimEnded.into()),
            Claimed::Call(call)
                if call.fingerprint.is_some() && call.fingerprint != fingerprint =>
            {
                return Err(OperationError::ClaimOfAnotherCall.into());
            }
            Claimed::Call(call) => Some((call, Claimant::Holder)),
            Claimed::Nothing => match fingerprint.filter(|_| request.call_ref.is_some()) {
                Some(fingerprint) => tx
                    .state
                    .paused_call(fingerprint)?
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

pub enum Target {
    New,
    Request(Rc<ApprovalRow>),
    Call(Rc<Call>),
}

impl Target {
    pub fn approval(&self) -> Option<&ApprovalRow> {
        match self {
            Self::Request(approval) => Some(approval),
            Self::New | Self::Call(_) => None,
        }
    }
}

pub struct Move {
    pub target: Target,
    pub effects: &'static [Effect],
    pub reply: Reply,
}

pub struct Course {
    /// The approval that the check passes over, what that does to it, and why.
    pub passed: Option<(Rc<ApprovalRow>, &'static [Effect], Option<ExpiryCause>)>,
    /// The step that answers the check.
    pub last: Move,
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

/// Links play no part in finding it, so that a rejection stands wherever they lead.
pub fn equal_approval(check: &Check) -> Result<Option<Rc<ApprovalRow>>> {
    // Most sessions have no approval, and their calls are spared the hash of the arguments.
    if !check.session.has_approval {
        return Ok(None);
    }
    with_covered(check, |covered| check.state.latest_approval(covered))
}

fn named_approval(check: &Check, id: &str) -> Outcome<Rc<ApprovalRow>> {
    let approval = check.state.approval(id)?.filter(|approval| {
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
    /// A new action that cannot ask, because of its agent's backlog, gets that as the judgement's objection.
    pub(super) fn course(
        &self,
        tx: &Tx,
        check: &Check,
        request: &CheckRequest,
        judgement: &mut Judgement,
        repeat: &Repeat,
    ) -> Outcome<Course> {
        if let Some((call, claimant)) = &repeat.call {
            let (effects, reply) = step(call, Input::Claim(*claimant), &facts_of(judgement));
            return Ok(Course {
                passed: None,
                last: Move {
                    target: Target::Call(call.clone()),
                    effects,
                    reply,
                },
            });
        }
        let equal = equal_approval(check)?;
        let waited_for = request
            .waited_for
            .as_ref()
            .map(|id| named_approval(check, id))
            .transpose()?;
        let resumed = request
            .approval_id
            .as_ref()
            .map(|id| named_approval(check, id))
            .transpose()?;
        if let Some(resumed) = resumed
            .as_ref()
            .filter(|resumed| resumed.phase == Phase::Approved)
            && equal.as_ref().is_none_or(|equal| equal.seq != resumed.seq)
        {
            return Err(OperationError::ApprovalOfAnotherCall.into());
        }

        let mut passed = None;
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
            if reply != Reply::Pass {
                return Ok(Course {
                    passed,
                    last: Move {
                        target: Target::Request(approval),
                        effects,
                        reply,
                    },
                });
            }
            passed = Some((approval, effects, cause));
        }

        if judgement.ruling() == Ruling::Ask && has_backlog(tx, check.agent)? {
            judgement.objection = Some(objections::backlog(check));
        }
        let new = Action::bare(Subject::Tool, Phase::New);
        let (effects, reply) = step(&new, Input::Claim(Claimant::Equal), &facts_of(judgement));
        Ok(Course {
            passed,
            last: Move {
                target: Target::New,
                effects,
                reply,
            },
        })
    }

    fn outdated_for_call(
        &self,
        tx: &Tx,
        check: &Check,
        judgement: &Judgement,
        approval: &ApprovalRow,
    ) -> Outcome<Option<ExpiryCause>> {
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
