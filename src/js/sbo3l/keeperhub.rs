//! KeeperHub's executions as `lib/sbo3l/keeperhub.ts` holds them.

use std::rc::Rc;

use js_sys::Promise;
use wasm_bindgen::prelude::*;

use crate::error::Result;
use crate::host::LocalFuture;
use crate::http::{CallOptions, base_url};
use crate::js::executor::promise;
use crate::js::fetch::FetchTransport;
use crate::js::host::host;
use crate::js::json::parse;
use crate::js::options::Options;
use crate::js::text::text_within;
use crate::keeperhub::{Executions, KEEPERHUB_URL};
use crate::limits::REQUEST_BYTES;

type Read = for<'a> fn(&'a Executions, &'a str, CallOptions) -> LocalFuture<'a, Result<String>>;

#[wasm_bindgen]
pub struct ExecutionsHandle(Rc<Executions>);

#[wasm_bindgen]
impl ExecutionsHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(options: &JsValue) -> Result<Self> {
        let options = Options::new(options)?;
        options.only(&["apiKey", "baseUrl", "fetch"])?;
        let url = options.text("baseUrl")?.unwrap_or_else(|| KEEPERHUB_URL.into());
        base_url(&*host(), "baseUrl", &url)?;
        let transport = Rc::new(FetchTransport::new(url.trim_end_matches('/'), &options)?);
        Ok(Self(Rc::new(Executions::new(host(), transport, &options.required_text("apiKey")?)?)))
    }

    pub fn get(&self, reference: &JsValue, options: JsValue) -> Promise {
        self.read(reference, options, |executions, id, options| Box::pin(executions.get(id, options)))
    }

    pub fn wait(&self, reference: &JsValue, options: JsValue) -> Promise {
        self.read(reference, options, |executions, id, options| Box::pin(executions.wait(id, options)))
    }

    pub fn logs(&self, reference: &JsValue, options: JsValue) -> Promise {
        self.read(reference, options, |executions, id, options| Box::pin(executions.logs(id, options)))
    }

    /// A reference that is no string becomes the empty one, which is refused.
    fn read(&self, reference: &JsValue, options: JsValue, read: Read) -> Promise {
        let (executions, reference) =
            (self.0.clone(), text_within(reference, REQUEST_BYTES).unwrap_or_default());
        promise(async move {
            Ok(parse(&read(&executions, &reference, Options::new(&options)?.call_options()?).await?)?)
        })
    }
}
