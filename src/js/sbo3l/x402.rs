//! The payment policy's say over an x402 client, as `lib/sbo3l/x402.ts` holds it.

use std::rc::Rc;

use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;

use super::PaymentClientHandle;
use super::auth::Auth;
use super::documents::Argument;
use crate::error::Result;
use crate::gate::STORE_ADVICE;
use crate::host::LocalFuture;
use crate::js::executor::{awaited, promise};
use crate::js::host::abort_of;
use crate::js::options::Options;
use crate::json::Json;
use crate::object;
use crate::sbo3l::x402::{Authorizer, Buyer};

struct JsBuyer<'a> {
    auth: &'a Auth,
    announce: Function,
}

impl Buyer for JsBuyer<'_> {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>> {
        Box::pin(self.auth.header())
    }

    fn announce(&self, approval_id: &str, reason: &str, request: &str) -> LocalFuture<'static, Result<()>> {
        let input = Json::from_valid(request.into());
        let news = object! { "approvalId": approval_id, "input": input, "reason": reason };
        let told = awaited(self.announce.call1(&JsValue::UNDEFINED, &news.as_str().into()));
        Box::pin(async { told.await.map(drop) })
    }
}

#[wasm_bindgen]
pub struct X402Handle(Rc<Authorizer>);

#[wasm_bindgen]
impl X402Handle {
    #[wasm_bindgen(constructor)]
    pub fn new(client: &PaymentClientHandle, options: &JsValue) -> Result<Self> {
        let options = Options::new(options)?;
        if client.gate_forgets_by_default {
            return Err(options.refuse("client", &format!("its gate names no store, and {STORE_ADVICE}")));
        }
        options.only(&["client", "agentId", "taskId", "approval"])?;
        let approval = options.nested("approval")?;
        approval.only(&["waitMs", "onRequest"])?;
        approval.function("onRequest")?;
        Ok(Self(Rc::new(Authorizer::new(
            options.required_text("agentId")?,
            options.text("taskId")?.unwrap_or_else(|| "x402".into()),
            approval.count("waitMs")?.unwrap_or(0),
        ))))
    }

    /// Resolves if the offer may be signed once. `announce` is given a request for approval as JSON text.
    pub fn authorize(
        &self,
        client: &PaymentClientHandle,
        offer: JsValue,
        announce: Function,
        signal: JsValue,
    ) -> Promise {
        let (authorizer, shared) = (self.0.clone(), client.shared.clone());
        promise(async move {
            let ((client, auth), offer) = (&*shared, Argument::value(&offer, "an x402 offer")?);
            authorizer.authorize(client, &JsBuyer { auth, announce }, offer.root(), abort_of(signal)).await?;
            Ok(JsValue::UNDEFINED)
        })
    }
}
