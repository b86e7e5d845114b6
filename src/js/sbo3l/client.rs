//! The SBO3L client as `lib/sbo3l/client.ts` holds it.

use std::rc::Rc;

use js_sys::{Object, Promise, Reflect};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::auth::Auth;
use crate::crypto::PublicKey;
use crate::error::Result;
use crate::gate::InProcess;
use crate::http::{Transport, base_url, header_value};
use crate::js::bridge::bridge;
use crate::js::executor::promise;
use crate::js::fetch::FetchTransport;
use crate::js::host::host;
use crate::js::json::{parse, stringify};
use crate::js::options::{Callback, Count, Opaque, read_call_options, read_options};
use crate::json::Json;
use crate::limits::PAYMENT_REQUEST_BYTES;
use crate::sbo3l::attempt::{ApprovalNews, LocalGate, PaymentAttempt};
use crate::sbo3l::client::{PaymentClient, PaymentError, USER_AGENT};

/// Adds the approval's id, status and reason to `target`. The properties are not enumerable, so an
/// answer keeps the daemon's shape.
fn with_news(target: JsValue, news: ApprovalNews) -> JsValue {
    for (name, text) in [
        ("approvalId", news.id),
        ("approvalStatus", news.status),
        ("approvalReason", news.reason),
    ] {
        let Some(text) = text else { continue };
        let descriptor = Object::new();
        _ = Reflect::set(&descriptor, &"value".into(), &text.into());
        Object::define_property(target.unchecked_ref::<Object>(), &name.into(), &descriptor);
    }
    target
}

impl From<PaymentError> for JsValue {
    fn from(error: PaymentError) -> Self {
        match error {
            PaymentError::Problem { document, approval } => {
                with_news(bridge().problem_error(document.as_str()), approval)
            }
            PaymentError::Transport { message, cause } => {
                bridge().transport_error(&message, cause.map(Self::from).unwrap_or_default())
            }
            PaymentError::Other(error) => error.into(),
        }
    }
}

/// Where the daemon is. As in the official SDK, unknown options are ignored.
#[derive(Deserialize)]
struct DaemonOptions {
    endpoint: String,
    #[serde(default)]
    auth: Opaque,
    fetch: Option<Callback>,
}

/// What every payment client takes, whether of a daemon or of a gate in this process.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PaymentClientOptions {
    timeout_ms: Option<Count>,
    user_agent: Option<String>,
    public_key: Option<PublicKey>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SubmitOptions {
    idempotency_key: Option<String>,
}

#[wasm_bindgen]
pub struct PaymentClientHandle {
    pub(super) shared: Rc<(PaymentClient, Auth)>,
    /// Whether the gate names no store, and so forgets its payments. This is known only for a gate
    /// in this process, and is false for any other.
    pub(in crate::js) gate_forgets_by_default: bool,
}

impl PaymentClientHandle {
    /// Makes a client of a gate in this process.
    pub fn over(
        gate: Rc<InProcess>,
        authorization: Option<String>,
        options: &JsValue,
    ) -> Result<Self> {
        Self::with(
            gate.clone(),
            Some(gate),
            Auth::Fixed(authorization),
            options,
        )
    }

    fn with(
        transport: Rc<dyn Transport>,
        local: Option<Rc<dyn LocalGate>>,
        auth: Auth,
        options: &JsValue,
    ) -> Result<Self> {
        let options: PaymentClientOptions = read_options(options)?;
        let suffix = options.user_agent.unwrap_or_default();
        let client = PaymentClient {
            host: host(),
            transport,
            local,
            timeout_ms: options.timeout_ms.map(u32::from),
            user_agent: [USER_AGENT, header_value("userAgent", &suffix)?]
                .join(" ")
                .trim_ascii_end()
                .into(),
            public_key: options.public_key,
        };
        Ok(Self {
            shared: Rc::new((client, auth)),
            gate_forgets_by_default: false,
        })
    }
}

#[wasm_bindgen]
impl PaymentClientHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(options: &JsValue) -> Result<Self> {
        let DaemonOptions {
            endpoint,
            auth,
            fetch,
        } = read_options(options)?;
        base_url(&*host(), "endpoint", &endpoint)?;
        let transport = FetchTransport::to(endpoint.strip_suffix('/').unwrap_or(&endpoint), fetch)?;
        Self::with(Rc::new(transport), None, Auth::read(auth.0)?, options)
    }

    #[wasm_bindgen(js_name = gateForgetsByDefault)]
    pub fn gate_forgets_by_default(&self) -> bool {
        self.gate_forgets_by_default
    }

    pub fn submit(&self, request: JsValue, options: JsValue) -> Promise {
        let shared = self.shared.clone();
        promise(async move {
            let (client, auth) = &*shared;
            let body = stringify(&request, "a payment request", PAYMENT_REQUEST_BYTES)?;
            let body = body.map(Json::into_string).unwrap_or_default();
            let SubmitOptions {
                idempotency_key: key,
            } = read_options(&options)?;
            let attempt = PaymentAttempt::new(&body, key.as_deref());
            let decided = client
                .submit(
                    attempt,
                    Box::pin(auth.header()),
                    read_call_options(&options)?,
                )
                .await?;
            Ok(with_news(parse(&decided.answer)?, decided.approval))
        })
    }

    pub fn health(&self, options: JsValue) -> Promise {
        let shared = self.shared.clone();
        promise(async move { Ok(shared.0.health(read_call_options(&options)?).await?.into()) })
    }
}
