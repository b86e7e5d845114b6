//! The governed call, as `lib/govern.ts` starts it.

use std::rc::Rc;

use js_sys::{JsString, Promise};
use sha2::{Digest, Sha256};
use wasm_bindgen::prelude::*;

use super::bridge::bridge;
use super::client::outbox_from;
use super::errors::thrown;
use super::executor::{awaited, promise};
use super::foreign::{ForeignClient, ForeignProxy};
use super::host::abort_of;
use super::json::stopped_at;
use super::options::Options;
use super::text::copy_in;
use crate::crypto::hex;
use crate::error::{Denial, Result};
use crate::govern::{
    ApprovalWait, Governor, Outbox, Outcome, Proxy, Ran, Subject, Ticket, Unstorable, input_too_large,
    refuse_input,
};
use crate::host::LocalFuture;
use crate::limits::{PAYLOAD_DEPTH, REQUEST_BYTES};
use crate::makerchecker::Client;

#[wasm_bindgen]
extern "C" {
    /// One call of a tool, not yet allowed.
    pub type ToolCall;

    #[wasm_bindgen(method, getter, js_name = waitMs)]
    fn wait_ms(this: &ToolCall) -> Option<f64>;
    #[wasm_bindgen(method, catch)]
    fn signal(this: &ToolCall) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn announce(
        this: &ToolCall,
        id: Option<&str>,
        reason: &str,
        input: Option<&str>,
    ) -> Result<JsValue, JsValue>;
    /// Runs the tool once the core is off the stack, and resolves to an `Ending`.
    #[wasm_bindgen(method, catch)]
    fn start(this: &ToolCall, input: JsValue) -> Result<JsValue, JsValue>;

    /// What the tool returned or threw, and what to record of it.
    pub type Ending;

    #[wasm_bindgen(method, getter)]
    fn threw(this: &Ending) -> bool;
    #[wasm_bindgen(method, getter)]
    fn result(this: &Ending) -> JsValue;
    #[wasm_bindgen(method, getter)]
    fn output(this: &Ending) -> Option<JsString>;
    #[wasm_bindgen(method, getter)]
    fn failure(this: &Ending) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn unstorable(this: &Ending) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn streaming(this: &Ending) -> bool;
    #[wasm_bindgen(method, catch)]
    fn follow(this: &Ending, ticket: TicketHandle) -> Result<JsValue, JsValue>;
}

/// The copy that the tool gets, and its text unless the input is `undefined`.
pub fn copy_input(input: &JsValue) -> Result<(JsValue, Option<String>)> {
    if input.is_undefined() {
        return Ok((JsValue::UNDEFINED, None));
    }
    let snapshot = bridge().snapshot(input, REQUEST_BYTES, PAYLOAD_DEPTH).map_err(thrown)?;
    match snapshot.text() {
        Some(text) => Ok((snapshot.copy(), Some(copy_in(&text)))),
        None => Err(match snapshot.found() {
            Some(found) => refuse_input(stopped_at(&snapshot), &found),
            None => input_too_large(stopped_at(&snapshot)),
        }),
    }
}

/// Reads the text in pieces, since wasm memory never shrinks.
fn size_and_hash(text: &JsString) -> (usize, String) {
    const PIECE_UNITS: u32 = 1 << 18;
    let (mut hasher, mut bytes, mut start) = (Sha256::new(), 0, 0);
    while start < text.length() {
        let mut end = start + PIECE_UNITS;
        let splits_a_pair = (0xd800..0xdc00).contains(&(text.char_code_at(end - 1) as u32));
        end += u32::from(splits_a_pair);
        let piece = copy_in(&text.slice(start, end));
        hasher.update(&piece);
        (bytes, start) = (bytes + piece.len(), end);
    }
    (bytes, hex(&hasher.finalize()))
}

