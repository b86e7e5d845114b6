//! The regular expressions of `matches`, which in CEL are RE2's. What is not supported is refused, so a
//! pattern never gives another answer than CEL would.
//!
//! `translate` respells a pattern for regex-syntax, which parses it. `automaton` compiles it and `search` runs
//! it, at the prices in `price`.

mod automaton;
mod price;
mod search;
#[cfg(test)]
#[cfg(not(target_arch = "wasm32"))]
mod tests;
mod translate;

use regex_syntax::hir::{Hir, HirKind};

use self::automaton::Kept;
use self::search::Searcher;
pub(super) use self::search::Searchers;
use self::translate::{TOO_LARGE, Unsupported, translate};
use super::budget::StepBudget;
use super::eval_error::EvalErrorKind;
use crate::limits::{CHECK_STEPS, EXPRESSION_DEPTH};

/// The long s and the Kelvin sign, which RE2 takes for cases of `s` and `k`.
const FOLD_TO_ASCII: &[char] = &['\u{17f}', '\u{212a}'];
/// RE2's own limit on a repetition, nested ones multiplied.
const MAX_REPEAT: usize = 1_000;
const MAX_PARTS: usize = 30_000;
/// Compiling recurses on a pattern's groups, and must fit the stack that is reserved for the core.
const MAX_DEPTH: usize = EXPRESSION_DEPTH / 2;
const MAX_STEPS_TO_COMPILE: usize = CHECK_STEPS / 8;

/// Why a pattern cannot be compiled. A new policy cannot have such a pattern, but a stored one must still load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("whose groups are more than {MAX_DEPTH} levels deep; simplify it")]
    Depth,
    #[error(
        "that is too large to compile; repeat its classes less often, and bound a length with size()"
    )]
    Size,
}

pub(super) struct Pattern {
    tree: Result<Hir, Excess>,
    steps_to_compile: usize,
    ignores_case: bool,
    automaton: Kept,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        Self::read(source).map_err(|what| format!("invalid pattern: a pattern cannot have {what}"))
    }

    fn read(source: &str) -> Result<Self, Unsupported> {
        let translation = translate(source)?;
        let mut tree = Err(Excess::Depth);
        let mut steps_to_compile = 0;
        if translation.depth <= MAX_DEPTH {
            let parsed = translation.parse()?;
            if parts_of(&parsed, 1)? > MAX_PARTS {
                return Err(TOO_LARGE);
            }
            steps_to_compile = price::of_compiling(&parsed);
            tree = (steps_to_compile <= MAX_STEPS_TO_COMPILE)
                .then_some(parsed)
                .ok_or(Excess::Size);
        }
        Ok(Self {
            tree,
            steps_to_compile,
            ignores_case: translation.ignores_case,
            automaton: Kept::default(),
        })
    }

    pub fn excess(&self) -> Option<Excess> {
        self.tree.as_ref().err().copied()
    }

    pub fn matches(&self, text: &str, budget: &mut StepBudget) -> Result<bool, EvalErrorKind> {
        budget.scan(text)?;
        if self.ignores_case && text.contains(FOLD_TO_ASCII) {
            return Err(EvalErrorKind::AmbiguousCase);
        }
        let mut searcher = match budget.searchers.take(self) {
            Some(searcher) => searcher,
            None => Box::new(self.buy_searcher(budget)?),
        };
        let is_found = searcher.finds_in(text, budget)?;
        budget.searchers.put(self, searcher);
        Ok(is_found)
    }

    /// Charges for compiling before it starts, even if an earlier check has already compiled the
    /// pattern.
    fn buy_searcher(&self, budget: &mut StepBudget) -> Result<Searcher, EvalErrorKind> {
        let tree = self
            .tree
            .as_ref()
            .map_err(|_| EvalErrorKind::PatternTooLarge)?;
        budget.spend(self.steps_to_compile)?;
        self.automaton
            .get_or_compile(tree)
            .map(Searcher::new)
            .ok_or(EvalErrorKind::PatternTooLarge)
    }
}

/// Counts the letters, classes and choices, with the repetitions written out. `copies` is how often
/// the enclosing repetitions repeat `tree`.
fn parts_of(tree: &Hir, copies: usize) -> Result<usize, Unsupported> {
    match tree.kind() {
        HirKind::Literal(literal) => {
            Ok(copies * String::from_utf8_lossy(&literal.0).chars().count())
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.unwrap_or(repetition.min).max(1) as usize;
            let inner_copies = copies.saturating_mul(most);
            if inner_copies > MAX_REPEAT {
                return Err(TOO_LARGE);
            }
            Ok(
                copies * (most - repetition.min as usize)
                    + parts_of(&repetition.sub, inner_copies)?,
            )
        }
        HirKind::Concat(trees) | HirKind::Alternation(trees) => {
            trees.iter().map(|tree| parts_of(tree, copies)).sum()
        }
        _ => Ok(copies),
    }
}
