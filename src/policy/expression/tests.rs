use std::rc::Rc;

use super::{Bindings, EvalErrorKind, Expression, Values};
use crate::policy::testing::document;

const ARGS: &str = r#"{"n": 2, "s": "a\"b", "flag": "true", "none": null, "list": [1, "x"], "map": {"a": {"b": 1}},
    "twice": {"k": 1, "k": 2}, "id": 9007199254740993, "even": 9007199254740992, "far": 1e300, "ids": [1, 9007199254740993]}"#;

fn outcome_with(args: &str, source: &str) -> Result<bool, (EvalErrorKind, String)> {
    let args = document(args);
    let mut values = Values::default();
    values.put("hosts", Rc::new(document(r#"["a.test", "b.test"]"#)));
    let ran = ["read@1".into()];
    let bindings = Bindings {
        args: Some(args.root()),
        agent: Some("bot"),
        ran: Some(&ran),
        ..Bindings::default()
    };
    let expression = Expression::parse(source).unwrap_or_else(|invalid| panic!("{invalid}"));
    expression
        .holds(&bindings, &values)
        .map_err(|error| (error.kind, error.to_string()))
}

fn assert_true(sources: &[&str]) {
    sources
        .iter()
        .for_each(|source| assert_eq!(outcome_with(ARGS, source), Ok(true), "{source}"));
}

fn assert_fails(problem: EvalErrorKind, sources: &[&str]) {
    for source in sources {
        assert_eq!(
            outcome_with(ARGS, source).map_err(|(problem, _)| problem),
            Err(problem),
            "{source}"
        );
    }
}

fn mistake_in(source: &str) -> String {
    Expression::parse(source)
        .err()
        .unwrap_or_else(|| panic!("{source} was accepted"))
}

#[test]
fn facts_and_values_are_read() {
    assert_true(&[
        r#"args.n == 2 && args.n / 4.0 == .5 && args.s == 'a"b' && args["map"].a.b >= 1"#,
        "agent == 'bot' && 'read@1' in session.ran && 'b.test' in values.hosts",
        "args.twice.k == 2 && size(args.twice) == 1",
        "args.all(k, size(k) > 0) && has(args.none) && !has(args.other)",
    ]);
    assert_fails(
        EvalErrorKind::NotGiven,
        &["has(context.x)", "context.?x.orValue(true)"],
    );
}

#[test]
fn an_optional_field_falls_back_only_when_it_is_missing() {
    assert_true(&[
        "args.?other.orValue(5) == 5 && args.?none.orValue(5) == null && args.?n.orValue(1 / 0) == 2",
        "args.?map.a.?c.orValue(true) && args.?other.deep.orValue(true)",
    ]);
    assert_fails(
        EvalErrorKind::NotMap,
        &["args.?n.deep.orValue(true)", "args.none.?x.orValue(true)"],
    );
}

#[test]
fn a_decisive_term_outweighs_an_error() {
    assert_true(&[
        "args.other || true",
        "!(args.other && false)",
        "args.list.exists(x, x == 'x')",
    ]);
    assert_fails(
        EvalErrorKind::Missing,
        &["args.other || false", "true && args.other"],
    );
    assert_fails(
        EvalErrorKind::Incomparable,
        &[
            "args.list.exists_one(x, x == 'x')",
            "args.list.all(x, x == 'x')",
        ],
    );
}

#[test]
fn different_types_are_not_merely_unequal() {
    assert_fails(
        EvalErrorKind::Incomparable,
        &[
            "args.flag == true",
            "args.flag != true",
            "args.none in args.map",
            "args.n in ['2', null]",
            "[args.flag] == [true]",
            "args.map == []",
        ],
    );
    assert_true(&[
        "args.n != null",
        "!(args.none in [1])",
        "!(args.n in [])",
        "!(2 in args.list)",
        "args.list != [2, 2]",
    ]);
}

#[test]
fn an_integer_is_never_taken_for_its_neighbour() {
    assert_fails(
        EvalErrorKind::Inexact,
        &[
            "args.id > 0",
            "2 in args.ids",
            "args.even == 9007199254740993",
        ],
    );
    assert_true(&[
        "args.even == 9007199254740992",
        "args.far > 1",
        "has(args.id)",
        "1 in args.ids",
        "size(args.ids) == 2",
    ]);
}

#[test]
fn a_fault_names_the_field_and_quotes_nothing() {
    for (source, message) in [
        ("args.map.refund.amount > 1", "args.map.refund is missing"),
        ("args.n.x", "args.n has the wrong type"),
        (
            "args.list.all(i, i.price > 0)",
            "args.list[] has the wrong type",
        ),
        (
            "args.list[2]",
            "args.list lacks an item that the rule reads",
        ),
        (
            "args.n == 'secret'",
            "args.n is not of the type that it is compared with",
        ),
        (
            "url(args.s).getHostname() in ['secret']",
            "args.s is not a plain absolute URL",
        ),
        ("args.s", "args.s has the wrong type"),
    ] {
        assert_eq!(outcome_with(ARGS, source).unwrap_err().1, message);
    }
}

#[test]
fn a_mistake_has_its_line_its_column_and_a_caret() {
    assert_eq!(
        mistake_in("args.é"),
        "unexpected character (line 1, column 6 of the expression)\n  args.é\n       ^"
    );
    assert_eq!(
        mistake_in("'é' == args.a &&\n\t'é' == arg.b &&\ntrue"),
        "unknown variable \"arg\"; did you mean \"args\"? (line 2, column 9 of the expression)\n   'é' == arg.b &&\n          ^"
    );
}

#[test]
fn a_mistake_says_what_to_write() {
    for (source, advice) in [
        ("args.cents / 100 > 5", "write 100.0"),
        ("args.?n.orValue(0) + 1 > 5", "write 1.0"),
        ("args.n * size(args.list) > 5", "double(x)"),
        ("args.n % 2 == 0", "int(x)"),
        ("type(args.n) == int", "never an int"),
        ("args.a = 1", "=="),
        ("args.a and args.b", "\"&&\""),
        ("args.s.startswith('a')", "did you mean \"startsWith\""),
        ("args.url.url()", "url(x)"),
        ("session.run == []", "did you mean \"ran\""),
        ("args.?cc == []", "orValue"),
        ("'a' in 'abc'", "use contains"),
        ("email(args.to) == 'a@b.test'", "one of its methods"),
        ("args.to.getDomain() == 'b.test'", "the result of email()"),
        ("args.s.matches(args.pattern)", "must be written here"),
        ("args.s.matches('\\d')", "raw string"),
        ("args.s.matches('(')", "invalid pattern"),
        ("path(args.p).glob('*.pem')", "\"**/\""),
        ("path(args.p).within('srv')", "absolute"),
        ("1u == 1", "unsigned"),
    ] {
        assert!(
            mistake_in(source).contains(advice),
            "{}",
            mistake_in(source)
        );
    }
}

#[test]
fn length_and_depth_are_bounded() {
    let nested =
        |levels: usize| format!("{}true{}", "(".repeat(levels - 1), ")".repeat(levels - 1));
    assert_true(&[
        &nested(64),
        &["false"; 400].join("||").replacen("false", "true", 1),
        &format!("{:4096}", "true"),
    ]);
    for deep in [
        nested(65),
        "!".repeat(4000) + "true",
        "1".to_owned() + &"+1".repeat(64),
        "[".repeat(4000),
    ] {
        assert!(mistake_in(&deep).contains("64 levels"));
    }
    assert!(mistake_in(&format!("{:4097}", "true")).contains("4096 characters"));
    let deep = format!("{}1{}", "[".repeat(1_990), "]".repeat(1_990));
    assert_eq!(outcome_with(&deep, "args == args"), Ok(true));
}

#[test]
fn a_pass_over_the_largest_input_fits_the_budget_and_a_loop_within_a_loop_does_not() {
    let keys: Vec<String> = (0..90_000).map(|key| format!("\"{key}\":1")).collect();
    let map = format!("{{{}}}", keys.join(","));
    let list = format!("[{}1]", "1,".repeat(520_000));
    let text = format!("\"{}\"", "a,".repeat(520_000));
    for (args, source) in [
        (&list, "args.all(x, x >= 0 && x < 10)"),
        (&list, "size(args.map(x, x * 2.0)) > 0"),
        (&map, "args.all(k, args[k] == 1)"),
        (&text, "args.split(',').all(x, x != 'b')"),
        (
            &text,
            r"!args.matches(r'(?i)\b(insert|update|delete|drop|alter)\b')",
        ),
    ] {
        assert_eq!(outcome_with(args, source), Ok(true), "{source}");
    }
    let doubling = format!("size([args]{}) > 0", ".map(x, x + x)".repeat(20));
    for (args, source) in [
        (&list, "args.all(x, args.all(y, x == y)) || true"),
        (&list, "args.all(x, !(2 in args))"),
        (&text, "args.split(',').all(x, !args.contains('b'))"),
        (&text, &doubling),
    ] {
        assert_eq!(
            outcome_with(args, source).unwrap_err().0,
            EvalErrorKind::TooMuchWork,
            "{source}"
        );
    }
}

#[test]
fn an_item_is_found_only_by_a_whole_number_and_a_member_only_in_a_map() {
    assert_true(&["args.list[args.n - 1.0] == 'x'"]);
    assert_fails(
        EvalErrorKind::NoSuchItem,
        &["args.list[args.n / 4.0] == 1", "args.map[args.n] == 1"],
    );
    assert_fails(EvalErrorKind::Incomparable, &["args.none in args.map"]);
    assert_fails(EvalErrorKind::WrongType, &["args.s - args.s == 0"]);
}

#[test]
fn each_of_several_large_objects_has_its_own_members() {
    let object = |value| {
        format!(
            "{{{}}}",
            Vec::from_iter((0..200).map(|key| format!("\"{key}\":{value}"))).join(",")
        )
    };
    let args = format!("[{}]", Vec::from_iter((0..20).map(object)).join(","));
    let source =
        "[0, 7, 19, 0].all(at, args[at]['199'] == at) && args.all(each, each['0'] == each['199'])";
    assert_eq!(outcome_with(&args, source), Ok(true));
}

#[test]
fn only_a_number_from_1e21_on_is_taken_as_exact_for_its_exponent() {
    assert_eq!(outcome_with("1.5e300", "args > 0"), Ok(true));
    for inexact in ["9.007199254740993e15", "1000000000000000000000001"] {
        assert_eq!(
            outcome_with(inexact, "args > 0").unwrap_err().0,
            EvalErrorKind::Inexact,
            "{inexact}"
        );
    }
}

#[test]
fn split_keeps_empty_parts_and_cuts_between_letters() {
    assert_true(&[
        "',a,'.split(',') == ['', 'a', ''] && ''.split(',') == ['']",
        "'aé'.split('') == ['a', 'é'] && size(''.split('')) == 0",
    ]);
}

#[test]
fn long_lists_and_searches_are_paid_for() {
    let name = format!("\"/{}\"", "a".repeat(500_000));
    let commas = format!("\"{}\"", ",".repeat(1_000_000));
    for (args, source) in [
        (
            &commas,
            "size(args.split(',') + args.split(',')) > 0".into(),
        ),
        (&name, format!("path(args).glob('/{}')", "b".repeat(1_000))),
    ] {
        assert_eq!(
            outcome_with(args, &source).unwrap_err().0,
            EvalErrorKind::TooMuchWork,
            "{source}"
        );
    }
}

#[test]
fn a_pattern_means_what_it_does_to_re2_or_is_refused() {
    assert_true(&[
        r"!'\v'.matches(r'\s') && '\v'.matches(r'^[\S]$') && '\f'.matches(r'[a\s]')",
        "'SeLect'.matches('(?i)^[a-z]{6}$')",
    ]);
    assert_fails(
        EvalErrorKind::AmbiguousCase,
        &["'ſelect'.matches('(?i)select')"],
    );
    for pattern in [
        r"\<a",
        r"a\b{end}",
        "(?x)a",
        "(?i)é",
        "(?i)[[:^upper:]]",
        "a**",
        "a{01}",
        "a{ 1}",
        "(a{40}){40}",
        "[b-a]",
        r"\pL",
        "(?=a)",
    ] {
        assert!(
            mistake_in(&format!("''.matches(r'{pattern}')")).contains("a pattern cannot have"),
            "{pattern}"
        );
    }
}
