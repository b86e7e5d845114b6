//! Asking the payment policy before an x402 client signs. One allow gives one signature.

mod answer;
mod body;
mod held;
mod offer;
mod purchase;

use std::rc::Rc;

use url::Url;

pub use body::{Body, BodyReader};
pub use purchase::{Description, Purchase, with_purchase};

use self::answer::{NEEDS_APPROVAL, Refusal, Setback};
use self::held::{Asking, HeldRequests};
use self::offer::{Offer, not_signed};
use self::purchase::bare_url;
use super::aprp;
use super::attempt::PaymentAttempt;
use super::client::{Payer, PaymentClient, PaymentError};
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::host::{Abort, Backoff, Deadline, Host, LocalFuture, Millis, Timer, either};
use crate::http::CallOptions;
use crate::ids::uuid;
use crate::json::{Json, ObjectWriter, Value};

/// An approval ends with its request, so a request lives this long after the wait for it.
const REQUEST_LIFE_MS: Millis = 24 * HOUR;

pub const DEFAULT_MAX_VALIDITY_SECONDS: u32 = 3_600;

/// The user's side of one payment.
pub trait Buyer {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>>;
    fn announce(&self, approval_id: &str, reason: &str, request: &str) -> LocalFuture<'static, Result<()>>;
}

pub struct Terms {
    pub agent_id: String,
    pub task_id: String,
    pub wait_ms: u32,
    pub max_validity_seconds: u32,
}

/// The right to one signature.
pub struct Allow(Asking);

pub struct Authorizer {
    terms: Terms,
    held: HeldRequests,
}

impl Authorizer {
    pub fn new(terms: Terms) -> Self {
        Self { terms, held: HeldRequests::default() }
    }

    /// The places of the offers that the x402 client may choose from. If there is none, the error says what is
    /// wrong with the first. `demand` is an `X402Demand` of `lib/sbo3l/x402.ts`.
    pub fn governable(&self, demand: Value) -> Result<Vec<u32>> {
        // The policy would judge one host, and another would have named the price and the recipient.
        if let Some(url) = demand.get("redirectedTo").as_str() {
            let url = Url::parse(&url).map_or("another URL".into(), |url| bare_url(&url));
            let url = crate::error::excerpt(&url, 300);
            return Err(not_signed(&format!(
                "{url} asks for payment after a redirect; request that URL itself"
            )));
        } else if demand.get("hasPayment").as_bool() == Some(true) {
            return Err(not_signed("the request has a payment header already, so no other would be sent"));
        }
        let (mut places, mut first_refusal) = (Vec::new(), None);
        for (place, requirement) in (0..).zip(demand.get("accepts").items()) {
            match Offer::read(demand.get("version"), requirement, self.terms.max_validity_seconds) {
                Ok(_) => places.push(place),
                Err(refusal) => _ = first_refusal.get_or_insert(refusal),
            }
        }
        if places.is_empty() {
            return Err(first_refusal.unwrap_or_else(|| not_signed("the seller lists no way to pay")));
        }
        Ok(places)
    }

    /// For an allow under which no signature was sent. The next equal payment recovers it, and is not charged.
    pub fn keep_unused(&self, allow: Allow) {
        self.held.hold(allow.0);
    }

    /// Succeeds only after an allow that nothing else has been given, and that no workflow has paid.
    /// `chosen` is an `X402Choice` of `lib/sbo3l/x402.ts`.
    pub async fn authorize(
        &self,
        client: &PaymentClient,
        buyer: &dyn Buyer,
        chosen: Value<'_>,
        body: Body,
        abort: Option<Rc<dyn Abort>>,
    ) -> Result<Allow, PaymentError> {
        let (host, terms) = (&*client.host, &self.terms);
        let offer =
            Offer::read(chosen.get("version"), chosen.get("requirement"), terms.max_validity_seconds)?;
        let purchase = Purchase::new(chosen.get("method").text().into(), &chosen.get("url").text(), body)?;
        let fields = offer.request_fields(&purchase, &terms.agent_id, &terms.task_id);
        let identity = [fields.as_str(), &purchase.identity()].concat();
        let new_asking = || self.new_asking(host, &identity, &fields, &purchase);
        let deadline = Deadline::new(host, Some(self.terms.wait_ms), abort.clone());
        let until_aborted = Deadline { at: None, ..deadline.clone() };
        while let Some(turn_ended) = self.held.wait_for_turn(host, &identity) {
            until_aborted.limit(host, turn_ended).await?;
        }
        let (mut asking, mut turn) = match self.held.take(&identity) {
            Some((asking, turn)) => (asking, Some(turn)),
            None => (new_asking()?, None),
        };
        let mut backoff = Backoff::new(100, 2_000);
        // Leaving the loop holds the request for the next equal payment. Returning is the end of it.
        let error = loop {
            let changed = client.transport.approval_changed();
            let attempt = PaymentAttempt {
                payer: Payer::Caller,
                purchase: asking.purchase.as_ref(),
                ..PaymentAttempt::new(asking.request.as_str(), Some(&asking.idempotency_key))
            };
            let options = CallOptions { timeout_ms: None, abort: abort.clone() };
            let submitted = client.submit(attempt, buyer.authorization(), options).await;
            let Some(Refusal { setback, error }) = asking.hear(submitted, host.now())? else {
                return Ok(Allow(asking));
            };
            match (setback, &asking.approval_id) {
                (Setback::Spent, _) => {
                    asking = new_asking()?;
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
                        let told = buyer.announce(id, NEEDS_APPROVAL, asking.as_approvers_see_it().as_str());
                        // A payment that does not wait lets the announcement end, so that its failure is seen.
                        let limit = if self.terms.wait_ms > 0 { &deadline } else { &until_aborted };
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

    fn new_asking(
        &self,
        host: &dyn Host,
        identity: &str,
        fields: &Json,
        purchase: &Purchase,
    ) -> Result<Asking> {
        let expiry = host.now() + Millis::from(self.terms.wait_ms) + REQUEST_LIFE_MS;
        let (fields, purchase) = (fields.parse().unwrap_or_default(), purchase.describe(host)?);
        let payload = purchase.as_ref().map(|purchase| purchase.payload(fields.root(), &iso(expiry)));
        let dated = ObjectWriter::default()
            .copy(fields.root(), &|_, _| true)
            .put("expiry", &iso(expiry))
            .put_some("x402_payload", payload)
            .finish();
        Ok(Asking {
            identity: identity.into(),
            request: aprp::complete(dated.parse().unwrap_or_default().root(), host)?,
            purchase,
            expiry,
            idempotency_key: uuid(host)?,
            was_sent: false,
            approval_id: None,
            announced: None,
        })
    }
}
