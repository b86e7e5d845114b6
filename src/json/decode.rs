//! Decodes JSON into typed values with serde_json.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Track;

use super::strict::Strict;
use super::{Hazard, Invalid, Path, Value};

/// What a `null` in a struct's field means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// It is a mistake, because a limit that became null must not read as no limit.
    Refused,
    Absent,
}

/// Reads what `to_json` wrote, such as a stored row or event. What a user wrote goes through `Value::decode`.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Invalid> {
    serde_json::from_str(text).map_err(|error| mistake(Path::root(), &error))
}

impl Value<'_> {
    /// Reads what a user wrote. A mistake has its path, and a misspelt name gets a suggestion. Of two equal
    /// keys the last counts, as in `get`; a caller for whom that is unsafe refuses them first.
    pub fn decode<T: DeserializeOwned>(self, nulls: Nulls) -> Result<T, Invalid> {
        let decoded = match read(self.raw_or_null(), nulls) {
            // serde refuses a field that is given twice, and the canonical text has only the last.
            Err((_, error)) if error.to_string().starts_with("duplicate field") => {
                let canonical = self
                    .canonical()
                    .map_err(|fault| Invalid::at(Path::root(), fault.to_string()))?;
                read(canonical.as_str(), nulls)
            }
            decoded => decoded,
        };
        decoded.map_err(|(path, error)| self.explain(path, &error))
    }

    /// Decodes the member `name`, and puts that name in the path of any error.
    pub fn decode_member<T: DeserializeOwned>(
        self,
        name: &str,
        nulls: Nulls,
    ) -> Result<T, Invalid> {
        self.get(name)
            .decode(nulls)
            .map_err(|invalid| invalid.under(name))
    }

    fn explain(self, path: Path, error: &serde_json::Error) -> Invalid {
        // The text is valid JSON, so a syntax error means a string or a number that Rust cannot hold.
        match error
            .is_syntax()
            .then(|| self.first_hazard(Hazard::UNHASHABLE))
            .flatten()
        {
            Some((hazard, path)) => Invalid::at(path, format!("holds {hazard}")),
            None => mistake(path, error),
        }
    }
}

fn read<T: DeserializeOwned>(text: &str, nulls: Nulls) -> Result<T, (Path, serde_json::Error)> {
    let mut json = serde_json::Deserializer::from_str(text);
    let mut track = Track::new();
    let inner = serde_path_to_error::Deserializer::new(&mut json, &mut track);
    T::deserialize(Strict { inner, nulls }).map_err(|error| ((&track.path()).into(), error))
}

/// Converts serde_json's error. Its line and column would not be those of the user's file, so they
/// are left out.
fn mistake(path: Path, error: &serde_json::Error) -> Invalid {
    let message = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    Invalid::from_serde(path, message.strip_suffix(&place).unwrap_or(&message))
}

/// Use this as `deserialize_with` on an optional field to tell a missing field from `null`. A
/// missing field then takes its `default` if it has one, and is otherwise a mistake.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::deserialize(deserializer)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::json::{CanonicalJson, Document, Json};
    use crate::limits::{BUNDLE_DEPTH, PAYLOAD_DEPTH};

    #[derive(Debug, Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Sample {
        name: Option<String>,
        count: u32,
        bytes: u64,
        max: f64,
        effect: Option<Effect>,
        parts: Vec<BTreeMap<String, Option<Sample>>>,
        schema: Option<Json>,
        input: Option<CanonicalJson>,
    }

    #[derive(Debug, Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Effect {
        Allow,
    }

    fn decode(text: &str, nulls: Nulls) -> Result<Sample, Invalid> {
        Document::parse(text, BUNDLE_DEPTH)
            .unwrap()
            .root()
            .decode(nulls)
    }

    #[test]
    fn a_mistake_has_its_path_and_quotes_no_value() {
        for (text, expected) in [
            ("[]", "$: must be an object"),
            (r#"{"parts":[{"a":[]}]}"#, "$.parts[0].a: must be an object"),
            (
                r#"{"parts":[{"a":{"nmae":1}}]}"#,
                "$.parts[0].a.nmae: unknown key; did you mean \"name\"?",
            ),
            (
                r#"{"parts":[{"a":{"name":null}}]}"#,
                "$.parts[0].a.name: must have a value (it is null, empty or not a finite number)",
            ),
            (r#"{"parts":"secret"}"#, "$.parts: must be a list"),
            (r#"{"max":"secret"}"#, "$.max: must be a number"),
            (
                r#"{"max":1e999}"#,
                "$.max: holds a number that overflows a double",
            ),
            (
                r#"{"count":1.5}"#,
                "$.count: must be a whole number from 0 to 4294967295",
            ),
            (
                r#"{"bytes":9007199254740992}"#,
                "$.bytes: must be a whole number from 0 to 9007199254740991",
            ),
            (r#"{"effect":{"allow":null}}"#, "$.effect: must be a string"),
            (
                r#"{"effect":"alow"}"#,
                "$.effect: \"alow\" is not allowed here; did you mean \"allow\"?",
            ),
            (
                r#"{"name":"\ud800"}"#,
                "$.name: holds an unpaired surrogate",
            ),
            (
                r#"{"input":["\ud800"]}"#,
                "$.input: a string holds an unpaired surrogate",
            ),
            (r#"{"schema":[]}"#, "$.schema: must be an object"),
        ] {
            assert_eq!(
                decode(text, Nulls::Refused).unwrap_err().to_string(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn null_is_a_value_in_a_map_and_can_stand_for_an_absent_field() {
        assert!(
            decode(
                r#"{"parts":[{"a":null}],"input":{"a":null}}"#,
                Nulls::Refused
            )
            .is_ok()
        );
        assert_eq!(
            decode(r#"{"name":null}"#, Nulls::Absent).unwrap().name,
            None
        );
    }

    #[test]
    fn the_last_of_two_equal_keys_counts() {
        assert_eq!(
            decode(r#"{"count":1,"c\u006funt":2}"#, Nulls::Refused)
                .unwrap()
                .count,
            2
        );
    }

    #[test]
    fn a_whole_number_may_be_written_in_any_way() {
        let sample = decode(r#"{"count":2.0,"bytes":1e3}"#, Nulls::Refused).unwrap();
        assert_eq!((sample.count, sample.bytes), (2, 1000));
    }

    #[test]
    fn a_payload_of_any_allowed_depth_becomes_canonical_text() {
        let nested = |inside| {
            [
                "[".repeat(PAYLOAD_DEPTH).as_str(),
                inside,
                &"]".repeat(PAYLOAD_DEPTH),
            ]
            .concat()
        };
        let text = format!(
            r#"{{"input":{}}}"#,
            nested(r#"{ "b": 1.0, "a": "\u0041" }"#)
        );
        for sample in [decode(&text, Nulls::Refused), from_json(&text)] {
            assert_eq!(
                sample.unwrap().input.unwrap().as_str(),
                nested(r#"{"a":"A","b":1}"#)
            );
        }
    }
}
