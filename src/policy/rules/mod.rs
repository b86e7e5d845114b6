//! Rules: which calls of a granted skill are denied or need a person, given the arguments, the session
//! and what came before.
//!
//! `rule` is one rule as a policy writes it, `rulebook` holds those in force, and `verdict` judges a call.
//! None of them stores anything: the gate keeps the totals, and hands them in.

mod idle;
mod names;
mod rolling;
mod rule;
mod rulebook;
#[cfg(test)]
mod tests;
mod total;
mod total_key;
mod validate;
mod verdict;
mod window;

pub(super) use idle::{refuse_idle_rules, warn_of_idle_rules};
pub(super) use names::KnownNames;
pub use rolling::{RollingTotal, TimeSpan};
pub use rule::{Rule, RuleEffect};
pub use rulebook::{Rulebook, RulesChange};
pub use total::{Charge, RuleTotal};
pub(super) use validate::{refuse_intricate_expressions, validate};
pub use verdict::{Finding, RuleOutcome, Unreadable, Verdict};
pub use window::{LONGEST_ROLLING, Window, parse_length};
