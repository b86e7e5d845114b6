//! Checking a call.

mod denied_call;
mod record;
mod release;

use std::cell::OnceCell;
use std::rc::Rc;

use serde::Deserialize;

pub use self::record::RecordRequest;
use super::approvals::{ApprovalVerdict, ask_about_call, spend_approval, unused_approval};
use super::judgement::{Judgement, RuleInput};
use super::limits::{Check, Objection, has_exact_version};
use super::registry::require_filled;
use super::resume::{objection_after_waiting, objection_to_resuming};
use super::sessions::{open_session, require_short};
use super::{Gate, OperationError, Outcome};
use crate::crypto::sha256_hex;
use crate::error::Denial;
use crate::gate::events::{CheckAllowed, CheckDenied, DenialCode, Event, Via};
use crate::gate::journal::Tx;
use crate::gate::state::sessions::Session;
use crate::gate::users::Caller;
use crate::govern::{Decision, Refusal};
use crate::host::{LocalFuture, Millis};
use crate::json::{CanonicalJson, Document, Hazard, Invalid, Json, Path, Value, name_of, to_json};
use crate::limits::REQUEST_DEPTH;
use crate::object;
use crate::policy::limits::{SKILL_REF_FORM, parse_skill_ref, split_skill_ref};
use crate::policy::paths::Links;

/// For how long an idempotency key is answered with the same allow.
const CHECK_KEY_MS: Millis = 5 * 60_000;
const FROZEN: &str = "an administrator has frozen the gate; no call runs until it is unfrozen";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CheckRequest {
    pub agent_name: String,
    pub skill_ref: String,
    pub input: Option<CanonicalJson>,
    /// The symbolic links that paths in the input pass through, as whatever runs beside the tool found them.
    #[serde(default)]
    pub links: Links,
    /// What reaches the tool beside its arguments. It is recorded, and nothing is decided by it.
    pub meta: Option<CanonicalJson>,
    /// The approval that the check must use: see `resume`.
    pub approval_id: Option<String>,
    /// The request that the call has waited for: see `resume`.
    pub waited_for: Option<String>,
    /// Set by a caller that will not run the call, and wants its denial on the chain.
    pub refusal: Option<Refusal>,
    /// The caller's own name for the call, by which an allow can be found again.
    pub call_ref: Option<String>,
    /// Where the input, as it was sent, had a number whose digits `input` has lost.
    #[serde(skip)]
    pub inexact_number: Option<Path>,
    /// That input with all its digits, so that no rule reads a neighbouring number.
    #[serde(skip)]
    pub inexact_input: Option<Json>,
    /// Lets a caller that did not hear an allow ask for the same one again.
    #[serde(skip)]
    pub claim: Option<String>,
}

impl CheckRequest {
    /// `input` is canonical, which rounds a number that has more digits than a double.
    pub fn with_input_as_sent(self, sent: Value) -> Self {
        let inexact_number = sent.first_hazard(&[Hazard::InexactNumber]).map(|(_, path)| path);
        Self { inexact_input: inexact_number.as_ref().map(|_| to_json(&sent)), inexact_number, ..self }
    }

    pub(super) fn in_session<'a>(&'a self, tx: &Tx<'a>, session: &'a Session) -> Check<'a> {
        Check {
            state: tx.state,
            session,
            agent: &self.agent_name,
            skill_ref: &self.skill_ref,
            input_text: self.input.as_ref(),
            links: &self.links,
            parsed_input: OnceCell::new(),
            now: tx.now,
        }
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        require_filled("agentName", &self.agent_name)?;
        self.call_ref.iter().try_for_each(|text| require_short("callRef", text))?;
        if self.refusal != Some(Refusal::UnmappedTool) && parse_skill_ref(&self.skill_ref).is_none() {
            Invalid::unless(split_skill_ref(&self.skill_ref).is_some(), "skillRef", SKILL_REF_FORM)?;
            let problem = "must have a version of at most 2147483647";
            Invalid::unless(!has_exact_version(&self.skill_ref), "skillRef", problem)?;
        }
        for (field, object) in [("input", &self.input), ("meta", &self.meta)] {
            Invalid::unless(
                object.as_ref().is_none_or(CanonicalJson::is_object),
                field,
                "must be an object",
            )?;
        }
        Ok(())
    }

    /// The key counts only for this caller and this very check.
    fn key_hash(&self, caller: &Caller, session_id: &str) -> Option<String> {
        let bound = object! {
            "key": self.claim.as_ref().filter(|_| self.refusal.is_none())?,
            "user": caller.id, "session": session_id, "agent": self.agent_name,
            "skill": self.skill_ref, "input": self.input, "isInexact": self.inexact_number.is_some(),
            "approval": self.approval_id,
        };
        // A link that has changed since the allow makes it another check.
        let links = self.links.recorded();
        Some(sha256_hex(&[bound.as_str(), links.as_ref().map_or("", CanonicalJson::as_str)].concat()))
    }
}

