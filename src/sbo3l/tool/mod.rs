//! The payment tool: a request in, an envelope out, and never an exception at a model.

mod description;
mod doubts;

use std::cell::RefCell;
use std::rc::Rc;

pub use description::parameters;
use serde::Serialize;
use tsify::Tsify;

use self::doubts::{Doubt, Doubts};
use super::aprp::{PAYMENT_PENDING, payment_identity, repeat_instead};
use super::client::{Decided, TIMEOUT_MESSAGE};
use super::receipt::{compare_answer, decision_of, verify_answer};
use super::wire::Decision;
use crate::calendar::parse_rfc3339;
use crate::crypto::PublicKey;
use crate::error::{Error, Result};
use crate::host::{Backoff, Host, LocalFuture, Millis, Timer};
use crate::ids::uuid;
use crate::json::{Document, Json, Value, name_of, to_json};
use crate::keeperhub::{Executor, KeeperHubCode, KeeperHubReason, TriggerFailure};
use crate::limits::{BUNDLE_DEPTH, PAYMENT_REQUEST_BYTES, REQUEST_DEPTH};
use crate::object;

const SUBMIT_RETRIES: u32 = 2;
const TRANSPORT_FAILED: &str = "transport.failed";
const IN_FLIGHT: &str = "protocol.idempotency_in_flight";
/// How long a repeat keeps others out, should its task never end.
const BUSY_MS: Millis = 5 * 60_000;

pub trait Submitter {
    fn submit(&self, request: &str, idempotency_key: &str) -> LocalFuture<'static, Result<Decided>>;
    /// The key that the user's option gives for this request, if there is such an option.
    fn chosen_key(&self, request: &str) -> LocalFuture<'static, Result<Option<String>>>;
}

#[derive(Serialize, Tsify)]
#[tsify(rename = "SBO3LKeeperHubEnvelope")]
pub struct Envelope {
    pub decision: Decision,
    pub kh_workflow_id_advisory: String,
    pub kh_execution_ref: Option<String>,
    pub audit_event_id: Option<String>,
    pub request_hash: Option<String>,
    pub policy_hash: Option<String>,
    pub matched_rule_id: Option<String>,
    pub deny_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
}

#[derive(Serialize, Tsify)]
#[tsify(rename = "SBO3LKeeperHubErrorEnvelope")]
pub struct ErrorEnvelope {
    pub error: String,
    #[serde(default)]
    pub status: Option<u16>,
    #[serde(default)]
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<KeeperHubReason>,
}

impl ErrorEnvelope {
    #[inline(never)]
    fn new(code: &str, status: Option<u16>, detail: &str) -> Self {
        Self { error: code.into(), status, detail: detail.into(), reason: None }
    }

    /// Whether the payment may have been decided or made, for all that this error says.
    fn leaves_doubt(&self) -> bool {
        match (self.error.as_str(), self.status) {
            (IN_FLIGHT | "keeperhub.outcome_unknown", _) => true,
            ("invalid_option" | "invalid_argument" | "input_too_large", None) | (_, Some(400..500)) => false,
            // Also a code that only the user's own client knows, such as ECONNRESET.
            _ => !self.is_verdict(),
        }
    }

    /// Whether the server looked at the request itself, and so would have replayed an earlier answer.
    /// `audit.write_failed` is not one: a store that fails may hold the payment all the same.
    fn is_verdict(&self) -> bool {
        ["schema.", "policy.", "protocol.", "keeperhub.refused"]
            .iter()
            .any(|kind| self.error.starts_with(kind))
    }

    fn is_worth_retrying(&self) -> bool {
        self.error.starts_with("transport.")
            && matches!(self.status, None | Some(502..=504))
            && self.detail != TIMEOUT_MESSAGE
    }
}

impl From<Error> for ErrorEnvelope {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Thrown(thrown) => thrown.code.clone(),
            other => other.code().map(|code| name_of(&code)),
        };
        Self::new(code.as_deref().unwrap_or(TRANSPORT_FAILED), error.status(), &error.to_string())
    }
}

