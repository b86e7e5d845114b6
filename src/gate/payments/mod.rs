//! The payment policy.

mod budgets;
mod context;
pub mod expression;
mod rulebook;

pub use rulebook::Rulebook;
