//! The regular expressions of `matches`, which in CEL are RE2's. What is not supported is refused, so a
//! pattern never gives another answer than CEL would.
//!
//! A pattern is compiled to steps, and all the ways through them are followed at once (Thompson's method).
//! A match therefore takes time in proportion to the text and the pattern, and never backtracks.

mod compile;
mod letters;
#[cfg(test)]
#[cfg(not(target_arch = "wasm32"))]
mod tests;

use self::letters::Letters;
use super::budget::Budget;
use super::fault::Problem;

/// The long s and the Kelvin sign, which RE2 takes for cases of `s` and `k`.
const FOLD_TO_ASCII: &[char] = &['\u{17f}', '\u{212a}'];

/// Distances count from the step itself, so that a run of steps can be copied. Passing the last is a match.
#[derive(Clone, Copy)]
enum Step {
    /// One letter of the set with this index.
    Take(usize),
    Require(Edge),
    Jump(isize),
    /// Goes both to the next step and this far.
    Fork(isize),
}

#[derive(Clone, Copy)]
enum Edge {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    Word,
    NotWord,
}

impl Edge {
    fn lies_between(self, before: Option<char>, after: Option<char>) -> bool {
        let is_word = |letter| matches!(letter, Some('0'..='9' | 'A'..='Z' | '_' | 'a'..='z'));
        match self {
            Self::TextStart => before.is_none(),
            Self::TextEnd => after.is_none(),
            Self::LineStart => matches!(before, None | Some('\n')),
            Self::LineEnd => matches!(after, None | Some('\n')),
            Self::Word => is_word(before) != is_word(after),
            Self::NotWord => is_word(before) == is_word(after),
        }
    }
}

pub(super) struct Pattern {
    steps: Vec<Step>,
    sets: Vec<Letters>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        compile::compile(source).map_err(|what| ["invalid pattern: a pattern cannot have ", what].concat())
    }

    pub fn matches(&self, text: &str, budget: &mut Budget) -> Result<bool, Problem> {
        budget.scan(text).and(budget.try_letter(self.steps.len()))?;
        if self.sets.iter().any(|set| set.ignores_case) && text.contains(FOLD_TO_ASCII) {
            return Err(Problem::AmbiguousCase);
        }
        self.is_found_in(text, budget)
    }

    /// Pays as it goes, since on most letters only the first few steps of even a long pattern are reached.
    fn is_found_in(&self, text: &str, budget: &mut Budget) -> Result<bool, Problem> {
        // For each step, the last place in the text at which it was reached, counted from 1.
        let mut reached_at = vec![0; self.steps.len()];
        let (mut here, mut next) = (Vec::new(), Vec::new());
        let (mut letters, mut before, mut place) = (text.chars(), None, 0_usize);
        loop {
            let letter = letters.next();
            place += 1;
            here.push(0_usize);
            let mut tried = 0;
            while let Some(at) = here.pop() {
                let Some((step, reached)) = self.steps.get(at).zip(reached_at.get_mut(at)) else {
                    return Ok(true);
                };
                if std::mem::replace(reached, place) == place {
                    continue;
                }
                tried += 1;
                match *step {
                    Step::Take(set) if self.takes(set, letter) => next.push(at + 1),
                    Step::Require(edge) if edge.lies_between(before, letter) => here.push(at + 1),
                    Step::Take(_) | Step::Require(_) => {}
                    Step::Jump(distance) => here.push(at.wrapping_add_signed(distance)),
                    Step::Fork(distance) => {
                        here.push(at.wrapping_add_signed(distance));
                        here.push(at + 1);
                    }
                }
            }
            budget.try_letter(tried)?;
            let is_anchored = matches!(self.steps.first(), Some(Step::Require(Edge::TextStart)));
            if letter.is_none() || (is_anchored && next.is_empty()) {
                return Ok(false);
            }
            std::mem::swap(&mut here, &mut next);
            before = letter;
        }
    }

    fn takes(&self, set: usize, letter: Option<char>) -> bool {
        self.sets.get(set).zip(letter).is_some_and(|(set, letter)| set.has(letter))
    }
}