impl Ending {
    fn outcome(&self) -> Outcome {
        match self.output() {
            Some(text) if text.length() as usize > REQUEST_BYTES => Outcome::Unstorable(Unstorable {
                reason: Unstorable::TOO_LARGE.into(),
                size_and_hash: Some(size_and_hash(&text)),
            }),
            Some(text) => Outcome::Output(Some(copy_in(&text))),
            None => match (self.failure(), self.unstorable()) {
                (Some(message), _) => Outcome::Error(message),
                (None, Some(reason)) => Outcome::Unstorable(Unstorable { reason, size_and_hash: None }),
                (None, None) => Outcome::Output(None),
            },
        }
    }
}

async fn ran(running: LocalFuture<'static, Result<JsValue>>) -> Ran<Result<JsValue, JsValue>> {
    match running.await.map(JsValue::unchecked_into::<Ending>) {
        Ok(ending) if ending.streaming() => {
            Ran::Streaming(Box::new(move |ticket| ending.follow(TicketHandle(ticket))))
        }
        Ok(ending) if ending.threw() => Ran::Finished(Err(ending.result()), ending.outcome()),
        Ok(ending) => Ran::Finished(Ok(ending.result()), ending.outcome()),
        Err(error) => {
            let outcome = Outcome::Error(error.to_string());
            Ran::Finished(Err(error.into()), outcome)
        }
    }
}

/// Held by a stream until it ends.
#[wasm_bindgen]
pub struct TicketHandle(Ticket);

#[wasm_bindgen]
impl TicketHandle {
    pub fn settle(self, ending: Ending) -> Promise {
        promise(async move {
            self.0.settle(ending.outcome()).await;
            Ok(JsValue::UNDEFINED)
        })
    }
}

#[wasm_bindgen]
pub struct GovernorHandle {
    client: Option<Rc<Client>>,
    outbox: Rc<Outbox>,
}

impl GovernorHandle {
    pub fn of(client: Rc<Client>, outbox: Rc<Outbox>) -> Self {
        Self { client: Some(client), outbox }
    }
}

#[wasm_bindgen]
impl GovernorHandle {
    /// For a client that is not ours at all: only an outbox, with the default settings.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Result<Self> {
        Ok(Self { client: None, outbox: outbox_from(&Options::new(&JsValue::UNDEFINED)?)? })
    }

    /// `foreign` is `undefined` where our own client's methods are untouched.
    pub fn run(
        &self,
        session_id: String,
        agent_name: String,
        skill_ref: String,
        input: JsValue,
        call: ToolCall,
        foreign: ForeignClient,
    ) -> Promise {
        let proxy: Rc<dyn Proxy> = match self.client.clone() {
            Some(client) if foreign.is_undefined() => client,
            own => Rc::new(ForeignProxy { foreign, own }),
        };
        let governor = Governor { proxy, outbox: self.outbox.clone() };
        promise(async move {
            let (copy, text) = copy_input(&input)?;
            let subject = Subject {
                session_id: &session_id,
                agent_name: &agent_name,
                skill_ref: &skill_ref,
                input: text.as_deref(),
            };
            let on_request = |denial: &Denial| -> LocalFuture<'static, Result<()>> {
                let told =
                    awaited(call.announce(denial.approval_id.as_deref(), &denial.reason, subject.input));
                Box::pin(async { told.await.map(drop) })
            };
            let approval = match call.wait_ms() {
                Some(ms) => Some(ApprovalWait {
                    wait_ms: ms as u32,
                    abort: abort_of(call.signal()?),
                    on_request: &on_request,
                }),
                None => None,
            };
            governor.run(subject, approval, || Box::pin(ran(awaited(call.start(copy))))).await?
        })
    }
}

/// Refuses a mistake when the tool is made. A misspelt `recordOutput` would put secrets on record,
/// so unknown keys are refused too, except from adapters, which have options of their own.
#[wasm_bindgen(js_name = checkToolOptions)]
pub fn check_tool_options(options: &JsValue, others_allowed: bool) -> Result<()> {
    let options = Options::new(options)?;
    if !others_allowed {
        options.only(&["approval", "recordOutput"])?;
    }
    options.function("recordOutput")?;
    let approval = options.nested("approval")?;
    approval.only(&["waitMs", "onRequest"])?;
    approval.count("waitMs")?;
    approval.function("onRequest").map(drop)
}
