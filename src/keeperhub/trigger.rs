//! The one place that posts a payment to a workflow's webhook.

use std::cell::RefCell;
use std::rc::Rc;

use serde::Deserialize;
use tsify::Tsify;

use super::failure::without_token;
use super::{FailedAttempt, TriggerFailure, UnfinishedPayment};
use crate::crypto::sha256_hex;
use crate::error::{Error, Result};
use crate::host::{Backoff, Host, LocalFuture, Millis, Timer};
use crate::http::{
    CallOptions, JSON_TYPE, Method, RepeatRule, Request, Sender, Transport, bearer, http_url,
};
use crate::json::{Document, Value};
use crate::object;

const REFERENCE_PREFIX: &str = "kh-";
/// The default timeout of one attempt. With the default two retries and their pauses, a trigger
/// fits inside a client's 30 seconds.
const ATTEMPT_TIMEOUT_MS: u32 = 8_000;
/// The time allowed for storing an attempt's result, before others treat the attempt as lost.
const RECORDING_MS: Millis = 2_000;
const MOST_STEADY_DEADLINES: usize = 10_000;

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeeperHubOptions {
    #[cfg_attr(test, schemars(pattern("^https?://")))]
    pub webhook_url: String,
    /// A webhook key, `wfb_...`.
    pub token: String,
    /// The timeout of each attempt, in milliseconds. The default is 8000.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(extend("default" = ATTEMPT_TIMEOUT_MS)))]
    pub timeout_ms: Option<u32>,
    /// How many times a failed attempt may be repeated. The default is 2.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(extend("default" = 2)))]
    pub retries: Option<u32>,
}

/// The tool or the gate, which remembers the payment while the executor sends it.
pub trait PaymentOwner {
    /// Fails if the payment must not be sent. It is called right before every attempt, since a
    /// process can be suspended at any wait.
    fn check_send(&self) -> Result<(), FailedAttempt>;

    /// Tells the owner that the outcome is unknown, and that one more attempt would end within
    /// `within_ms`. Resolves to whether to make that attempt.
    fn allow_retry<'a>(
        &'a self,
        failed: &'a FailedAttempt,
        within_ms: Millis,
    ) -> LocalFuture<'a, bool>;

    /// Resolves to whether the owner has been told to stop. It is called after the pause before
    /// each retry.
    fn is_stopped(&self) -> LocalFuture<'_, bool> {
        Box::pin(std::future::ready(false))
    }
}

/// Returns the reference that a receipt holds for an execution's id, or `None` if the id is empty
/// or too long. A reference has at most 256 characters.
pub fn execution_reference(id: &str) -> Option<String> {
    (1..=250)
        .contains(&id.len())
        .then(|| [REFERENCE_PREFIX, id].concat())
}

/// Returns the id in a reference. A bare id is returned as it is.
pub fn execution_id(reference: &str) -> &str {
    reference
        .strip_prefix(REFERENCE_PREFIX)
        .unwrap_or(reference)
}

pub struct Executor {
    sender: Sender,
    authorization: String,
    webhook_sha256: String,
    /// The request hash of each payment that this process has sent and not finished, with the end
    /// of its resend window by the steady clock. That deadline holds even if the wall clock is set
    /// back unnoticed.
    steady_deadlines: RefCell<Vec<(String, Millis)>>,
}

impl Executor {
    /// `transport` must lead to the webhook's URL.
    pub fn new(
        host: Rc<dyn Host>,
        transport: Rc<dyn Transport>,
        options: &KeeperHubOptions,
    ) -> Result<Self> {
        http_url(&*host, "keeperhub.webhookUrl", &options.webhook_url)?;
        if !options.token.starts_with("wfb_") {
            let hint = if options.token.starts_with("kh_") {
                "; a kh_ key only reads executions"
            } else {
                ""
            };
            let problem = format!("must be a webhook key, which starts with wfb_{hint}");
            return Err(Error::invalid_option("keeperhub.token", &problem));
        }
        let timeout_ms = Some(options.timeout_ms.unwrap_or(ATTEMPT_TIMEOUT_MS));
        let sender = Sender {
            host,
            transport,
            timeout_ms,
            retries: options.retries.unwrap_or(2),
        };
        let authorization = bearer("keeperhub.token", &options.token)?;
        Ok(Self {
            sender,
            authorization,
            steady_deadlines: RefCell::default(),
            webhook_sha256: sha256_hex(&options.webhook_url),
        })
    }

