//! Reading an options object. A mistake is `invalid_option` with its path, and never quotes the value.
//!
//! Options hold functions and signals, which JSON cannot, so they are read one by one and not decoded.
//! A mistake is the same `Invalid` either way.

use std::rc::Rc;

use js_sys::{Function, Object, Reflect};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::host::abort_of;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::host::Abort;
use crate::http::CallOptions;
use crate::json::{Invalid, Path, suggestion};
use crate::limits::DOCUMENT_BYTES;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = Object, js_name = keys)]
    fn keys_of(object: &JsValue) -> Result<Vec<String>, JsValue>;
}

/// An option that is `undefined` or `null` is absent, and so are all if the object itself is.
pub struct Options {
    object: Option<Object>,
    path: Path,
}

fn refuse(path: Path, problem: &str) -> Error {
    Error::invalid(ErrorCode::InvalidOption, "option", &Invalid::at(path, problem))
}

/// serde-wasm-bindgen's own deserializer would bring a second float printer, for its messages.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T, Invalid> {
    T::deserialize(StrDeserializer::new(name))
}

impl Options {
    pub fn new(value: &JsValue) -> Result<Self> {
        Self::at(value, Path::root())
    }

    fn at(value: &JsValue, path: Path) -> Result<Self> {
        if value.is_undefined() || value.is_null() {
            return Ok(Self { object: None, path });
        }
        match Object::try_from(value) {
            Some(object) => Ok(Self { object: Some(object.clone()), path }),
            None => Err(refuse(path, "must be an object")),
        }
    }

    pub fn is_given(&self) -> bool {
        self.object.is_some()
    }

    #[inline(never)]
    pub fn refuse(&self, name: &str, problem: &str) -> Error {
        refuse(self.path.clone().then(name), problem)
    }

    /// Refuses any other key, with a suggestion.
    pub fn only(&self, known: &[&str]) -> Result<()> {
        let Some(object) = &self.object else { return Ok(()) };
        match keys_of(object).map_err(thrown)?.iter().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(self.refuse(key, &format!("unknown key; {}", suggestion(key, known)))),
            None => Ok(()),
        }
    }

    #[inline(never)]
    pub fn get(&self, name: &str) -> Result<Option<JsValue>> {
        let Some(object) = &self.object else { return Ok(None) };
        let value = Reflect::get(object, &name.into()).map_err(thrown)?;
        Ok(Some(value).filter(|value| !value.is_undefined() && !value.is_null()))
    }

    fn read<T>(
        &self,
        name: &str,
        must: &str,
        convert: impl FnOnce(JsValue) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(name)?.map(|value| convert(value).ok_or_else(|| self.refuse(name, must))).transpose()
    }

    pub fn nested(&self, name: &str) -> Result<Self> {
        Self::at(&self.get(name)?.unwrap_or_default(), self.path.clone().then(name))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.read(name, "must be a string", |value| text_within(&value, DOCUMENT_BYTES))
    }

    pub fn required_text(&self, name: &str) -> Result<String> {
        self.text(name)?.ok_or_else(|| self.refuse(name, "is required"))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.read(name, "must be true or false", |value| value.as_bool())
    }

    /// A count or a number of milliseconds, rounded up. `Infinity` is the largest there is.
    pub fn count(&self, name: &str) -> Result<Option<u32>> {
        self.read(name, "must be a number, 0 or more", |value| {
            value.as_f64().filter(|number| *number >= 0.0).map(|number| number.ceil() as u32)
        })
    }

    pub fn function(&self, name: &str) -> Result<Option<Function>> {
        self.read(name, "must be a function", |value| value.dyn_into().ok())
    }

    pub fn abort(&self, name: &str) -> Result<Option<Rc<dyn Abort>>> {
        self.read(name, "must be an AbortSignal", abort_of)
    }

    /// A variant of an enum without fields, by its name.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let chosen = self.text(name)?.map(|text| variant(&text));
        chosen.transpose().map_err(|invalid| self.refuse(name, invalid.problem()))
    }

    /// `timeoutMs` and `signal`.
    pub fn call_options(&self) -> Result<CallOptions> {
        Ok(CallOptions { timeout_ms: self.count("timeoutMs")?, abort: self.abort("signal")? })
    }
}
