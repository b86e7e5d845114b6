//! What the work of regex-automata costs, in steps of the budget.
//!
//! Each price follows from the pattern and the text alone. It is the same whether or not an earlier check
//! has done the work, so that a decision never depends on what came before.

use std::collections::BTreeSet;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::{Class, Hir, HirKind};
use regex_syntax::utf8::Utf8Sequences;

const STEPS_FOR_A_PATTERN: usize = 256;
const STEPS_FOR_A_NODE: usize = 4;
const STEPS_FOR_A_BYTE_RANGE: usize = 2;
const STEPS_FOR_A_TRANSITION: usize = 4;
const NFA_STATES_IN_A_STEP: usize = 12;

/// Returns the price of compiling `tree`, which is known before any of that work is done.
pub(super) fn of_compiling(tree: &Hir) -> usize {
    of_node(tree).saturating_add(STEPS_FOR_A_PATTERN)
}

/// The compiler writes each repetition out, and each class as ranges of UTF-8 bytes.
fn of_node(tree: &Hir) -> usize {
    let inside = match tree.kind() {
        HirKind::Literal(literal) => return literal.0.len() * STEPS_FOR_A_NODE,
        HirKind::Class(Class::Unicode(class)) => class
            .iter()
            .flat_map(|range| Utf8Sequences::new(range.start(), range.end()))
            .map(|bytes| bytes.len() * STEPS_FOR_A_BYTE_RANGE)
            .sum(),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            of_node(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(trees) | HirKind::Alternation(trees) => {
            trees.iter().map(of_node).fold(0, usize::saturating_add)
        }
        _ => 0,
    };
    inside.saturating_add(STEPS_FOR_A_NODE)
}

/// The price of working out where a byte leads from a state of the DFA. That state is a set of NFA states,
/// and the work is to go through this set and through the one that it leads to.
pub(super) struct TransitionPrice {
    base: usize,
    /// An NFA state tries its ranges one by one, so one that has many counts for more.
    weight: usize,
}

impl TransitionPrice {
    pub fn new(dfa: &DFA) -> Self {
        let nfa = dfa.get_nfa();
        let most_ranges = nfa.states().iter().map(|state| match state {
            State::Sparse(sparse) => sparse.transitions.len(),
            _ => 0,
        });
        let unseen = states_behind_edges(nfa) + repeated_branches(nfa);
        let weight = 1 + most_ranges.max().unwrap_or(0) / 16;
        Self {
            base: STEPS_FOR_A_TRANSITION
                + row_bytes(dfa) / 64
                + unseen * weight / NFA_STATES_IN_A_STEP,
            weight,
        }
    }

    /// Returns the price of a transition between states of these sizes. A state's size is the bytes
    /// that its set takes, which is at least one for each member.
    pub fn between(&self, size: usize, next_size: usize) -> usize {
        self.base + (size + next_size) * self.weight / NFA_STATES_IN_A_STEP
    }
}

/// Returns the bytes that each state takes in the DFA's table, beside its set.
pub(super) fn row_bytes(dfa: &DFA) -> usize {
    size_of::<u32>() << dfa.byte_classes().stride2()
}

/// Counts the NFA states that follow at once on an edge such as `\b`. Whether the edge holds depends on the
/// next byte, so a transition may go through them although they are in neither set.
fn states_behind_edges(nfa: &NFA) -> usize {
    let edges = nfa.states().iter().filter_map(|state| match state {
        State::Look { next, .. } => Some(*next),
        _ => None,
    });
    let mut waiting: Vec<StateID> = edges.collect();
    let mut reached = BTreeSet::new();
    while let Some(id) = waiting.pop() {
        if reached.insert(id) {
            match nfa.state(id) {
                State::Union { alternates } => waiting.extend(alternates),
                State::BinaryUnion { alt1, alt2 } => waiting.extend([alt1, alt2]),
                _ => {}
            }
        }
    }
    reached.len()
}

/// Counts the branches that lead where another does, as in `(||)`. Each is followed, but adds nothing to a set.
fn repeated_branches(nfa: &NFA) -> usize {
    let repeated = nfa.states().iter().map(|state| match state {
        State::Union { alternates } => alternates.len() - BTreeSet::from_iter(alternates).len(),
        _ => 0,
    });
    repeated.sum()
}
