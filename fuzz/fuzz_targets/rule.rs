//! No expression of a rule, and no text for its readers, can panic the core. `!` turns a result around,
//! and an expression that has a value with no facts has the same one with them.
//!
//! The first line of the input is the expression, and the rest is `args.text`.
#![no_main]

use governed_tools::json::{Document, to_json};
use governed_tools::policy::expression::{Bindings, Expression, Values};

const ARGS: &str = r#""n":1.5,"id":9007199254740993,"none":null,"list":[1,"é",[true]],"map":{"a":{"b":"\n"},"a":{}}"#;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (source, text) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(expression) = Expression::parse(source) else {
        return;
    };
    let args =
        Document::parse(format!("{{{ARGS},\"text\":{}}}", to_json(text).as_str()), 8).unwrap();
    let ran = ["read@1".into()];
    let bindings = Bindings {
        args: Some(args.root()),
        agent: Some("bot"),
        ran: Some(&ran),
        ..Bindings::default()
    };
    let values = Values::default();

    let result = expression
        .holds(&bindings, &values)
        .map_err(|error| error.to_string());
    let Ok(holds) = result else { return };
    if let Ok(without_bindings) = expression.holds(&Bindings::default(), &values) {
        assert_eq!(without_bindings, holds);
    }
    if let Ok(negated) = Expression::parse(&format!("!({source}\n)")) {
        assert_eq!(negated.holds(&bindings, &values).ok(), Some(!holds));
    }
});
