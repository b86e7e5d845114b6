//! Telling receivers what has happened. The chain is the queue, so a decision does no work for this
//! beyond one row, and nothing is lost in a restart.

mod address;
mod delivery;
mod message;
mod targets;

pub use delivery::{Deliveries, GIVE_UP_MS};
pub use targets::{Courier, NotifyOptions, NotifyTarget, Subscription};
