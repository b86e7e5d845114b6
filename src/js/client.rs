//! The MakerChecker client as `lib/client.ts` holds it.

use std::rc::Rc;

use js_sys::{Function, Promise};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::bridge::bridge;
use super::errors::{property, thrown};
use super::executor::{awaited, promise, spawn};
use super::fetch::FetchTransport;
use super::govern::{GovernorHandle, input_text, why_stopped};
use super::host::{abort_of, host};
use super::json::{document, parse, stringify_whole};
use super::options::{
    AbortSignal, Callback, Count, read_call_options, read_options, refuse_unknown_keys, variant,
};
use super::text::text_or_empty;
use crate::error::{Error, ErrorCode, Result, strange_answer};
use crate::govern::{Governor, Outbox, OutboxHooks, Proxy, RecordMode, check_by_hand};
use crate::host::{Deadline, LocalFuture};
use crate::http::{
    CallOptions, DEFAULT_RETRIES, DEFAULT_TIMEOUT_MS, Sender, Transport, base_url, bearer,
};
use crate::json::{Json, ObjectWriter};
use crate::limits::{BUNDLE_DEPTH, DOCUMENT_BYTES, PAYLOAD_DEPTH, REQUEST_BYTES};
use crate::makerchecker::{ApiCall, Client, Route};

struct Hooks {
    on_record_error: Option<Function>,
    wait_until: Option<Function>,
}

impl OutboxHooks for Hooks {
    fn report(&self, error: Error) {
        match &self.on_record_error {
            Some(listener) => bridge().notify(listener, &error.into()),
            None => host().warn(&error.to_string()),
        }
    }

    fn deliver_later(&self, delivery: LocalFuture<'static, ()>) {
        let Some(wait_until) = &self.wait_until else {
            return spawn(delivery);
        };
        let delivered = promise(async {
            delivery.await;
            Ok(JsValue::UNDEFINED)
        });
        bridge().notify(wait_until, &delivered);
    }
}

/// Where a client's server is. As in the official SDK, unknown options are ignored.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServerOptions {
    base_url: String,
    api_key: Option<String>,
    fetch: Option<Callback>,
}

/// What every client takes, whether of a server or of a gate in this process.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientOptions {
    record: RecordMode,
    on_record_error: Option<Callback>,
    wait_until: Option<Callback>,
    retries: Option<Count>,
    timeout_ms: Option<Count>,
}

pub fn outbox_from(options: ClientOptions) -> Rc<Outbox> {
    let hooks = Hooks {
        on_record_error: options.on_record_error.map(|listener| listener.0),
        wait_until: options.wait_until.map(|listener| listener.0),
    };
    Outbox::new(
        host(),
        Box::new(hooks),
        options.record,
        options.retries.map_or(DEFAULT_RETRIES, u32::from),
        options.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, u32::from),
    )
}

#[wasm_bindgen]
pub struct ClientHandle {
    pub(super) client: Rc<Client>,
    /// Where governed calls go. It is the client itself, unless a gate in this process takes them directly.
    pub(super) proxy: Rc<dyn Proxy>,
    pub(super) outbox: Rc<Outbox>,
}

impl ClientHandle {
    /// Makes a client over `transport`, with the `ClientOptions` in `options`. `authorization` is
    /// the header's whole value.
    pub fn over(
        transport: Rc<dyn Transport>,
        authorization: Option<String>,
        options: &JsValue,
    ) -> Result<Self> {
        let options: ClientOptions = read_options(options)?;
        let sender = Sender {
            host: host(),
            transport,
            timeout_ms: options.timeout_ms.map(u32::from),
            retries: options.retries.map_or(DEFAULT_RETRIES, u32::from),
        };
        let client = Rc::new(Client::new(sender, authorization));
        Ok(Self {
            proxy: client.clone(),
            client,
            outbox: outbox_from(options),
        })
    }
}

