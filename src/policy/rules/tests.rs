use super::{RollingTotal, RuleOutcome, RulesChange, Verdict, Window};
use crate::decimal::Decimal;
use crate::json::to_json;
use crate::policy::expression::Bindings;
use crate::policy::testing::{document, policy, read_policy, with_rules};

/// Returns one rule's outcome for a call when 0.2 of any total is used, with its reason or else its
/// charge.
fn judge(rule: &str, args: &str) -> (RuleOutcome, String) {
    let book = policy(&with_rules(&format!(r#"{{"id": "r", {rule}}}"#), "{}")).rulebook();
    let args = document(args);
    let bindings = Bindings {
        args: Some(args.root()),
        agent: Some("bot"),
        ..Bindings::default()
    };
    let rules = book.covering("pay@1", "clerk");
    let verdict = Verdict::of(&rules, &bindings, book.values(), &mut |_, _, _| {
        Ok(Some(Decimal::of(0.2)))
    })
    .unwrap();
    let finding = &verdict.findings[0];
    let charge = finding
        .charge
        .as_ref()
        .map(|charge| format!("{} to {}", charge.amount, charge.per));
    (finding.outcome, charge.unwrap_or_else(|| finding.reason()))
}

#[test]
fn an_error_takes_effect_unless_the_other_condition_rules_out_a_match() {
    let rule = r#""when": "args.w", "unless": "args.u", "effect": "ask""#;
    for args in [
        r#"{"w": false}"#,
        r#"{"u": true}"#,
        r#"{"w": true, "u": true}"#,
    ] {
        assert_eq!(judge(rule, args).0, RuleOutcome::NoMatch, "{args}");
    }
    for (args, reason) in [
        (
            r#"{"w": true, "u": false}"#,
            "rule \"r\" asks a person about this call",
        ),
        (
            r#"{"w": true}"#,
            "rule \"r\" cannot read this call: args.u is missing",
        ),
        (
            r#"{"w": 1, "u": false}"#,
            "rule \"r\" cannot read this call: args.w has the wrong type",
        ),
    ] {
        assert_eq!(judge(rule, args), (RuleOutcome::Ask, reason.into()));
    }
    assert_eq!(
        judge(r#""effect": "deny""#, "{}").1,
        "rule \"r\" does not allow this call"
    );
    assert_eq!(
        judge(r#""effect": "deny", "observe": true"#, "{}").0,
        RuleOutcome::Observed
    );
}

#[test]
fn a_total_may_reach_its_max_exactly() {
    let rule = r#""over": {"sum": "args", "max": 0.3, "window": "day"}, "effect": "deny""#;
    assert_eq!(
        judge(rule, "0.1"),
        (RuleOutcome::WithinTotal, "0.1 to []".into())
    );
    assert_eq!(
        judge(rule, "-0"),
        (RuleOutcome::WithinTotal, "0 to []".into())
    );
    assert_eq!(
        judge(rule, r#""0.10000000000000000001""#).0,
        RuleOutcome::Deny
    );
    for amount in [
        "-0.1",
        "null",
        "[0]",
        r#""-1""#,
        r#""1e-9""#,
        r#""0.""#,
        r#""0.0.1""#,
        r#"" 0""#,
        r#""""#,
    ] {
        let reason = "rule \"r\" cannot read this call: args is not an amount of zero or more";
        assert_eq!(
            judge(rule, amount),
            (RuleOutcome::Deny, reason.into()),
            "{amount}"
        );
    }
}

#[test]
fn an_int_is_an_amount_unless_it_is_negative() {
    let rule = r#""over": {"sum": "size(args) - 1", "max": 9, "window": "day"}, "effect": "deny""#;
    assert_eq!(
        judge(rule, "[0]"),
        (RuleOutcome::WithinTotal, "0 to []".into())
    );
    assert_eq!(
        judge(rule, "[0, 0, 0]"),
        (RuleOutcome::WithinTotal, "2 to []".into())
    );
    assert!(
        judge(rule, "[]")
            .1
            .ends_with("is not an amount of zero or more")
    );
}

#[test]
fn one_key_has_one_spelling() {
    let key = |per: &str, args| {
        judge(
            &format!(r#""over": {{"per": {per}, "max": 9, "window": "1m"}}, "effect": "deny""#),
            args,
        )
        .1
    };
    for args in ["7", "7.0", "0.7e1", r#""7""#, "[7]"] {
        assert_eq!(key(r#""args""#, args), r#"1 to ["7"]"#);
    }
    for (per, args, expected) in [
        ("size(args)", "[0]", r#"["1"]"#),
        ("args", "7.5", r#"["7.5"]"#),
        ("double(args)", "7", r#"["7"]"#),
        ("double(args)", r#""1e18""#, r#"["1000000000000000000"]"#),
        ("args / 0.0", "7", "has the wrong type"),
    ] {
        assert!(
            key(&format!("\"{per}\""), args).ends_with(expected),
            "{per} of {args}"
        );
    }
    for per in [r#""[agent, args]""#, r#"["agent", "args"]"#] {
        assert_eq!(key(per, r#""a\",\"b""#), r#"1 to ["bot","a\",\"b"]"#);
    }
    for args in ["null", "true", "{}", "[[7]]"] {
        assert!(
            key(r#""args""#, args).ends_with("args has the wrong type"),
            "{args}"
        );
    }
}

#[test]
fn a_window_has_one_spelling_and_at_most_31_days() {
    for (written, spelling) in [
        ("60s", "1m"),
        ("90s", "90s"),
        ("744h", "31d"),
        ("week", "week"),
    ] {
        assert_eq!(to_json(&Window::parse(written)), to_json(spelling));
    }
    for wrong in [
        "32d",
        "0s",
        "01m",
        "+1m",
        "1.5h",
        "m",
        "1w",
        "hour",
        "99999999999s",
    ] {
        assert_eq!(Window::parse(wrong), None, "{wrong}");
    }
}

#[test]
fn a_rolling_total_errs_only_upwards_and_by_at_most_a_sixtieth_of_its_window() {
    let length = 60_000;
    let mut total = RollingTotal::default();
    let mut times = Vec::new();
    let span = |now| now - length + 1..=now;
    for step in 0..3_000 {
        let now = times.last().unwrap_or(&0) + (step * step * 7919) % 701;
        let within = |span| times.iter().filter(|&&at| at + span > now).count() as f64;
        assert!(
            (within(length)..=within(length + length / 60))
                .contains(&total.used(&span(now)).to_f64())
        );
        total.add(&Decimal::of(1.0), now, length, &span(now));
        times.push(now);
    }
    assert!(to_json(&total).as_str().matches("last").count() <= 61);
    assert_eq!(
        total
            .used(&span(times.last().unwrap() + length))
            .to_string(),
        "0"
    );
}

#[test]
fn a_call_faces_the_rules_of_its_skill_and_role_once_each_in_the_order_of_the_policy() {
    let rules = r#"{"id": "a", "skills": ["pay"], "effect": "deny"}, {"id": "b", "effect": "deny"},
        {"id": "c", "skills": ["pay@1", "pay", "pay@1"], "effect": "deny"}, {"id": "d", "skills": ["read@1"], "effect": "deny"},
        {"id": "e", "skills": ["pay@1"], "roles": ["clerk"], "effect": "deny"}"#;
    let book = policy(&with_rules(rules, "{}")).rulebook();
    let ids = |skill, role| {
        book.covering(skill, role)
            .iter()
            .map(|rule| rule.id.as_str())
            .collect::<String>()
    };
    assert_eq!(
        [
            ids("pay@1", "clerk"),
            ids("pay@1", "other"),
            ids("pay@2", "clerk"),
            ids("new@1", "")
        ],
        ["abce", "abc", "abc", "b"]
    );
}

#[test]
fn a_change_keeps_the_values_that_it_does_not_remove() {
    let book = policy(&with_rules("", r#"{"kept": 1, "gone": 2}"#)).rulebook();
    let book = book.changed(&RulesChange {
        removed_values: vec!["gone".into()],
        ..RulesChange::default()
    });
    assert_eq!(book.values().keys().collect::<Vec<_>>(), ["kept"]);
}

#[test]
fn a_mistake_is_refused_by_its_path() {
    for (keys, expected) in [
        (r#""id": "R""#, "id: must be lower-case"),
        (r#""id": "first""#, "id: is the id of an earlier rule"),
        (r#""skills": []"#, "skills: must list at least one"),
        (
            r#""skills": ["pay", "pay@3"]"#,
            "skills[1]: skill \"pay@3\" is not declared; did you mean \"pay@1\"",
        ),
        (
            r#""roles": ["clerc"]"#,
            "roles[0]: role \"clerc\" is not declared",
        ),
        (r#""when": null"#, "when: must have a value"),
        (
            r#""unless": "size(args)""#,
            "unless: the result must be true or false, but this is an int",
        ),
        (
            r#""when": "values.host == 1""#,
            "when: value \"host\" is not declared; did you mean \"hosts\"",
        ),
        (
            r#""effect": "deny", "approval": {}"#,
            "approval: goes only with",
        ),
        (
            r#""approval": {"above": {"field": "a", "value": 1}}"#,
            "approval.above: is not for a rule",
        ),
        (
            r#""approval": {"minApprovals": 0}"#,
            "approval.minApprovals: must be at least 1",
        ),
        (
            r#""over": {"max": -1, "window": "day"}"#,
            "over.max: must not be negative",
        ),
        (
            r#""over": {"max": 1, "window": "hour"}"#,
            "over.window: must be session",
        ),
        (
            r#""over": {"sum": "[1]", "max": 1, "window": "day"}"#,
            "over.sum: the result must be",
        ),
        (
            r#""over": {"per": ["agent", "true"], "max": 1, "window": "day"}"#,
            "over.per[1]: the result must be",
        ),
    ] {
        let rules = format!(
            r#"{{"id": "first", "effect": "deny"}}, {{"id": "r", "effect": "ask", {keys}}}"#
        );
        let invalid = read_policy(&with_rules(&rules, r#"{"hosts": []}"#))
            .err()
            .unwrap()
            .to_string();
        assert!(
            invalid.starts_with(&format!("$.rules[1].{expected}")),
            "{invalid}"
        );
    }
    let rounded = read_policy(&with_rules("", r#"{"ids": [1, 9007199254740993]}"#))
        .err()
        .unwrap();
    assert_eq!(rounded.path().to_string(), "$.values.ids[1]");
    let nested = |levels| {
        read_policy(&with_rules(
            "",
            &format!(
                r#"{{"deep": {}{}}}"#,
                "[".repeat(levels),
                "]".repeat(levels)
            ),
        ))
    };
    assert!(nested(64).is_ok());
    assert_eq!(
        nested(65).err().unwrap().problem(),
        "is more than 64 levels deep"
    );
}
