//! Asking the payment policy before an x402 client signs. One allow gives one signature.

mod offer;

use std::cell::RefCell;
use std::rc::Rc;

use super::aprp;
use super::client::{Decided, Payer, PaymentClient, PaymentError};
use super::receipt::{compare_answer, decision_of};
use super::wire::Decision;
use crate::calendar::{HOUR, iso};
use crate::error::{Denial, Error, ErrorCode, ErrorKind, Result};
use crate::host::{Abort, Backoff, Deadline, LocalFuture, Millis, Timer, either};
use crate::http::CallOptions;
use crate::ids::uuid;
use crate::json::{Document, Json, ObjectWriter, Value};
use crate::limits::BUNDLE_DEPTH;

/// An approval ends with its request, so a request lives this long after the wait for it.
const REQUEST_LIFE_MS: Millis = 24 * HOUR;
const MOST_HELD_REQUESTS: usize = 1_000;

/// A request, and the key under which a repeat gets the same decision.
struct Asking {
    /// The same for equal payments.
    fields: Json,
    request: Json,
    idempotency_key: String,
    /// The last approval that the user was told of.
    announced: Option<String>,
    /// Whether the next equal payment should repeat this request, to find what a person made of it.
    is_held: bool,
}

/// The user's side of one payment.
pub trait Buyer {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>>;
    fn announce(&self, approval_id: &str, reason: &str, request: &str) -> LocalFuture<'static, Result<()>>;
}

pub struct Authorizer {
    agent_id: String,
    task_id: String,
    wait_ms: u32,
    /// Oldest first. A payment takes its request out of here, so two can never share one allow.
    held: RefCell<Vec<Asking>>,
}

impl Authorizer {
    pub fn new(agent_id: String, task_id: String, wait_ms: u32) -> Self {
        Self { agent_id, task_id, wait_ms, held: RefCell::default() }
    }

    /// Succeeds only after an allow that nothing else has been given, and that no workflow has paid.
    pub async fn authorize(
        &self,
        client: &PaymentClient,
        buyer: &dyn Buyer,
        offer: Value<'_>,
        abort: Option<Rc<dyn Abort>>,
    ) -> Result<(), PaymentError> {
        let host = &*client.host;
        let mut asking = self.asking_for(client, offer)?;
        let deadline = Deadline::new(host, Some(self.wait_ms), abort.clone());
        let mut backoff = Backoff::new(100, 2_000);
        let outcome = loop {
            let changed = client.transport.approval_changed();
            let (body, key) = (asking.request.as_str().into(), Some(asking.idempotency_key.as_str()));
            let options = CallOptions { timeout_ms: None, abort: abort.clone() };
            let refusal = match client.submit(body, key, Payer::Caller, buyer.authorization(), options).await
            {
                Ok(decided) => {
                    asking.is_held = false;
                    let denial = match denial_in(decided) {
                        Ok(Some(denial)) => denial,
                        other => break other.map(drop).map_err(PaymentError::from),
                    };
                    let pending = denial.approval_id.clone().filter(|_| denial.code == "approval_required");
                    asking.is_held = pending.is_some() || denial.code == "approval_rejected";
                    if let Some(id) = pending.as_ref().filter(|_| pending != asking.announced) {
                        let told = buyer.announce(id, &denial.reason, asking.request.as_str());
                        // A payment that does not wait lets the announcement end, so that its failure is seen.
                        let limit =
                            Deadline { at: deadline.at.filter(|_| self.wait_ms > 0), ..deadline.clone() };
                        if let Ok(Err(error)) = limit.limit(host, told).await {
                            break Err(error.into());
                        }
                        asking.announced.clone_from(&pending);
                    }
                    let denied = Error::from(ErrorKind::Denied(denial)).into();
                    if pending.is_none() {
                        break Err(denied);
                    }
                    denied
                }
                // A wait of hours should outlast a restart of the gate.
                Err(error) if asking.is_held && is_transient(&error) => error,
                Err(error) => {
                    asking.is_held &= !matches!(error, PaymentError::Problem(_));
                    break Err(error);
                }
            };
            let pause = || either(changed, Some(host.sleep(backoff.pause_ms(), Timer::Needed)));
            if deadline.remaining_ms(host) == Some(0) || deadline.limit(host, pause()).await.is_err() {
                break Err(deadline.check_abort().err().map_or(refusal, PaymentError::from));
            }
        };
        if asking.is_held {
            let mut held = self.held.borrow_mut();
            if held.len() >= MOST_HELD_REQUESTS {
                held.remove(0);
            }
            held.push(asking);
        }
        outcome
    }

