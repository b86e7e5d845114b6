//! No rule can panic the core, a rule without a fault evaluates, and `not` turns its result around.
#![no_main]

use governed_tools::gate::{NoValue, PaymentExpression, Scalar};

fn read(path: &str) -> Result<Scalar<'static>, NoValue> {
    match path {
        "input.amount_usd" => Ok(Scalar::Number(1.5)),
        "input.intent" => Ok(Scalar::Text("tip".into())),
        "input.provider.id" => Ok(Scalar::Text("é".into())),
        "input.provider.trusted" => Ok(Scalar::Boolean(true)),
        "input.frozen" => Ok(Scalar::Boolean(false)),
        "input.none" => Ok(Scalar::Null),
        "input" | "input.provider" | "input.list" => Err(NoValue::NotScalar),
        _ => Err(NoValue::Missing),
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(expression) = PaymentExpression::parse(text) else {
        return;
    };
    let result = expression.holds(&read);
    assert!(result.is_ok() || expression.first_fault(&read).is_some());
    if let (Ok(holds), Ok(negated)) = (result, PaymentExpression::parse(&format!("not ({text})"))) {
        assert_eq!(negated.holds(&read), Ok(!holds));
    }
});
