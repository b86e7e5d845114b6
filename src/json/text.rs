//! Building JSON text, and passing it through serde.

use std::fmt::{self, Display, Write};

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::encode::Output;
use super::parse::skip_plain;
use super::{Document, SyntaxError, Value};
use crate::limits;

/// The text of one JSON value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// Wraps text without checking it, so it must come from a JSON writer or have been parsed
    /// already.
    pub fn from_valid(text: String) -> Self {
        Self(text)
    }

    pub fn empty_object() -> Self {
        Self("{}".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_string(self) -> String {
        self.0
    }

    pub fn parse(&self) -> Result<Document<'_>, SyntaxError> {
        Document::parse(self.as_str(), limits::BUNDLE_DEPTH)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        pass_through(self.as_str(), serializer)
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        pass_through(self.raw_or_null(), serializer)
    }
}

fn pass_through<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(text)
        .map_err(S::Error::custom)?
        .serialize(serializer)
}

/// Reads an object, and keeps it as canonical text.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = canonical_text(deserializer)?;
        if json.0.starts_with('{') {
            Ok(json)
        } else {
            Err(D::Error::custom("must be an object"))
        }
    }
}

/// Reads any value. Neither serde_json nor our parser recurses on its depth.
pub(super) fn canonical_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
    let raw = <&RawValue>::deserialize(deserializer)?;
    let document = Document::parse(raw.get(), limits::BUNDLE_DEPTH).map_err(D::Error::custom)?;
    document.root().canonical().map_err(D::Error::custom)
}

/// A double that prints as JavaScript prints it.
#[derive(Clone, Copy)]
pub struct Number(pub f64);

impl Number {
    pub fn push_to(self, out: &mut String) {
        out.push_str(ryu_js::Buffer::new().format(self.0));
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(ryu_js::Buffer::new().format(self.0))
    }
}

/// Appends a quoted string with the escapes of RFC 8785.
pub fn push_string(out: &mut String, text: &str) {
    out.reserve(text.len() + 2);
    out.push('"');
    let mut from = 0;
    loop {
        let special = skip_plain(text.as_bytes(), from);
        out.push_str(text.get(from..special).unwrap_or(""));
        match text.as_bytes().get(special) {
            None => break,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(0x08) => out.push_str("\\b"),
            Some(0x0c) => out.push_str("\\f"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => _ = write!(out, "\\u{control:04x}"),
        }
        from = special + 1;
    }
    out.push('"');
}

/// Writes an object member by member, in the order given.
pub struct ObjectWriter(Output);

impl Default for ObjectWriter {
    fn default() -> Self {
        let mut out = Output::with_capacity(248);
        out.bytes.push(b'{');
        Self(out)
    }
}

impl ObjectWriter {
    pub fn put<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> &mut Self {
        if self.0.bytes.len() > 1 {
            self.0.bytes.push(b',');
        }
        self.0.write(name);
        self.0.bytes.push(b':');
        self.0.write(value);
        self
    }

    pub fn put_some<T: Serialize>(&mut self, name: &str, value: Option<T>) -> &mut Self {
        if let Some(value) = value {
            self.put(name, &value);
        }
        self
    }

    /// Leaves the member out when the value is missing.
    pub fn put_present(&mut self, name: &str, value: Value) -> &mut Self {
        if value.is_missing() {
            self
        } else {
            self.put(name, &value)
        }
    }

    /// Copies the members of `object` that `keep` accepts.
    pub fn copy(&mut self, object: Value, keep: &dyn Fn(&str, Value) -> bool) -> &mut Self {
        for (name, value) in object.sorted_members() {
            if keep(&name, value) {
                self.put(&name, &value);
            }
        }
        self
    }

    pub fn finish(&mut self) -> Json {
        self.0.bytes.push(b'}');
        Json(std::mem::replace(&mut self.0, Output::with_capacity(0)).into_string())
    }
}

/// `object! { "name": value }` builds a [`Json`].
#[macro_export]
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::json::ObjectWriter::default()$(.put($name, &$value))*.finish()
    };
}
