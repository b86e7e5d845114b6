//! The bound on the time and memory that the rules take for one check.
//!
//! A step is about one node of the tree. The prices are set so that a pass over 1 MiB of input fits,
//! and so that what an expression builds stays within a few tens of megabytes.

use std::cell::Cell;

use super::eval_error::EvalErrorKind;
use super::pattern::Searchers;
use crate::limits::CHECK_STEPS;

/// The steps that a check has left. All of its expressions draw on them.
pub struct Steps(Cell<usize>);

impl Default for Steps {
    fn default() -> Self {
        Self(Cell::new(CHECK_STEPS))
    }
}

impl Steps {
    pub(super) fn spend_on<T>(&self, work: impl FnOnce(&mut StepBudget) -> T) -> T {
        let mut budget = StepBudget {
            steps_left: self.0.get(),
            searchers: Searchers::default(),
        };
        let result = work(&mut budget);
        self.0.set(budget.steps_left);
        result
    }
}

pub(super) struct StepBudget {
    steps_left: usize,
    /// The searchers that this evaluation has paid for so far.
    pub searchers: Searchers,
}

impl StepBudget {
    /// Takes steps from the budget. Once it fails it always does, so no operator can absorb the
    /// error and carry on.
    #[inline(always)]
    pub fn spend(&mut self, steps: usize) -> Result<(), EvalErrorKind> {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if self.steps_left == 0 {
            Err(EvalErrorKind::TooMuchWork)
        } else {
            Ok(())
        }
    }

    /// Charges for comparing or searching text.
    pub fn scan(&mut self, text: &str) -> Result<(), EvalErrorKind> {
        self.spend(1 + text.len() / 8)
    }

    /// Charges for copying text, or reading it letter by letter.
    pub fn copy(&mut self, text: &str) -> Result<(), EvalErrorKind> {
        self.spend(1 + text.len() / 2)
    }

    /// Charges for one more item in a list that is being built.
    pub fn keep_item(&mut self) -> Result<(), EvalErrorKind> {
        self.spend(12)
    }

    /// Charges for a glob at its worst, which tries the whole pattern on each letter.
    pub fn search(&mut self, text: &str, pattern_size: usize) -> Result<(), EvalErrorKind> {
        self.spend((text.len() + 1).saturating_mul(2 + pattern_size / 8))
    }
}
