//! Checking a call.

mod course;
mod denials;
mod denied_call;
mod record;
mod release;
mod request;

use std::cell::OnceCell;
use std::rc::Rc;

use self::course::{Repeat, equal_approval, with_covered};
pub use self::record::RecordRequest;
pub use self::request::{CheckRequest, is_claim};
use super::approvals::{Ending, end_approval, new_request};
use super::judgement::{Judgement, RuleInput};
use super::limits::Check;
use super::sessions::{Parties, secret_of, session_context, session_still_open};
use super::{Gate, OperationError, OperationResult};
use crate::error::{Denial, Result};
use crate::gate::action::{Effect, Phase, Reply, Ruling};
use crate::gate::events::{ApprovalRequested, CheckAllowed, CheckDenied, DenialCode, Event, Via};
use crate::gate::journal::Tx;
use crate::gate::state::calls::ClaimTag;
use crate::gate::users::Caller;
use crate::govern::CheckAnswer;
use crate::host::LocalFuture;
use crate::json::{CanonicalJson, Document, Json, name_of};
use crate::limits::REQUEST_DEPTH;

/// What the rules are to read in place of the session's own values.
#[derive(Default)]
pub struct Supposed {
    pub context: Option<CanonicalJson>,
    pub parties: Parties,
}

impl Gate {
    /// Decides a check and commits its events. On a gate in memory the future is ready at once.
    pub(in crate::gate) fn check(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        request: CheckRequest,
    ) -> LocalFuture<'static, OperationResult<CheckAnswer>> {
        let decided = self.write(caller, move |gate, tx| {
            gate.decide_check(tx, &session_id, &request)
        });
        Box::pin(async { decided.await? })
    }

    /// An outer error undoes the turn. An inner error refuses the check too, but its events are
    /// kept.
    fn decide_check(
        &self,
        tx: &mut Tx,
        session_id: &str,
        request: &CheckRequest,
    ) -> OperationResult<OperationResult<CheckAnswer>> {
        request.validate()?;
        if !tx.caller.may_act_as(&request.agent_name) {
            return Err(OperationError::NotCallersAgent {
                agent: request.agent_name.clone(),
            }
            .into());
        }
        let mut session = session_still_open(tx, session_id)?;
        let repeat = Repeat::of(tx, &session, request)?;
        let call = repeat.call.as_ref().map(|(call, _)| call);
        let state = tx.state;
        let without_call = call.map(|call| state.suppose_refunded(call)).transpose()?;
        if without_call.is_some() {
            // The refund has taken the call out of the session's row too.
            session = session_still_open(tx, session_id)?;
        }
        let check = request.in_session(tx, &session);
        let mut judgement = self.judge(tx, &check, request, &Supposed::default())?;
        drop(without_call);

        let course = self.course(tx, &check, request, &mut judgement, &repeat)?;
        if !course.effects.is_empty() {
            tx.require_room()?;
        }
        if let Some((approval, effects, cause)) = course.met {
            let ending = Ending {
                cause,
                reason: None,
            };
            end_approval(tx, &approval, effects, &ending)?;
        }
        let approval = course.approval.as_deref();
        Ok(Ok(match course.reply {
            Reply::Run => {
                let check_id = match call {
                    Some(call) if course.effects.is_empty() => String::from(&*call.id),
                    _ => {
                        let voters = approval.map(|approval| self.standing_voters(tx, approval));
                        let voters = voters.transpose()?.unwrap_or_default();
                        let used = approval.map(|approval| (&*approval.id, &*voters));
                        add_allow(tx, session_id, request, judgement, &repeat, used)?
                    }
                };
                allow(tx, request, check_id)
            }
            Reply::Deny(hold) => {
                let denial = if course.effects.contains(&Effect::Asked) {
                    denials::pending(&check, &ask(tx, &check, &judgement)?, &judgement)
                } else {
                    self.denial(tx, &check, request, &judgement, hold, approval)?
                };
                add_denial(tx, &check, request, &judgement, denial)?
            }
            _ if approval.is_some() => return Ok(Err(OperationError::ApprovalOutdated.into())),
            _ => return Err(OperationError::ClaimEnded.into()),
        }))
    }

    /// Returns what a check would be denied with, or `None` if it would be allowed. Nothing is written.
    pub(super) fn foresee(
        &self,
        tx: &Tx,
        check: &Check,
        request: &CheckRequest,
        judgement: &mut Judgement,
    ) -> OperationResult<Option<Denial<DenialCode>>> {
        let course = self.course(tx, check, request, judgement, &Repeat::default())?;
        let Reply::Deny(hold) = course.reply else {
            return Ok(None);
        };
        self.denial(
            tx,
            check,
            request,
            judgement,
            hold,
            course.approval.as_deref(),
        )
        .map(Some)
    }

    /// Judges the call by the stops and then by the policy.
    pub(super) fn judge<'a>(
        &self,
        tx: &Tx,
        check: &Check<'a>,
        request: &CheckRequest,
        supposed: &Supposed,
    ) -> OperationResult<Judgement<'a>> {
        let stop = match request.refusal {
            Some(refusal) => {
                Some(DenialCode::from(refusal).because(refusal.reason(check.skill_ref)))
            }
            None => check
                .state
                .freeze()?
                .map(|freeze| DenialCode::GateFrozen.because(freeze.denial_reason().into())),
        };
        if stop.is_some() {
            return Ok(Judgement {
                denial: stop,
                is_stopped: true,
                ..Judgement::default()
            });
        }
        let as_sent = OnceCell::new();
        let args = || match (&request.inexact_input, &request.input) {
            (None, Some(_)) => Some(check.input()),
            (sent, _) => {
                let parse = || {
                    Document::parse(sent.as_ref().map_or("{}", Json::as_str), REQUEST_DEPTH).ok()
                };
                as_sent.get_or_init(parse).as_ref().map(Document::root)
            }
        };
        let context = || match &supposed.context {
            Some(given) => Ok(Some(given.clone())),
            // Only `explain` can come upon an erased session.
            None if check.session.is_erased && check.session.has_context => Ok(None),
            None => Ok(Some(
                session_context(tx, check.session)?.unwrap_or_else(CanonicalJson::empty_object),
            )),
        };
        let mut judgement = check.judge(&RuleInput {
            args: &args,
            context: &context,
            parties: &|| Ok(supposed.parties.clone().or(Parties::of(tx, check.session)?)),
            totals_key: &|| tx.totals_key(),
            is_session_known: true,
        })?;
        if let Some(path) = &request.inexact_number
            && judgement.ruling() == Ruling::Ask
        {
            judgement.denial = Some(denials::inexact(check, path));
        }
        Ok(judgement)
    }
}

