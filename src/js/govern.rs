//! The two halves of a governed call, which `lib/govern.ts` calls before and after it runs the tool.
//!
//! Each half answers at once where it can, as with a gate in memory, and otherwise with a promise.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{JsString, Uint8Array};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use wasm_bindgen::prelude::*;

use super::bridge::InputCopy;
use super::client::{ClientOptions, outbox_from};
use super::custom_client::{CustomClient, CustomProxy};
use super::errors::thrown;
use super::executor::{awaited, now_or_promise};
use super::host::abort_of;
use super::json::stopped_at;
use super::options::{Callback, Count, read_options, refuse_unknown_keys, variant};
use super::text::{copy_in, text_within};
use crate::crypto::hex;
use crate::error::{Error, ErrorCode, Result};
use crate::govern::{
    ApprovalWait, Governor, OnRequest, Outcome, ProposedCall, Proxy, Ticket, Unstorable,
    input_too_large, refuse_input,
};
use crate::host::LocalFuture;
use crate::json::{Json, to_json};
use crate::limits::{PAYLOAD_DEPTH, REQUEST_BYTES};
use crate::makerchecker::Client;

#[wasm_bindgen]
extern "C" {
    /// One call of a tool, not yet allowed.
    pub type ToolCall;

    /// Copies the input, and keeps the copy for the tool. Returns what `input_text` takes.
    #[wasm_bindgen(method, catch, js_name = copyInput)]
    fn copy_input(this: &ToolCall, max_bytes: usize, max_depth: usize) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, getter, js_name = hasOnRequest)]
    fn has_on_request(this: &ToolCall) -> bool;
    #[wasm_bindgen(method, catch)]
    fn announce(
        this: &ToolCall,
        id: &str,
        reason: &str,
        input: Option<&str>,
    ) -> Result<JsValue, JsValue>;
}

/// Returns the input's JSON text, or the error that says why it could not be copied. `copied` is
/// that text, `undefined` if there is no input, or an `InputCopy` that stopped.
pub fn input_text(copied: JsValue) -> Result<Option<String>> {
    if let Some(text) = copied.dyn_ref() {
        return Ok(Some(copy_in(text)));
    } else if copied.is_undefined() {
        return Ok(None);
    }
    Err(why_stopped(copied.unchecked_ref()))
}

pub fn why_stopped(snapshot: &InputCopy) -> Error {
    match snapshot.found() {
        Some(found) => refuse_input(stopped_at(snapshot), &found),
        None => input_too_large(stopped_at(snapshot)),
    }
}

fn meta_text(meta: &JsString) -> Result<String> {
    let too_large = || Error::new(ErrorCode::InputTooLarge, "the call's _meta is over 1 MiB");
    text_within(meta, REQUEST_BYTES).ok_or_else(too_large)
}

/// Copies in only as much of the text as it takes to see whether it is too long.
fn bounded(answers: &JsString) -> String {
    copy_in(&answers.slice(0, REQUEST_BYTES as u32))
}

#[wasm_bindgen(js_name = whyUnrecordable)]
pub fn why_unrecordable(answers: &JsString) -> Option<String> {
    crate::govern::why_unrecordable(&bounded(answers))
}

fn answers_of(text: &JsString) -> Json {
    let text = bounded(text);
    match crate::govern::why_unrecordable(&text) {
        Some(reason) => to_json([Unstorable::because(reason).stand_in()].as_slice()),
        None => Json::from_valid(text),
    }
}

/// Hashes binary data for its stand-in. It reads the data in pieces, since wasm memory never
/// shrinks.
#[wasm_bindgen(js_name = sha256OfBytes)]
pub fn sha256_of_bytes(bytes: &Uint8Array) -> String {
    const PIECE_BYTES: u32 = 1 << 16;
    let mut hasher = Sha256::new();
    let length = bytes.length();
    for start in (0..length).step_by(PIECE_BYTES as usize) {
        hasher.update(
            bytes
                .subarray(start, start.saturating_add(PIECE_BYTES).min(length))
                .to_vec(),
        );
    }
    hex(&hasher.finalize())
}

/// Returns the text's size in UTF-8 bytes and its SHA-256. It reads the text in pieces, since wasm
/// memory never shrinks.
fn size_and_hash(text: &JsString) -> (usize, String) {
    const PIECE_UNITS: u32 = 1 << 18;
    let mut hasher = Sha256::new();
    let mut bytes = 0;
    let mut start = 0;
    while start < text.length() {
        let mut end = start + PIECE_UNITS;
        let splits_a_pair = (0xd800..0xdc00).contains(&(text.char_code_at(end - 1) as u32));
        end += u32::from(splits_a_pair);
        let piece = copy_in(&text.slice(start, end));
        hasher.update(&piece);
        bytes += piece.len();
        start = end;
    }
    (bytes, hex(&hasher.finalize()))
}

