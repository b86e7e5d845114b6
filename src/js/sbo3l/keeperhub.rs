//! KeeperHub's executions as `lib/sbo3l/keeperhub.ts` holds them, and the transport to a webhook.

use std::rc::Rc;

use js_sys::Promise;
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::host::LocalFuture;
use crate::http::{CallOptions, Request, Response, SignalUse, Transport, base_url};
use crate::js::errors::property;
use crate::js::executor::promise;
use crate::js::fetch::FetchTransport;
use crate::js::host::host;
use crate::js::json::parse;
use crate::js::options::{Callback, read_call_options, read_options};
use crate::js::text::text_or_empty;
use crate::keeperhub::{Executions, KEEPERHUB_URL};

/// How many errors deep to look for the one that names a network failure.
const CAUSE_DEPTH: usize = 4;

/// Adds what the error's causes say to its message. Node's own message is only "fetch failed", and an
/// envelope or an event has no `cause` to look into.
pub fn with_causes(mut error: Error) -> Error {
    let ErrorKind::Thrown(thrown) = &mut *error.0 else {
        return error;
    };
    let mut cause = thrown
        .value
        .downcast_ref::<JsValue>()
        .cloned()
        .unwrap_or_default();
    for _ in 0..CAUSE_DEPTH {
        cause = property(&cause, "cause");
        for name in ["message", "code"] {
            let text = text_or_empty(&property(&cause, name));
            let text = excerpt(&text, 200);
            if !thrown.message.contains(text) {
                thrown.message = format!("{}: {text}", thrown.message);
            }
        }
    }
    error
}

/// Posts to a workflow's webhook, and names the cause when the network fails.
pub struct WebhookTransport(FetchTransport);

impl WebhookTransport {
    pub fn to(url: &str, fetch: Option<Callback>) -> Result<Self> {
        FetchTransport::to(url, fetch).map(Self)
    }
}

impl Transport for WebhookTransport {
    fn send<'a>(
        &'a self,
        request: &'a Request,
        signal: SignalUse,
    ) -> LocalFuture<'a, Result<Response>> {
        Box::pin(async move { self.0.send(request, signal).await.map_err(with_causes) })
    }
}

type Read = for<'a> fn(&'a Executions, &'a str, CallOptions) -> LocalFuture<'a, Result<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ExecutionsOptions {
    api_key: String,
    base_url: Option<String>,
    fetch: Option<Callback>,
}

#[wasm_bindgen]
pub struct ExecutionsHandle(Rc<Executions>);

#[wasm_bindgen]
impl ExecutionsHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(options: &JsValue) -> Result<Self> {
        let options: ExecutionsOptions = read_options(options)?;
        let url = options.base_url.unwrap_or_else(|| KEEPERHUB_URL.into());
        base_url(&*host(), "baseUrl", &url)?;
        let transport = Rc::new(FetchTransport::to(
            url.trim_end_matches('/'),
            options.fetch,
        )?);
        Ok(Self(Rc::new(Executions::new(
            host(),
            transport,
            &options.api_key,
        )?)))
    }

    pub fn get(&self, reference: &JsValue, options: JsValue) -> Promise {
        self.read(reference, options, |executions, id, options| {
            Box::pin(executions.get(id, options))
        })
    }

    pub fn wait(&self, reference: &JsValue, options: JsValue) -> Promise {
        self.read(reference, options, |executions, id, options| {
            Box::pin(executions.wait(id, options))
        })
    }

    pub fn logs(&self, reference: &JsValue, options: JsValue) -> Promise {
        self.read(reference, options, |executions, id, options| {
            Box::pin(executions.logs(id, options))
        })
    }

    /// Calls `read` for one execution. A reference that is not a string becomes the empty string,
    /// which is refused.
    fn read(&self, reference: &JsValue, options: JsValue, read: Read) -> Promise {
        let executions = self.0.clone();
        let reference = text_or_empty(reference);
        promise(async move {
            Ok(parse(
                &read(&executions, &reference, read_call_options(&options)?).await?,
            )?)
        })
    }
}
