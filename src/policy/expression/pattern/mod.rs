//! The regular expressions of `matches`, which in CEL are RE2's. What is not supported is refused, so a
//! pattern never gives another answer than CEL would.
//!
//! `translate` respells a pattern for regex-syntax, which parses it, and `automata` runs it within the budget.

mod automata;
#[cfg(test)]
#[cfg(not(target_arch = "wasm32"))]
mod tests;
mod translate;

use std::cell::OnceCell;

use regex_syntax::hir::{Hir, HirKind};

use self::automata::Automata;
pub(super) use self::automata::Caches;
use self::translate::{Refusal, TOO_LARGE, translate};
use super::budget::Budget;
use super::fault::Problem;
use crate::limits::EXPRESSION_DEPTH;

/// The long s and the Kelvin sign, which RE2 takes for cases of `s` and `k`.
const FOLD_TO_ASCII: &[char] = &['\u{17f}', '\u{212a}'];
/// RE2's own limit on a repetition, nested ones multiplied.
const MAX_REPEAT: usize = 1_000;
const MAX_PARTS: usize = 30_000;
/// Compiling recurses on a pattern's groups, and must fit the stack that is reserved for the core.
pub const PATTERN_DEPTH: usize = EXPRESSION_DEPTH / 2;

pub(super) struct Pattern {
    /// `None` if it is too deep. A new policy cannot have such a pattern, but a stored one must still load.
    tree: Option<Hir>,
    parts: usize,
    ignores_case: bool,
    /// They are built for the first call that needs them, so that a large policy loads quickly.
    automata: OnceCell<Option<Automata>>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        Self::read(source).map_err(|what| format!("invalid pattern: a pattern cannot have {what}"))
    }

    fn read(source: &str) -> Result<Self, Refusal> {
        let translation = translate(source)?;
        let tree = (translation.depth <= PATTERN_DEPTH)
            .then(|| translation.parse())
            .transpose()?;
        let parts = tree.as_ref().map_or(Ok(0), |tree| parts_of(tree, 1))?;
        if parts > MAX_PARTS {
            return Err(TOO_LARGE);
        }
        Ok(Self {
            tree,
            parts,
            ignores_case: translation.ignores_case,
            automata: OnceCell::new(),
        })
    }

    pub fn is_too_deep(&self) -> bool {
        self.tree.is_none()
    }

    pub fn matches(&self, text: &str, budget: &mut Budget) -> Result<bool, Problem> {
        budget.scan(text)?;
        if self.ignores_case && text.contains(FOLD_TO_ASCII) {
            return Err(Problem::AmbiguousCase);
        }
        let automata = self
            .automata
            .get_or_init(|| Automata::new(self.tree.as_ref()?, self.parts));
        automata
            .as_ref()
            .ok_or(Problem::PatternTooLarge)?
            .is_found_in(text, budget)
    }
}

/// Counts the letters, classes and choices, with the repetitions written out. Those around `tree` make
/// `copies` of it.
fn parts_of(tree: &Hir, copies: usize) -> Result<usize, Refusal> {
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
