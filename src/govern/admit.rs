//! Everything before the tool runs: the input's limits, the check, and waiting for approval.

use std::rc::Rc;

use super::approval::{Announcements, ApprovalWait, until_decided};
use super::input::{input_too_large, require_fit, require_storable};
use super::links::links_in;
use super::meta::refusal_of_meta;
use super::record::{Outcome, Record};
use super::{Check, Decision, Outbox, Proxy, Refusal};
use crate::error::{Denial, Error, ErrorKind, Result};
use crate::host::{Abort, Deadline};
use crate::json::{Document, Json, Path, Value, name_of};
use crate::limits::PAYLOAD_DEPTH;

/// A call that asks to run.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub session_id: &'a str,
    pub agent_name: &'a str,
    pub skill_ref: &'a str,
    /// The JSON text of the very copy that the tool will get.
    pub input: Option<&'a str>,
    /// The JSON text of an object that the tool will get beside its input, such as MCP's `_meta`.
    pub meta: Option<&'a str>,
    /// Whether the tool runs on this machine, so that the input's paths follow its symbolic links.
    pub is_local: bool,
    /// The approval that a resumed call must use.
    pub approval_id: Option<&'a str>,
    /// Whether another program wrote `input`, and the tool will get that very text.
    pub is_verbatim: bool,
    pub refusal: Option<Refusal>,
    pub call_ref: Option<&'a str>,
}

/// The right to run a tool once, and the duty to say how it went.
pub struct Ticket {
    proxy: Rc<dyn Proxy>,
    outbox: Rc<Outbox>,
    session_id: String,
    pub check_id: String,
}

impl Ticket {
    /// For a call whose check another process made.
    pub fn taken_over(
        proxy: Rc<dyn Proxy>,
        governor: &Governor,
        session_id: String,
        check_id: String,
    ) -> Self {
        Self { proxy, outbox: governor.outbox.clone(), session_id, check_id }
    }

    /// For a caller that leaves the record to another process.
    pub fn into_check_id(self) -> String {
        self.check_id
    }

    /// Cannot fail: the tool has run, so a record that cannot be delivered yet waits in the outbox.
    /// `answers` is a list of what the tool was told while it ran.
    pub async fn settle(self, outcome: Outcome, answers: Option<Json>) {
        self.outbox.submit(self.proxy, Record::new(self.session_id, self.check_id, outcome, answers)).await;
    }
}

/// What all the governed calls of one client share.
pub struct Governor {
    pub outbox: Rc<Outbox>,
    announcements: Rc<Announcements>,
}

impl Governor {
    pub fn new(outbox: Rc<Outbox>) -> Self {
        Self { outbox, announcements: Rc::default() }
    }

    /// Gives a ticket only after a well-formed allow. A call that is aborted is not checked.
    pub async fn admit(
        &self,
        proxy: Rc<dyn Proxy>,
        subject: Subject<'_>,
        abort: Option<Rc<dyn Abort>>,
        approval: Option<ApprovalWait<'_>>,
    ) -> Result<Ticket> {
        let Subject { session_id, agent_name, skill_ref, approval_id, is_verbatim, call_ref, .. } = subject;
        let parsed =
            [subject.input, subject.meta].map(|text| text.map(|text| Document::parse(text, PAYLOAD_DEPTH)));
        let [input, meta] = parsed.each_ref().map(|parsed| match parsed {
            Some(Ok(document)) => document.root(),
            _ => Value::MISSING,
        });
        let refusal = subject
            .refusal
            .or_else(|| is_verbatim.then(|| Refusal::of_arguments(input))?)
            .or_else(|| subject.meta.and_then(|_| refusal_of_meta(meta)));
        let mut check = Check {
            session_id,
            agent_name,
            skill_ref,
            input,
            links: None,
            // A payment in it is a credential, which must not reach the chain with its refusal.
            meta: if refusal.is_some() { Value::MISSING } else { meta },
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
            let (code, mut reason) = (name_of(&refusal), refusal.reason(skill_ref));
            // A server or an older gate does not know refusals, so no answer can allow the call.
            if !matches!(proxy.check(check).await, Ok(Decision::Denied(denial)) if denial.code == code) {
                reason.push_str(" (this denial could not be put on the audit trail)");
            }
            return Err(ErrorKind::Denied(Denial { code, reason, approval_id: None, rule_id: None }).into());
        }
        storable?;

        let host = &*self.outbox.host;
        // A call that does not wait has no deadline, so `on_request` runs to its end and its failure is seen.
        let wait_ms = approval.as_ref().map(|wait| wait.wait_ms).filter(|&ms| ms > 0);
        let deadline = Deadline::new(host, wait_ms, abort);
        let mut waited_for = None::<String>;
        loop {
            self.outbox.require_room()?;
            deadline.check_abort()?;
            // A link may be made or changed during a wait, so each check looks anew.
            let links = subject.is_local.then(|| links_in(input, host)).filter(|links| !links.is_empty());
            let check = Check { links: links.as_ref(), ..check };
            if links.is_some() {
                require_fit(check)?;
            }
            let decision = match proxy.check(Check { waited_for: waited_for.as_deref(), ..check }).await {
                Err(error) if waited_for.is_some() && does_not_know_waited_for(&error) => {
                    proxy.check(check).await
                }
                decision => decision,
            };
            let denial = match decision? {
                Decision::Allowed { check_id } => {
                    let outbox = self.outbox.clone();
                    return Ok(Ticket { proxy, outbox, session_id: session_id.into(), check_id });
                }
                Decision::Denied(denial) => denial,
            };
            // Another call may use the approval first. This one is then given a new one to wait for.
            let is_new = denial.code == "approval_required" && denial.approval_id != waited_for;
            let (Some(wait), Some(id), true) = (&approval, &denial.approval_id, is_new) else {
                return Err(ErrorKind::Denied(denial).into());
            };
            waited_for = Some(id.clone());
            let decided = async {
                if let Some(on_request) = wait.on_request {
                    self.announcements.announce(host, id, &denial.reason, on_request).await?;
                }
                if deadline.remaining_ms(host) > Some(0) {
                    until_decided(&*proxy, &self.outbox, id).await
                } else {
                    Ok(false)
                }
            };
            match deadline.limit(host, Box::pin(decided)).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => return Err(error),
                Ok(Ok(false)) | Err(_) => {
                    return deadline.check_abort().and(Err(ErrorKind::Denied(denial).into()));
                }
            }
        }
    }
}

/// A gate of the first release refuses that member by name. A user's own client may pass on only the status.
fn does_not_know_waited_for(error: &Error) -> bool {
    error.status() == Some(400) && !matches!(&*error.0, ErrorKind::Api(it) if !it.body.contains("waitedFor"))
}
