//! Releases and pauses in the outbox, which must reach the gate before the checks that depend on them.

use std::rc::Rc;

use super::{Outbox, QueuedReport, describe};
use crate::error::{Error, ErrorCode, Result};
use crate::govern::report::{News, Notice, Report};
use crate::govern::{Proxy, RecordMode};
use crate::host::{Deadline, Millis};
use crate::limits::OUTBOX_RECORDS;
use crate::makerchecker::{Claim, ServerKind};
use crate::object;

impl Outbox {
    /// Returns the releases and pauses that the gate may not have yet, oldest first.
    pub fn waiting_notices(&self) -> Vec<Rc<Notice>> {
        let notice_of = |entry: &QueuedReport| match &entry.report {
            Report::Notice(notice) => Some(notice.clone()),
            Report::Record(_) => None,
        };
        self.queue
            .borrow()
            .entries
            .iter()
            .filter_map(notice_of)
            .collect()
    }

    /// Gives up the claim of a call that ends without a grant. If the gate may have made a grant
    /// all the same, it is released in the background.
    pub fn abandon(self: &Rc<Self>, proxy: &Rc<dyn Proxy>, session_id: &str, claim: Claim) {
        let has_room = self.releases_for_unknown_server.borrow().len() < OUTBOX_RECORDS;
        if claim.is_in_doubt() && proxy.carries_claims() && has_room {
            let notice = Notice {
                session_id: session_id.into(),
                claim: claim.into_id(),
                news: News::Release,
            };
            self.releases_for_unknown_server
                .borrow_mut()
                .push((proxy.clone(), notice));
        }
        self.sort_out_releases();
    }

    /// Sends the releases whose server has turned out to be a gate, and drops those whose server is not one.
    pub fn sort_out_releases(self: &Rc<Self>) {
        // An outbox has one server, so the first release speaks for all of them.
        let server = self
            .releases_for_unknown_server
            .borrow()
            .first()
            .map(|(proxy, _)| proxy.server());
        match server {
            None | Some(ServerKind::Unknown) => {}
            Some(ServerKind::Other) => self.releases_for_unknown_server.borrow_mut().clear(),
            Some(ServerKind::Gate) => {
                for (proxy, notice) in self.releases_for_unknown_server.take() {
                    let report = Report::Notice(Rc::new(notice));
                    self.host.spawn(Box::pin(self.clone().submit(
                        proxy,
                        report,
                        RecordMode::Background,
                    )));
                }
            }
        }
    }

    /// Sends one of the held releases to learn whether the server is a gate, since there may be no
    /// later request to show it. Only a client that has never had an answer holds any.
    pub(super) async fn offer_held_release(self: &Rc<Self>) {
        let Some((proxy, notice)) = self.releases_for_unknown_server.borrow_mut().pop() else {
            return;
        };
        if proxy.notify(&notice).await.is_err() {
            self.releases_for_unknown_server
                .borrow_mut()
                .push((proxy, notice));
        }
        self.sort_out_releases();
    }

    /// Gives the session's notices one more try, so that the next check finds the budget, the approval or the
    /// pause that they stand for. It fails only if the caller aborts.
    pub async fn send_notices(self: &Rc<Self>, session_id: &str, caller: &Deadline) -> Result<()> {
        self.sort_out_releases();
        if self.queue.borrow().notices == 0 {
            return Ok(());
        }
        let session_id = session_id.to_owned();
        let is_due = move |entry: &QueuedReport| {
            entry.report.is_notice() && entry.report.session_id() == session_id
        };
        if !self.queue.borrow().entries.iter().any(&is_due) {
            return Ok(());
        }
        // This runs in its own task, so that no attempt is cut short when the caller stops waiting.
        let (notify, tried) = self.host.oneshot();
        let outbox = self.clone();
        self.host.spawn(Box::pin(async move {
            outbox.wait_for_senders(&is_due).await;
            if outbox.queue.borrow().quiet_until <= outbox.host.now() {
                outbox.round(&is_due).await;
            }
            notify();
        }));
        let at = caller
            .at
            .or(Some(self.host.now() + Millis::from(self.timeout_ms)));
        _ = Deadline {
            at,
            ..caller.clone()
        }
        .limit(&*self.host, tried)
        .await;
        caller.check_abort()
    }

    /// Says why the gate may not have this call's pause yet. Returns `None` if no such pause is waiting.
    pub(in crate::govern) fn undelivered_pause(
        &self,
        session_id: &str,
        call_ref: &str,
    ) -> Option<Error> {
        let is_its_pause = |entry: &&QueuedReport| match &entry.report {
            Report::Notice(notice) => {
                notice.session_id == session_id
                    && matches!(&notice.news, News::Pause { call_ref: paused, .. } if paused == call_ref)
            }
            Report::Record(_) => false,
        };
        let queue = self.queue.borrow();
        let entry = queue.entries.iter().find(is_its_pause)?;
        let message =
            "the gate has not taken this call's pause yet, so it was not resumed; try again";
        let error = Error::new(ErrorCode::RecordsUndelivered, message).with_details(
            object! { "records": [describe(&entry.report, entry.last_error.as_ref())].as_slice() },
        );
        Some(
            entry
                .last_error
                .iter()
                .cloned()
                .fold(error, Error::caused_by),
        )
    }
}