    /// Returns a hash that identifies the webhook without giving its URL away.
    pub fn webhook_sha256(&self) -> &str {
        &self.webhook_sha256
    }

    /// Fails unless sending the payment to this webhook at `now` is sure not to pay it a second
    /// time.
    pub fn check_send(
        &self,
        payment: &mut UnfinishedPayment,
        now: Millis,
    ) -> Result<(), FailedAttempt> {
        let mut deadlines = self.steady_deadlines.borrow_mut();
        let steady_now = self.sender.host.steady_now();
        let deadline = deadlines
            .iter()
            .find(|(hash, _)| *hash == payment.request_hash)
            .map(|(_, at)| *at);
        if deadline.is_some_and(|deadline| steady_now > deadline) {
            payment.close_window();
        }
        let left_ms = payment.check_send(&self.webhook_sha256, now)?;
        if deadline.is_none() {
            if deadlines.len() == MOST_STEADY_DEADLINES {
                deadlines.remove(0);
            }
            deadlines.push((payment.request_hash.clone(), steady_now + left_ms));
        }
        Ok(())
    }

    /// Returns the longest time that one attempt can take, including the storing of its result.
    pub fn attempt_ms(&self) -> Millis {
        Millis::from(self.sender.attempt_timeout_ms()) + RECORDING_MS
    }

    /// Starts the workflow, and resolves to the execution's reference. The caller must have checked
    /// that `receipt` allows `request`. Once any attempt `may_have_run`, the refusal of a later
    /// attempt does not prove that nothing was paid.
    pub async fn trigger(
        &self,
        request: Value<'_>,
        receipt: Value<'_>,
        mut may_have_run: bool,
        owner: &dyn PaymentOwner,
    ) -> Result<String, TriggerFailure> {
        let post = self.post(request, receipt);
        let mut backoff = Backoff::new(1_000, 30_000);
        let mut retries_left = self.sender.retries;
        let outcome = loop {
            if let Err(held_back) = owner.check_send() {
                break Err(held_back);
            }
            let failed = match self.attempt(&post).await {
                Ok(reference) => break Ok(reference),
                Err(failed) => failed,
            };
            may_have_run |= failed.may_have_run;
            let pause_ms = backoff.pause_ms();
            let retries = retries_left > 0
                && failed.is_worth_retrying()
                && owner
                    .allow_retry(&failed, Millis::from(pause_ms) + self.attempt_ms())
                    .await;
            if !retries {
                break Err(failed);
            }
            retries_left -= 1;
            self.sender.host.sleep(pause_ms, Timer::Needed).await;
            if owner.is_stopped().await {
                break Err(failed);
            }
        };
        if outcome.is_ok() || !may_have_run {
            self.steady_deadlines
                .borrow_mut()
                .retain(|(hash, _)| !receipt.get("request_hash").is(hash));
        }
        outcome.map_err(|last_attempt| TriggerFailure {
            is_outcome_unknown: may_have_run,
            last_attempt,
        })
    }

    /// Builds the webhook's request. Its body is canonical JSON throughout, so that a resend has
    /// the same bytes even after a restart.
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
        post.headers.add(
            "Idempotency-Key",
            &format!("sbo3l-{}", receipt.get("request_hash").text()),
        );
        post.body = Some(body.into_string());
        post
    }

    async fn attempt(&self, post: &Request) -> Result<String, FailedAttempt> {
        let sent = self
            .sender
            .send(post, RepeatRule::Never, &CallOptions::default())
            .await;
        let response = sent
            .map_err(|error| {
                FailedAttempt::no_answer(&without_token(&error.to_string(), &self.authorization))
            })?
            .response;
        let answer = Document::parse(response.body.as_str(), 64)
            .ok()
            .filter(|_| response.is_success());
        let id = answer.as_ref().and_then(|answer| {
            answer
                .root()
                .get("executionId")
                .as_str()
                .or(answer.root().get("id").as_str())
        });
        id.and_then(|id| execution_reference(&id))
            .ok_or_else(|| FailedAttempt::of_answer(&response, &self.authorization))
    }
}