    fn asking_for(&self, client: &PaymentClient, offer: Value) -> Result<Asking> {
        let fields = offer::request_fields(offer, &self.agent_id, &self.task_id)?;
        let mut held = self.held.borrow_mut();
        if let Some(place) = held.iter().position(|asking| asking.fields == fields) {
            return Ok(held.remove(place));
        }
        let host = &*client.host;
        let mut dated = ObjectWriter::default();
        dated.copy(fields.parse().unwrap_or_default().root(), &|_, _| true);
        let dated =
            dated.put("expiry", &iso(host.now() + Millis::from(self.wait_ms) + REQUEST_LIFE_MS)).finish();
        let request = aprp::complete(dated.parse().unwrap_or_default().root(), host)?;
        Ok(Asking { fields, request, idempotency_key: uuid(host)?, announced: None, is_held: false })
    }
}

fn is_transient(error: &PaymentError) -> bool {
    match error {
        PaymentError::Transport { .. } => true,
        PaymentError::Problem(problem) => {
            matches!(
                problem.parse().unwrap_or_default().root().get("status").raw(),
                "429" | "502" | "503" | "504"
            )
        }
        PaymentError::Other(_) => false,
    }
}

/// Nothing for an allow that may be signed.
fn denial_in(decided: Decided) -> Result<Option<Denial>> {
    let document = Document::parse(decided.answer, BUNDLE_DEPTH).unwrap_or_default();
    let answer = document.root();
    compare_answer(answer)?;
    let text = |name| answer.get(name).as_str().map(String::from);
    let decision = decision_of(answer);
    let (code, reason) = match (decision, decided.approval_status.as_deref()) {
        (Some(Decision::Allow), _) if answer.at("receipt.execution_ref").is_nullish() => return Ok(None),
        (Some(Decision::Allow), _) => {
            let message =
                "nothing was signed, because the server's workflow has made this payment; upgrade the gate";
            return Err(Error::new(ErrorCode::ProtocolError, message));
        }
        (Some(Decision::RequiresHuman), Some("rejected")) => {
            ("approval_rejected", "a person rejected this payment")
        }
        (Some(Decision::RequiresHuman), Some("expired")) => {
            ("approval_expired", "its approval expired unused")
        }
        // The gate repeats its first answer although people have approved, so it cannot use their votes.
        (Some(Decision::RequiresHuman), Some("approved")) => {
            ("approval_expired", "the approval rule has changed since it was approved")
        }
        (Some(Decision::RequiresHuman), Some("withdrawn")) => {
            ("approval_withdrawn", "its approval was withdrawn")
        }
        (Some(Decision::RequiresHuman), _) => ("approval_required", "this payment needs a person's approval"),
        _ => ("policy.denied", "the payment policy denies this payment"),
    };
    // A rule that asks a person may have a `deny_code` too, which must not hide that the payment waits.
    let own_code = text("deny_code").filter(|_| decision != Some(Decision::RequiresHuman));
    Ok(Some(Denial {
        code: own_code.unwrap_or_else(|| code.into()),
        reason: reason.into(),
        approval_id: decided.approval_id,
        rule_id: text("matched_rule_id"),
    }))
}
