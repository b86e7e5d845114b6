//! The governed call: check, run, record.

mod admit;
mod delivery;
mod outbox;
mod proxy;
mod record;

use std::rc::Rc;

pub use admit::{ApprovalWait, Subject, Ticket, input_too_large, refuse_input};
pub use outbox::{Outbox, OutboxHooks, RecordMode};
pub use proxy::Proxy;
pub use record::{Outcome, Unstorable};

use crate::error::Result;
use crate::host::LocalFuture;

pub struct Governor {
    pub proxy: Rc<dyn Proxy>,
    pub outbox: Rc<Outbox>,
}

/// How a tool's function came back.
pub enum Ran<T> {
    Finished(T, Outcome),
    /// It gave a stream, whose end settles the ticket later.
    Streaming(Box<dyn FnOnce(Ticket) -> T>),
}

impl Governor {
    /// Runs `tool` only after a well-formed allow. From then on nothing fails: the caller gets
    /// whatever the tool gave, whether or not the record could be delivered yet.
    pub async fn run<T>(
        &self,
        subject: Subject<'_>,
        approval: Option<ApprovalWait<'_>>,
        tool: impl FnOnce() -> LocalFuture<'static, Ran<T>>,
    ) -> Result<T> {
        let ticket = self.admit(subject, approval).await?;
        Ok(match tool().await {
            Ran::Streaming(follow) => follow(ticket),
            Ran::Finished(result, outcome) => {
                ticket.settle(outcome).await;
                result
            }
        })
    }
}
