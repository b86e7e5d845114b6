//! KeeperHub: triggering a workflow for an allowed payment, and following its execution.

mod executions;
mod failure;
mod trigger;
mod unfinished;
pub mod wire;

pub use executions::{Executions, KEEPERHUB_URL};
pub use failure::{FailedAttempt, KeeperHubReason, TriggerFailure};
pub use trigger::{Executor, KeeperHubOptions, PaymentOwner, execution_id, execution_reference};
pub use unfinished::{
    EqualPayment, HeldBy, PAYMENT_PENDING, RESEND_WINDOW_MS, Stage, UnfinishedPayment,
};
