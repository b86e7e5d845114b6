//! Everything before the tool runs: the input's limits, and then the pursuit of a grant.

use std::rc::Rc;

use super::announcements::Announcements;
use super::input::{input_too_large, require_storable};
use super::meta::refusal_of_meta;
use super::pursuit::pursue;
use super::tool_pursuer::ToolPursuer;
use super::{CallerRefusal, CheckAnswer, OnRequest, Outbox, OutgoingCheck, Proxy, Ticket};
use crate::error::{Denial, Error, ErrorKind, Result};
use crate::host::{Abort, Deadline};
use crate::json::{Document, Path, Value, name_of};
use crate::limits::PAYLOAD_DEPTH;
use crate::makerchecker::Claim;

/// A call that asks to run.
#[derive(Clone, Copy)]
pub struct ProposedCall<'a> {
    pub session_id: &'a str,
    pub agent_name: &'a str,
    pub skill_ref: &'a str,
    /// The input as JSON text, made from the same copy that the tool will get.
    pub input: Option<&'a str>,
    /// The JSON text of an object that the tool will get beside its input, such as MCP's `_meta`.
    pub meta: Option<&'a str>,
    /// Whether the tool runs on this machine, so that the input's paths follow its symbolic links.
    pub is_local: bool,
    /// The approval that a resumed call must use.
    pub approval_id: Option<&'a str>,
    /// Whether another program wrote `input`, and the tool will get that very text.
    pub is_verbatim: bool,
    pub refusal: Option<CallerRefusal>,
    pub call_ref: Option<&'a str>,
}

#[derive(Default)]
pub struct ApprovalWait<'a> {
    pub wait_ms: u32,
    pub on_request: Option<OnRequest<'a>>,
}

/// What all the governed calls of one client share.
pub struct Governor {
    pub outbox: Rc<Outbox>,
    announcements: Rc<Announcements>,
}

impl Governor {
    pub fn new(outbox: Rc<Outbox>) -> Self {
        Self {
            outbox,
            announcements: Rc::default(),
        }
    }

    /// Checks the call, and returns a ticket only after a well-formed allow. A call that is already
    /// aborted is not checked.
    pub async fn admit(
        &self,
        proxy: Rc<dyn Proxy>,
        proposed: ProposedCall<'_>,
        abort: Option<Rc<dyn Abort>>,
        approval: Option<ApprovalWait<'_>>,
    ) -> Result<Ticket> {
        let ProposedCall {
            session_id,
            agent_name,
            skill_ref,
            approval_id,
            is_verbatim,
            call_ref,
            ..
        } = proposed;
        let parsed = [proposed.input, proposed.meta]
            .map(|text| text.map(|text| Document::parse(text, PAYLOAD_DEPTH)));
        let [input, meta] = parsed.each_ref().map(|parsed| match parsed {
            Some(Ok(document)) => document.root(),
            _ => Value::MISSING,
        });
        let refusal = proposed
            .refusal
            .or_else(|| is_verbatim.then(|| CallerRefusal::of_arguments(input))?)
            .or_else(|| proposed.meta.and_then(|_| refusal_of_meta(meta)));
        let host = &*self.outbox.host;
        let claim = Claim::new(host)?;
        let mut check = OutgoingCheck {
            claim: &claim,
            session_id,
            agent_name,
            skill_ref,
            input,
            links: None,
            // A refused call's `_meta` may hold a payment credential, which must not reach the
            // chain.
            meta: if refusal.is_some() {
                Value::MISSING
            } else {
                meta
            },
            approval_id,
            waited_for: None,
            is_verbatim,
            refusal,
            call_ref,
        };
        let storable = if parsed.iter().flatten().all(Result::is_ok) {
            require_storable(check)
        } else {
            Err(input_too_large(Path::root()))
        };
        if let Some(refusal) = refusal {
            // A refusal goes on the chain even if its arguments cannot.
            if storable.is_err() {
                check.input = Value::MISSING;
            }
            return Err(refuse(&*proxy, check, refusal).await);
        }
        storable?;

        let ApprovalWait {
            wait_ms,
            on_request,
        } = approval.unwrap_or_default();
        let mut pursuer = ToolPursuer {
            outbox: &self.outbox,
            proxy: &proxy,
            check,
            is_local: proposed.is_local,
            until_aborted: Deadline {
                at: None,
                abort: abort.clone(),
            },
            announcements: &self.announcements,
            on_request,
            waited_for: None,
        };
        let granted = pursue(&mut pursuer, host, wait_ms, abort).await;
        let can_release = pursuer.can_release();
        let check_id = match granted {
            Ok(check_id) => check_id,
            Err(error) => {
                self.outbox.abandon(&proxy, session_id, claim);
                return Err(error);
            }
        };
        self.outbox.sort_out_releases();
        Ok(Ticket {
            proxy,
            outbox: self.outbox.clone(),
            session_id: session_id.into(),
            check_id,
            claim: can_release.then(|| claim.into_id()),
            call_ref: call_ref.map(String::from),
        })
    }
}

/// Sends the refusal as a check, so that the denial goes on the chain, and returns the denial. A
/// MakerChecker server does not know refusals, so the call is denied whatever the answer is.
async fn refuse(proxy: &dyn Proxy, check: OutgoingCheck<'_>, refusal: CallerRefusal) -> Error {
    let code = name_of(&refusal);
    let mut reason = refusal.reason(check.skill_ref);
    if !matches!(proxy.check(check).await, Ok(CheckAnswer::Denied(denial)) if denial.code == code) {
        reason.push_str(" (this denial could not be put on the audit trail)");
    }
    ErrorKind::Denied(Denial {
        code,
        reason,
        approval_id: None,
        rule_id: None,
    })
    .into()
}
