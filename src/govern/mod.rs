//! The governed call. `Governor::admit` checks it and gives a `Ticket`, the caller runs the tool, and
//! `Ticket::settle` records how that went.

mod admit;
mod approval;
mod delivery;
mod input;
mod links;
mod meta;
mod outbox;
mod proxy;
mod record;
mod refusal;
pub mod remote;

pub use admit::{Governor, Subject, Ticket};
pub use approval::{ApprovalWait, OnRequest};
pub use input::{input_too_large, refuse_input};
pub use outbox::{Outbox, OutboxHooks, RecordMode};
pub use proxy::{Check, Decision, Proxy, Stored};
pub use record::{Outcome, Record, Recorded, Unstorable, why_unrecordable};
pub use refusal::Refusal;