impl From<TriggerFailure> for ErrorEnvelope {
    fn from(failure: TriggerFailure) -> Self {
        let envelope = Self::new(&name_of(&failure.code), Some(failure.code.status()), &failure.advice());
        Self { reason: Some(failure.setback.reason), ..envelope }
    }
}

pub struct PaymentTool {
    host: Rc<dyn Host>,
    workflow_id: String,
    public_key: Option<PublicKey>,
    executor: Option<Executor>,
    doubts: RefCell<Doubts>,
}

impl PaymentTool {
    /// An executor needs a key, since it must verify a receipt before acting on it.
    pub fn new(
        host: Rc<dyn Host>,
        workflow_id: String,
        verifier: Option<(PublicKey, Option<Executor>)>,
    ) -> Self {
        let (public_key, executor) = verifier.map_or((None, None), |(key, executor)| (Some(key), executor));
        Self { host, workflow_id, public_key, executor, doubts: RefCell::default() }
    }

    pub fn description(&self) -> String {
        description::description(self.executor.is_some())
    }

    pub async fn call(&self, submitter: &dyn Submitter, input: &str) -> Json {
        match read_input(input) {
            Ok(request) => match self.pay(submitter, request.root()).await {
                Ok(envelope) => to_json(&envelope),
                Err(envelope) => to_json(&envelope),
            },
            Err(envelope) => envelope,
        }
    }

    async fn pay(&self, submitter: &dyn Submitter, request: Value<'_>) -> Result<Envelope, ErrorEnvelope> {
        let request_hash = request.canonical_hash().unwrap_or_default();
        let earlier = self.recall(request, &request_hash)?;
        let was_in_doubt = earlier.is_some();
        let (mut doubt, key_is_chosen) = match earlier {
            Some(doubt) => (doubt, false),
            None => {
                let chosen = submitter.chosen_key(request.raw()).await?;
                let key_is_chosen = chosen.is_some();
                let idempotency_key = chosen.map_or_else(|| uuid(&*self.host), Ok)?;
                let (identity, nonce) = (payment_identity(request), request.get("nonce").text().into_owned());
                let since = self.host.now();
                (
                    Doubt {
                        request_hash,
                        identity,
                        nonce,
                        idempotency_key,
                        since,
                        may_have_run: false,
                        busy_until: 0,
                    },
                    key_is_chosen,
                )
            }
        };
        let result = match self.submit(submitter, request, &doubt.idempotency_key).await {
            Ok(decided) => self.act(request, decided, &mut doubt, key_is_chosen).await,
            Err(error) => Err(error),
        };
        let unsettled = |error: &ErrorEnvelope| {
            error.leaves_doubt() || doubt.may_have_run || (was_in_doubt && !error.is_verdict())
        };
        if result.as_ref().is_err_and(unsettled) {
            self.doubts.borrow_mut().keep(Doubt { busy_until: 0, ..doubt });
        } else {
            self.doubts.borrow_mut().settle(&doubt);
        }
        result
    }

    /// The doubt that this request repeats, if any. A new request for a payment in doubt is refused.
    fn recall(&self, request: Value, request_hash: &str) -> Result<Option<Doubt>, ErrorEnvelope> {
        let now = self.host.now();
        let mut doubts = self.doubts.borrow_mut();
        if let Some(doubt) = doubts.get_mut(request_hash) {
            if doubt.busy_until > now {
                return Err(ErrorEnvelope::new(
                    IN_FLIGHT,
                    Some(409),
                    "the same request is being repeated; wait for its answer",
                ));
            }
            doubt.busy_until = now + BUSY_MS;
            return Ok(Some(doubt.clone()));
        }
        match payment_identity(request).and_then(|identity| doubts.same_payment(&identity, now)) {
            Some(twin) => Err(ErrorEnvelope::new(
                PAYMENT_PENDING,
                Some(409),
                &repeat_instead(&twin.nonce, &twin.request_hash),
            )),
            None => Ok(None),
        }
    }

