use std::ops::RangeInclusive;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Excess, Pattern};
use crate::limits::CHECK_STEPS;
use crate::policy::expression::{EvalErrorKind, Steps};

/// The parts of patterns on which regex-lite agrees with RE2. `tests/interop/rules` compares the
/// rest with RE2 itself.
const PARTS: &[&str] = &[
    "a",
    "b",
    "B",
    ".",
    "^",
    "$",
    r"\b",
    r"\B",
    r"\d",
    r"\W",
    r"\n",
    r"\x61",
    "[a-b]",
    "[^a]",
    r"[^\d\n]",
    "[[:upper:]_]",
    "*",
    "+",
    "?",
    "*?",
    "{2}",
    "{0}",
    "{0,2}",
    "{2,}",
    "|",
    "|",
    "(",
    "(",
    "(?:",
    "(?i:",
    ")",
    ")",
    ")",
    "(?m)",
    "(?s)",
    "(?i)",
    "(?-i)",
];

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_pattern_matches_what_it_does_for_another_engine(
        parts in prop::collection::vec(prop::sample::select(PARTS), 0..9),
        text in prop::collection::vec(prop::sample::select(&['a', 'a', 'b', 'A', 'B', '1', ' ', '\n', 'é'][..]), 0..7),
    ) {
        let source = parts.concat();
        let text = String::from_iter(text);
        if let Ok(ours) = Pattern::new(&source) {
            prop_assert_eq!(is_found_in(&ours, &text), regex_lite::Regex::new(&source).unwrap().is_match(&text));
        }
    }
}

#[test]
fn signs_are_read_as_re2_reads_them() {
    for (source, text, is_found) in [
        ("[]a]", "]", true),
        ("[^]a]", "]", false),
        ("[a-]", "-", true),
        (r"[\d-a]", "-", true),
        ("[--a]", "A", true),
        ("[[:^alpha:]]", "é", true),
        ("[[:^cntrl:]]", "\0", false),
        ("[[:a]", ":", true),
        ("(?i)[X-c]", "z", true),
        ("(?i)[^k]", "K", false),
        (r"\x{1F980}", "🦀", true),
        ("[a[b]]", "b]", true),
        ("[a[b]]", "b", false),
        ("[a&&b]", "&", true),
        ("[+--]", ",", true),
        ("[a~~b]", "~", true),
        ("[]-a]", "_", true),
        (r"\d|\w|\s", "٣é\u{a0}\u{b}", false),
        (r"\B", "aéa", false),
        (r"\bé", "é", false),
        (r"\x{D800}", "\u{d7ff}\u{e000}", false),
        (r"[^\x{D800}-\x{DFFF}]", "a", true),
        (r"[a-\x{D800}]", "é", true),
        ("(?ii)(?P<1st>a)(?i-i)a", "AA", false),
        ("(?i:a)é", "Aé", true),
        ("^(a*)*$", &"a".repeat(10_000), true),
    ] {
        assert_eq!(
            is_found_in(&Pattern::new(source).unwrap(), text),
            is_found,
            "{source}"
        );
    }
}

