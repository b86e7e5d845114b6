//! The payment tool. It takes a request and returns an envelope, and never throws at a model.

mod call;
mod description;
mod envelope;
mod input;
mod open_payments;
mod submission;

use std::cell::RefCell;
use std::rc::Rc;

pub use description::parameters;
pub use envelope::{Envelope, ErrorEnvelope};
pub use input::unreadable_input;

use self::call::PaymentCall;
use self::input::read_input;
use self::open_payments::{NextMove, OpenPayment, OpenPayments};
use super::aprp::payment_identity;
use super::client::DecidedAnswer;
use crate::crypto::PublicKey;
use crate::error::{Error, Result};
use crate::host::{Abort, Broadcast, Deadline, Host, LocalFuture, Millis};
use crate::http::DEFAULT_TIMEOUT_MS;
use crate::json::{Json, Value, to_json};
use crate::keeperhub::{Executor, Stage, UnfinishedPayment};

/// How long a call blocks repeats of its request if its task never ends.
const BUSY_MS: Millis = 5 * 60_000;

/// Submits requests to whoever decides them: a daemon or a gate.
pub trait Submitter {
    fn submit(
        &self,
        request: &str,
        idempotency_key: &str,
    ) -> LocalFuture<'static, Result<DecidedAnswer, SubmitFailure>>;
    /// Resolves to the key that the user's `idempotencyKey` option returns for this request, or to
    /// `None` if there is no such option or it returns no key.
    fn chosen_key(&self, request: &str) -> LocalFuture<'static, Result<Option<String>>>;
}

pub struct SubmitFailure {
    pub error: Error,
    /// The problem document's `holds_equal_payments`.
    pub is_held_by_gate: bool,
}

pub struct PaymentTool {
    host: Rc<dyn Host>,
    workflow_id: String,
    public_key: Option<PublicKey>,
    executor: Option<Executor>,
    payments: RefCell<OpenPayments>,
    /// Wakes the calls that wait for a first attempt.
    attempt_ended: Broadcast,
}

impl PaymentTool {
    /// `verifier` pairs the executor with a key, since an executor must verify a receipt before
    /// acting on it.
    pub fn new(
        host: Rc<dyn Host>,
        workflow_id: String,
        verifier: Option<(PublicKey, Option<Executor>)>,
    ) -> Self {
        let (public_key, executor) =
            verifier.map_or((None, None), |(key, executor)| (Some(key), executor));
        Self {
            host,
            workflow_id,
            public_key,
            executor,
            payments: RefCell::default(),
            attempt_ended: Broadcast::default(),
        }
    }

    pub fn description(&self) -> String {
        description::description(self.executor.is_some())
    }

    /// Runs one call, and returns its envelope. `abort` signals that the caller has gone, and stops
    /// a payment that has not begun. One that has begun goes on, since cutting it short would leave
    /// its outcome unknown.
    pub async fn call(
        &self,
        submitter: &dyn Submitter,
        input: &str,
        abort: Option<Rc<dyn Abort>>,
    ) -> Json {
        match read_input(input) {
            Ok(request) => match self.pay(submitter, request.root(), abort).await {
                Ok(envelope) => to_json(&envelope),
                Err(envelope) => to_json(&envelope),
            },
            Err(envelope) => envelope,
        }
    }

    /// Forgets an unfinished payment that an operator has looked into, so that equal ones go through.
    pub fn settle(&self, request_hash: &str) -> Result<()> {
        self.payments
            .borrow_mut()
            .settle(request_hash, self.host.now())
    }

    async fn pay(
        &self,
        submitter: &dyn Submitter,
        request: Value<'_>,
        abort: Option<Rc<dyn Abort>>,
    ) -> Result<Envelope, ErrorEnvelope> {
        let caller = Deadline { at: None, abort };
        let mut payment = self.take_turn(request, &caller).await?;
        let is_repeat = payment.unfinished.stage != Stage::FirstAttempt;
        payment.busy_until = Some(self.host.now() + BUSY_MS);
        payment.abort = caller.abort.clone();
        self.payments.borrow_mut().keep(payment.clone());

        let call = PaymentCall {
            tool: self,
            request,
            payment: payment.into(),
            is_held_by_gate: false.into(),
        };
        let result = call.run(submitter).await;
        let mut payment = call.payment.into_inner();
        let unfinished_at = match &result {
            Ok(envelope) => {
                let is_paid = envelope.kh_execution_ref.is_some();
                (is_paid && caller.check_abort().is_err()).then_some(Stage::AnswerUncollected)
            }
            // The gate holds equal payments back itself, resumes this one under any key, and learns of a settlement.
            Err(_)
                if call.is_held_by_gate.get()
                    && !payment.has_lost_submission
                    && !payment.may_have_run =>
            {
                None
            }
            Err(error) => (error.leaves_outcome_unknown()
                || payment.may_have_run
                || (is_repeat && !error.is_verdict()))
            .then_some(Stage::OutcomeUnknown),
        };
        match unfinished_at {
            Some(stage) => {
                payment.unfinished.stage = stage;
                payment.busy_until = None;
                payment.abort = None;
                self.payments.borrow_mut().keep(payment);
            }
            None => self
                .payments
                .borrow_mut()
                .forget(&payment.unfinished.request_hash),
        }
        self.attempt_ended.notify();
        result
    }

    /// Waits while the first attempt of this request, or of an equal one, is under way.
    async fn take_turn(
        &self,
        request: Value<'_>,
        caller: &Deadline,
    ) -> Result<OpenPayment, ErrorEnvelope> {
        let request_hash = request.canonical_hash().unwrap_or_default();
        let identity = payment_identity(request);
        loop {
            caller.check_abort().map_err(|_| {
                ErrorEnvelope::new(
                    "aborted",
                    None,
                    "the caller gave up before the request was sent",
                )
            })?;
            let now = self.host.now();
            let turn = self.payments.borrow().turn(
                &request_hash,
                identity.as_deref(),
                self.executor.is_some(),
                now,
            )?;
            match turn {
                NextMove::Repeat(payment) => return Ok(*payment),
                NextMove::Begin => {
                    let trigger_ms = self.executor.as_ref().map_or(0, Executor::attempt_ms);
                    let ends_at = now + Millis::from(DEFAULT_TIMEOUT_MS) + trigger_ms;
                    let nonce = request.get("nonce").text().into_owned();
                    return Ok(OpenPayment {
                        unfinished: UnfinishedPayment::new(request_hash, nonce, ends_at),
                        identity,
                        idempotency_key: String::new(),
                        is_key_chosen: false,
                        begun_at: now,
                        busy_until: None,
                        abort: None,
                        may_have_run: false,
                        execution_ref: None,
                        has_lost_submission: false,
                    });
                }
                NextMove::Wait { until } => {
                    let deadline = Deadline {
                        at: Some(until),
                        abort: caller.abort.clone(),
                    };
                    // However the wait ends, the next round sees why.
                    _ = deadline
                        .limit(&*self.host, self.attempt_ended.next(&*self.host))
                        .await;
                }
            }
        }
    }
}