/// Opens one request for everything that the call needs from people, and returns its id.
fn ask(tx: &mut Tx, check: &Check, judgement: &Judgement) -> Result<String> {
    let request = with_covered(check, |covered| {
        new_request(
            tx,
            covered,
            &judgement.quorums,
            judgement.asking_rules(),
            None,
        )
    })?;
    let id = request.approval_id.clone();
    let links = check.links.recorded();
    let secret = secret_of(tx, check.session)?;
    let covered_digest = Some(with_covered(check, |covered| {
        covered.salted_digest(&secret)
    }));
    tx.add_with_id(
        &id,
        &id,
        Event::ApprovalRequested(ApprovalRequested {
            links,
            covered_digest,
            ..request
        }),
    )?;
    Ok(id)
}

fn allow(tx: &Tx, request: &CheckRequest, check_id: String) -> CheckAnswer {
    let keep = tx.keep_of(&request.skill_ref);
    CheckAnswer::Allowed {
        check_id,
        keep: keep.has_hash().then_some(keep),
    }
}

/// Adds the event that grants the call, and returns the check's id. A resumed call keeps the id
/// that it had. `approval` is the id of the one that is used, with the voters who count.
fn add_allow(
    tx: &mut Tx,
    session_id: &str,
    request: &CheckRequest,
    judgement: Judgement,
    repeat: &Repeat,
    approval: Option<(&str, &[&str])>,
) -> Result<String> {
    let (approval_id, voters) = approval.unzip();
    let check_id = match &repeat.call {
        Some((paused, _)) => String::from(&*paused.id),
        None => tx.next_id()?,
    };
    let allowed = CheckAllowed {
        agent_name: request.agent_name.clone(),
        approval_id: approval_id.map(String::from),
        approvers: voters
            .into_iter()
            .flatten()
            .map(|email| email.to_string())
            .collect(),
        call_ref: request.call_ref.clone(),
        check_id: check_id.clone(),
        claim_tag: repeat.claim_tag.map(ClaimTag::to_hex),
        fingerprint: repeat.fingerprint.map(|fingerprint| fingerprint.to_hex()),
        input: request.input.clone(),
        input_as_sent: request.inexact_input.clone().map(Json::into_string),
        links: request.links.recorded(),
        meta: request.meta.clone(),
        observed: judgement.observed(),
        charges: judgement.charges,
        per_labels: judgement.per_labels,
        policy_hash: Some(tx.state.registry.policy_hash().into()),
        private_sha256: None,
        session_id: session_id.into(),
        skill_ref: request.skill_ref.clone(),
        subject_tag: tx.carried_subject_tag(session_id)?,
    };
    if repeat.call.is_some() {
        tx.add(session_id, Event::CheckResumed(allowed))?;
    } else {
        tx.add_with_id(&check_id, session_id, Event::CheckAllowed(allowed))?;
    }
    Ok(check_id)
}

fn add_denial(
    tx: &mut Tx,
    check: &Check,
    request: &CheckRequest,
    judgement: &Judgement,
    Denial {
        code,
        reason,
        approval_id,
        rule_id,
    }: Denial<DenialCode>,
) -> Result<CheckAnswer> {
    let unused = equal_approval(tx, check)?.filter(|approval| approval.phase == Phase::Approved);
    let denied = CheckDenied {
        agent_name: request.agent_name.clone(),
        approval_id: approval_id.clone(),
        code,
        input: request.input.clone(),
        input_bytes: None,
        links: request.links.recorded(),
        meta: request.meta.clone(),
        observed: judgement.observed(),
        policy_hash: Some(tx.state.registry.policy_hash().into()),
        reason: Some(reason.clone()),
        rule_id: rule_id.clone(),
        session_id: String::from(&*check.session.id),
        skill_ref: request.skill_ref.clone(),
        subject_tag: tx.carried_subject_tag(&check.session.id)?,
        unused_approval_id: unused.map(|approval| approval.id.clone()),
        via: Via::Proxy,
    };
    tx.add(
        &check.session.id,
        denied_call::bounded(denied, &tx.state.registry).into_event(),
    )?;
    Ok(CheckAnswer::Denied(Denial {
        code: name_of(&code),
        reason,
        approval_id,
        rule_id,
    }))
}
