//! `applyPolicy`. It validates and compares policies, so it is not part of the small module's client.

use js_sys::Promise;
use wasm_bindgen::prelude::*;

use super::client::ClientHandle;
use super::executor::promise;
use super::json::{document, parse};
use crate::error::{Error, ErrorCode};
use crate::json::Nulls;
use crate::makerchecker::apply_policy;

#[wasm_bindgen]
impl ClientHandle {
    #[wasm_bindgen(js_name = applyPolicy)]
    pub fn apply_policy(&self, policy: JsValue, options: JsValue) -> Promise {
        let client = self.client.clone();
        promise(async move {
            let options = if options.is_undefined() {
                Default::default()
            } else {
                document(&options, "option", ErrorCode::InvalidOption)?
                    .root()
                    .decode(Nulls::Refused)
                    .map_err(|invalid| {
                        Error::invalid(ErrorCode::InvalidOption, "option", &invalid)
                    })?
            };
            let policy = document(&policy, "policy", ErrorCode::InvalidPolicy)?;
            Ok(parse(
                apply_policy(&client, policy.root(), options)
                    .await?
                    .as_str(),
            )?)
        })
    }
}
