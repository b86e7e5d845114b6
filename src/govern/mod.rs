//! The governed call. `Governor::admit` checks it and returns a `Ticket`, the caller runs the tool,
//! and the ticket reports how that went. Payments get their grants through the same loop, in
//! `pursuit`.

mod admit;
mod announcements;
mod by_hand;
mod delivery;
mod input;
mod links;
mod meta;
mod outbox;
mod proxy;
mod pursuit;
mod record;
mod refusal;
pub mod remote;
mod report;
mod stand_in;
mod ticket;
mod tool_pursuer;

pub use admit::{ApprovalWait, Governor, ProposedCall};
pub(crate) use announcements::Announcements;
pub use by_hand::check_by_hand;
pub use delivery::{is_transient, send};
pub use input::{input_too_large, refuse_input};
pub use outbox::{Outbox, OutboxHooks, RecordMode};
pub use proxy::{CheckAnswer, OutgoingCheck, Proxy, Stored};
pub(crate) use pursuit::{Answer, Pursuer, pursue};
pub use record::{Outcome, Record, Recorded, why_unrecordable};
pub use refusal::CallerRefusal;
pub use report::{News, Notice};
pub use stand_in::{Unstorable, is_stand_in};
pub use ticket::Ticket;
pub use tool_pursuer::OnRequest;
