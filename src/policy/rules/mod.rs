//! Rules: which calls of a granted skill are denied or need a person, given the arguments, the session
//! and what came before.
//!
//! `rule` is one rule as a policy writes it, `rulebook` holds those in force, and `verdict` judges a call.
//! None of them stores anything: the gate keeps the totals, and hands them in.

mod rolling;
mod rule;
mod rulebook;
#[cfg(test)]
mod tests;
mod total;
mod total_key;
mod validate;
mod verdict;
mod warnings;
mod window;

pub use rolling::{RollingTotal, Span};
pub use rule::{Rule, RuleEffect};
pub use rulebook::{Rulebook, RulesChange};
pub use total::{Charge, RuleTotal};
pub(super) use validate::validate;
pub use verdict::{Finding, RuleOutcome, Unreadable, Verdict};
pub(super) use warnings::warn_of_rules;
pub use window::{Window, parse_length};