impl Gate {
    /// On a gate in memory the future is ready at once.
    pub(in crate::gate) fn check(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        request: CheckRequest,
    ) -> LocalFuture<'static, Outcome<Decision>> {
        self.write(caller, move |gate, tx| gate.decide_check(tx, &session_id, &request))
    }

    fn decide_check(&self, tx: &mut Tx, session_id: &str, request: &CheckRequest) -> Outcome<Decision> {
        request.validate()?;
        if !tx.caller.may_act_as(&request.agent_name) {
            return Err(OperationError::NotCallersAgent { agent: request.agent_name.clone() }.into());
        }
        let session = open_session(tx, session_id)?;
        let check_key_sha256 = request.key_hash(tx.caller, session_id);
        // The repeat of an allow would start a call too, so a frozen gate denies it.
        if let Some(call) = check_key_sha256.as_ref().map_or(Ok(None), |key| tx.state.call_with_key(key))?
            && tx.state.freeze()?.is_none()
        {
            let is_live = call.records == 0 && (0..CHECK_KEY_MS).contains(&(tx.now - call.at));
            let allowed = Decision::Allowed { check_id: call.id.as_ref().into() };
            return if is_live { Ok(allowed) } else { Err(OperationError::CheckKeySpent.into()) };
        }
        tx.require_room()?;
        let check = request.in_session(tx, &session);
        let mut judgement = self.judge(&check, request, None)?;
        if let (Some(id), None) = (&request.waited_for, &judgement.objection) {
            judgement.objection = objection_after_waiting(&check, id, !judgement.quorums.is_empty())?;
        }
        let verdict = match self.settled_verdict(tx, &check, &judgement, request.inexact_number.as_ref())? {
            Some(verdict) => verdict,
            None if request.approval_id.is_some() => return Err(OperationError::ApprovalOutdated.into()),
            None => ask_about_call(tx, &check, &judgement)?,
        };
        let (agent_name, skill_ref) = (request.agent_name.clone(), request.skill_ref.clone());
        match verdict {
            ApprovalVerdict::Cleared(approval) => {
                let approval_id = spend_approval(tx, approval)?;
                let check_id = tx.next_id()?;
                let allowed = CheckAllowed {
                    agent_name,
                    approval_id,
                    call_ref: request.call_ref.clone(),
                    charges: std::mem::take(&mut judgement.charges),
                    check_id: check_id.clone(),
                    check_key_sha256,
                    input: request.input.clone(),
                    input_as_sent: request.inexact_input.clone().map(Json::into_string),
                    links: request.links.recorded(),
                    meta: request.meta.clone(),
                    observed: judgement.observed(),
                    per_labels: std::mem::take(&mut judgement.per_labels),
                    session_id: session_id.into(),
                    skill_ref,
                };
                tx.add_with_id(&check_id, session_id, Event::CheckAllowed(allowed))?;
                Ok(Decision::Allowed { check_id })
            }
            ApprovalVerdict::Held(Objection { code, reason, approval_id, rule_id }) => {
                let denied = CheckDenied {
                    agent_name,
                    approval_id: approval_id.clone(),
                    code,
                    input: request.input.clone(),
                    input_bytes: None,
                    links: request.links.recorded(),
                    meta: request.meta.clone(),
                    observed: judgement.observed(),
                    reason: Some(reason.clone()),
                    rule_id: rule_id.clone(),
                    session_id: session_id.into(),
                    skill_ref,
                    unused_approval_id: unused_approval(&check)?,
                    via: Via::Proxy,
                };
                tx.add(session_id, denied_call::bounded(denied, &tx.state.registry).into_event())?;
                Ok(Decision::Denied(Denial { code: name_of(&code), reason, approval_id, rule_id }))
            }
        }
    }

    /// With a `context`, the rules read that one and not the session's.
    pub(super) fn judge<'a>(
        &self,
        check: &Check<'a>,
        request: &CheckRequest,
        context: Option<&CanonicalJson>,
    ) -> Outcome<Judgement<'a>> {
        let objection = match (request.refusal, &request.approval_id) {
            (Some(refusal), _) => Some(DenialCode::from(refusal).because(refusal.reason(check.skill_ref))),
            _ if check.state.freeze()?.is_some() => Some(DenialCode::GateFrozen.because(FROZEN.into())),
            (_, Some(id)) => objection_to_resuming(check, id)?,
            _ => None,
        };
        if objection.is_some() {
            return Ok(Judgement { objection, ..Judgement::default() });
        }
        let as_sent = OnceCell::new();
        let args = || match (&request.inexact_input, &request.input) {
            (None, Some(_)) => Some(check.input()),
            (sent, _) => {
                let parse = || Document::parse(sent.as_ref().map_or("{}", Json::as_str), REQUEST_DEPTH).ok();
                as_sent.get_or_init(parse).as_ref().map(Document::root)
            }
        };
        let context = || match context {
            Some(given) => Ok(Some(given.clone())),
            // Only `explain` can come upon an erased session.
            None if check.session.is_erased && check.session.has_context => Ok(None),
            None => {
                Ok(Some(self.session_context(check.session)?.unwrap_or_else(CanonicalJson::empty_object)))
            }
        };
        check.judge(&RuleInput { args: &args, context: &context, is_session_known: true })
    }
}
