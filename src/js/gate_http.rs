//! A request from `lib/gate-http.ts` on its way to the gate's routes, and the answer on its way back.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use js_sys::{Function, JsString, Promise, Uint8Array};
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::executor::{awaited, now_or_promise, promise};
use super::gate::GateHandle;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::Pace;
use crate::gate::{Connection, Export, Gate, Served, Visit};
use crate::host::{LocalFuture, at_once};
use crate::http::{Headers, Method, Request, Response};
use crate::json::ObjectWriter;

#[wasm_bindgen]
extern "C" {
    /// A `GateRequest` from the TypeScript side.
    pub type Incoming;

    #[wasm_bindgen(method, getter)]
    fn method(this: &Incoming) -> String;
    #[wasm_bindgen(method, getter)]
    fn path(this: &Incoming) -> String;
    #[wasm_bindgen(method, getter)]
    fn query(this: &Incoming) -> Vec<String>;
    #[wasm_bindgen(method, catch)]
    fn header(this: &Incoming, name: &JsString) -> Result<Option<String>, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn read(this: &Incoming, max_bytes: usize) -> Result<JsValue, JsValue>;
    /// Throws if the request has no `whenGone` method.
    #[wasm_bindgen(method, catch, js_name = whenGone)]
    fn js_when_gone(this: &Incoming) -> Result<JsValue, JsValue>;
    /// Throws if the request has no `whenSent` method.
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
            let body = match self
                .incoming
                .read(max_bytes)
                .map(JsValue::dyn_into::<Promise>)
            {
                Ok(Ok(arriving)) => awaited(Ok(arriving.into())).await,
                Ok(Err(arrived)) => Ok(arrived),
                Err(failure) => Err(thrown(failure)),
            };
            body.map(|body| Uint8Array::from(body).to_vec().into())
                .map_err(|failure| {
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

thread_local! {
    /// The names are converted to JavaScript strings once, because converting them for each request
    /// costs as much as reading the headers.
    static HEADER_NAMES: Vec<(&'static str, JsString)> = Request::HEADERS.map(|name| (name, name.into())).into();
}

impl Incoming {
    fn request(&self) -> Result<Request, JsValue> {
        let mut request = Request::new(Method::parse(&self.method()), self.path());
        let mut query = self.query().into_iter();
        request.query = std::iter::from_fn(|| query.next().zip(query.next())).collect();
        HEADER_NAMES.with(|names| self.copy_headers(names, &mut request.headers))?;
        Ok(request)
    }

    fn copy_headers(
        &self,
        names: &[(&'static str, JsString)],
        headers: &mut Headers,
    ) -> Result<(), JsValue> {
        for (name, js_name) in names {
            headers
                .0
                .extend(self.header(js_name)?.map(|value| (*name, value)));
        }
        Ok(())
    }
}

fn call_respond(
    respond: &Function,
    status: u16,
    mut headers: Headers,
    body: JsValue,
) -> Result<JsValue, JsValue> {
    // `respond` adds this header to every answer, so most answers need pass no headers to
    // JavaScript.
    headers.0.retain(|(name, _)| *name != Response::GATE_HEADER);
    let headers = (!headers.0.is_empty()).then(|| {
        let mut all = ObjectWriter::default();
        headers
            .0
            .iter()
            .for_each(|(name, value)| _ = all.put(name, value));
        all.finish().into_string()
    });
    respond.call3(&JsValue::UNDEFINED, &status.into(), &headers.into(), &body)
}

/// Serves one request, and resolves to the result of `respond`. That is called with the status, any
/// unusual headers, and the body as text or as an `ExportHandle`.
async fn serve(gate: Rc<Gate>, incoming: Incoming, respond: Function) -> Result<JsValue, JsValue> {
    let request = incoming.request()?;
    let connection = IncomingConnection {
        incoming,
        read_failure: Cell::new(None),
    };
    let (status, headers, body) = match gate.serve(&request, &connection).await {
        Served::Answer(response) => (response.status, response.headers, response.body.into()),
        Served::Bundle(export) => (200, Headers::default(), ExportHandle::of(*export).into()),
    };
    if let Some(failure) = connection.read_failure.take() {
        return Err(failure.into());
    }
    call_respond(&respond, status, headers, body)
}

/// A request to `/mcp` that the gate has let in, and that the host answers itself.
#[wasm_bindgen]
pub struct VisitHandle {
    gate: Rc<Gate>,
    visit: Rc<Visit>,
}

#[wasm_bindgen]
impl VisitHandle {
    pub fn email(&self) -> String {
        self.visit.email()
    }

    #[wasm_bindgen(js_name = userId)]
    pub fn user_id(&self) -> String {
        self.visit.user_id()
    }

    /// Resolves to a boolean, and rejects if the gate cannot tell.
    #[wasm_bindgen(js_name = isStillAdmitted)]
    pub fn is_still_admitted(&self, agent: String) -> Promise {
        let gate = self.gate.clone();
        let visit = self.visit.clone();
        promise(async move { Ok(gate.is_still_admitted(&visit, &agent).await?.into()) })
    }

    pub fn release(&self) {
        self.visit.release_body();
    }

    pub fn charge(&self, requests: usize, bytes: usize) -> Result<()> {
        self.visit.charge(requests, bytes)
    }
}

#[wasm_bindgen]
impl GateHandle {
    /// Serves one request. Returns the result of `respond`, or a promise of it if the gate has to
    /// wait.
    pub fn exchange(&self, incoming: Incoming, respond: Function) -> Result<JsValue, JsValue> {
        now_or_promise(Box::pin(serve(self.0.clone(), incoming, respond)))
    }

    /// Resolves to the id of the session in which the gateway makes this user's calls.
    #[wasm_bindgen(js_name = gatewaySession)]
    pub fn gateway_session(&self, agent: String, email: String) -> Promise {
        let gate = self.0.clone();
        promise(async move { Ok(gate.gateway_session(&agent, &email).await?.into()) })
    }

    /// Decides whether to let in a request to `/mcp`. Resolves to the result of `accept`, which
    /// gets a `VisitHandle` and the body, or to the result of `respond`, which gets the refusal.
    /// The body is never copied into the module.
    pub fn admit(
        &self,
        incoming: Incoming,
        agent: String,
        allowed_origins: Vec<String>,
        max_bytes: usize,
        accept: Function,
        respond: Function,
    ) -> Promise {
        let gate = self.0.clone();
        promise(async move {
            let mut request = incoming.request()?;
            incoming.copy_headers(
                &["origin", "host"].map(|name| (name, name.into())),
                &mut request.headers,
            )?;
            let refuse =
                |it: Response| call_respond(&respond, it.status, it.headers, it.body.into());
            let visit = match gate
                .enter_gateway(&request, &agent, &allowed_origins, max_bytes)
                .await
            {
                Ok(visit) => visit,
                Err(refusal) => return refuse(refusal),
            };
            let body = match request.method {
                Method::Post => Uint8Array::from(awaited(incoming.read(max_bytes)).await?),
                _ => Uint8Array::new_with_length(0),
            };
            if let Err(refusal) = gate.finish_upload(&request, &visit, body.length() as usize) {
                return refuse(refusal);
            }
            accept.call2(
                &JsValue::UNDEFINED,
                &VisitHandle {
                    gate,
                    visit: Rc::new(visit),
                }
                .into(),
                &body,
            )
        })
    }
}

/// An export that JavaScript reads in chunks. The cell is empty while a chunk is being read.
#[wasm_bindgen]
pub struct ExportHandle(Rc<Cell<Option<Export>>>);

impl ExportHandle {
    pub fn of(export: Export) -> Self {
        Self(Rc::new(Cell::new(Some(export))))
    }

    /// Passes the export to `reader`. Resolves to whether `reader` had read all of it by the time
    /// that its promise resolved.
    pub fn hand_to(reader: &Function, export: Export) -> LocalFuture<'static, Result<bool>> {
        let handle = Self::of(export);
        let slot = handle.0.clone();
        let read = awaited(reader.call1(&JsValue::UNDEFINED, &handle.into()));
        Box::pin(async move {
            read.await
                .map(|_| slot.take().is_some_and(|export| export.is_finished))
        })
    }

    fn next_chunk(&self, pace: Pace) -> LocalFuture<'static, Result<Option<String>>> {
        let slot = self.0.clone();
        Box::pin(async move {
            let busy = || {
                Error::new(
                    ErrorCode::GateBusy,
                    "the export was read from inside its own store",
                )
            };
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
