//! Reads the answers of MakerChecker's proxy routes, and implements `Proxy` for our own client.

use std::collections::BTreeSet;

use super::{CheckAnswer, News, Notice, OutgoingCheck, Proxy, Record, Stored};
use crate::error::{Denial, Result, strange_answer};
use crate::host::LocalFuture;
use crate::json::{Document, Nulls, Value};
use crate::limits::BUNDLE_DEPTH;
use crate::makerchecker::{ApiCall, Client, Route, ServerKind};

/// Parses an answer and passes it to `read`. If it is not JSON, or `read` returns `None`, the error
/// says what was `expected`.
fn read_answer<T>(
    answer: &str,
    expected: &str,
    read: impl FnOnce(Value) -> Option<T>,
) -> Result<T> {
    let document = Document::parse(answer, BUNDLE_DEPTH).ok();
    document
        .and_then(|document| read(document.root()))
        .ok_or_else(|| strange_answer(expected, answer))
}

pub fn read_decision(answer: &str) -> Result<CheckAnswer> {
    read_answer(
        answer,
        "an allow with a checkId, or a denial with a code and a reason",
        |root| {
            let text = |name| root.get(name).as_str().map(String::from);
            Some(if root.get("allowed").as_bool()? {
                CheckAnswer::Allowed {
                    check_id: text("checkId").filter(|id| !id.is_empty())?,
                    keep: root.get("keep").decode(Nulls::Absent).ok(),
                }
            } else {
                CheckAnswer::Denied(Denial {
                    code: text("code")?,
                    reason: text("reason")?,
                    approval_id: text("approvalId"),
                    rule_id: text("ruleId"),
                })
            })
        },
    )
}

/// Requires the answer `{"ok":true}`. Status 200 alone does not prove that a record was stored,
/// since a gateway may send it with a page of HTML.
pub fn read_stored(answer: &str) -> Result<()> {
    read_answer(answer, "{\"ok\":true}", |root| {
        root.get("ok").as_bool()?.then_some(())
    })
}

pub fn read_look_up(answer: &str) -> Result<Stored> {
    read_answer(answer, "a session", |root| {
        if let Some(is_recorded) = root.get("recorded").as_bool() {
            return Some(Stored::This(is_recorded));
        }
        let mut recorded = BTreeSet::new();
        for event in root.get("auditEvents").items() {
            if event.get("event_type").is("proxy.result.recorded") {
                recorded.insert(event.at("payload.checkId").text().into_owned());
            }
        }
        Some(Stored::InSession(recorded))
    })
}

pub fn read_approval_status(answer: &str) -> Result<String> {
    read_answer(answer, "an approval with a status", |root| {
        root.at("approval.status").as_str().map(String::from)
    })
}

impl Proxy for Client {
    fn server(&self) -> ServerKind {
        Client::server(self)
    }

    fn check<'a>(&'a self, check: OutgoingCheck<'a>) -> LocalFuture<'a, Result<CheckAnswer>> {
        let call = ApiCall::new(Route::Check, check.session_id).with_body(check.body());
        let answer = self.call(ApiCall {
            claim: Some(check.claim),
            ..call
        });
        Box::pin(async { read_decision(&answer.await?) })
    }

    fn record<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<()>> {
        let call = ApiCall::new(Route::Record, &record.session_id).with_body(record.body());
        let answer = self.call(ApiCall {
            single_attempt: true,
            ..call
        });
        Box::pin(async { read_stored(&answer.await?) })
    }

    fn notify<'a>(&'a self, notice: &'a Notice) -> LocalFuture<'a, Result<()>> {
        let route = match notice.news {
            News::Release => Route::Release,
            News::Pause { .. } => Route::Pause,
        };
        let call = ApiCall::new(route, &notice.session_id).with_body(notice.body());
        let answer = self.call(ApiCall {
            single_attempt: true,
            ..call
        });
        Box::pin(async { read_stored(&answer.await?) })
    }

    fn look_for<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<Stored>> {
        // A MakerChecker server ignores the query, so the same request suits it and a gate.
        let query = vec![("checkId".into(), record.check_id.clone())];
        let call = ApiCall::new(Route::GetSession, &record.session_id);
        let answer = self.call(ApiCall {
            query,
            single_attempt: true,
            ..call
        });
        Box::pin(async { read_look_up(&answer.await?) })
    }

    fn approval_status<'a>(
        &'a self,
        approval_id: &'a str,
    ) -> LocalFuture<'a, Result<Option<String>>> {
        let answer = self.call(ApiCall::new(Route::GetApproval, approval_id));
        Box::pin(async { read_approval_status(&answer.await?).map(Some) })
    }

    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        self.sender.transport.approval_changed()
    }
}
