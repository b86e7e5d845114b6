//! Whether an MCP tool is as a person pinned it.
//!
//! Every value here is as `JSON.stringify` writes it, like the lock file, so a string or a number has one spelling.
//! Canonical JSON would not do: it has no form for half a surrogate pair, which a shortened description may end in.

use std::collections::BTreeMap;

use crate::json::{Json, Kind, ObjectWriter, Value};

/// The members that are pinned: all that a model reads of a tool, and the hints by which a host may
/// skip its own prompt.
pub const PINNED_KEYS: [&str; 5] = [
    "title",
    "description",
    "inputSchema",
    "outputSchema",
    "annotations",
];

/// Returns what the lock file holds of a tool.
pub fn pin_of(tool: Value) -> Json {
    let mut pin = ObjectWriter::default();
    for key in PINNED_KEYS {
        let value = tool.get(key);
        if !value.is_nullish() {
            pin.put(key, &Json::from_valid(value.raw().into()));
        }
    }
    pin.finish()
}

/// Returns false for a tool that has no pin, and for one that its server does not list.
pub fn is_as_pinned(pin: Value, tool: Value) -> bool {
    tool.is_object()
        && pin_of(tool)
            .parse()
            .is_ok_and(|now| are_equal(pin, now.root()))
}

/// Compares two values, ignoring the order of an object's members.
fn are_equal<'d>(one: Value<'d>, other: Value<'d>) -> bool {
    let by_key = |object: Value<'d>| -> BTreeMap<&str, Value> {
        object
            .members()
            .map(|(key, value)| (key.raw(), value))
            .collect()
    };
    let mut pairs = vec![(one, other)];
    while let Some((one, other)) = pairs.pop() {
        let is_equal_so_far = match (one.kind(), other.kind()) {
            (Kind::Object, Kind::Object) => {
                let ones = by_key(one);
                let others = by_key(other);
                pairs.extend(ones.values().copied().zip(others.values().copied()));
                ones.keys().eq(others.keys())
            }
            (Kind::Array, Kind::Array) => {
                pairs.extend(one.items().zip(other.items()));
                one.items().count() == other.items().count()
            }
            _ => one.raw() == other.raw(),
        };
        if !is_equal_so_far {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    #[test]
    fn a_tool_matches_only_a_pin_with_the_same_values() {
        let cases = [
            (
                r#"{"title":"a"}"#,
                r#"{"name":"x","title":"a","description":null}"#,
                true,
            ),
            (
                r#"{"annotations":{"a":1, "b":[2]}}"#,
                r#"{"annotations":{"b":[2],"a":1}}"#,
                true,
            ),
            (r#"{"title":"\ud83d"}"#, r#"{"title":"\ud83d"}"#, true),
            (r#"{"title":"\ud83d"}"#, r#"{"title":"\ud83e"}"#, false),
            (
                r#"{"title":"a"}"#,
                r#"{"title":"a","description":""}"#,
                false,
            ),
            (r#"{"title":"a"}"#, r#"{}"#, false),
            (
                r#"{"annotations":{"a":1}}"#,
                r#"{"annotations":{"b":1}}"#,
                false,
            ),
            (
                r#"{"annotations":{}}"#,
                r#"{"annotations":{"a":null}}"#,
                false,
            ),
            (
                r#"{"annotations":[1,2]}"#,
                r#"{"annotations":[2,1]}"#,
                false,
            ),
            (r#"{"annotations":[1]}"#, r#"{"annotations":[1,1]}"#, false),
            (r#"{"annotations":[]}"#, r#"{"annotations":{}}"#, false),
            ("null", "{}", false),
            ("{}", "null", false),
        ];
        for (pin, tool, expected) in cases {
            let [pinned, listed] = [pin, tool].map(|text| Document::parse(text, 8).unwrap());
            assert_eq!(
                is_as_pinned(pinned.root(), listed.root()),
                expected,
                "{pin} {tool}"
            );
        }
    }
}
