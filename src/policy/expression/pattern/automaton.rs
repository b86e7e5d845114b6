//! A pattern as regex-automata compiles it, and the bound on what is kept of that from one check to the next.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson::{Compiler, Config, WhichCaptures};
use regex_syntax::hir::{Dot, Hir, Look, Repetition};

use super::price::TransitionPrice;

const DFA_CACHE_BYTES: usize = 2 << 20;
/// The memory kept for the compiled patterns of all gates. Patterns that do not fit are compiled
/// for each check, which pays for that anyway.
const MAX_KEPT_BYTES: usize = 64 << 20;

thread_local! {
    static KEPT_BYTES: Cell<usize> = const { Cell::new(0) };
    /// The compiler is shared, because setting one up takes longer than compiling a short pattern.
    static COMPILER: Compiler = {
        let mut compiler = Compiler::new();
        compiler.configure(Config::new().which_captures(WhichCaptures::None));
        compiler
    };
}

pub(super) struct Automaton {
    pub dfa: DFA,
    pub transition_price: TransitionPrice,
}

impl Automaton {
    fn compile(tree: &Hir) -> Option<Self> {
        let nfa = COMPILER.with(|compiler| compiler.build_from_hir(&from_the_start(tree)).ok())?;
        let config = DFA::config()
            .cache_capacity(DFA_CACHE_BYTES)
            .skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        Some(Self {
            transition_price: TransitionPrice::new(&dfa),
            dfa,
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.dfa.get_nfa().memory_usage()
    }
}

/// A pattern's automaton. It is compiled for the first call that needs it, so that a large policy loads quickly.
#[derive(Default)]
pub(super) struct Kept(OnceCell<Rc<Automaton>>);

impl Kept {
    pub fn get_or_compile(&self, tree: &Hir) -> Option<Rc<Automaton>> {
        if let Some(automaton) = self.0.get() {
            return Some(automaton.clone());
        }
        let automaton = Rc::new(Automaton::compile(tree)?);
        let bytes = KEPT_BYTES.get() + automaton.bytes();
        if bytes <= MAX_KEPT_BYTES && self.0.set(automaton.clone()).is_ok() {
            KEPT_BYTES.set(bytes);
        }
        Some(automaton)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(automaton) = self.0.get() {
            KEPT_BYTES.set(KEPT_BYTES.get().saturating_sub(automaton.bytes()));
        }
    }
}

/// Lets a match begin at any letter. The engine's own search begins at any byte, and would find `\B` inside `é`.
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

#[cfg(test)]
#[cfg(not(target_arch = "wasm32"))]
mod tests {
    use super::*;

    #[test]
    fn an_automaton_is_kept_only_while_there_is_room_and_gives_its_room_back() {
        let tree = Hir::literal(*b"a");
        let is_kept = |kept: &Kept| Rc::strong_count(&kept.get_or_compile(&tree).unwrap()) == 2;
        KEPT_BYTES.set(MAX_KEPT_BYTES - Automaton::compile(&tree).unwrap().bytes());
        let first = Kept::default();
        let second = Kept::default();
        assert!(is_kept(&first));
        assert!(!is_kept(&second));
        drop(first);
        assert!(is_kept(&second));
    }
}
