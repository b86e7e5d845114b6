//! A user's own client, or ours with a method replaced, standing in for the real one.

use std::rc::Rc;

use wasm_bindgen::prelude::*;

use super::executor::awaited;
use super::host::host;
use super::text::text_within;
use crate::error::{Error, ErrorCode, Result};
use crate::govern::remote::{read_approval_status, read_decision, read_look_up, read_stored};
use crate::govern::{CheckAnswer, Notice, OutgoingCheck, Proxy, Record, Stored};
use crate::host::{Deadline, LocalFuture};
use crate::http::DEFAULT_TIMEOUT_MS;
use crate::limits::ANSWER_BYTES;
use crate::makerchecker::{Client, ServerKind};

#[wasm_bindgen]
extern "C" {
    /// A user's client as `lib/custom-client.ts` wraps it. Each method resolves to JSON text, or
    /// returns `undefined` if the client has no such method.
    pub type CustomClient;

    #[wasm_bindgen(method, catch)]
    fn check(this: &CustomClient, session_id: &str, body: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn record(this: &CustomClient, session_id: &str, body: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn session(this: &CustomClient, id: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn approval(this: &CustomClient, id: &str) -> Result<JsValue, JsValue>;
}

pub struct CustomProxy {
    pub custom: CustomClient,
    /// Our client, where the custom one is built on it.
    pub own: Option<Rc<Client>>,
}

type TextFuture = LocalFuture<'static, Result<String>>;

impl CustomProxy {
    /// Awaits what a method returned, under our deadline, since a custom client may have none.
    fn answer(&self, returned: Result<JsValue, JsValue>) -> TextFuture {
        let timeout_ms = self
            .own
            .as_ref()
            .map_or(DEFAULT_TIMEOUT_MS, |own| own.sender.attempt_timeout_ms());
        let answering = awaited(returned);
        Box::pin(async move {
            let host = host();
            let answer = Deadline::new(&*host, Some(timeout_ms), None)
                .limit(&*host, answering)
                .await??;
            text_within(&answer, ANSWER_BYTES).ok_or_else(|| {
                Error::new(
                    ErrorCode::AnswerTooLarge,
                    "the client's answer is over 64 MiB",
                )
            })
        })
    }
}

fn has_no_such_method(returned: &Result<JsValue, JsValue>) -> bool {
    returned.as_ref().is_ok_and(JsValue::is_undefined)
}

impl Proxy for CustomProxy {
    fn server(&self) -> ServerKind {
        self.own
            .as_ref()
            .map_or(ServerKind::Other, |own| own.server())
    }

    /// A custom `check` has no place for a claim. If it calls our `proxy.check`, that makes its
    /// own.
    fn carries_claims(&self) -> bool {
        false
    }

    fn check<'a>(&'a self, check: OutgoingCheck<'a>) -> LocalFuture<'a, Result<CheckAnswer>> {
        let answer = self.answer(self.custom.check(check.session_id, check.body().as_str()));
        Box::pin(async { read_decision(&answer.await?) })
    }

    fn record<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<()>> {
        let answer = self.answer(
            self.custom
                .record(&record.session_id, record.body().as_str()),
        );
        Box::pin(async { read_stored(&answer.await?) })
    }

    fn notify<'a>(&'a self, notice: &'a Notice) -> LocalFuture<'a, Result<()>> {
        Box::pin(async {
            let unfit = || {
                Error::new(
                    ErrorCode::GateRequired,
                    "this client cannot release or pause a call",
                )
            };
            self.own.as_ref().ok_or_else(unfit)?.notify(notice).await
        })
    }

    fn look_for<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<Stored>> {
        Box::pin(async {
            match self.custom.session(&record.session_id) {
                returned if has_no_such_method(&returned) => match &self.own {
                    Some(own) => own.look_for(record).await,
                    None => Ok(Stored::This(false)),
                },
                returned => read_look_up(&self.answer(returned).await?),
            }
        })
    }

    fn approval_status<'a>(
        &'a self,
        approval_id: &'a str,
    ) -> LocalFuture<'a, Result<Option<String>>> {
        Box::pin(async {
            match self.custom.approval(approval_id) {
                returned if has_no_such_method(&returned) => Ok(None),
                returned => read_approval_status(&self.answer(returned).await?).map(Some),
            }
        })
    }

    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        self.own.as_ref()?.approval_changed()
    }
}
