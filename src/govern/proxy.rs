//! What a governed call needs of a client, so that a user's own object can stand in for ours.

use crate::error::Result;
use crate::host::LocalFuture;
use crate::json::Json;
use crate::makerchecker::{ApiCall, Client, Operation};

/// Each future resolves to the text of the answer.
pub trait Proxy {
    fn check<'a>(&'a self, session_id: &'a str, body: Json) -> LocalFuture<'a, Result<String>>;
    /// One attempt; the outbox does the retrying.
    fn record<'a>(&'a self, session_id: &'a str, body: Json) -> LocalFuture<'a, Result<String>>;
    /// Nothing, where the client cannot read sessions.
    fn session<'a>(&'a self, id: &'a str) -> Option<LocalFuture<'a, Result<String>>>;
    /// Nothing, where the client cannot read approvals.
    fn approval<'a>(&'a self, id: &'a str) -> Option<LocalFuture<'a, Result<String>>>;
    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>>;
}

impl Proxy for Client {
    fn check<'a>(&'a self, session_id: &'a str, body: Json) -> LocalFuture<'a, Result<String>> {
        self.call(ApiCall::new(Operation::Check, session_id).with_body(body))
    }

    fn record<'a>(&'a self, session_id: &'a str, body: Json) -> LocalFuture<'a, Result<String>> {
        self.call(ApiCall {
            single_attempt: true,
            ..ApiCall::new(Operation::Record, session_id).with_body(body)
        })
    }

    fn session<'a>(&'a self, id: &'a str) -> Option<LocalFuture<'a, Result<String>>> {
        Some(self.call(ApiCall { single_attempt: true, ..ApiCall::new(Operation::GetSession, id) }))
    }

    fn approval<'a>(&'a self, id: &'a str) -> Option<LocalFuture<'a, Result<String>>> {
        Some(self.call(ApiCall::new(Operation::GetApproval, id)))
    }

    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        self.sender.transport.approval_changed()
    }
}
