//! Everything before the tool runs: the input's limits, the check, and waiting for approval.

use std::rc::Rc;

use super::approval::{Announcements, ApprovalWait, until_decided};
use super::input::{input_too_large, require_storable};
use super::record::{Outcome, Record};
use super::{Check, Decision, Outbox, Proxy};
use crate::error::{Error, Result};
use crate::host::{Abort, Deadline};
use crate::json::{Document, Path, Value};
use crate::limits::PAYLOAD_DEPTH;

/// A call that asks to run.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub session_id: &'a str,
    pub agent_name: &'a str,
    pub skill_ref: &'a str,
    /// The JSON text of the very copy that the tool will get.
    pub input: Option<&'a str>,
    /// The approval that a resumed call must use.
    pub approval_id: Option<&'a str>,
}

/// The right to run a tool once, and the duty to say how it went.
pub struct Ticket {
    proxy: Rc<dyn Proxy>,
    outbox: Rc<Outbox>,
    session_id: String,
    check_id: String,
}

impl Ticket {
    /// Cannot fail: the tool has run, so a record that cannot be delivered yet waits in the outbox.
    pub async fn settle(self, outcome: Outcome) {
        self.outbox.submit(self.proxy, Record::new(self.session_id, self.check_id, outcome)).await;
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
        let Subject { session_id, agent_name, skill_ref, input, approval_id } = subject;
        let input = input.map(|text| Document::parse(text, PAYLOAD_DEPTH)).transpose();
        let input = input.map_err(|_| input_too_large(Path::root()))?;
        let input = input.as_ref().map_or(Value::MISSING, Document::root);
        let check = Check { session_id, agent_name, skill_ref, input, approval_id };
        require_storable(check)?;

        let host = &*self.outbox.host;
        // A call that does not wait has no deadline, so `on_request` runs to its end and its failure is seen.
        let wait_ms = approval.as_ref().map(|wait| wait.wait_ms).filter(|&ms| ms > 0);
        let deadline = Deadline::new(host, wait_ms, abort);
        let mut waited_for = None;
        loop {
            self.outbox.require_room()?;
            deadline.check_abort()?;
            let denial = match proxy.check(check).await? {
                Decision::Allowed { check_id } => {
                    let outbox = self.outbox.clone();
                    return Ok(Ticket { proxy, outbox, session_id: session_id.into(), check_id });
                }
                Decision::Denied(denial) => denial,
            };
            // Another call may use the approval first. This one is then given a new one to wait for.
            let is_new = denial.code == "approval_required" && denial.approval_id != waited_for;
            let (Some(wait), Some(id), true) = (&approval, &denial.approval_id, is_new) else {
                return Err(Error::Denied(Box::new(denial)));
            };
            waited_for = Some(id.clone());
            let decided = async {
                if let Some(on_request) = wait.on_request {
                    self.announcements.announce(host, id, &denial.reason, on_request).await?;
                }
                Ok(deadline.remaining_ms(host) > Some(0) && until_decided(&*proxy, &self.outbox, id).await?)
            };
            match deadline.limit(host, Box::pin(decided)).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => return Err(error),
                Ok(Ok(false)) | Err(_) => {
                    return deadline.check_abort().and(Err(Error::Denied(Box::new(denial))));
                }
            }
        }
    }
}
