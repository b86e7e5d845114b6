//! The payment policy.

mod amounts;
mod budgets;
mod context;
pub mod expression;
mod mistakes;
mod providers;
mod rulebook;

pub use budgets::{PolicyFault, usage};
pub use rulebook::{PaymentRulebook, PaymentVerdict};
