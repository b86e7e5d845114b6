//! The payment tool as `lib/sbo3l/tool.ts` holds it.

use std::rc::Rc;

use js_sys::Promise;
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::documents::json_text;
use super::keeperhub::{WebhookTransport, with_causes};
use crate::crypto::PublicKey;
use crate::error::{Error, ErrorKind, Result};
use crate::gate::STORE_ADVICE;
use crate::host::LocalFuture;
use crate::js::errors::property;
use crate::js::executor::{awaited, promise};
use crate::js::host::{abort_of, host};
use crate::js::json::{parse, stringify};
use crate::js::options::{Callback, Count, Opaque, read_options};
use crate::js::text::{text_or_empty, text_within};
use crate::json::Json;
use crate::keeperhub::{Executor, KeeperHubOptions};
use crate::limits::{ANSWER_BYTES, REQUEST_BYTES};
use crate::sbo3l::attempt::ApprovalNews;
use crate::sbo3l::client::DecidedAnswer;
use crate::sbo3l::tool::{PaymentTool, SubmitFailure, Submitter, parameters, unreadable_input};

#[wasm_bindgen]
extern "C" {
    /// The user's client and key function. They are passed in with each call, so the core keeps
    /// neither alive.
    pub type JsSubmitter;

    #[wasm_bindgen(method, catch, js_name = submit)]
    fn submit_text(
        this: &JsSubmitter,
        request: &str,
        idempotency_key: &str,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = chosenKey)]
    fn key_for(this: &JsSubmitter, request: &str) -> Result<JsValue, JsValue>;
}

impl Submitter for JsSubmitter {
    fn submit(
        &self,
        request: &str,
        idempotency_key: &str,
    ) -> LocalFuture<'static, Result<DecidedAnswer, SubmitFailure>> {
        let answer = awaited(self.submit_text(request, idempotency_key));
        Box::pin(async {
            let answer = answer.await.map_err(submit_failure)?;
            // An answer with no JSON form reads as no decision, which leaves the outcome unknown.
            let text = stringify(&answer, "", ANSWER_BYTES).ok().flatten();
            let news = |name| text_within(&property(&answer, name), REQUEST_BYTES);
            Ok(DecidedAnswer {
                answer: text.map(Json::into_string).unwrap_or_default(),
                approval: ApprovalNews {
                    id: news("approvalId"),
                    status: news("approvalStatus"),
                    reason: news("approvalReason"),
                },
            })
        })
    }

    fn chosen_key(&self, request: &str) -> LocalFuture<'static, Result<Option<String>>> {
        let key = awaited(self.key_for(request));
        Box::pin(async {
            let key = key.await?;
            let text = text_within(&key, REQUEST_BYTES);
            if text.is_none() && key.is_truthy() {
                return Err(Error::invalid_option(
                    "idempotencyKey",
                    "must return a string",
                ));
            }
            // The daemon treats an empty key as no key, and could then not repeat a lost answer.
            Ok(text.filter(|text| !text.is_empty()))
        })
    }
}

fn submit_failure(error: Error) -> SubmitFailure {
    let value = if let ErrorKind::Thrown(thrown) = &*error.0 {
        thrown.value.downcast_ref()
    } else {
        None
    };
    let is_held_by_gate = value.is_some_and(|value| {
        property(&property(value, "problem"), "holds_equal_payments").as_bool() == Some(true)
    });
    SubmitFailure {
        error: with_causes(error),
        is_held_by_gate,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "`lib/sbo3l/tool.ts` uses the name, the description and the key function"
)]
struct PaymentToolOptions {
    #[serde(default)]
    client: Opaque,
    workflow_id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    idempotency_key: Option<Callback>,
    keeperhub: Option<WorkflowWebhookOptions>,
    public_key: Option<PublicKey>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WorkflowWebhookOptions {
    webhook_url: String,
    token: String,
    fetch: Option<Callback>,
    timeout_ms: Option<Count>,
    retries: Option<Count>,
}

fn executor_of(options: WorkflowWebhookOptions) -> Result<Executor> {
    let transport = WebhookTransport::to(&options.webhook_url, options.fetch)?;
    let settings = KeeperHubOptions {
        webhook_url: options.webhook_url,
        token: options.token,
        timeout_ms: options.timeout_ms.map(u32::from),
        retries: options.retries.map(u32::from),
    };
    Executor::new(host(), Rc::new(transport), &settings)
}

#[wasm_bindgen]
pub struct PaymentToolHandle(Rc<PaymentTool>);

#[wasm_bindgen]
impl PaymentToolHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(
        options: &JsValue,
        default_workflow_id: String,
        gate_forgets_by_default: bool,
    ) -> Result<Self> {
        let options: PaymentToolOptions = read_options(options)?;
        if !property(&options.client.0, "submit").is_function() {
            return Err(Error::invalid_option(
                "client",
                "must be an object with a submit method",
            ));
        }
        let executor = options.keeperhub.map(executor_of).transpose()?;
        let key = options.public_key;
        if executor.is_some() && key.is_none() {
            return Err(Error::invalid_option(
                "publicKey",
                "is required with keeperhub, to verify a receipt before paying",
            ));
        }
        if executor.is_some() && gate_forgets_by_default {
            return Err(Error::invalid_option(
                "client",
                &format!("its gate names no store, and {STORE_ADVICE}"),
            ));
        }
        let workflow_id = options
            .workflow_id
            .filter(|id| !id.is_empty())
            .unwrap_or(default_workflow_id);
        Ok(Self(Rc::new(PaymentTool::new(
            host(),
            workflow_id,
            key.map(|key| (key, executor)),
        ))))
    }

    pub fn description(&self) -> String {
        self.0.description()
    }

    pub fn parameters(&self) -> Result<JsValue> {
        parse(parameters().as_str())
    }

    pub fn settle(&self, request_hash: &JsValue) -> Result<()> {
        self.0.settle(&text_or_empty(request_hash))
    }

    pub fn call(&self, submitter: JsSubmitter, input: &JsValue, signal: JsValue) -> Promise {
        let tool = self.0.clone();
        let input = json_text(input, "the input");
        promise(async move {
            let envelope = match input {
                Ok(text) => {
                    tool.call(&submitter, &text.unwrap_or_default(), abort_of(signal))
                        .await
                }
                Err(error) => unreadable_input(&error.to_string()),
            };
            Ok(envelope.as_str().into())
        })
    }
}