pub(super) fn outcome_of(
    output: Option<JsString>,
    failure: Option<String>,
    unstorable: Option<String>,
) -> Outcome {
    match (output, failure, unstorable) {
        (Some(text), ..) if text.length() as usize > REQUEST_BYTES => {
            Outcome::Unstorable(Unstorable {
                reason: Unstorable::TOO_LARGE.into(),
                size_and_hash: Some(size_and_hash(&text)),
            })
        }
        (Some(text), ..) => Outcome::Output(Some(copy_in(&text))),
        (_, Some(message), _) => Outcome::Error(message),
        (.., Some(reason)) => Outcome::Unstorable(Unstorable::because(reason)),
        _ => Outcome::Output(None),
    }
}

/// The tickets of the tools that are running. JavaScript holds a ticket by its number, which costs far
/// less than an exported object would.
#[derive(Default)]
struct Tickets {
    by_number: Vec<Option<Ticket>>,
    unused_numbers: Vec<usize>,
}

impl Tickets {
    fn hold(&mut self, ticket: Ticket) -> usize {
        let number = self.unused_numbers.pop().unwrap_or(self.by_number.len());
        match self.by_number.get_mut(number) {
            Some(place) => *place = Some(ticket),
            None => self.by_number.push(Some(ticket)),
        }
        number
    }

    fn take(&mut self, number: usize) -> Option<Ticket> {
        self.by_number
            .get_mut(number)?
            .take()
            .inspect(|_| self.unused_numbers.push(number))
    }
}

struct Shared {
    governor: Governor,
    /// Our client, and the proxy that decides its checks. It is `None` for a client that is
    /// entirely the user's own.
    own: Option<(Rc<Client>, Rc<dyn Proxy>)>,
    tickets: RefCell<Tickets>,
}

#[wasm_bindgen]
pub struct GovernorHandle(Rc<Shared>);

impl GovernorHandle {
    pub fn of(governor: Governor, own: Option<(Rc<Client>, Rc<dyn Proxy>)>) -> Self {
        Self(Rc::new(Shared {
            governor,
            own,
            tickets: RefCell::default(),
        }))
    }

    /// Takes the ticket and reports with `how`. Returns a promise only if the report cannot be
    /// delivered at once.
    fn report<F: Future<Output = ()> + 'static>(
        &self,
        ticket: usize,
        how: impl FnOnce(Ticket) -> F,
    ) -> JsValue {
        let Some(ticket) = self.0.tickets.borrow_mut().take(ticket) else {
            return JsValue::UNDEFINED;
        };
        let reporting = how(ticket);
        let reported = now_or_promise(Box::pin(async {
            reporting.await;
            Ok(JsValue::UNDEFINED)
        }));
        reported.unwrap_or_default()
    }
}

#[wasm_bindgen]
impl GovernorHandle {
    /// Makes a governor for a client that is entirely the user's own. Its outbox has the default
    /// settings.
    #[wasm_bindgen(constructor)]
    #[expect(clippy::new_without_default, reason = "it is JavaScript's constructor")]
    pub fn new() -> Self {
        Self::of(Governor::new(outbox_from(ClientOptions::default())), None)
    }

