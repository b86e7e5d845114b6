//! No rule can panic the core, a rule without a fault evaluates, and `not` turns its result around.
#![no_main]

use governed_tools::gate::Expression;
use governed_tools::json::Document;

const CONTEXT: &str = r#"{"input":{"amount_usd":1.5,"intent":"tip","frozen":false,"none":null,"list":[1],
    "provider":{"trusted":true,"id":"é"}}}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(expression) = Expression::parse(text) else { return };
    let context = Document::parse(CONTEXT, 8).unwrap();
    let result = expression.holds(context.root());
    assert!(result.is_ok() || expression.first_fault(context.root()).is_some());
    if let (Ok(holds), Ok(negated)) = (result, Expression::parse(&format!("not ({text})"))) {
        assert_eq!(negated.holds(context.root()), Ok(!holds));
    }
});
