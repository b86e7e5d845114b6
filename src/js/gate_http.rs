//! A request from `lib/gate-http.ts` on its way to the gate's routes, and the answer on its way back.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use js_sys::{Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::executor::{awaited, promise};
use super::gate::GateHandle;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::Pace;
use crate::gate::{Connection, Export, Gate, Served, Visit};
use crate::host::{LocalFuture, at_once};
use crate::http::{Headers, Method, Request, Response};
use crate::json::ObjectWriter;

#[wasm_bindgen]
extern "C" {
    /// A `GateRequest`.
    pub type Incoming;

    #[wasm_bindgen(method, getter)]
    fn method(this: &Incoming) -> String;
    #[wasm_bindgen(method, getter)]
    fn path(this: &Incoming) -> String;
    #[wasm_bindgen(method, getter)]
    fn query(this: &Incoming) -> Vec<String>;
    #[wasm_bindgen(method, catch)]
    fn header(this: &Incoming, name: &str) -> Result<Option<String>, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn read(this: &Incoming, max_bytes: usize) -> Result<JsValue, JsValue>;
    /// Throws where the request has no such method.
    #[wasm_bindgen(method, catch, js_name = whenGone)]
    fn js_when_gone(this: &Incoming) -> Result<JsValue, JsValue>;
    /// Likewise.
    #[wasm_bindgen(method, catch, js_name = whenSent)]
    fn js_when_sent(this: &Incoming) -> Result<JsValue, JsValue>;
}

/// Keeps a failure to read the body apart from the gate's own faults, which are logged and answered.
struct IncomingConnection {
    incoming: Incoming,
    read_failure: Cell<Option<Error>>,
}

impl Connection for IncomingConnection {
    fn read_body(&self, max_bytes: usize) -> LocalFuture<'_, Result<Cow<'_, [u8]>>> {
        Box::pin(async move {
            let body = match self.incoming.read(max_bytes).map(JsValue::dyn_into::<Promise>) {
                Ok(Ok(arriving)) => awaited(Ok(arriving.into())).await,
                Ok(Err(arrived)) => Ok(arrived),
                Err(failure) => Err(thrown(failure)),
            };
            body.map(|body| Uint8Array::from(body).to_vec().into()).map_err(|failure| {
                self.read_failure.set(Some(failure));
                Served::unreadable_body()
            })
        })
    }

    fn when_gone(&self) -> Option<LocalFuture<'static, ()>> {
        let gone = awaited(Ok(self.incoming.js_when_gone().ok()?));
        Some(Box::pin(async move { _ = gone.await }))
    }

    fn when_sent(&self) -> Option<LocalFuture<'static, ()>> {
        let sent = awaited(Ok(self.incoming.js_when_sent().ok()?));
        Some(Box::pin(async move { _ = sent.await }))
    }
}

impl Incoming {
    fn request(&self) -> Result<Request, JsValue> {
        let mut request = Request::new(Method::parse(&self.method()), self.path());
        let mut query = self.query().into_iter();
        request.query = std::iter::from_fn(|| query.next().zip(query.next())).collect();
        for name in Request::HEADERS {
            request.headers.0.extend(self.header(name)?.map(|value| (name, value)));
        }
        Ok(request)
    }
}

fn call_respond(
    respond: &Function,
    status: u16,
    headers: Headers,
    body: JsValue,
) -> Result<JsValue, JsValue> {
    let headers = (!headers.0.is_empty()).then(|| {
        let mut all = ObjectWriter::default();
        headers.0.iter().for_each(|(name, value)| _ = all.put(name, value));
        all.finish().into_string()
    });
    respond.call3(&JsValue::UNDEFINED, &status.into(), &headers.into(), &body)
}