    /// Checks the call, and returns the number of the ticket that lets the tool run, or throws.
    /// `wait_ms` is `undefined` without the option `approval`, and `custom` is `undefined` if our
    /// own client is used with none of its methods replaced.
    #[wasm_bindgen(unchecked_return_type = "number | Promise<number>")]
    #[expect(
        clippy::too_many_arguments,
        reason = "each member of an object would cost a call into JavaScript"
    )]
    pub fn begin(
        &self,
        session_id: String,
        agent_name: String,
        skill_ref: String,
        call: ToolCall,
        signal: JsValue,
        wait_ms: Option<f64>,
        custom: JsValue,
        approval_id: Option<String>,
        is_verbatim: bool,
        is_local: bool,
        refusal: Option<String>,
        call_ref: Option<String>,
        meta: Option<JsString>,
    ) -> Result<JsValue, JsValue> {
        let refusal = refusal.as_deref().map(variant).transpose();
        let refusal = refusal
            .map_err(|invalid| Error::invalid(ErrorCode::InvalidArgument, "refusal", &invalid))?;
        let shared = self.0.clone();
        let proxy: Rc<dyn Proxy> = match &shared.own {
            Some((_, proxy)) if custom.is_undefined() => proxy.clone(),
            own => Rc::new(CustomProxy {
                custom: custom.unchecked_into::<CustomClient>(),
                own: own.as_ref().map(|(client, _)| client.clone()),
            }),
        };
        let input = input_text(
            call.copy_input(REQUEST_BYTES, PAYLOAD_DEPTH)
                .map_err(thrown)?,
        )?;
        let meta = meta.as_ref().map(meta_text).transpose()?;
        now_or_promise(Box::pin(async move {
            let input = input.as_deref();
            let proposed = ProposedCall {
                session_id: &session_id,
                agent_name: &agent_name,
                skill_ref: &skill_ref,
                input,
                meta: meta.as_deref(),
                is_local,
                approval_id: approval_id.as_deref(),
                is_verbatim,
                refusal,
                call_ref: call_ref.as_deref(),
            };
            let on_request: OnRequest = &|id, reason| -> LocalFuture<'static, Result<()>> {
                let told = awaited(call.announce(id, reason, input));
                Box::pin(async { told.await.map(drop) })
            };
            let approval = wait_ms.map(|ms| ApprovalWait {
                wait_ms: ms as u32,
                on_request: call.has_on_request().then_some(on_request),
            });
            let ticket = shared
                .governor
                .admit(proxy, proposed, abort_of(signal), approval)
                .await?;
            let number = shared.tickets.borrow_mut().hold(ticket);
            Ok(number.into())
        }))
    }

    /// Gives up a ticket and returns its check's id, under which another process will record the
    /// call.
    #[wasm_bindgen(js_name = handOver)]
    pub fn hand_over(&self, ticket: usize) -> Option<String> {
        self.0
            .tickets
            .borrow_mut()
            .take(ticket)
            .map(Ticket::into_check_id)
    }

    /// Returns the id of the check that granted this ticket.
    #[wasm_bindgen(js_name = checkId)]
    pub fn check_id(&self, ticket: usize) -> Option<String> {
        Some(
            self.0
                .tickets
                .borrow()
                .by_number
                .get(ticket)?
                .as_ref()?
                .check_id
                .clone(),
        )
    }

    /// Makes a ticket for a check that another process gave up with `hand_over`. Returns
    /// `undefined` for a client that is not ours.
    #[wasm_bindgen(js_name = takeOver)]
    pub fn take_over(&self, session_id: String, check_id: String) -> Option<usize> {
        let (_, proxy) = self.0.own.as_ref()?;
        let ticket = Ticket::taken_over(proxy.clone(), &self.0.governor, session_id, check_id);
        Some(self.0.tickets.borrow_mut().hold(ticket))
    }

    /// Records the outcome, whose members `lib/ending.ts` describes. It never fails.
    #[wasm_bindgen(unchecked_return_type = "undefined | Promise<void>")]
    pub fn finish(
        &self,
        ticket: usize,
        output: Option<JsString>,
        failure: Option<String>,
        unstorable: Option<String>,
        answers: Option<JsString>,
    ) -> JsValue {
        let outcome = outcome_of(output, failure, unstorable);
        let answers = answers.as_ref().map(answers_of);
        self.report(ticket, |ticket| ticket.settle(outcome, answers))
    }

    /// Works like `finish`, for a tool that a hook's host has run.
    #[wasm_bindgen(
        js_name = finishForHost,
        unchecked_return_type = "undefined | Promise<void>"
    )]
    pub fn finish_for_host(
        &self,
        ticket: usize,
        output: Option<JsString>,
        failure: Option<String>,
        input_differs: bool,
    ) -> JsValue {
        let outcome = outcome_of(output, failure, None);
        self.report(ticket, |ticket| {
            ticket.settle_for_host(outcome, input_differs)
        })
    }

    /// Reports that the tool has stopped to ask someone. Like `finish`, it never fails.
    #[wasm_bindgen(unchecked_return_type = "undefined | Promise<void>")]
    pub fn pause(&self, ticket: usize, answers: Option<JsString>) -> JsValue {
        let answers = answers.as_ref().map(answers_of);
        self.report(ticket, |ticket| ticket.pause(answers))
    }

    /// Gives back the grant of a tool that was never started. Like `finish`, it never fails.
    #[wasm_bindgen(unchecked_return_type = "undefined | Promise<void>")]
    pub fn release(&self, ticket: usize, reason: String) -> JsValue {
        self.report(ticket, |ticket| ticket.release(reason))
    }

    /// Refuses a mistake when the tool is made. A misspelt `recordOutput` would put secrets on record,
    /// so unknown keys are refused too, except from adapters, which have options of their own.
    #[wasm_bindgen(js_name = checkToolOptions)]
    pub fn check_tool_options(&self, options: &JsValue, others_allowed: bool) -> Result<()> {
        if !others_allowed {
            refuse_unknown_keys(options, &["approval", "recordOutput"])?;
        }
        read_options::<ToolOptions>(options).map(drop)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(
    dead_code,
    reason = "the core only checks these, and `lib/govern.ts` uses them"
)]
struct ToolOptions {
    approval: Option<ApprovalOptions>,
    record_output: Option<Callback>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalOptions {
    pub wait_ms: Option<Count>,
    pub on_request: Option<Callback>,
}
