//! The one place that posts a payment to a workflow's webhook.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::{KeeperHubReason as Reason, REFERENCE_PREFIX, explain, without_token};
use crate::calendar::{HOUR, parse_rfc3339};
use crate::error::{Error, Result};
use crate::host::{Backoff, Host, Millis, Timer};
use crate::http::{CallOptions, JSON_TYPE, Method, Repeat, Request, Sender, Transport, bearer, http_url};
use crate::json::{Document, Value, name_of};
use crate::object;

/// KeeperHub forgets an idempotency key after 24 hours; past this, a resend could pay again.
pub const RESEND_WINDOW_MS: Millis = 23 * HOUR;
/// With the default two retries and their pauses, this fits inside a client's 30 seconds.
const ATTEMPT_TIMEOUT_MS: u32 = 8_000;

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeeperHubOptions {
    #[cfg_attr(test, schemars(pattern("^https?://")))]
    pub webhook_url: String,
    /// A webhook key, `wfb_...`.
    pub token: String,
    /// For each attempt. Default 8000.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(extend("default" = ATTEMPT_TIMEOUT_MS)))]
    pub timeout_ms: Option<u32>,
    /// Default 2.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(extend("default" = 2)))]
    pub retries: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum KeeperHubCode {
    /// No attempt can have started the workflow.
    #[serde(rename = "keeperhub.refused")]
    Refused,
    #[serde(rename = "keeperhub.outcome_unknown")]
    OutcomeUnknown,
}

impl KeeperHubCode {
    pub fn status(self) -> u16 {
        if self == Self::Refused { 502 } else { 504 }
    }
}

pub struct Setback {
    pub reason: Reason,
    pub detail: String,
}

pub struct TriggerFailure {
    pub code: KeeperHubCode,
    pub setback: Setback,
}

impl TriggerFailure {
    pub fn unknown(reason: Reason, detail: &str) -> Self {
        Self { code: KeeperHubCode::OutcomeUnknown, setback: Setback { reason, detail: detail.into() } }
    }

    /// What happened and what to do next, for a model or a person.
    pub fn advice(&self) -> String {
        let next = match (self.code, self.setback.reason) {
            (KeeperHubCode::Refused, _) => "Nothing was paid. Another try needs a new nonce.",
            (_, Reason::ReceiptTooOld | Reason::IdempotencyConflict) => {
                "It may have been paid, and must be reconciled by hand in KeeperHub."
            }
            _ => "It may have been paid. Repeat exactly the same request, with the same nonce, to find out.",
        };
        format!("{}: {}. {next}", name_of(&self.setback.reason), self.setback.detail)
    }
}

pub struct Executor {
    sender: Sender,
    authorization: String,
}

impl Executor {
    /// `transport` must lead to the webhook's URL.
    pub fn new(host: Rc<dyn Host>, transport: Rc<dyn Transport>, options: &KeeperHubOptions) -> Result<Self> {
        http_url(&*host, "keeperhub.webhookUrl", &options.webhook_url)?;
        if !options.token.starts_with("wfb_") {
            let hint =
                if options.token.starts_with("kh_") { "; a kh_ key only reads executions" } else { "" };
            let problem = format!("must be a webhook key, which starts with wfb_{hint}");
            return Err(Error::invalid_option("keeperhub.token", &problem));
        }
        let timeout_ms = Some(options.timeout_ms.unwrap_or(ATTEMPT_TIMEOUT_MS));
        let sender = Sender { host, transport, timeout_ms, retries: options.retries.unwrap_or(2) };
        Ok(Self { sender, authorization: bearer("keeperhub.token", &options.token)? })
    }

    /// The longest that `trigger` can take.
    pub fn longest_ms(&self) -> Millis {
        (Millis::from(self.sender.attempt_timeout_ms()) + 30_000) * (Millis::from(self.sender.retries) + 1)
    }

    /// Resolves to the execution's reference. The caller has checked that `receipt` allows `request`.
    /// Once any attempt `may_have_run`, a refusal of a later one proves nothing about it.
    /// `on_retry` hears that the outcome is unknown for now, before each pause.
    pub async fn trigger(
        &self,
        request: Value<'_>,
        receipt: Value<'_>,
        now: Millis,
        mut may_have_run: bool,
        on_retry: &dyn Fn(),
    ) -> Result<String, TriggerFailure> {
        let issued_at = parse_rfc3339(&receipt.get("issued_at").text());
        if issued_at.is_none_or(|issued_at| now - issued_at > RESEND_WINDOW_MS) {
            return Err(TriggerFailure::unknown(
                Reason::ReceiptTooOld,
                "the decision is over 23 hours old, so it was not sent",
            ));
        }
        let post = self.post(request, receipt);
        let mut backoff = Backoff::new(1_000, 30_000);
        let mut retries_left = self.sender.retries;
        loop {
            let (status, setback) = match self.attempt(&post).await {
                Ok(reference) => return Ok(reference),
                Err(failed) => failed,
            };
            may_have_run |= !matches!(status, Some(400..=407 | 410..=431));
            let passing = matches!(
                setback.reason,
                Reason::NoAnswer | Reason::ServerError | Reason::IdempotencyInProgress
            );
            if !passing || retries_left == 0 {
                let code = if may_have_run { KeeperHubCode::OutcomeUnknown } else { KeeperHubCode::Refused };
                return Err(TriggerFailure { code, setback });
            }
            retries_left -= 1;
            on_retry();
            self.sender.host.sleep(backoff.pause_ms(), Timer::Needed).await;
        }
    }

    /// Canonical throughout, so that a resend has the same bytes even after a restart.
    fn post(&self, request: Value, receipt: Value) -> Request {
        let body = object! {
            "agent_id": request.get("agent_id"),
            "intent": request.get("intent"),
            "sbo3l_audit_event_id": receipt.get("audit_event_id"),
            "sbo3l_policy_hash": receipt.get("policy_hash"),
            "sbo3l_receipt": receipt.canonical().ok(),
            "sbo3l_receipt_signature": receipt.at("signature.signature_hex"),
            "sbo3l_request": request.canonical().ok(),
            "sbo3l_request_hash": receipt.get("request_hash"),
        };
        let mut post = Request::new(Method::Post, String::new());
        post.headers.add("Authorization", &self.authorization);
        post.headers.add("Content-Type", JSON_TYPE);
        post.headers.add("Idempotency-Key", &format!("sbo3l-{}", receipt.get("request_hash").text()));
        post.body = Some(body.into_string());
        post
    }

    async fn attempt(&self, post: &Request) -> Result<String, (Option<u16>, Setback)> {
        let response = match self.sender.send(post, Repeat::Never, &CallOptions::default()).await {
            Ok(exchange) => exchange.response,
            Err(error) => {
                let detail = without_token(&error.to_string(), &self.authorization);
                return Err((None, Setback { reason: Reason::NoAnswer, detail }));
            }
        };
        let answer = Document::parse(response.body.as_str(), 64).ok().filter(|_| response.is_success());
        let id = answer.as_ref().and_then(|answer| {
            answer.root().get("executionId").as_str().or(answer.root().get("id").as_str())
        });
        // A receipt holds a reference of at most 256 characters.
        match id.filter(|id| (1..=250).contains(&id.len())) {
            Some(id) => Ok(format!("{REFERENCE_PREFIX}{id}")),
            None => {
                let (reason, detail) = explain(&response, &self.authorization);
                Err((Some(response.status), Setback { reason, detail }))
            }
        }
    }
}
