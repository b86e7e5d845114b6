//! Asking the payment policy before an x402 client signs. One allow gives one signature.

mod answer;
mod body;
mod offer;
mod order;
mod purchase;
mod pursuer;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use url::Url;

pub use body::{Body, BodyReader};
pub use purchase::{Description, Purchase, with_purchase};

use self::offer::{Offer, not_signed};
use self::order::Order;
use self::purchase::bare_url;
use self::pursuer::X402Pursuer;
use super::client::{PaymentClient, PaymentError};
use crate::error::Result;
use crate::govern::{Announcements, pursue};
use crate::host::{Abort, Backoff, Deadline, LocalFuture};
use crate::json::Value;

/// Forgetting an unused order is safe: the next equal payment is decided and charged afresh.
const MOST_UNUSED_ORDERS: usize = 1_000;

pub const DEFAULT_MAX_VALIDITY_SECONDS: u32 = 3_600;

/// The user's side of one payment.
pub trait Buyer {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>>;
    fn announce(
        &self,
        approval_id: &str,
        reason: &str,
        request: &str,
    ) -> LocalFuture<'static, Result<()>>;
}

pub struct Terms {
    pub agent_id: String,
    pub task_id: String,
    pub wait_ms: u32,
    pub max_validity_seconds: u32,
}

/// The right to one signature.
pub struct Allow(UnusedOrder);

/// An order that may have an allow, under which nothing has been signed.
struct UnusedOrder {
    /// A text that equal payments share.
    identity: String,
    order: Order,
}

pub struct Authorizer {
    terms: Terms,
    announcements: Rc<Announcements>,
    /// The unused orders, oldest first. They are kept here because only this process can know that
    /// an answer never came or that the wallet did not sign, and a receipt cannot be released. A
    /// payment takes its order out of here, so two payments can never share one allow.
    unused: RefCell<VecDeque<UnusedOrder>>,
}

impl Authorizer {
    pub fn new(terms: Terms) -> Self {
        Self {
            terms,
            announcements: Rc::default(),
            unused: RefCell::default(),
        }
    }

    /// Returns the indexes of the offers that the x402 client may choose from. If there are none,
    /// the error says what is wrong with the first offer. `demand` is an `X402Demand` of
    /// `lib/sbo3l/x402.ts`.
    pub fn governable(&self, demand: Value) -> Result<Vec<u32>> {
        // After a redirect, the policy would judge one host while another named the price and the
        // recipient.
        if let Some(url) = demand.get("redirectedTo").as_str() {
            let url = Url::parse(&url).map_or("another URL".into(), |url| bare_url(&url));
            let url = crate::error::excerpt(&url, 300);
            return Err(not_signed(&format!(
                "{url} asks for payment after a redirect; request that URL itself"
            )));
        } else if demand.get("hasPayment").as_bool() == Some(true) {
            return Err(not_signed(
                "the request has a payment header already, so no other would be sent",
            ));
        }
        let mut places = Vec::new();
        let mut first_refusal = None;
        for (place, requirement) in (0..).zip(demand.get("accepts").items()) {
            match Offer::read(
                demand.get("version"),
                requirement,
                self.terms.max_validity_seconds,
            ) {
                Ok(_) => places.push(place),
                Err(refusal) => _ = first_refusal.get_or_insert(refusal),
            }
        }
        if places.is_empty() {
            return Err(
                first_refusal.unwrap_or_else(|| not_signed("the seller lists no way to pay"))
            );
        }
        Ok(places)
    }

    /// Keeps an allow under which no signature was sent. The next equal payment recovers it, and is
    /// not charged again.
    pub fn keep_unused(&self, allow: Allow) {
        self.keep(allow.0);
    }

    fn keep(&self, order: UnusedOrder) {
        let mut unused = self.unused.borrow_mut();
        if unused.len() == MOST_UNUSED_ORDERS {
            unused.pop_front();
        }
        unused.push_back(order);
    }

    fn take_unused(&self, identity: &str) -> Option<Order> {
        let mut unused = self.unused.borrow_mut();
        let place = unused.iter().position(|kept| kept.identity == identity)?;
        unused.remove(place).map(|kept| kept.order)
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
        let host = &*client.host;
        let terms = &self.terms;
        let offer = Offer::read(
            chosen.get("version"),
            chosen.get("requirement"),
            terms.max_validity_seconds,
        )?;
        let purchase = Purchase::new(
            chosen.get("method").text().into(),
            &chosen.get("url").text(),
            body,
        )?;
        let fields = offer.request_fields(&purchase, &terms.agent_id, &terms.task_id);
        let purchase_id = purchase.identity();
        let identity = [fields.as_str(), &purchase_id].concat();
        let new_order = || Order::new(host, &fields, &purchase, terms.wait_ms);
        let order = self.take_unused(&identity).map_or_else(new_order, Ok)?;
        let mut pursuer = X402Pursuer {
            authorizer: self,
            client,
            buyer,
            abort: abort.clone(),
            purchase_id: &purchase_id,
            new_order: &new_order,
            is_in_doubt: order.was_sent,
            order,
            waiting_for: None,
            approval_changed: None,
            backoff: Backoff::new(100, 2_000),
        };
        let granted = pursue(&mut pursuer, host, terms.wait_ms, abort.clone()).await;
        let unused = UnusedOrder {
            identity,
            order: pursuer.order,
        };
        let Err(error) = granted else {
            return Ok(Allow(unused));
        };
        if pursuer.is_in_doubt {
            self.keep(unused);
        }
        // The payment client wraps the reason of an abort in an error of its own.
        Deadline { at: None, abort }.check_abort()?;
        Err(error)
    }
}
