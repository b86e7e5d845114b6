use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Pattern;
use crate::limits::CHECK_STEPS;
use crate::policy::expression::{Problem, Steps};

/// Those on which regex-lite agrees with RE2. `tests/interop/rules` compares the rest with RE2 itself.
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
        let (source, text) = (parts.concat(), String::from_iter(text));
        if let Ok(ours) = Pattern::new(&source) {
            prop_assert_eq!(is_found_in(&ours, &text), regex_lite::Regex::new(&source).unwrap().is_match(&text));
        }
    }
}

#[test]
fn classes_read_their_signs_as_re2_does() {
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
        ("^(a*)*$", &"a".repeat(10_000), true),
    ] {
        assert_eq!(is_found_in(&Pattern::new(source).unwrap(), text), is_found, "{source}");
    }
}

#[test]
fn a_match_pays_for_the_steps_that_it_tries() {
    let with_few_steps = |source: &str| {
        Steps::default().spend_on(|budget| {
            budget.spend(CHECK_STEPS - 100_000)?;
            Pattern::new(source).unwrap().matches(&"a".repeat(10_000), budget)
        })
    };
    assert_eq!(with_few_steps("b{1000}"), Ok(false));
    assert_eq!(with_few_steps("a{1000}b"), Err(Problem::TooMuchWork));
}

fn is_found_in(pattern: &Pattern, text: &str) -> bool {
    Steps::default().spend_on(|budget| pattern.is_found_in(text, budget)).unwrap()
}
