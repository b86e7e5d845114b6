//! The way out for notifications, which `lib/notify.ts` provides.

use std::rc::Rc;

use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::host::wait;
use crate::error::{Error, ErrorCode};
use crate::gate::Courier;

/// `post` gives a `Pending` of what went wrong, or of nothing.
pub fn courier(post: Function) -> Courier {
    Rc::new(move |parcel| {
        let posted = post.call1(&JsValue::UNDEFINED, &parcel.as_str().into());
        let posted = posted.map(|pending| wait(pending.unchecked_into()));
        Box::pin(async move {
            let problem = posted.map_err(thrown)?.await?.as_string();
            problem.map_or(Ok(()), |problem| Err(Error::new(ErrorCode::CallbackFailed, problem)))
        })
    })
}
