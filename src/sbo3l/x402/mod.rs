//! Asking the payment policy before an x402 client signs. One allow gives one signature.

mod answer;
mod held;
mod offer;
mod purchase;

use std::rc::Rc;

pub use purchase::with_purchase;

use self::answer::{NEEDS_APPROVAL, Refusal, Setback};
use self::held::{Asking, HeldRequests};
use super::aprp;
use super::client::{Payer, PaymentClient, PaymentError};
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::host::{Abort, Backoff, Deadline, Host, LocalFuture, Millis, Timer, either};
use crate::http::CallOptions;
use crate::ids::uuid;
use crate::json::{Json, ObjectWriter, Value};

/// An approval ends with its request, so a request lives this long after the wait for it.
const REQUEST_LIFE_MS: Millis = 24 * HOUR;

/// The user's side of one payment.
pub trait Buyer {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>>;
    fn announce(&self, approval_id: &str, reason: &str, request: &str) -> LocalFuture<'static, Result<()>>;
}

pub struct Authorizer {
    agent_id: String,
    task_id: String,
    wait_ms: u32,
    held: HeldRequests,
}

impl Authorizer {
    pub fn new(agent_id: String, task_id: String, wait_ms: u32) -> Self {
        Self { agent_id, task_id, wait_ms, held: HeldRequests::default() }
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
        let deadline = Deadline::new(host, Some(self.wait_ms), abort.clone());
        let until_aborted = Deadline { at: None, ..deadline.clone() };
        while let Some(turn_ended) = self.held.wait_for_turn(host, &fields) {
            until_aborted.limit(host, turn_ended).await?;
        }
        let (mut asking, mut turn) = match self.held.take(&fields) {
            Some((asking, turn)) => (asking, Some(turn)),
            None => (self.new_asking(host, &fields)?, None),
        };
        let mut backoff = Backoff::new(100, 2_000);
        // Leaving the loop holds the request for the next equal payment. Returning is the end of it.
        let error = loop {
            let changed = client.transport.approval_changed();
            let (body, key) = (asking.request.as_str().into(), Some(asking.idempotency_key.as_str()));
            let options = CallOptions { timeout_ms: None, abort: abort.clone() };
            let submitted = client.submit(body, key, Payer::Caller, buyer.authorization(), options).await;
            let Some(Refusal { setback, error }) = asking.hear(submitted, host.now())? else { return Ok(()) };
            match (setback, &asking.approval_id) {
                (Setback::Spent, _) => {
                    asking = self.new_asking(host, &fields)?;
                    continue;
                }
                (Setback::Ended, _) | (Setback::Denied, None) => return Err(error),
                (Setback::Denied, Some(_)) => {
                    // The approval is still unused. Under the old key this denial would be repeated for ever.
                    asking.idempotency_key = uuid(host)?;
                    break error;
                }
                (Setback::Pending, Some(id)) => {
                    // An equal payment does not wait for this one's person. It asks for itself.
                    drop(turn.take());
                    if asking.announced.as_ref() != Some(id) {
                        let told = buyer.announce(id, NEEDS_APPROVAL, asking.request.as_str());
                        // A payment that does not wait lets the announcement end, so that its failure is seen.
                        let limit = if self.wait_ms > 0 { &deadline } else { &until_aborted };
                        if let Ok(Err(error)) = limit.limit(host, told).await {
                            break error.into();
                        }
                        asking.announced = Some(id.clone());
                    }
                }
                // A wait of hours should outlast a restart of the gate.
                (Setback::Outage, Some(_)) => {}
                _ => break error,
            }
            let pause = || either(changed, Some(host.sleep(backoff.pause_ms(), Timer::Needed)));
            if deadline.remaining_ms(host) == Some(0) || deadline.limit(host, pause()).await.is_err() {
                break error;
            }
        };
        self.held.hold(asking);
        deadline.check_abort()?;
        Err(error)
    }

    fn new_asking(&self, host: &dyn Host, fields: &Json) -> Result<Box<Asking>> {
        let (expiry, mut dated) =
            (host.now() + Millis::from(self.wait_ms) + REQUEST_LIFE_MS, ObjectWriter::default());
        dated.copy(fields.parse().unwrap_or_default().root(), &|_, _| true);
        let dated = dated.put("expiry", &iso(expiry)).finish();
        let (request, idempotency_key) =
            (aprp::complete(dated.parse().unwrap_or_default().root(), host)?, uuid(host)?);
        Ok(Box::new(Asking {
            fields: fields.clone(),
            request,
            expiry,
            idempotency_key,
            was_sent: false,
            approval_id: None,
            announced: None,
        }))
    }
}
