//! The gate as `lib/gate.ts` holds it.

use std::rc::Rc;

use js_sys::{Function, Promise};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::bridge::bridge;
use super::client::ClientHandle;
use super::errors::thrown;
use super::executor::promise;
use super::gate_http::ExportHandle;
use super::head_shelf::HostShelves;
use super::host::host;
use super::json::{document, parse};
use super::notify::courier;
use super::options::{Callback, Opaque, read_options, refuse_unknown_keys};
use super::sbo3l::PaymentClientHandle;
use super::sbo3l::keeperhub::WebhookTransport;
use super::store::store_from;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::Pace;
use crate::gate::{Clock, Gate, GateParts, InProcess, Redact, STORE_ADVICE, signing_key};
use crate::host::{LocalFuture, at_once};
use crate::http::Transport;
use crate::json::{Document, to_json};
use crate::limits::{BUNDLE_DEPTH, EVENT_BYTES};

/// The gate's options that are not JSON. `Config::read` reads the others, and refuses unknown ones.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HostOptions {
    store: Option<Opaque>,
    now: Option<Callback>,
    redact: Option<Callback>,
    keeperhub: Option<WebhookOptions>,
}

#[derive(Deserialize)]
struct WebhookOptions {
    fetch: Option<Callback>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OpenOptions {
    on_progress: Option<Callback>,
    short_lived: bool,
    head_shelves: HostShelves,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RolloverOptions {
    signing_key: Option<String>,
    #[expect(dead_code, reason = "`lib/gate.ts` calls it with a stream")]
    archive: Callback,
}

/// The user as whom a client in this process acts.
#[derive(Deserialize)]
struct UserOption {
    r#as: Option<String>,
}

fn clock(Callback(now): Callback) -> Clock {
    Box::new(move || {
        Ok(now
            .call0(&JsValue::UNDEFINED)
            .map_err(thrown)?
            .as_f64()
            .unwrap_or(f64::NAN))
    })
}

/// Wraps the user's `onProgress`. It only shows progress, so whatever it throws is ignored.
fn progress(listener: Option<Callback>) -> impl Fn(u64, u64) {
    move |done: u64, total: u64| {
        if let Some(Callback(listener)) = &listener {
            _ = listener.call2(
                &JsValue::UNDEFINED,
                &(done as f64).into(),
                &(total as f64).into(),
            );
        }
    }
}

/// Wraps the user's `redact`. A result that is not plain JSON, such as the promise of an async
/// function, becomes an empty text, which the gate refuses.
fn redactor(Callback(redact): Callback) -> Redact {
    Box::new(move |payload, event_type| {
        let shown = redact
            .call2(&JsValue::UNDEFINED, &parse(payload)?, &event_type.into())
            .map_err(thrown)?;
        let text = bridge()
            .snapshot(&shown, EVENT_BYTES, BUNDLE_DEPTH)
            .map_err(thrown)?
            .text();
        Ok(text
            .and_then(|text| text_within(&text, EVENT_BYTES))
            .unwrap_or_default())
    })
}

fn plain_options(plain: &JsValue) -> Result<Document<'static>> {
    document(plain, "gate option", ErrorCode::InvalidOption)
}

fn dial_keeperhub(url: &str, options: &HostOptions) -> Result<Rc<dyn Transport>> {
    let fetch = options
        .keeperhub
        .as_ref()
        .and_then(|keeperhub| keeperhub.fetch.clone());
    Ok(Rc::new(WebhookTransport::to(url, fetch)?))
}

fn names_memory(options: &HostOptions) -> Result<bool> {
    match options.store.as_ref().and_then(|store| store.0.as_string()) {
        Some(name) if name != "memory" => Err(Error::invalid_option(
            "store",
            "must be \"memory\" or a store, such as sqliteStore(db)",
        )),
        name => Ok(name.is_some()),
    }
}

fn require_store_for_keeperhub(gate: &Gate, options: &HostOptions) -> Result<()> {
    if gate.forgets_by_default() && options.keeperhub.is_some() {
        return Err(Error::invalid_option(
            "store",
            &format!("is required with keeperhub, since {STORE_ADVICE}"),
        ));
    }
    Ok(())
}

#[wasm_bindgen]
pub struct GateHandle(pub(super) Rc<Gate>);

impl GateHandle {
    fn begin_export(
        &self,
        options: &JsValue,
        pace: Pace,
    ) -> Result<LocalFuture<'static, Result<ExportHandle>>> {
        let wanted = super::export_options::export_request(options)?;
        let gate = self.0.clone();
        Ok(Box::pin(async move {
            gate.export_bundle(wanted, pace).await.map(ExportHandle::of)
        }))
    }

    fn transport(&self, options: &JsValue) -> Result<Rc<InProcess>> {
        let user: UserOption = read_options(options)?;
        Ok(Rc::new(InProcess::new(
            self.0.clone(),
            user.r#as.as_deref(),
        )?))
    }
}

#[wasm_bindgen]
impl GateHandle {
    /// Makes a gate, which `open` or `openNow` must then open. `plain` is the options without their
    /// functions and their store, and `post` sends a notification.
    #[wasm_bindgen(constructor)]
    pub fn new(given: &JsValue, plain: &JsValue, post: Function) -> Result<Self> {
        let options: HostOptions = read_options(given)?;
        let plain = plain_options(plain)?;
        let dial = |url: &str| dial_keeperhub(url, &options);
        let is_memory_named = names_memory(&options)?;
        let parts = GateParts {
            store: if is_memory_named {
                None
            } else {
                store_from(given)?
            },
            is_memory_named,
            clock: options.now.clone().map(clock),
            redact: options.redact.clone().map(redactor),
            keeperhub: Some(&dial),
            courier: Some(courier(post)),
        };
        let gate = Gate::new(host(), plain.root(), parts)?;
        require_store_for_keeperhub(&gate, &options)?;
        Ok(Self(gate))
    }

