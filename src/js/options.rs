//! Reading an options object into a derived type. A mistake is `invalid_option` with its path.
//!
//! An option that is `undefined` or `null` is absent, and so are all if the object itself is. A struct
//! with `deny_unknown_fields` refuses any other key, and one without it never reads another key's value.

use std::cell::Cell;
use std::rc::Rc;

use js_sys::{Array, Function, JsString, Reflect};
use serde::de::value::{MapDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, Error as _, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::host::abort_of;
use super::text::text_or_empty;
use crate::error::{Error, ErrorCode, Result};
use crate::host::Abort;
use crate::http::CallOptions;
use crate::json::{Invalid, Path, suggestion};
use crate::limits::DOCUMENT_BYTES;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = Object, js_name = keys)]
    fn keys_of(object: &JsValue) -> Result<Array, JsValue>;
}

/// Reads the options into `T`. If one of the object's getters throws, the error is the value that
/// it threw.
pub fn read_options<T: DeserializeOwned>(options: &JsValue) -> Result<T> {
    let exception = Cell::new(None);
    serde_path_to_error::deserialize(Guarded {
        value: options.clone(),
        exception: &exception,
    })
    .map_err(|error| {
        exception.take().map_or_else(
            || {
                let message = error.inner().to_string();
                refuse(&Invalid::from_serde(
                    error.path().into(),
                    message.trim_start_matches("Error: "),
                ))
            },
            thrown,
        )
    })
}

/// Refuses any key outside `known`. This is for an object whose keys depend on a value that is
/// known only at run time.
pub fn refuse_unknown_keys(object: &JsValue, known: &[&str]) -> Result<()> {
    if object.is_null_or_undefined() {
        return Ok(());
    } else if !object.is_object() {
        return Err(refuse(&Invalid::at(Path::root(), "must be an object")));
    }
    match unknown_key(object, known).map_err(thrown)? {
        Some(key) => Err(refuse(&Invalid::field(
            &key,
            &format!("unknown key; {}", suggestion(&key, known)),
        ))),
        None => Ok(()),
    }
}

/// Reads a variant of an enum without fields from its name.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T, Invalid> {
    T::deserialize(StrDeserializer::<de::value::Error>::new(name))
        .map_err(|error| Invalid::from_serde(Path::root(), &error.to_string()))
}

fn refuse(invalid: &Invalid) -> Error {
    Error::invalid(ErrorCode::InvalidOption, "option", invalid)
}

fn unknown_key(object: &JsValue, known: &[&str]) -> Result<Option<String>, JsValue> {
    Ok(keys_of(object)?
        .iter()
        .map(|key| text_or_empty(&key))
        .find(|key| !known.contains(&key.as_str())))
}

/// An option of any type, which stays in JavaScript.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Opaque(#[serde(with = "serde_wasm_bindgen::preserve")] pub JsValue);

#[derive(Clone, Deserialize)]
#[serde(try_from = "Opaque")]
pub struct Callback(pub Function);

impl TryFrom<Opaque> for Callback {
    type Error = &'static str;

    fn try_from(option: Opaque) -> Result<Self, Self::Error> {
        option
            .0
            .dyn_into()
            .map(Self)
            .map_err(|_| "must be a function")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Opaque")]
pub struct AbortSignal(pub Rc<dyn Abort>);

impl TryFrom<Opaque> for AbortSignal {
    type Error = &'static str;

    fn try_from(option: Opaque) -> Result<Self, Self::Error> {
        abort_of(option.0).map(Self).ok_or("must be an AbortSignal")
    }
}

/// A count or a number of milliseconds, rounded up. `Infinity` becomes `u32::MAX`.
#[derive(Clone, Copy)]
pub struct Count(pub u32);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = f64::deserialize(deserializer)
            .ok()
            .filter(|number| *number >= 0.0);
        number
            .map(|number| Self(number.ceil() as u32))
            .ok_or_else(|| D::Error::custom("must be a number, 0 or more"))
    }
}

impl From<Count> for u32 {
    fn from(count: Count) -> Self {
        count.0
    }
}

/// Reads `timeoutMs` and `signal`, and ignores any other option.
pub fn read_call_options(options: &JsValue) -> Result<CallOptions> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Options {
        timeout_ms: Option<Count>,
        signal: Option<AbortSignal>,
    }
    let Options { timeout_ms, signal } = read_options(options)?;
    Ok(CallOptions {
        timeout_ms: timeout_ms.map(u32::from),
        abort: signal.map(|signal| signal.0),
    })
}

/// Stands between a user's value and serde-wasm-bindgen, which by itself would see no unknown key, let a
/// getter's exception pass through Rust, copy in a string or a buffer of any size, and walk a cyclic value
/// to print it in an error. It is given only primitives of a known size, and objects to pass on unread.
struct Guarded<'a> {
    value: JsValue,
    exception: &'a Cell<Option<JsValue>>,
}

type SerdeError = serde_wasm_bindgen::Error;

impl Guarded<'_> {
    fn checked_primitive(
        self,
        expected: &dyn de::Expected,
    ) -> Result<serde_wasm_bindgen::Deserializer, SerdeError> {
        match self.value.dyn_ref::<JsString>() {
            Some(text) if text.length() as usize > DOCUMENT_BYTES => {
                Err(SerdeError::custom("is over 16 MiB"))
            }
            None if self.value.as_bool().is_none() && self.value.as_f64().is_none() => {
                Err(wrong_type(expected))
            }
            _ => Ok(self.value.into()),
        }
    }

    /// Returns the first unknown key, if there is one, and then each of `fields` that is given.
    fn members(&self, fields: &[&str]) -> Result<Vec<(String, Self)>, JsValue> {
        let member = |name: String, value| {
            (
                name,
                Self {
                    value,
                    exception: self.exception,
                },
            )
        };
        let mut members = Vec::from_iter(
            unknown_key(&self.value, fields)?.map(|key| member(key, JsValue::UNDEFINED)),
        );
        for &field in fields {
            let value = Reflect::get(&self.value, &field.into())?;
            if !value.is_null_or_undefined() {
                members.push(member(field.into(), value));
            }
        }
        Ok(members)
    }
}

fn wrong_type(expected: &dyn de::Expected) -> SerdeError {
    SerdeError::invalid_type(Unexpected::Other("another value"), expected)
}

impl<'de> Deserializer<'de> for Guarded<'_> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.checked_primitive(&visitor)?.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple map identifier
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_unit()
    }

    /// A value that gets here is always present, since `members` leaves out the absent options.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        self.checked_primitive(&visitor)?
            .deserialize_enum(name, variants, visitor)
    }

    /// This is how `Opaque` asks for the value itself. No option is a tuple struct of any other kind.
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        serde_wasm_bindgen::Deserializer::from(self.value)
            .deserialize_tuple_struct(name, length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        let members = if self.value.is_null_or_undefined() {
            Vec::new()
        } else if self.value.is_object() {
            self.members(fields).map_err(|exception| {
                self.exception.set(Some(exception));
                SerdeError::custom("cannot be read")
            })?
        } else {
            return Err(wrong_type(&visitor));
        };
        visitor.visit_map(MapDeserializer::new(members.into_iter()))
    }
}

impl IntoDeserializer<'_, SerdeError> for Guarded<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
