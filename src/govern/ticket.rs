//! A tool call between its grant and its report.

use std::rc::Rc;

use super::record::{Outcome, Record};
use super::report::{News, Notice, Report};
use super::{Governor, Outbox, Proxy, RecordMode};
use crate::json::Json;

/// The output that is recorded for a call that pauses when no gate can hold its grant for it.
const INTERRUPTED: &str = r#"{"interrupted":true}"#;

/// The right to run a tool once, and the duty to say how it went. Saying so cannot fail, since a report that
/// cannot be delivered yet waits in the outbox.
pub struct Ticket {
    pub(super) proxy: Rc<dyn Proxy>,
    pub(super) outbox: Rc<Outbox>,
    pub(super) session_id: String,
    pub check_id: String,
    /// The claim under which a gate made the grant. It is `None` if the grant cannot be released or
    /// paused, as with a MakerChecker server.
    pub(super) claim: Option<String>,
    pub(super) call_ref: Option<String>,
}

impl Ticket {
    /// Makes a ticket for a call whose check another process made.
    pub fn taken_over(
        proxy: Rc<dyn Proxy>,
        governor: &Governor,
        session_id: String,
        check_id: String,
    ) -> Self {
        Self {
            proxy,
            outbox: governor.outbox.clone(),
            session_id,
            check_id,
            claim: None,
            call_ref: None,
        }
    }

    /// Gives up the ticket without a report, for a caller that leaves the record to another
    /// process.
    pub fn into_check_id(self) -> String {
        self.check_id
    }

    /// Records how the tool ended. `answers` is a list of what it was told while it ran.
    pub async fn settle(self, outcome: Outcome, answers: Option<Json>) {
        self.record(outcome, answers, false).await;
    }

    /// Works like `settle` for a tool that a hook's host has run, perhaps with other arguments than
    /// were checked.
    pub async fn settle_for_host(self, outcome: Outcome, input_differs: bool) {
        self.record(outcome, None, input_differs).await;
    }

    /// Gives back a grant under which nothing ran. Where that cannot be done, `reason` is recorded as an error.
    pub async fn release(mut self, reason: String) {
        let mode = self.outbox.mode;
        match self.claim.take() {
            Some(claim) => self.notify(claim, News::Release, mode).await,
            None => self.settle(Outcome::Error(reason), None).await,
        }
    }

    /// Reports that the tool stopped to ask someone. Another process may resume the call at once, so this waits
    /// for the gate's answer in either record mode.
    pub async fn pause(mut self, answers: Option<Json>) {
        if let Some(call_ref) = self.call_ref.take()
            && let Some(claim) = self.claim.take()
        {
            let check_id = self.check_id.clone();
            self.notify(claim, News::Pause { check_id, call_ref }, RecordMode::Wait)
                .await;
        } else {
            self.settle(Outcome::Output(Some(INTERRUPTED.into())), answers)
                .await;
        }
    }

    async fn record(self, outcome: Outcome, answers: Option<Json>, input_differs: bool) {
        let record = Record {
            input_differs,
            ..Record::new(self.session_id, self.check_id, outcome, answers)
        };
        let mode = self.outbox.mode;
        self.outbox
            .submit(self.proxy, Report::Record(Rc::new(record)), mode)
            .await;
    }

    async fn notify(self, claim: String, news: News, mode: RecordMode) {
        let notice = Notice {
            session_id: self.session_id,
            claim,
            news,
        };
        self.outbox
            .submit(self.proxy, Report::Notice(Rc::new(notice)), mode)
            .await;
    }
}