    pub fn client(&self, options: &JsValue) -> Result<ClientHandle> {
        refuse_unknown_keys(
            options,
            &[
                "as",
                "record",
                "onRecordError",
                "waitUntil",
                "retries",
                "timeoutMs",
                "tracer",
            ],
        )?;
        let transport = self.transport(options)?;
        let mut handle = ClientHandle::over(transport.clone(), None, options)?;
        handle.proxy = transport.direct(handle.client.clone());
        Ok(handle)
    }

    #[wasm_bindgen(js_name = paymentClient)]
    pub fn payment_client(&self, options: &JsValue) -> Result<PaymentClientHandle> {
        refuse_unknown_keys(options, &["as", "timeoutMs", "publicKey"])?;
        let mut handle = PaymentClientHandle::over(self.transport(options)?, None, options)?;
        handle.gate_forgets_by_default = self.0.forgets_by_default();
        Ok(handle)
    }

    /// Opens the store before it returns, as `createGate` does.
    #[wasm_bindgen(js_name = openNow)]
    pub fn open_now(&self, options: &JsValue) -> Result<()> {
        if self.0.has_remote_store() {
            return Err(Error::invalid_option(
                "store",
                "answers asynchronously; use await openGate(options)",
            ));
        }
        let progress = progress(read_options::<OpenOptions>(options)?.on_progress);
        at_once(Box::pin(self.0.open(Pace::Blocking, &progress)))
    }

    pub fn open(&self, options: &JsValue) -> Result<Promise> {
        let options: OpenOptions = read_options(options)?;
        let gate = self.0.clone();
        let progress = progress(options.on_progress);
        gate.set_short_lived(options.short_lived);
        gate.save_heads_on(options.head_shelves.into_list());
        Ok(promise(async move {
            gate.open(Pace::Yielding, &progress).await?;
            Ok(JsValue::UNDEFINED)
        }))
    }

    /// Applies new options to the running gate. It takes the same arguments as the constructor.
    pub fn reload(&self, options: &JsValue, plain: &JsValue, post: Function) -> Result<Promise> {
        let options: HostOptions = read_options(options)?;
        require_store_for_keeperhub(&self.0, &options)?;
        let reloaded = self.0.reload(
            plain_options(plain)?.root(),
            Some(&|url| dial_keeperhub(url, &options)),
            Some(courier(post)),
        )?;
        Ok(promise(async move {
            reloaded.await?;
            Ok(JsValue::UNDEFINED)
        }))
    }

    /// `archive` gets an `ExportHandle`, and passes it on to the option of that name as a stream.
    pub fn rollover(&self, options: &JsValue, archive: Function) -> Result<Promise> {
        let options: RolloverOptions = read_options(options)?;
        let key = options.signing_key.as_deref().map(signing_key).transpose();
        let key = key.map_err(|invalid| Error::invalid_option("signingKey", invalid.problem()))?;
        let gate = self.0.clone();
        Ok(promise(async move {
            gate.rollover(key, &|export| ExportHandle::hand_to(&archive, export))
                .await?;
            Ok(JsValue::UNDEFINED)
        }))
    }

    /// Returns an `ExportHandle`, or a promise of one if the store is remote.
    pub fn export(&self, options: &JsValue) -> Result<JsValue> {
        if !self.0.has_remote_store() {
            return self.export_now(options).map(JsValue::from);
        }
        let export = self.begin_export(options, Pace::Yielding)?;
        Ok(promise(async move { Ok(export.await?.into()) }).into())
    }

    #[wasm_bindgen(js_name = exportNow)]
    pub fn export_now(&self, options: &JsValue) -> Result<ExportHandle> {
        if self.0.has_remote_store() {
            let message =
                "exportBundle() cannot wait for an asynchronous store; use exportStream()";
            return Err(Error::new(ErrorCode::InvalidArgument, message));
        }
        at_once(self.begin_export(options, Pace::Blocking)?)
    }

    #[wasm_bindgen(js_name = publicKeyPem)]
    pub fn public_key_pem(&self) -> Result<String> {
        Ok(self.0.public_key()?.to_pem())
    }

    #[wasm_bindgen(js_name = publicKeyHex)]
    pub fn public_key_hex(&self) -> Result<String> {
        Ok(self.0.public_key()?.to_hex())
    }

    /// `listener` gets each decision and fault as JSON text. Its failure changes nothing.
    pub fn listen(&self, listener: Function) {
        self.0.listen(Box::new(move |line| {
            bridge().notify(&listener, &line.as_str().into())
        }));
    }

    pub fn warnings(&self) -> Result<JsValue> {
        parse(to_json(&self.0.warnings()).as_str())
    }

    /// Closes the gate. Returns a promise if the store is remote, and `undefined` otherwise.
    pub fn close(&self) -> Result<Option<Promise>> {
        if !self.0.has_remote_store() {
            return at_once(Box::pin(self.0.close(Pace::Blocking))).map(|()| None);
        }
        let gate = self.0.clone();
        Ok(Some(promise(async move {
            gate.close(Pace::Yielding).await?;
            Ok(JsValue::UNDEFINED)
        })))
    }
}