/// Resolves to what `respond` makes of the status, any unusual headers, and text or an `ExportHandle`.
pub async fn serve(gate: Rc<Gate>, incoming: Incoming, respond: Function) -> Result<JsValue, JsValue> {
    let request = incoming.request()?;
    let connection = IncomingConnection { incoming, read_failure: Cell::new(None) };
    let (status, headers, body) = match gate.serve(&request, &connection).await {
        Served::Answer(response) => (response.status, response.headers, response.body.into()),
        Served::Bundle(export) => {
            // The header tells the command that its `sessionId` was heeded.
            let run_id = request.query("sessionId").map(|id| ("x-run-id", id.into()));
            (200, Headers(Vec::from_iter(run_id)), ExportHandle::of(export).into())
        }
    };
    if let Some(failure) = connection.read_failure.take() {
        return Err(failure.into());
    }
    call_respond(&respond, status, headers, body)
}

/// A request that `lib/admission.ts` lets the host answer itself.
#[wasm_bindgen]
pub struct VisitHandle(Visit);

#[wasm_bindgen]
impl VisitHandle {
    /// As JSON text.
    pub fn identity(&self) -> String {
        self.0.identity().into_string()
    }

    pub fn release(&self) {
        self.0.release_body();
    }

    pub fn charge(&self, requests: usize, bytes: usize) -> Result<()> {
        self.0.charge(requests, bytes)
    }
}

#[wasm_bindgen]
impl GateHandle {
    /// Resolves to what `accept` makes of a `VisitHandle` and the body, or `respond` of a refusal. The body
    /// is never copied into the module.
    pub fn admit(
        &self,
        incoming: Incoming,
        max_bytes: usize,
        accept: Function,
        respond: Function,
    ) -> Promise {
        let gate = self.0.clone();
        promise(async move {
            let request = incoming.request()?;
            let refuse = |it: Response| call_respond(&respond, it.status, it.headers, it.body.into());
            let visit = match gate.begin_upload(&request, max_bytes).await {
                Ok(visit) => visit,
                Err(refusal) => return refuse(refusal),
            };
            let body = match request.method {
                Method::Post => Uint8Array::from(awaited(incoming.read(max_bytes)).await?),
                _ => Uint8Array::new_with_length(0),
            };
            match gate.finish_upload(&request, &visit, body.length() as usize) {
                Ok(()) => accept.call2(&JsValue::UNDEFINED, &VisitHandle(visit).into(), &body),
                Err(refusal) => refuse(refusal),
            }
        })
    }
}

/// Empty while a chunk is being read.
#[wasm_bindgen]
pub struct ExportHandle(Rc<Cell<Option<Export>>>);

impl ExportHandle {
    pub fn of(export: Export) -> Self {
        Self(Rc::new(Cell::new(Some(export))))
    }

    /// Gives whether `reader` had read to the end by the time that its promise resolved.
    pub fn hand_to(reader: &Function, export: Export) -> LocalFuture<'static, Result<bool>> {
        let handle = Self::of(export);
        let slot = handle.0.clone();
        let read = awaited(reader.call1(&JsValue::UNDEFINED, &handle.into()));
        Box::pin(async move { read.await.map(|_| slot.take().is_some_and(|export| export.is_finished)) })
    }

    fn next_chunk(&self, pace: Pace) -> LocalFuture<'static, Result<Option<String>>> {
        let slot = self.0.clone();
        Box::pin(async move {
            let busy = || Error::new(ErrorCode::GateBusy, "the export was read from inside its own store");
            let mut export = slot.take().ok_or_else(busy)?;
            let chunk = export.next_chunk(pace).await;
            slot.set(Some(export));
            chunk
        })
    }
}

#[wasm_bindgen]
impl ExportHandle {
    /// Resolves to the next part of the bundle, or to `undefined` after the last.
    pub fn next(&self) -> Promise {
        let chunk = self.next_chunk(Pace::Yielding);
        promise(async move { Ok(chunk.await?.into()) })
    }

    #[wasm_bindgen(js_name = nextNow)]
    pub fn next_now(&self) -> Result<Option<String>> {
        at_once(self.next_chunk(Pace::Blocking))
    }
}
