//! A tool call's side of the loop in `pursuit`: its checks, and its wait for an approval.

use std::rc::Rc;

use super::announcements::Announcements;
use super::input::require_fit;
use super::links::links_in;
use super::pursuit::{Answer, Pursuer};
use super::{CheckAnswer, Outbox, OutgoingCheck, Proxy};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::host::{Backoff, Deadline, LocalFuture, Timer, either};
use crate::makerchecker::ServerKind;

/// A listener for a request for approval. It takes the approval's id and why it is needed.
pub type OnRequest<'a> = &'a dyn Fn(&str, &str) -> LocalFuture<'static, Result<()>>;

pub(super) struct ToolPursuer<'a> {
    pub outbox: &'a Rc<Outbox>,
    pub proxy: &'a Rc<dyn Proxy>,
    pub check: OutgoingCheck<'a>,
    /// Whether the input's paths follow this machine's symbolic links.
    pub is_local: bool,
    pub until_aborted: Deadline,
    pub announcements: &'a Rc<Announcements>,
    pub on_request: Option<OnRequest<'a>>,
    pub waited_for: Option<String>,
}

impl ToolPursuer<'_> {
    pub fn can_release(&self) -> bool {
        self.proxy.carries_claims() && self.proxy.server() == ServerKind::Gate
    }

    /// Sends the check. An abort ends the wait for the answer only if the grant can be released.
    /// Otherwise the answer is needed, to record that nothing ran.
    async fn send(&self, check: OutgoingCheck<'_>) -> Result<CheckAnswer> {
        let checking = self.proxy.check(check);
        let decision = if self.until_aborted.abort.is_some() && self.can_release() {
            self.until_aborted
                .limit(&*self.outbox.host, checking)
                .await
                .and_then(|decision| decision)
        } else {
            checking.await
        };
        decision.inspect_err(|error| check.claim.note_failure(error))
    }
}

impl Pursuer for ToolPursuer<'_> {
    /// The check's id.
    type Grant = String;
    type Error = Error;

    async fn attempt(&mut self) -> Result<Answer<String, Error>> {
        self.outbox.require_room()?;
        self.outbox
            .send_notices(self.check.session_id, &self.until_aborted)
            .await?;
        // If a resumed call reached the gate before its pause did, it would count as a new call,
        // and be charged and approved again.
        let pause = self.check.call_ref.and_then(|call_ref| {
            self.outbox
                .undelivered_pause(self.check.session_id, call_ref)
        });
        if let Some(error) = pause {
            return Ok(Answer::Lost(error));
        }
        // A link may be made or changed during a wait, so each check looks anew.
        let links = self
            .is_local
            .then(|| links_in(self.check.input, &*self.outbox.host));
        let links = links.as_ref().filter(|links| !links.is_empty());
        let check = OutgoingCheck {
            links,
            waited_for: self.waited_for.as_deref(),
            ..self.check
        };
        if links.is_some() {
            require_fit(check)?;
        }
        let denial = match self.send(check).await? {
            CheckAnswer::Allowed { check_id, keep } => {
                self.outbox.note_keep(keep.unwrap_or_default());
                return Ok(Answer::Granted(check_id));
            }
            CheckAnswer::Denied(denial) => denial,
        };
        // Another call may use the approval first. This call then gets a new one to wait for.
        let is_new_request =
            denial.code == "approval_required" && denial.approval_id != self.waited_for;
        let approval_id = denial.approval_id.clone().filter(|_| is_new_request);
        let reason = denial.reason.clone();
        let denial = ErrorKind::Denied(denial).into();
        match approval_id {
            Some(approval_id) => Ok(Answer::Asked {
                approval_id,
                reason,
                denial,
            }),
            None => Err(denial),
        }
    }

    async fn announce(&self, approval_id: &str, reason: &str) -> Result<()> {
        let Some(on_request) = self.on_request else {
            return Ok(());
        };
        self.announcements
            .once(&*self.outbox.host, approval_id, || {
                on_request(approval_id, reason)
            })
            .await
    }

    /// Reads the approval until it is decided, because repeating the check would write an event each time.
    async fn wait(&mut self, approval_id: &str) -> Result<bool> {
        self.waited_for = Some(approval_id.into());
        let mut backoff = Backoff::new(100, 2_000);
        loop {
            self.outbox.check_open()?;
            let changed = self.proxy.approval_changed();
            match self.proxy.approval_status(approval_id).await {
                Ok(Some(status)) if status == "pending" => {}
                Ok(status) => return Ok(status.is_some()),
                // A 410 means that a prune dropped the request, which it does only to one that
                // has ended.
                Err(error) if error.status() == Some(410) => return Ok(true),
                // A wait of hours should outlast a restart of the gate, so a failure that may pass is ignored.
                Err(error)
                    if matches!(error.status(), None | Some(429 | 500..))
                        && !matches!(
                            error.code(),
                            Some(ErrorCode::GateClosed | ErrorCode::ProtocolError)
                        ) => {}
                Err(error) => return Err(error),
            }
            // The timer also covers a vote that another gate writes to a shared store.
            either(
                changed,
                Some(self.outbox.host.sleep(backoff.pause_ms(), Timer::Needed)),
            )
            .await;
        }
    }
}
