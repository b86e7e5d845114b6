//! The embedded gate: both servers' decisions in process, on one signed chain.
//!
//! From the top down: `routes` translates HTTP, `operations` moves each `action` on, `journal`
//! commits the `events` that an operation adds, `state` is what they add up to, kept as `rows` in a
//! `store`.

mod action;
mod config;
mod direct;
mod directory;
mod events;
pub mod history;
mod journal;
mod monitor;
mod notify;
mod operations;
mod payments;
pub mod rehearsal;
mod routes;
mod rows;
mod shares;
mod signed_head;
mod state;
pub mod store;
mod transport;
mod users;

pub use config::{Warning, signing_key};
pub use journal::{Clock, Export, HeadShelf, Progress, Redact, Reveal};
pub use notify::{Courier, NotifyTarget};
pub use operations::{Dialer, ExportRequest, Gate, GateParts, STORE_ADVICE};
pub use payments::PaymentRulebook;
pub use payments::expression::{NoValue, PaymentExpression, Scalar};
pub use routes::{Connection, Served, Visit};
pub use shares::{RateLimit, Shares};
pub use transport::InProcess;
pub use users::GateUser;
