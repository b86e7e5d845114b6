//! Errors across the boundary. What JavaScript threw goes back as the very same value.

use std::rc::Rc;

use js_sys::Reflect;
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::bridge::bridge;
use crate::error::{Error, ErrorCode, ErrorKind, Thrown};
use crate::json::Path;

#[derive(Serialize)]
struct ErrorFields<'a> {
    code: ErrorCode,
    message: &'a str,
    path: Option<Path>,
}

/// Reads a property of any value. Returns `undefined` if the value is not an object or the read
/// throws.
pub fn property(value: &JsValue, name: &str) -> JsValue {
    if value.is_object() {
        Reflect::get(value, &name.into()).unwrap_or_default()
    } else {
        JsValue::UNDEFINED
    }
}

pub fn thrown(value: JsValue) -> Error {
    let status = property(&value, "status")
        .as_f64()
        .filter(|status| (100.0..600.0).contains(status));
    ErrorKind::Thrown(Thrown {
        message: bridge().message_of(&value),
        code: property(&value, "code").as_string(),
        status: status.map(|status| status as u16),
        value: Rc::new(value),
    })
    .into()
}

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        match *error.0 {
            ErrorKind::Api(refusal) => {
                bridge().api_error(refusal.status, &refusal.body, refusal.retry_after_ms)
            }
            ErrorKind::Denied(denial) => bridge().denied_error(
                &denial.code,
                &denial.reason,
                denial.approval_id.as_deref(),
                denial.rule_id.as_deref(),
            ),
            ErrorKind::Thrown(thrown) => thrown
                .value
                .downcast_ref::<Self>()
                .cloned()
                .unwrap_or_default(),
            ErrorKind::Fault(fault) => {
                let fields = ErrorFields {
                    code: fault.code,
                    message: &fault.message,
                    path: fault.path,
                };
                bridge().coded_error(
                    serde_wasm_bindgen::to_value(&fields).unwrap_or_default(),
                    fault.details.as_ref().map(|details| details.as_str()),
                    fault.cause.map(Self::from).unwrap_or_default(),
                )
            }
        }
    }
}