#[wasm_bindgen]
impl ClientHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(options: &JsValue) -> Result<Self> {
        let ServerOptions {
            base_url: url,
            api_key,
            fetch,
        } = read_options(options)?;
        base_url(&*host(), "baseUrl", &url)?;
        let authorization = api_key.map(|key| bearer("apiKey", &key)).transpose()?;
        Self::over(
            Rc::new(FetchTransport::to(url.trim_end_matches('/'), fetch)?),
            authorization,
            options,
        )
    }

    pub fn governor(&self) -> GovernorHandle {
        GovernorHandle::of(
            Governor::new(self.outbox.clone()),
            Some((self.client.clone(), self.proxy.clone())),
        )
    }

    /// Calls one route. `payload` is the body, or the query if the route is a GET.
    pub fn call(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Operation")] operation: String,
        id: JsValue,
        payload: JsValue,
        options: JsValue,
    ) -> Promise {
        let client = self.client.clone();
        let proxy = self.proxy.clone();
        let outbox = self.outbox.clone();
        promise(async move {
            let route: Route = variant(&operation).map_err(|invalid| {
                Error::invalid(ErrorCode::InvalidArgument, "operation", &invalid)
            })?;
            if let Some(fields) = route.strict_fields() {
                refuse_unknown_keys(&payload, fields)?;
                refuse_unknown_keys(&options, &["signal", "timeoutMs"])?;
            }
            if matches!(route, Route::OpenSession | Route::GateExplain) {
                // As JSON a Set is empty, and a rule that denies what is in it would deny nothing.
                document(
                    &property(&payload, "context"),
                    "context",
                    ErrorCode::InvalidArgument,
                )?;
            }
            if matches!(
                route,
                Route::Check | Route::GateExplain | Route::TriggerFlow
            ) {
                require_plain(&property(&payload, "input"))?;
            }
            let id = text_or_empty(&id);
            let mut call = ApiCall {
                options: call_options(&options)?,
                ..ApiCall::new(route, &id)
            };
            match stringify_whole(&payload, "the request", DOCUMENT_BYTES)? {
                Some(query) if route.is_read() => call.query = query_of(&query),
                body => call.body = body.map(Json::into_string),
            }
            if route == Route::CloseSession && !outbox.is_empty() {
                drain(outbox.clone(), call.options.clone()).await?;
            }
            let answer = match route {
                Route::Check => check_by_hand(&client, &proxy, &outbox, call).await?,
                _ => client.call(call).await?,
            };
            outbox.sort_out_releases();
            Ok(if route == Route::Metrics {
                answer.into()
            } else {
                parse(&answer)?
            })
        })
    }

    #[wasm_bindgen(js_name = waitForRun)]
    pub fn wait_for_run(&self, id: JsValue, options: JsValue) -> Promise {
        let client = self.client.clone();
        promise(async move {
            Ok(RunWait::read(&options)?
                .follow(&client, &text_or_empty(&id))
                .await?)
        })
    }

    /// Triggers the flow once, and waits for its run.
    #[wasm_bindgen(js_name = runFlow)]
    pub fn run_flow(
        &self,
        name: JsValue,
        input: JsValue,
        options: JsValue,
        signal: JsValue,
    ) -> Promise {
        let client = self.client.clone();
        promise(async move {
            let mut wait = RunWait::read(&options)?;
            wait.options.abort = abort_of(signal);
            let snapshot = bridge()
                .snapshot(&input, REQUEST_BYTES, PAYLOAD_DEPTH)
                .map_err(thrown)?;
            let input = if input.is_undefined() {
                None
            } else {
                input_text(snapshot.text().map_or(snapshot.into(), Into::into))?
            };
            let input = input.map(Json::from_valid);
            let body = ObjectWriter::default().put_some("input", input).finish();
            let name = text_or_empty(&name);
            let abort = wait.options.abort.clone();
            let options = CallOptions {
                timeout_ms: None,
                abort,
            };
            let answer = client
                .read(ApiCall {
                    options,
                    ..ApiCall::new(Route::TriggerFlow, &name).with_body(body)
                })
                .await?;
            let run_id = answer.root().get("runId").as_str();
            let run_id = run_id.ok_or_else(|| strange_answer("a runId", answer.root().raw()))?;
            Ok(wait.follow(&client, &run_id).await?)
        })
    }

    pub fn flush(&self, and_close: bool, options: JsValue) -> Promise {
        let outbox = self.outbox.clone();
        promise(async move {
            let options = call_options(&options)?;
            if and_close {
                outbox.close();
            }
            let last_id = outbox.last_id();
            drain(outbox.clone(), options).await?;
            outbox.report_undelivered(last_id)?;
            Ok(JsValue::UNDEFINED)
        })
    }
}

/// Refuses an input with a value that JSON would hide from the check, as a governed tool does. The
/// limit on size is left to the server.
fn require_plain(input: &JsValue) -> Result<()> {
    let snapshot = bridge()
        .snapshot(input, DOCUMENT_BYTES, BUNDLE_DEPTH)
        .map_err(thrown)?;
    if snapshot.path().is_some() {
        Err(why_stopped(&snapshot))
    } else {
        Ok(())
    }
}

/// Reads a call's options, and ignores a value that is not an object, so that
/// `ids.map(client.runs.get)` works as it does with the official SDK.
fn call_options(value: &JsValue) -> Result<CallOptions> {
    if value.is_object() {
        read_call_options(value)
    } else {
        Ok(CallOptions::default())
    }
}

fn query_of(filter: &Json) -> Vec<(String, String)> {
    let Ok(filter) = filter.parse() else {
        return Vec::new();
    };
    let given = filter
        .root()
        .members()
        .filter(|(_, value)| !value.is_nullish());
    given
        .map(|(name, value)| {
            (
                name.text().into(),
                value.as_str().unwrap_or(value.raw().into()).into(),
            )
        })
        .collect()
}

/// Waits for the outbox to be drained. The delivery runs in its own task, so a caller who stops
/// waiting cuts no attempt short.
async fn drain(outbox: Rc<Outbox>, options: CallOptions) -> Result<()> {
    let host = host();
    let (notify, drained) = host.oneshot();
    spawn(Box::pin(async move {
        outbox.drain().await;
        notify();
    }));
    Deadline::new(&*host, options.timeout_ms, options.abort)
        .limit(&*host, drained)
        .await
}

struct RunWait {
    options: CallOptions,
    on_update: Option<Function>,
}

impl RunWait {
    fn read(options: &JsValue) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct RequestOptions {
            timeout_ms: Option<Count>,
            signal: Option<AbortSignal>,
            on_update: Option<Callback>,
        }
        let RequestOptions {
            timeout_ms,
            signal,
            on_update,
        } = read_options(options)?;
        let options = CallOptions {
            timeout_ms: timeout_ms.map(u32::from),
            abort: signal.map(|signal| signal.0),
        };
        Ok(Self {
            options,
            on_update: on_update.map(|listener| listener.0),
        })
    }

    async fn follow(self, client: &Client, run_id: &str) -> Result<JsValue> {
        let on_update = |answer: &str| -> LocalFuture<'static, Result<()>> {
            let told = self.on_update.as_ref().map(|listener| {
                awaited(
                    parse(answer)
                        .map_err(Into::into)
                        .and_then(|run| listener.call1(&JsValue::UNDEFINED, &run)),
                )
            });
            Box::pin(async move {
                if let Some(told) = told {
                    told.await.map(drop)
                } else {
                    Ok(())
                }
            })
        };
        parse(
            &client
                .wait_for_run(run_id, self.options.clone(), &on_update)
                .await?,
        )
    }
}
