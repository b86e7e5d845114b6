//! Our parser agrees with `serde_json`, and canonical text keeps its meaning and is its own canonical form.
#![no_main]

use governed_tools::json::Document;
use serde_json::Value;

/// Below the depth at which `serde_json` gives up.
const DEPTH: usize = 100;

/// Every number is a double in RFC 8785.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let document = match Document::parse(text, DEPTH) {
        Ok(document) => document,
        Err(error) if error.kind == governed_tools::json::SyntaxErrorKind::TooDeep => return,
        Err(error) => return assert!(serde_json::from_str::<Value>(text).is_err(), "{error}"),
    };
    serde_json::from_str::<serde::de::IgnoredAny>(text).expect("we accepted what is not JSON");
    let theirs = serde_json::from_str::<Value>(text);
    let Ok(canonical) = document.root().canonical() else {
        return assert!(theirs.is_err());
    };
    assert_eq!(
        canonical.parse().unwrap().root().canonical().as_ref(),
        Ok(&canonical)
    );
    // They also refuse a bad string or number in a member that a later duplicate replaces.
    if let Ok(theirs) = theirs {
        assert!(same(
            &theirs,
            &serde_json::from_str(canonical.as_str()).unwrap()
        ));
    }
});
