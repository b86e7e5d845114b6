//! Matching by regex-automata, with each piece of its work paid for from the budget.
//!
//! A lazy DFA takes one step for a byte, and builds each of its states when a text first leads there. Where
//! the states grow too many, a PikeVM takes over, at the price of its worst case. Neither backtracks. The
//! `regex` crate does much the same, but does not tell how much work a match took.

use std::collections::BTreeMap;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Dot, Hir, Look, Repetition};

use crate::policy::expression::budget::Budget;
use crate::policy::expression::fault::Problem;

const MAX_NFA_BYTES: usize = 16 << 20;
const DFA_CACHE_BYTES: usize = 2 << 20;
/// The price of compiling a pattern and making its cache, for each state of its NFA.
const STEPS_TO_COMPILE_A_STATE: usize = 4;

/// The DFA states that one evaluation has built, by the address of their automata. `None` is for a DFA that
/// has given up. Each evaluation starts with none, so that its price never depends on earlier calls.
#[derive(Default)]
pub(in crate::policy::expression) struct Caches(BTreeMap<*const Automata, Option<Box<Cache>>>);

pub(super) struct Automata {
    dfa: DFA,
    pike_vm: PikeVM,
    parts: usize,
}

impl Automata {
    /// Returns `None` if the pattern's classes, repeated as they are, would take too much memory.
    pub fn new(tree: &Hir, parts: usize) -> Option<Self> {
        let config = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_NFA_BYTES));
        let nfa = thompson::Compiler::new()
            .configure(config)
            .build_from_hir(&from_the_start(tree))
            .ok()?;
        let config = DFA::config()
            .cache_capacity(DFA_CACHE_BYTES)
            .skip_cache_capacity_check(true)
            .minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder()
            .configure(config)
            .build_from_nfa(nfa.clone())
            .ok()?;
        Some(Self {
            dfa,
            pike_vm: PikeVM::new_from_nfa(nfa).ok()?,
            parts,
        })
    }

    pub fn is_found_in(&self, text: &str, budget: &mut Budget) -> Result<bool, Problem> {
        let input = Input::new(text).anchored(Anchored::Yes);
        let states = self.dfa.get_nfa().states().len();
        let address = std::ptr::from_ref(self);
        let cache = match budget.patterns.0.remove(&address) {
            Some(cache) => cache,
            None => {
                budget.spend(states * STEPS_TO_COMPILE_A_STATE)?;
                Some(Box::new(self.dfa.create_cache()))
            }
        };
        if let Some(mut cache) = cache
            && let Some(is_found) = self.run_dfa(&input, &mut cache, budget)?
        {
            budget.patterns.0.insert(address, Some(cache));
            return Ok(is_found);
        }
        budget.patterns.0.insert(address, None);
        budget.spend(states.saturating_add((text.len() + 1).saturating_mul(2 + self.parts / 2)))?;
        Ok(self
            .pike_vm
            .is_match(&mut self.pike_vm.create_cache(), input))
    }

    /// Returns `None` once the cache is full.
    fn run_dfa(
        &self,
        input: &Input,
        cache: &mut Cache,
        budget: &mut Budget,
    ) -> Result<Option<bool>, Problem> {
        // At worst, a new state holds every state of the NFA. It also takes a row of the table.
        let price_of_state =
            16 + self.dfa.get_nfa().states().len() / 8 + self.dfa.byte_classes().alphabet_len();
        let Ok(mut state) = self.dfa.start_state_forward(cache, input) else {
            return Ok(None);
        };
        for &byte in input.haystack() {
            if state.is_tagged() {
                return Ok(Some(state.is_match()));
            }
            let is_new = self
                .dfa
                .next_state_untagged(cache, state, byte)
                .is_unknown();
            budget.spend(if is_new { price_of_state } else { 1 })?;
            let Ok(next) = self.dfa.next_state(cache, state, byte) else {
                return Ok(None);
            };
            state = next;
        }
        if state.is_tagged() {
            return Ok(Some(state.is_match()));
        }
        Ok(self
            .dfa
            .next_eoi_state(cache, state)
            .ok()
            .map(|state| state.is_match()))
    }
}

/// Lets a match begin at any letter. The engines' own search begins at any byte, and would find `\B` inside `é`.
fn from_the_start(tree: &Hir) -> Hir {
    if tree.properties().look_set_prefix().contains(Look::Start) {
        return tree.clone();
    }
    let letters = Repetition {
        min: 0,
        max: None,
        greedy: false,
        sub: Box::new(Hir::dot(Dot::AnyChar)),
    };
    Hir::concat(vec![Hir::repetition(letters), tree.clone()])
}
