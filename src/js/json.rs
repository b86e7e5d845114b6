//! Payloads cross the boundary as JSON text, which is measured before it is copied in.

use js_sys::{JSON, JsString, Reflect};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::bridge::{InputCopy, bridge};
use super::errors::thrown;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::json::{Document, Invalid, Json, Path, name_of};
use crate::limits::{BUNDLE_DEPTH, DOCUMENT_BYTES, PAYLOAD_DEPTH};

/// Calls `JSON.stringify`, and returns `None` if that returns `undefined`. Error messages begin
/// with `what`.
pub fn stringify(value: &JsValue, what: &str, max_bytes: usize) -> Result<Option<Json>> {
    json_within(JSON::stringify(value), what, max_bytes)
}

/// Works like `stringify`, but refuses a value that JSON would lose, such as a Set or NaN.
pub fn stringify_whole(value: &JsValue, what: &str, max_bytes: usize) -> Result<Option<Json>> {
    json_within(bridge().stringify_whole(value), what, max_bytes)
}

fn json_within(
    text: Result<JsString, JsValue>,
    what: &str,
    max_bytes: usize,
) -> Result<Option<Json>> {
    let text = text.map_err(|cause| {
        Error::new(
            ErrorCode::InvalidArgument,
            format!("{what} has no JSON form"),
        )
        .caused_by(thrown(cause))
    })?;
    if text.is_undefined() {
        return Ok(None);
    }
    let text = text_within(&text, max_bytes).ok_or_else(|| {
        Error::new(
            ErrorCode::InputTooLarge,
            format!("{what} may be at most {} MiB", max_bytes >> 20),
        )
    })?;
    Ok(Some(Json::from_valid(text)))
}

/// Calls `JSON.parse`, and adds the code `protocol_error` to its `SyntaxError`.
pub fn parse(text: &str) -> Result<JsValue> {
    JSON::parse(text).map_err(|error| {
        _ = Reflect::set(
            &error,
            &"code".into(),
            &name_of(&ErrorCode::ProtocolError).into(),
        );
        thrown(error)
    })
}

/// Converts a small result of our own to a JavaScript value. A result that holds a user's payload,
/// as a `Json` or a `Value`, must go through `parse` instead.
pub fn to_js<T: Serialize>(result: &T) -> Result<JsValue> {
    result
        .serialize(&serde_wasm_bindgen::Serializer::json_compatible())
        .map_err(|error| thrown(error.into()))
}

/// Returns the path to the value that a snapshot could not copy.
pub fn stopped_at(snapshot: &InputCopy) -> Path {
    snapshot
        .path()
        .unwrap_or_default()
        .iter()
        .fold(Path::root(), |path, step| match step.as_string() {
            Some(key) => path.then(key.as_str()),
            None => path.then(step.as_f64().unwrap_or_default() as usize),
        })
}

/// Turns a policy or a similar value into a parsed document, with `undefined` read as `null`.
/// Unlike `stringify`, it refuses what JSON would hide, such as a Map or NaN, with an error that
/// has `code` and the path.
pub fn document(value: &JsValue, what: &str, code: ErrorCode) -> Result<Document<'static>> {
    let parse = |text: String| Document::parse(text, BUNDLE_DEPTH).ok();
    if value.is_undefined() {
        return Ok(parse("null".into()).unwrap_or_default());
    }
    let snapshot = bridge()
        .snapshot(value, DOCUMENT_BYTES, PAYLOAD_DEPTH)
        .map_err(thrown)?;
    snapshot
        .text()
        .and_then(|text| text_within(&text, DOCUMENT_BYTES))
        .and_then(parse)
        .ok_or_else(|| {
            let problem = match snapshot.found() {
                Some(found) => format!("must be plain JSON, not {found}"),
                None => format!("passes 16 MiB or {PAYLOAD_DEPTH} levels"),
            };
            Error::invalid(code, what, &Invalid::at(stopped_at(&snapshot), problem))
        })
}