#[test]
fn a_class_around_the_surrogates_has_its_members_and_no_others() {
    let edges = [0, 0xD7FE, 0xD7FF, 0xD800, 0xDFFF, 0xE000, 0xE001, 0x10FFFF];
    let ranges = Vec::from_iter(
        edges
            .iter()
            .flat_map(|&first| edges.map(|last| first..=last))
            .filter(|range| !range.is_empty()),
    );
    let spelt =
        |range: &RangeInclusive<u32>| format!(r"\x{{{:x}}}-\x{{{:x}}}", range.start(), range.end());
    for one in &ranges {
        for other in &ranges {
            for negation in ["", "^"] {
                let source = format!("^[{negation}{}{}]", spelt(one), spelt(other));
                let pattern = Pattern::new(&source).unwrap();
                for letter in edges.into_iter().filter_map(char::from_u32) {
                    let is_listed = one.contains(&letter.into()) || other.contains(&letter.into());
                    assert_eq!(
                        is_found_in(&pattern, &letter.to_string()),
                        is_listed == negation.is_empty(),
                        "{source} on {letter:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_match_pays_for_the_steps_that_it_tries() {
    let with_few_steps = |source: &str| {
        Steps::default().spend_on(|budget| {
            budget.spend(CHECK_STEPS - 100_000)?;
            Pattern::new(source)
                .unwrap()
                .matches(&"a".repeat(10_000), budget)
        })
    };
    assert_eq!(with_few_steps("b{1000}"), Ok(false));
    assert_eq!(with_few_steps("a{1000}b"), Err(EvalErrorKind::TooMuchWork));
}

/// Each window of this text is new, so a DFA for "the 21st letter before a `c` is an `a`" fills its cache.
fn noise(length: usize) -> String {
    let numbers = std::iter::successors(Some(1_u64), |n| {
        Some(n.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    numbers
        .take(length)
        .map(|number| if number >> 63 == 0 { 'a' } else { 'b' })
        .collect()
}

#[test]
fn a_pattern_with_too_many_states_still_gives_its_answer_or_runs_out_of_steps() {
    let pattern = Pattern::new("a.{20}c").unwrap();
    assert!(!is_found_in(&pattern, &noise(100_000)));
    assert!(is_found_in(
        &pattern,
        &format!("{}a{}c", noise(100_000), noise(20))
    ));
    let long = Pattern::new("a.{1000}c").unwrap();
    assert_eq!(
        Steps::default().spend_on(|budget| long.matches(&noise(200_000), budget)),
        Err(EvalErrorKind::TooMuchWork)
    );
}

#[test]
fn the_price_of_a_match_does_not_depend_on_earlier_calls() {
    let pattern = Pattern::new("a.{5}c").unwrap();
    let matches_that_fit = || {
        Steps::default().spend_on(|budget| {
            budget.spend(CHECK_STEPS - 10_000).unwrap();
            (1..)
                .take_while(|&length| pattern.matches(&noise(length), budget).is_ok())
                .count()
        })
    };
    assert_eq!(matches_that_fit(), matches_that_fit());
}

/// Returns whether the pattern gets through the text with this many steps.
fn fits(steps: usize, pattern: &Pattern, text: &str) -> bool {
    Steps::default().spend_on(|budget| {
        budget.spend(CHECK_STEPS - steps).unwrap();
        pattern.matches(text, budget).is_ok()
    })
}

#[test]
fn compiling_is_paid_for_even_where_it_was_done_before() {
    let pattern = Pattern::new("[à-é]{1000}").unwrap();
    assert!(!fits(5_000, &pattern, ""));
    assert!(fits(10_000, &pattern, ""));
    assert!(!fits(5_000, &pattern, ""));
}

#[test]
fn a_transition_pays_for_work_by_which_the_cache_does_not_grow() {
    let letters = String::from_iter('A'..='Z');
    let each_letter = Vec::from_iter(letters.chars().map(|letter| format!("{letter}!"))).join("|");
    let after_each = String::from_iter(
        letters
            .chars()
            .flat_map(|one| letters.chars().flat_map(move |other| [one, other])),
    );
    for (source, text) in [
        // Most of its 676 transitions lead to a known state, which holds 2,000 of the NFA's.
        (format!("{each_letter}|(?:x?){{1000}}y"), after_each),
        (r"a.{20}c|\B(?:x?){1000}y".into(), noise(1_000)),
        (
            format!("a.{{20}}c|(?:{})y", "|".repeat(2_000)),
            noise(1_000),
        ),
    ] {
        let pattern = Pattern::new(&source).unwrap();
        assert!(fits(50_000, &pattern, ""), "{source}");
        assert!(!fits(150_000, &pattern, &text), "{source}");
    }
}

#[test]
fn a_pattern_that_is_too_large_to_compile_loads_and_never_matches() {
    let letters = String::from_iter(('\u{800}'..).step_by(41).take(1_200));
    let pattern = Pattern::new(&format!("[{letters}]{{1000}}")).unwrap();
    assert_eq!(pattern.excess(), Some(Excess::Size));
    assert_eq!(
        Steps::default().spend_on(|budget| pattern.matches("a", budget)),
        Err(EvalErrorKind::PatternTooLarge)
    );
    assert_eq!(Pattern::new(&".{1000}".repeat(30)).unwrap().excess(), None);
}

#[test]
fn a_pattern_that_is_too_deep_to_compile_loads_and_never_matches() {
    let pattern = Pattern::new(&format!("{}a{}", "(".repeat(1_000), ")*".repeat(1_000))).unwrap();
    assert_eq!(
        Steps::default().spend_on(|budget| pattern.matches("a", budget)),
        Err(EvalErrorKind::PatternTooLarge)
    );
}

fn is_found_in(pattern: &Pattern, text: &str) -> bool {
    Steps::default()
        .spend_on(|budget| pattern.matches(text, budget))
        .unwrap()
}
