//! `applyPolicy`. It validates and compares policies, so it is not part of the small module's client.

use js_sys::Promise;
use wasm_bindgen::prelude::*;

use super::client::ClientHandle;
use super::executor::promise;
use super::json::{document, parse};
use crate::error::{Error, ErrorCode, Result};
use crate::json::{Document, Invalid, Nulls, Path};
use crate::limits::BUNDLE_DEPTH;
use crate::makerchecker::apply_policy;

pub(super) fn read(value: &JsValue, what: &str, code: ErrorCode) -> Result<Document<'static>> {
    Document::parse(document(value, what, code)?.into_string(), BUNDLE_DEPTH)
        .map_err(|error| Error::invalid(code, what, &Invalid::at(Path::root(), error.to_string())))
}

#[wasm_bindgen]
impl ClientHandle {
    #[wasm_bindgen(js_name = applyPolicy)]
    pub fn apply_policy(&self, policy: JsValue, options: JsValue) -> Promise {
        let client = self.client.clone();
        promise(async move {
            let options = if options.is_undefined() {
                Default::default()
            } else {
                read(&options, "option", ErrorCode::InvalidOption)?
                    .root()
                    .decode(Nulls::Refused)
                    .map_err(|invalid| Error::invalid(ErrorCode::InvalidOption, "option", &invalid))?
            };
            let policy = read(&policy, "policy", ErrorCode::InvalidPolicy)?;
            Ok(parse(apply_policy(&client, policy.root(), options).await?.as_str())?)
        })
    }
}
