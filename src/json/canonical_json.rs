//! JSON text that is known to be canonical, so that it can be hashed without being parsed again.

use std::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::encode::Output;
use super::text::canonical_text;
use super::{Document, Json, NotCanonical, Value};
use crate::limits::BUNDLE_DEPTH;

/// Any JSON value as RFC 8785 text. A clone shares the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CanonicalJson(Rc<String>);

impl CanonicalJson {
    pub fn of(value: Value) -> Result<Self, NotCanonical> {
        Ok(Self(Rc::new(value.canonical()?.into_string())))
    }

    /// Returns `None` if raw text inside `value` has no canonical form. A struct whose fields are
    /// in alphabetical order is written in one pass; any other is parsed and sorted afterwards.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Option<Self> {
        let mut out = Output::with_capacity(504);
        out.write(value);
        Self::finish(out)
    }

    fn finish(out: Output) -> Option<Self> {
        if out.is_canonical() {
            return Some(Self(Rc::new(out.into_string())));
        }
        Self::of(
            Document::parse(out.into_string(), BUNDLE_DEPTH)
                .ok()?
                .root(),
        )
        .ok()
    }

    pub fn empty_object() -> Self {
        Self(Rc::new("{}".into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn to_json(&self) -> Json {
        Json::from_valid(self.as_str().into())
    }

    pub fn parse(&self) -> Document<'_> {
        Document::parse(self.as_str(), usize::MAX).unwrap_or_default()
    }

    /// Use this as `deserialize_with` on an optional field in which `null` is a value, not an
    /// absence.
    pub fn or_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(deserializer).map(Some)
    }
}

/// This is meant only for `to_json` and its kin, which copy the bytes in as they are. A `RawValue`
/// would be parsed again.
impl Serialize for CanonicalJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_bytes())
    }
}

impl<'de> Deserialize<'de> for CanonicalJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = canonical_text(deserializer)?;
        Ok(Self(Rc::new(text.into_string())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::to_json;
    use crate::object;

    #[derive(Serialize)]
    struct Sorted<T> {
        a: T,
        b: u32,
    }

    #[derive(Serialize)]
    struct Unsorted {
        z: f64,
        y: u32,
    }

    #[test]
    fn the_text_is_canonical_whatever_the_order_of_fields() {
        let text = |encoded: Option<CanonicalJson>| encoded.unwrap().as_str().to_owned();
        assert_eq!(
            text(CanonicalJson::encode(&Sorted { a: "x", b: 1 })),
            r#"{"a":"x","b":1}"#
        );
        let nested = Sorted {
            a: Unsorted { z: 1e21, y: 2 },
            b: 1,
        };
        assert_eq!(
            text(CanonicalJson::encode(&nested)),
            r#"{"a":{"y":2,"z":1e+21},"b":1}"#
        );
        let raw = Sorted {
            a: object! { "z": 1, "y": 2 },
            b: 1,
        };
        assert_eq!(
            text(CanonicalJson::encode(&raw)),
            r#"{"a":{"y":2,"z":1},"b":1}"#
        );
    }

    /// An object with its members in the order given.
    struct Members<'a, T>(&'a [(&'a str, T)]);

    impl<T: Serialize> Serialize for Members<'_, T> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
        }
    }

    fn assert_is_canonical<T: Serialize>(value: &T) {
        let sorted = to_json(value).parse().unwrap().root().canonical().unwrap();
        assert_eq!(
            CanonicalJson::encode(value).unwrap().as_str(),
            sorted.as_str()
        );
    }

    #[test]
    fn text_that_is_written_in_one_pass_is_what_the_canonical_writer_gives() {
        let keys = [
            "",
            "a",
            "ab",
            "b",
            "b\na",
            "\n",
            "\u{ffff}",
            "😀",
            "sixteen_letters_a",
            "sixteen_letters_b",
        ];
        for first in keys {
            for second in keys {
                assert_is_canonical(&Members(&[(first, 1), (second, 2)]));
                for inner in keys {
                    let inner = [(inner, 1)];
                    assert_is_canonical(&Members(&[
                        (first, [Members(&inner)]),
                        (second, [Members(&[])]),
                    ]));
                }
            }
        }
        assert_is_canonical(&String::from_iter(
            ('\0'..='\u{a0}').chain(['\u{2028}', '😀']),
        ));
        assert_is_canonical(&(
            u64::MAX,
            i64::MIN,
            (1_u64 << 53) + 1,
            -7_i64,
            -0.0,
            1e-7,
            1e20,
            f64::NAN,
        ));
    }
}
