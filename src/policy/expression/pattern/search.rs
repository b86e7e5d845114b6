//! Matching by regex-automata's lazy DFA, with each piece of its work paid for from the budget.
//!
//! The DFA takes one step for a byte, works out each transition when a text first leads there, and forgets
//! them all when its cache is full. It never backtracks. The `regex` crate does much the same, but does not
//! tell how much work a match took.

use std::collections::BTreeMap;
use std::rc::Rc;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::{Anchored, Input};

use super::automaton::Automaton;
use super::{Pattern, price};
use crate::policy::expression::budget::StepBudget;
use crate::policy::expression::eval_error::EvalErrorKind;

/// Past this, an evaluation drops its searchers, and pays again for any that it needs again.
const MAX_HELD_BYTES: usize = 16 << 20;

/// The searchers that one evaluation has paid for, by the address of their pattern. Each evaluation starts with
/// none, so that its price never depends on earlier calls.
#[derive(Default)]
pub(in crate::policy::expression) struct Searchers {
    by_pattern: BTreeMap<*const Pattern, Box<Searcher>>,
    bytes: usize,
}

impl Searchers {
    pub(super) fn take(&mut self, pattern: &Pattern) -> Option<Box<Searcher>> {
        let searcher = self.by_pattern.remove(&std::ptr::from_ref(pattern))?;
        self.bytes -= searcher.bytes();
        Some(searcher)
    }

    pub(super) fn put(&mut self, pattern: &Pattern, searcher: Box<Searcher>) {
        if self.bytes > MAX_HELD_BYTES {
            *self = Self::default();
        }
        self.bytes += searcher.bytes();
        self.by_pattern.insert(pattern, searcher);
    }
}

pub(super) struct Searcher {
    automaton: Rc<Automaton>,
    cache: Cache,
    empty_cache_bytes: usize,
    /// The DFA does not show a state's set, so its size is taken from the growth of the cache. It is noted,
    /// because a new transition to a known state is as much work, and the cache does not grow by it.
    sizes: BTreeMap<LazyStateID, usize>,
    /// The size of the one state that outlived the last clearing of the cache, under an id that the
    /// DFA does not reveal.
    size_of_survivor: usize,
}

impl Searcher {
    pub fn new(automaton: Rc<Automaton>) -> Self {
        let cache = automaton.dfa.create_cache();
        Self {
            automaton,
            empty_cache_bytes: cache.memory_usage(),
            cache,
            sizes: BTreeMap::new(),
            size_of_survivor: 0,
        }
    }

    fn bytes(&self) -> usize {
        self.automaton.bytes() + self.cache.memory_usage()
    }

    pub fn finds_in(&mut self, text: &str, budget: &mut StepBudget) -> Result<bool, EvalErrorKind> {
        // The transitions at the two ends need no price. Each is worked out once for a state that is paid for.
        let input = Input::new(text).anchored(Anchored::Yes);
        let (mut state, _) =
            self.advance(0, |dfa, cache| dfa.start_state_forward(cache, &input).ok())?;
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            let known = self
                .automaton
                .dfa
                .next_state_untagged(&self.cache, state, byte);
            if known.is_unknown() {
                let size = self.size_of(state);
                let (next, next_size) =
                    self.advance(size, |dfa, cache| dfa.next_state(cache, state, byte).ok())?;
                budget.spend(self.automaton.transition_price.between(size, next_size))?;
                state = next;
            } else {
                budget.spend(1)?;
                state = known;
            }
        }
        if !state.is_tagged() {
            (state, _) = self.advance(self.size_of(state), |dfa, cache| {
                dfa.next_eoi_state(cache, state).ok()
            })?;
        }
        Ok(state.is_match())
    }

    fn size_of(&self, state: LazyStateID) -> usize {
        *self.sizes.get(&state).unwrap_or(&self.size_of_survivor)
    }

    /// Makes a move from a state of this size. Returns the state that it leads to, with the size of that.
    fn advance(
        &mut self,
        size: usize,
        make_move: impl FnOnce(&DFA, &mut Cache) -> Option<LazyStateID>,
    ) -> Result<(LazyStateID, usize), EvalErrorKind> {
        let dfa = &self.automaton.dfa;
        let clearings = self.cache.clear_count();
        let mut bytes_before = self.cache.memory_usage();
        // The DFA is set never to give up.
        let next = make_move(dfa, &mut self.cache).ok_or(EvalErrorKind::PatternTooLarge)?;
        if self.cache.clear_count() != clearings {
            self.sizes.clear();
            self.size_of_survivor = size;
            bytes_before = self.empty_cache_bytes;
        }
        let growth = self.cache.memory_usage().saturating_sub(bytes_before);
        let next_size = match growth.checked_sub(price::row_bytes(dfa)) {
            Some(size) => *self.sizes.entry(next).or_insert(size),
            None => self.size_of(next),
        };
        Ok((next, next_size))
    }
}
