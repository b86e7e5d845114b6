//! Puts an x402 client's payments to the payment policy, for `lib/sbo3l/x402.ts`.

use std::rc::Rc;

use js_sys::{Function, Promise, Uint8Array};
use serde::Deserialize;
use serde::de::IgnoredAny;
use wasm_bindgen::prelude::*;

use super::PaymentClientHandle;
use super::auth::Auth;
use super::documents::Argument;
use crate::error::{Error, Result};
use crate::gate::STORE_ADVICE;
use crate::host::LocalFuture;
use crate::js::executor::{awaited, promise};
use crate::js::govern::ApprovalOptions;
use crate::js::host::abort_of;
use crate::js::options::{Count, read_options};
use crate::js::text::text_or_empty;
use crate::json::Json;
use crate::object;
use crate::sbo3l::x402::{
    Allow, Authorizer, BodyReader, Buyer, DEFAULT_MAX_VALIDITY_SECONDS, Terms,
};

const SLICE_BYTES: u32 = 64 << 10;

struct JsBuyer<'a> {
    auth: &'a Auth,
    announce: Function,
}

impl Buyer for JsBuyer<'_> {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>> {
        Box::pin(self.auth.header())
    }

    fn announce(
        &self,
        approval_id: &str,
        reason: &str,
        request: &str,
    ) -> LocalFuture<'static, Result<()>> {
        let input = Json::from_valid(request.into());
        let news = object! { "approvalId": approval_id, "input": input, "reason": reason };
        let told = awaited(
            self.announce
                .call1(&JsValue::UNDEFINED, &news.as_str().into()),
        );
        Box::pin(async { told.await.map(drop) })
    }
}

/// A request's body, which is read a chunk at a time.
#[wasm_bindgen]
pub struct X402Body(BodyReader);

#[wasm_bindgen]
impl X402Body {
    #[wasm_bindgen(constructor)]
    pub fn new(content_type: &JsValue) -> Self {
        Self(BodyReader::new(&text_or_empty(content_type)))
    }

    /// Copies a slice at a time, since the module's memory never shrinks.
    pub fn read(&mut self, chunk: &Uint8Array) {
        for start in (0..chunk.length()).step_by(SLICE_BYTES as usize) {
            self.0.read(
                &chunk
                    .subarray(start, start.saturating_add(SLICE_BYTES))
                    .to_vec(),
            );
        }
    }
}

#[wasm_bindgen]
pub struct X402Allow(Rc<Authorizer>, Allow);

#[wasm_bindgen]
impl X402Allow {
    /// Keeps the allow for the next equal payment. Call this only if no signature was sent under
    /// it.
    #[wasm_bindgen(js_name = keepUnused)]
    pub fn keep_unused(self) {
        self.0.keep_unused(self.1);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct X402Options {
    #[expect(dead_code, reason = "its handle is an argument of its own")]
    client: IgnoredAny,
    agent_id: String,
    task_id: Option<String>,
    #[serde(default)]
    approval: ApprovalOptions,
    max_validity_seconds: Option<Count>,
}

#[wasm_bindgen]
pub struct X402Handle(Rc<Authorizer>);

#[wasm_bindgen]
impl X402Handle {
    #[wasm_bindgen(constructor)]
    pub fn new(client: &PaymentClientHandle, options: &JsValue) -> Result<Self> {
        let options: X402Options = read_options(options)?;
        if client.gate_forgets_by_default {
            return Err(Error::invalid_option(
                "client",
                &format!("its gate names no store, and {STORE_ADVICE}"),
            ));
        }
        let max_validity_seconds = match options.max_validity_seconds.map(u32::from) {
            Some(0) => {
                return Err(Error::invalid_option(
                    "maxValiditySeconds",
                    "must be 1 or more",
                ));
            }
            seconds => seconds.unwrap_or(DEFAULT_MAX_VALIDITY_SECONDS),
        };
        Ok(Self(Rc::new(Authorizer::new(Terms {
            agent_id: options.agent_id,
            task_id: options.task_id.unwrap_or_else(|| "x402".into()),
            wait_ms: options.approval.wait_ms.map_or(0, u32::from),
            max_validity_seconds,
        }))))
    }

    pub fn governable(&self, demand: &JsValue) -> Result<Vec<u32>> {
        self.0
            .governable(Argument::value(demand, "an x402 demand")?.root())
    }

    /// Resolves to an `X402Allow`. `announce` is given a request for approval as JSON text.
    pub fn authorize(
        &self,
        client: &PaymentClientHandle,
        chosen: JsValue,
        body: &X402Body,
        announce: Function,
        signal: JsValue,
    ) -> Promise {
        let authorizer = self.0.clone();
        let shared = client.shared.clone();
        let body = body.0.clone().finish();
        promise(async move {
            let (client, auth) = &*shared;
            let chosen = Argument::value(&chosen, "an x402 offer")?;
            let buyer = JsBuyer { auth, announce };
            let allow = authorizer
                .authorize(client, &buyer, chosen.root(), body, abort_of(signal))
                .await?;
            Ok(X402Allow(authorizer, allow).into())
        })
    }
}
