//! Building JSON text, and the small types that wire structs are made of.

use std::fmt::{self, Display, Write};

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::encode::{Output, write_json};
use super::parse::skip_plain;
use super::{Document, SyntaxError, Value};
use crate::limits;

/// The newtype name by which our serializer and deserializer know to pass text through.
pub(super) const RAW: &str = "$json";
/// The same for text that is known to be canonical.
pub(super) const CANONICAL: &str = "$canonical";

/// The text of one JSON value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// For text that a JSON writer produced, or that was parsed already.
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
        serializer.serialize_newtype_struct(RAW, self.as_str())
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(RAW, if self.is_missing() { "null" } else { self.raw() })
    }
}

/// Reads an object, and keeps it as canonical text.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(RAW, TextVisitor)
    }
}

/// Takes the text that our deserializer passes through.
pub(super) struct TextVisitor;

impl Visitor<'_> for TextVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json(text.into()))
    }

    fn visit_string<E>(self, text: String) -> Result<Json, E> {
        Ok(Json(text))
    }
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
        out.text.push('{');
        Self(out)
    }
}

impl ObjectWriter {
    #[inline(never)]
    fn key(&mut self, name: &str) -> &mut Output {
        if self.0.text.len() > 1 {
            self.0.text.push(',');
        }
        push_string(&mut self.0.text, name);
        self.0.text.push(':');
        &mut self.0
    }

    #[inline(never)]
    pub fn put<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> &mut Self {
        write_json(value, self.key(name));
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
        if value.is_missing() { self } else { self.put(name, &value) }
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
        self.0.text.push('}');
        Json(std::mem::take(&mut self.0.text))
    }
}

/// `object! { "name": value }` gives [`Json`].
#[macro_export]
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::json::ObjectWriter::default()$(.put($name, &$value))*.finish()
    };
}
