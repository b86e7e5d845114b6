//! Sends notifications through the function that `lib/notify.ts` provides.

use std::rc::Rc;

use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::fetch::head_of;
use super::host::wait;
use crate::error::{Error, ErrorCode};
use crate::gate::Courier;
use crate::http::Response;

/// Makes a courier of `post`, which returns a `Pending` of the receiver's response, or of a text
/// that says why there is none.
pub fn courier(post: Function) -> Courier {
    Rc::new(move |parcel| {
        let posted = post.call1(&JsValue::UNDEFINED, &parcel.as_str().into());
        let posted = posted.map(|pending| wait(pending.unchecked_into()));
        Box::pin(async move {
            let answer = posted.map_err(thrown)?.await?;
            if let Some(problem) = answer.as_string() {
                return Err(Error::new(ErrorCode::CallbackFailed, problem));
            }
            let (status, headers) = head_of(&answer)?;
            Ok(Response {
                status,
                headers,
                body: String::new(),
            })
        })
    })
}
