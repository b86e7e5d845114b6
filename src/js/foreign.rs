//! A user's own client, or ours with a method replaced, standing in for the real one.

use std::rc::Rc;

use wasm_bindgen::prelude::*;

use super::executor::awaited;
use super::host::host;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::govern::Proxy;
use crate::host::{Deadline, LocalFuture};
use crate::http::DEFAULT_TIMEOUT_MS;
use crate::json::Json;
use crate::limits::ANSWER_BYTES;
use crate::makerchecker::Client;

#[wasm_bindgen]
extern "C" {
    /// Made by `lib/foreign.ts`. Each method resolves to JSON text, or is `undefined` if the client
    /// has no such method.
    pub type ForeignClient;

    #[wasm_bindgen(method, catch)]
    fn check(this: &ForeignClient, session_id: &str, body: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn record(this: &ForeignClient, session_id: &str, body: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn session(this: &ForeignClient, id: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn approval(this: &ForeignClient, id: &str) -> Result<JsValue, JsValue>;
}

pub struct ForeignProxy {
    pub foreign: ForeignClient,
    /// Ours, where the foreign client is built on it.
    pub own: Option<Rc<Client>>,
}

type Answer = LocalFuture<'static, Result<String>>;

impl ForeignProxy {
    /// A foreign client may have no deadline of its own.
    fn answer(&self, returned: Result<JsValue, JsValue>) -> Answer {
        let timeout_ms = self.own.as_ref().map_or(DEFAULT_TIMEOUT_MS, |own| own.sender.attempt_timeout_ms());
        let answering = awaited(returned);
        Box::pin(async move {
            let host = host();
            let answer = Deadline::new(&*host, Some(timeout_ms), None).limit(&*host, answering).await??;
            text_within(&answer, ANSWER_BYTES)
                .ok_or_else(|| Error::new(ErrorCode::AnswerTooLarge, "the client's answer is over 64 MiB"))
        })
    }

    fn answer_if_asked(&self, returned: Result<JsValue, JsValue>) -> Option<Answer> {
        (!returned.as_ref().is_ok_and(JsValue::is_undefined)).then(|| self.answer(returned))
    }
}

impl Proxy for ForeignProxy {
    fn check<'a>(&'a self, session_id: &'a str, body: Json) -> LocalFuture<'a, Result<String>> {
        self.answer(self.foreign.check(session_id, body.as_str()))
    }

    fn record<'a>(&'a self, session_id: &'a str, body: Json) -> LocalFuture<'a, Result<String>> {
        self.answer(self.foreign.record(session_id, body.as_str()))
    }

    fn session<'a>(&'a self, id: &'a str) -> Option<LocalFuture<'a, Result<String>>> {
        self.answer_if_asked(self.foreign.session(id))
    }

    fn approval<'a>(&'a self, id: &'a str) -> Option<LocalFuture<'a, Result<String>>> {
        self.answer_if_asked(self.foreign.approval(id))
    }

    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        self.own.as_ref()?.approval_changed()
    }
}
