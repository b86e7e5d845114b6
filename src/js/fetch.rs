//! The transport that calls `fetch(url, init)`, as the official SDKs do. gloo-net's own `send` can
//! only call the global `fetch`, with a `Request`.

use gloo_net::http::QueryParams;
use js_sys::{Date, Function, Object, Reflect};
use wasm_bindgen::prelude::*;
use web_sys::AbortController;

use super::bridge::bridge;
use super::errors::{property, thrown};
use super::executor::awaited;
use super::host::wait;
use super::options::Callback;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::host::{LocalFuture, Millis};
use crate::http::{Headers, Request, Response, SignalUse, Transport, retry_after_in_seconds};
use crate::limits::ANSWER_BYTES;

pub struct FetchTransport {
    base_url: String,
    fetch: Function,
}

/// Aborts a request that nobody waits for any longer.
struct InFlight(Option<AbortController>);

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(controller) = &self.0 {
            controller.abort();
        }
    }
}

fn set(object: &Object, name: &str, value: &JsValue) {
    _ = Reflect::set(object, &name.into(), value);
}

impl FetchTransport {
    /// Makes a transport that uses the option `fetch`, or else the global `fetch` at the time of
    /// this call. Paths are appended to `base_url` unchanged, so check it first with
    /// `http::base_url`.
    pub fn to(base_url: &str, fetch: Option<Callback>) -> Result<Self> {
        let global = || property(&js_sys::global(), "fetch").dyn_into().ok();
        let fetch = fetch.map(|fetch| fetch.0).or_else(global);
        let fetch = fetch.ok_or_else(|| {
            Error::invalid_option("fetch", "is required where there is no global fetch")
        })?;
        Ok(Self {
            base_url: base_url.into(),
            fetch,
        })
    }

    fn url(&self, request: &Request) -> String {
        let mut url = [self.base_url.as_str(), &request.path].concat();
        if !request.query.is_empty() {
            let query = QueryParams::new();
            request
                .query
                .iter()
                .for_each(|(name, value)| query.append(name, value));
            url = format!("{url}?{query}");
        }
        url
    }

    async fn exchange(&self, request: &Request, signal: SignalUse) -> Result<Response> {
        let controller = (signal == SignalUse::Given)
            .then(AbortController::new)
            .transpose()
            .map_err(thrown)?;
        let init = init_of(request, controller.as_ref());
        let mut in_flight = InFlight(controller);
        let answer = awaited(self.fetch.call2(
            &JsValue::UNDEFINED,
            &self.url(request).into(),
            &init,
        ))
        .await?;
        let (status, headers) = head_of(&answer)?;
        let body = wait(bridge().read_body(&answer, ANSWER_BYTES)).await?;
        let body = text_within(&body, ANSWER_BYTES).ok_or_else(|| {
            Error::new(
                ErrorCode::AnswerTooLarge,
                "the server's answer is over 64 MiB, so it was not read",
            )
        })?;
        in_flight.0 = None;
        Ok(Response {
            status,
            headers,
            body,
        })
    }
}

impl Transport for FetchTransport {
    fn send<'a>(
        &'a self,
        request: &'a Request,
        signal: SignalUse,
    ) -> LocalFuture<'a, Result<Response>> {
        Box::pin(self.exchange(request, signal))
    }
}

fn init_of(request: &Request, controller: Option<&AbortController>) -> Object {
    let init = Object::new();
    let headers = Object::new();
    request
        .headers
        .0
        .iter()
        .for_each(|(name, value)| set(&headers, name, &value.into()));
    set(&init, "method", &request.method.name().into());
    set(&init, "headers", &headers);
    if let Some(body) = &request.body {
        set(&init, "body", &body.into());
    }
    if let Some(controller) = controller {
        set(&init, "signal", &controller.signal());
    }
    init
}

fn known_headers(get: &dyn Fn(&str) -> Option<String>) -> Headers {
    let read = |name| match get(name)? {
        value if name == "retry-after" => Some(retry_after_in_seconds(
            value,
            get("date"),
            Date::now() as Millis,
        )),
        value => Some(value),
    };
    Headers(
        Response::HEADERS
            .into_iter()
            .filter_map(|name| Some((name, read(name)?)))
            .collect(),
    )
}

/// Returns whether gloo-net can safely read the status and the headers. It does not catch what a
/// getter throws, and the getters of a `Proxy` around a `Response` do throw.
fn has_native_head(response: &JsValue) -> bool {
    // This comes first, because Node loads all of its `fetch` when `Headers` or `Response` is first named.
    property(response, "arrayBuffer").is_function()
        && property(response, "status").as_f64().is_some()
        && property(response, "headers").is_instance_of::<web_sys::Headers>()
}

/// Returns the status and the headers that we read, from whatever a `fetch` resolved to.
pub fn head_of(answer: &JsValue) -> Result<(u16, Headers)> {
    let native = Some(answer).filter(|answer| has_native_head(answer));
    let Some(response) = native.and_then(JsCast::dyn_ref::<web_sys::Response>) else {
        return head_of_lookalike(answer);
    };
    let response = gloo_net::http::Response::from(Clone::clone(response));
    let headers = response.headers();
    Ok((response.status(), known_headers(&|name| headers.get(name))))
}

/// Reads the head of another library's response, or of a test's mock, which may have no more than
/// `ok` and `json`.
fn head_of_lookalike(answer: &JsValue) -> Result<(u16, Headers)> {
    let status = match (
        property(answer, "status").as_f64(),
        property(answer, "ok").as_bool(),
    ) {
        (None | Some(200.0..300.0), Some(false)) => 500,
        (Some(status), _) => status as u16,
        (None, Some(true)) => 200,
        (None, None) => {
            return Err(Error::new(
                ErrorCode::ProtocolError,
                "fetch did not resolve to a Response",
            ));
        }
    };
    let headers = property(answer, "headers");
    let get = property(&headers, "get").dyn_into::<Function>().ok();
    Ok((
        status,
        known_headers(&|name| {
            get.as_ref()?
                .call1(&headers, &name.into())
                .ok()?
                .as_string()
        }),
    ))
}
