//! Asking the payment policy before an x402 client signs. One allow gives one signature.

mod answer;
mod offer;

use std::cell::RefCell;
use std::rc::Rc;

use self::answer::{Answer, ended_approval};
use super::aprp;
use super::client::{Payer, PaymentClient, PaymentError};
use crate::calendar::{HOUR, iso};
use crate::error::{Denial, Error, ErrorKind, Result};
use crate::host::{Abort, Backoff, Deadline, Host, LocalFuture, Millis, Timer, either};
use crate::http::CallOptions;
use crate::ids::uuid;
use crate::json::{Json, ObjectWriter, Value};

/// An approval ends with its request, so a request lives this long after the wait for it.
const REQUEST_LIFE_MS: Millis = 24 * HOUR;
const MOST_HELD_REQUESTS: usize = 1_000;

/// A request, and the key under which a repeat gets the same decision.
struct Asking {
    /// The same for equal payments.
    fields: Json,
    request: Json,
    /// An allow that is recovered after this is not signed, since the policy may have changed long ago.
    expiry: Millis,
    idempotency_key: String,
    was_sent: bool,
    /// The last approval that it is known to have asked for.
    approval_id: Option<String>,
    /// The last approval that the user was told of.
    announced: Option<String>,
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
    /// The requests that a person has, or whose answer was not heard, oldest first.
    /// A payment takes its request out of here, so two can never share one allow.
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
        let fields = offer::request_fields(offer, &self.agent_id, &self.task_id)?;
        let mut asking = self.take_held(&fields).map_or_else(|| self.new_asking(host, fields), Ok)?;
        let deadline = Deadline::new(host, Some(self.wait_ms), abort.clone());
        let mut backoff = Backoff::new(100, 2_000);
        // Leaving the loop holds the request for the next equal payment. Returning is the end of it.
        let refusal = loop {
            let changed = client.transport.approval_changed();
            let (body, key) = (asking.request.as_str().into(), Some(asking.idempotency_key.as_str()));
            let options = CallOptions { timeout_ms: None, abort: abort.clone() };
            let submitted = client.submit(body, key, Payer::Caller, buyer.authorization(), options).await;
            let is_repeat = std::mem::replace(&mut asking.was_sent, true);
            let refusal = match Answer::of(submitted)? {
                Answer::Allowed if !is_repeat || host.now() <= asking.expiry => return Ok(()),
                Answer::Spent(error) if !is_repeat => return Err(error),
                Answer::Allowed | Answer::Spent(_) if asking.approval_id.is_some() => {
                    return Err(denied(ended_approval(asking.approval_id)));
                }
                Answer::Allowed | Answer::Spent(_) => {
                    asking = self.new_asking(host, asking.fields)?;
                    continue;
                }
                Answer::Denied(denial) if asking.approval_id.is_some() => {
                    // The approval is still unused. Under the old key this denial would be repeated for ever.
                    asking.idempotency_key = uuid(host)?;
                    break denied(denial);
                }
                Answer::Denied(denial) | Answer::Ended(denial) => return Err(denied(denial)),
                Answer::Rejected(denial) => {
                    asking.approval_id = denial.approval_id.clone().or(asking.approval_id);
                    break denied(Denial { approval_id: asking.approval_id.clone(), ..denial });
                }
                Answer::Pending(denial) => {
                    asking.approval_id.clone_from(&denial.approval_id);
                    if let Some(id) =
                        denial.approval_id.as_ref().filter(|_| denial.approval_id != asking.announced)
                    {
                        let told = buyer.announce(id, &denial.reason, asking.request.as_str());
                        // A payment that does not wait lets the announcement end, so that its failure is seen.
                        let limit =
                            Deadline { at: deadline.at.filter(|_| self.wait_ms > 0), ..deadline.clone() };
                        if let Ok(Err(error)) = limit.limit(host, told).await {
                            break error.into();
                        }
                        asking.announced = Some(id.clone());
                    }
                    denied(denial)
                }
                // A wait of hours should outlast a restart of the gate.
                Answer::None { error, may_pass: true } if asking.approval_id.is_some() => error,
                Answer::None { error, .. } => break error,
            };
            let pause = || either(changed, Some(host.sleep(backoff.pause_ms(), Timer::Needed)));
            if deadline.remaining_ms(host) == Some(0) || deadline.limit(host, pause()).await.is_err() {
                break deadline.check_abort().err().map_or(refusal, PaymentError::from);
            }
        };
        self.hold(asking);
        Err(refusal)
    }

    fn take_held(&self, fields: &Json) -> Option<Asking> {
        let mut held = self.held.borrow_mut();
        let place = held.iter().position(|asking| asking.fields == *fields)?;
        Some(held.remove(place))
    }

    fn hold(&self, asking: Asking) {
        let mut held = self.held.borrow_mut();
        held.push(asking);
        if held.len() > MOST_HELD_REQUESTS {
            // An outage must not push out what people have decided.
            let place = held.iter().position(|asking| asking.approval_id.is_none());
            held.remove(place.unwrap_or(0));
        }
    }

    fn new_asking(&self, host: &dyn Host, fields: Json) -> Result<Asking> {
        let (expiry, mut dated) =
            (host.now() + Millis::from(self.wait_ms) + REQUEST_LIFE_MS, ObjectWriter::default());
        dated.copy(fields.parse().unwrap_or_default().root(), &|_, _| true);
        let dated = dated.put("expiry", &iso(expiry)).finish();
        let (request, idempotency_key) =
            (aprp::complete(dated.parse().unwrap_or_default().root(), host)?, uuid(host)?);
        Ok(Asking {
            fields,
            request,
            expiry,
            idempotency_key,
            was_sent: false,
            approval_id: None,
            announced: None,
        })
    }
}

fn denied(denial: Denial) -> PaymentError {
    Error::from(ErrorKind::Denied(denial)).into()
}
