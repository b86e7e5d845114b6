//! The helpers that `lib/host.ts` installs.

use std::cell::OnceCell;

use js_sys::{Function, JsString, Promise};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type Bridge;

    #[wasm_bindgen(method, catch, js_name = fillRandom)]
    pub fn fill_random(this: &Bridge, bytes: &mut [u8]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn sleep(this: &Bridge, ms: u32, keeps_alive: bool) -> Result<Pending, JsValue>;
    #[wasm_bindgen(method, catch, js_name = nextTurn)]
    pub fn next_turn(this: &Bridge) -> Result<Pending, JsValue>;
    #[wasm_bindgen(method)]
    pub fn latch(this: &Bridge) -> Pending;
    #[wasm_bindgen(method, catch, js_name = whenAborted)]
    pub fn when_aborted(this: &Bridge, signal: &JsValue) -> Result<Pending, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn warn(this: &Bridge, message: &str) -> Result<(), JsValue>;
    /// Calls a listener whose failure, now or later, must change nothing.
    #[wasm_bindgen(method)]
    pub fn notify(this: &Bridge, listener: &Function, news: &JsValue);
    /// Resolves to the text, or to `undefined` once it passes `max_bytes`.
    #[wasm_bindgen(method, js_name = readBody)]
    pub fn read_body(this: &Bridge, response: &JsValue, max_bytes: usize) -> Pending;
    #[wasm_bindgen(method, catch)]
    pub fn snapshot(
        this: &Bridge,
        value: &JsValue,
        max_bytes: usize,
        max_depth: usize,
    ) -> Result<InputCopy, JsValue>;
    /// Works like `JSON.stringify`, but throws on a value that JSON would lose, such as a Set or
    /// NaN.
    #[wasm_bindgen(method, catch, js_name = stringifyWhole)]
    pub fn stringify_whole(this: &Bridge, value: &JsValue) -> Result<JsString, JsValue>;
    #[wasm_bindgen(method, js_name = fileReader)]
    pub fn file_reader(this: &Bridge) -> FileReader;

    #[wasm_bindgen(method)]
    pub fn openapi(this: &Bridge) -> String;
    #[wasm_bindgen(method, js_name = messageOf)]
    pub fn message_of(this: &Bridge, thrown: &JsValue) -> String;
    #[wasm_bindgen(method, js_name = apiError)]
    pub fn api_error(
        this: &Bridge,
        status: u16,
        body: &str,
        retry_after_ms: Option<u32>,
    ) -> JsValue;
    #[wasm_bindgen(method, js_name = deniedError)]
    pub fn denied_error(
        this: &Bridge,
        code: &str,
        reason: &str,
        approval_id: Option<&str>,
        rule_id: Option<&str>,
    ) -> JsValue;
    #[wasm_bindgen(method, js_name = codedError)]
    pub fn coded_error(
        this: &Bridge,
        fields: JsValue,
        details: Option<&str>,
        cause: JsValue,
    ) -> JsValue;
    #[wasm_bindgen(method, js_name = problemError)]
    pub fn problem_error(this: &Bridge, problem: &str) -> JsValue;
    #[wasm_bindgen(method, js_name = transportError)]
    pub fn transport_error(this: &Bridge, message: &str, cause: JsValue) -> JsValue;
    #[wasm_bindgen(method, js_name = escapeLoneSurrogates)]
    pub fn escape_lone_surrogates(this: &Bridge, json_text: &JsValue) -> JsValue;

    /// Looks up what is at a path on this machine.
    pub type FileReader;

    #[wasm_bindgen(method, catch)]
    pub fn entry(this: &FileReader, path: &str) -> Result<JsValue, JsValue>;

    /// Something the host is waiting for.
    #[derive(Clone)]
    pub type Pending;

    #[wasm_bindgen(method, getter)]
    pub fn promise(this: &Pending) -> Promise;
    /// Stops waiting, releases what the wait held, and settles the promise.
    #[wasm_bindgen(method, catch)]
    pub fn end(this: &Pending) -> Result<(), JsValue>;

    /// A deep copy of a value, with its JSON text. If copying failed, there is no text, and `path`
    /// says where it stopped.
    pub type InputCopy;

    #[wasm_bindgen(method, getter)]
    pub fn text(this: &InputCopy) -> Option<JsString>;
    #[wasm_bindgen(method, getter)]
    pub fn path(this: &InputCopy) -> Option<Vec<JsValue>>;
    /// Returns the kind of value that could not be copied, such as "a BigInt", or `None` if a limit
    /// on size or depth was the cause.
    #[wasm_bindgen(method, getter)]
    pub fn found(this: &InputCopy) -> Option<String>;
}

thread_local! {
    static BRIDGE: OnceCell<Bridge> = const { OnceCell::new() };
}

#[wasm_bindgen(js_name = installHost)]
pub fn install_host(bridge: Bridge) {
    BRIDGE.with(|cell| _ = cell.set(bridge));
}

/// Returns the helpers. They are always there, since `lib/wasm.ts` installs them before it hands
/// out any export.
pub fn bridge() -> Bridge {
    BRIDGE.with(|cell| cell.get().cloned()).unwrap_throw()
}