    async fn submit(
        &self,
        submitter: &dyn Submitter,
        request: Value<'_>,
        key: &str,
    ) -> Result<Decided, ErrorEnvelope> {
        let mut backoff = Backoff::new(100, 1_000);
        let mut lost = None;
        for retries_left in (0..=SUBMIT_RETRIES).rev() {
            let error = match submitter.submit(request.raw(), key).await {
                Ok(decided) => return Ok(decided),
                Err(error) => ErrorEnvelope::from(error),
            };
            if !error.is_worth_retrying() {
                // A 401 or a 429 now says nothing about the attempt that was lost.
                return Err(lost.filter(|_| !error.is_verdict() && !error.leaves_doubt()).unwrap_or(error));
            }
            lost = Some(error);
            if retries_left > 0 {
                self.host.sleep(backoff.pause_ms(), Timer::Needed).await;
            }
        }
        Err(lost.unwrap_or_else(not_a_decision))
    }

    async fn act(
        &self,
        request: Value<'_>,
        decided: Decided,
        doubt: &mut Doubt,
        key_is_chosen: bool,
    ) -> Result<Envelope, ErrorEnvelope> {
        let document = Document::parse(decided.answer, BUNDLE_DEPTH).map_err(|_| not_a_decision())?;
        let (answer, receipt) = (document.root(), document.root().get("receipt"));
        let decision = decision_of(answer).ok_or_else(not_a_decision)?;
        match &self.public_key {
            Some(key) => verify_answer(answer, key, request),
            None => compare_answer(answer),
        }
        .map_err(Error::from)?;

        let text = |value: Value| value.as_str().map(String::from);
        let mut kh_execution_ref = text(receipt.get("execution_ref")).filter(|_| decision == Decision::Allow);
        if let (Decision::Allow, None, Some(executor)) = (decision, &kh_execution_ref, &self.executor) {
            // Under the user's own key the daemon may be replaying an allow that another process acted on.
            let is_replay =
                key_is_chosen && parse_rfc3339(&receipt.get("issued_at").text()) < Some(doubt.since);
            let (now, may_have_run) = (self.host.now(), doubt.may_have_run || is_replay);
            let on_retry = || {
                self.doubts.borrow_mut().keep(Doubt {
                    may_have_run: true,
                    busy_until: now + BUSY_MS,
                    ..doubt.clone()
                });
            };
            let triggered = executor.trigger(request, receipt, now, may_have_run, &on_retry).await;
            doubt.may_have_run =
                triggered.as_ref().is_err_and(|failure| failure.code == KeeperHubCode::OutcomeUnknown);
            kh_execution_ref = Some(triggered?);
        }
        Ok(Envelope {
            decision,
            kh_workflow_id_advisory: self.workflow_id.clone(),
            kh_execution_ref,
            audit_event_id: text(answer.get("audit_event_id")),
            request_hash: text(answer.get("request_hash")),
            policy_hash: text(answer.get("policy_hash")),
            matched_rule_id: text(answer.get("matched_rule_id")),
            deny_code: text(answer.get("deny_code")),
            approval_id: decided.approval_id,
        })
    }
}

fn not_a_decision() -> ErrorEnvelope {
    ErrorEnvelope::new(TRANSPORT_FAILED, None, "the answer is not a decision with a receipt")
}

pub fn unreadable_input(detail: &str) -> Json {
    object! { "error": "input is not valid JSON", "detail": detail }
}

/// The request, from its text or from `{ aprp_json }`. The error is an envelope.
fn read_input(input: &str) -> Result<Document<'static>, Json> {
    let parse = |text: &str| {
        if text.len() > PAYMENT_REQUEST_BYTES {
            return Err(to_json(&ErrorEnvelope::new(
                "input_too_large",
                None,
                "a payment request may be at most 2 MiB",
            )));
        }
        Document::parse(text.to_owned(), REQUEST_DEPTH).map_err(|error| unreadable_input(&error.to_string()))
    };
    let mut document = parse(input)?;
    let wrapped = document.root().get("aprp_json");
    if !wrapped.is_missing() {
        document = parse(&wrapped.shown())?;
    }
    let request = document.root();
    if !request.is_object() {
        return Err(
            object! { "error": "input must be a JSON object (APRP)", "input_received_type": request.kind().name() },
        );
    }
    request.canonical().map_err(|problem| unreadable_input(&problem.to_string()))?;
    Ok(document)
}
