//! Telling receivers what has happened. The chain is the queue, so a decision does no work for this
//! beyond one row, and nothing is lost in a restart. `operations/deliveries.rs` does the sending.

mod address;
mod head;
mod lease;
mod message;
mod targets;

pub use lease::DeliveryLease;
pub use message::Sources;
pub use targets::{Courier, NotifyOptions, NotifyTarget, Subscription};
