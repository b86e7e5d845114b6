//! The gate as `lib/gate.ts` holds it.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;

use super::bridge::bridge;
use super::client::ClientHandle;
use super::errors::thrown;
use super::executor::{awaited, promise};
use super::host::host;
use super::json::{document, parse};
use super::options::Options;
use super::sbo3l::PaymentClientHandle;
use super::sbo3l::keeperhub::WebhookTransport;
use super::store::store_from;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::{Clock, Export, Gate, GateParts, InProcess, Redact, Served};
use crate::http::{JSON_TYPE, Method, Request, Transport};
use crate::json::{ObjectWriter, to_json};
use crate::limits::{BUNDLE_DEPTH, EVENT_BYTES};

#[wasm_bindgen]
extern "C" {
    /// A request to `gate.fetch`.
    pub type Incoming;

    #[wasm_bindgen(method, getter)]
    fn method(this: &Incoming) -> String;
    #[wasm_bindgen(method, getter)]
    fn path(this: &Incoming) -> String;
    /// Name, value, name, value.
    #[wasm_bindgen(method, getter)]
    fn query(this: &Incoming) -> Vec<String>;
    #[wasm_bindgen(method, catch)]
    fn header(this: &Incoming, name: &str) -> Result<Option<String>, JsValue>;
    /// Resolves to at most `max_bytes` of the body.
    #[wasm_bindgen(method, catch)]
    fn read(this: &Incoming, max_bytes: usize) -> Result<JsValue, JsValue>;
    /// `body` is text or an `ExportHandle`.
    #[wasm_bindgen(method, catch)]
    fn respond(this: &Incoming, status: u16, headers: &str, body: JsValue) -> Result<JsValue, JsValue>;
}

fn clock(now: Function) -> Clock {
    Box::new(move || Ok(now.call0(&JsValue::UNDEFINED).map_err(thrown)?.as_f64().unwrap_or(f64::NAN)))
}

/// What is not plain JSON, such as the promise of an async function, gives no text and is refused.
fn redactor(redact: Function) -> Redact {
    Box::new(move |payload, event_type| {
        let shown =
            redact.call2(&JsValue::UNDEFINED, &parse(payload)?, &event_type.into()).map_err(thrown)?;
        let text = bridge().snapshot(&shown, EVENT_BYTES, BUNDLE_DEPTH).map_err(thrown)?.text();
        Ok(text.and_then(|text| text_within(&text, EVENT_BYTES)).unwrap_or_default())
    })
}

#[wasm_bindgen]
pub struct GateHandle(Rc<Gate>);

impl GateHandle {
    fn transport(&self, options: &Options) -> Result<Rc<dyn Transport>> {
        Ok(Rc::new(InProcess::new(self.0.clone(), options.text("as")?.as_deref())?))
    }
}

#[wasm_bindgen]
impl GateHandle {
    /// `plain` is `options` without its functions and its store.
    #[wasm_bindgen(constructor)]
    pub fn new(options: &JsValue, plain: &JsValue) -> Result<Self> {
        let options = Options::new(options)?;
        let plain = document(plain, "gate option", ErrorCode::InvalidOption)?;
        let plain = plain.parse().map_err(|error| Error::new(ErrorCode::InvalidOption, error.to_string()))?;
        let dial = |url: &str| -> Result<Rc<dyn Transport>> {
            Ok(Rc::new(WebhookTransport::new(url, &options.nested("keeperhub")?)?))
        };
        let parts = GateParts {
            store: store_from(&options)?,
            clock: options.function("now")?.map(clock),
            redact: options.function("redact")?.map(redactor),
            keeperhub: Some(&dial),
        };
        Gate::open(host(), plain.root(), parts).map(Self)
    }

    pub fn client(&self, options: &JsValue) -> Result<ClientHandle> {
        let options = Options::new(options)?;
        options.only(&["as", "record", "onRecordError", "waitUntil", "retries", "timeoutMs"])?;
        ClientHandle::over(self.transport(&options)?, None, &options)
    }

    #[wasm_bindgen(js_name = paymentClient)]
    pub fn payment_client(&self, options: &JsValue) -> Result<PaymentClientHandle> {
        let options = Options::new(options)?;
        options.only(&["as", "timeoutMs", "publicKey"])?;
        PaymentClientHandle::over(self.transport(&options)?, None, &options)
    }

    pub fn serve(&self, incoming: Incoming) -> Promise {
        let gate = self.0.clone();
        promise(async move {
            let mut request = Request::new(Method::parse(&incoming.method()), incoming.path());
            let mut query = incoming.query().into_iter();
            request.query = std::iter::from_fn(|| query.next().zip(query.next())).collect();
            for name in Request::HEADERS {
                request.headers.0.extend(incoming.header(name)?.map(|value| (name, value)));
            }
            let body = awaited(incoming.read(Gate::body_limit(&request.path) + 1)).await?;
            let (status, headers, body) = match gate.serve(&request, &Uint8Array::from(body).to_vec()).await {
                Served::Answer(response) => (response.status, response.headers, response.body.into()),
                Served::Bundle(export) => (200, Default::default(), ExportHandle(export.into()).into()),
            };
            let mut all = ObjectWriter::default();
            all.put("content-type", JSON_TYPE).put("cache-control", "no-store");
            headers.0.iter().for_each(|(name, value)| _ = all.put(name, value));
            incoming.respond(status, all.finish().as_str(), body)
        })
    }

    pub fn export(&self) -> Result<ExportHandle> {
        Ok(ExportHandle(self.0.export()?.into()))
    }

    #[wasm_bindgen(js_name = publicKeyPem)]
    pub fn public_key_pem(&self) -> Result<String> {
        Ok(self.0.public_key()?.to_pem())
    }

    #[wasm_bindgen(js_name = publicKeyHex)]
    pub fn public_key_hex(&self) -> Result<String> {
        Ok(self.0.public_key()?.to_hex())
    }

    pub fn warnings(&self) -> Result<JsValue> {
        parse(to_json(self.0.warnings()).as_str())
    }

    pub fn close(&self) -> Result<()> {
        self.0.close()
    }
}

#[wasm_bindgen]
pub struct ExportHandle(RefCell<Export>);

#[wasm_bindgen]
impl ExportHandle {
    pub fn next(&self) -> Result<Option<String>> {
        let busy = |_| Error::new(ErrorCode::GateBusy, "the export was read from inside its own store");
        self.0.try_borrow_mut().map_err(busy)?.next_chunk()
    }
}
