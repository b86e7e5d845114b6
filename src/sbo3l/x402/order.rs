//! The payment request of one fetch, with the claim under which a repeat gets the same decision.

use super::purchase::{Description, Purchase, with_purchase};
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::host::{Host, Millis};
use crate::ids::uuid;
use crate::json::{Json, ObjectWriter};
use crate::sbo3l::aprp;

/// An approval ends with its request, so a request lives this long after the wait for it.
const REQUEST_LIFE_MS: Millis = 24 * HOUR;

pub struct Order {
    pub request: Json,
    pub purchase: Option<Description>,
    pub claim: String,
    /// An allow that is recovered after this is not signed, since the policy may have changed long ago.
    pub expiry: Millis,
    pub was_sent: bool,
}

impl Order {
    /// `fields` are the members of the request that the offer and the purchase decide.
    pub fn new(host: &dyn Host, fields: &Json, purchase: &Purchase, wait_ms: u32) -> Result<Self> {
        let expiry = host.now() + Millis::from(wait_ms) + REQUEST_LIFE_MS;
        let fields = fields.parse().unwrap_or_default();
        let purchase = purchase.describe(host)?;
        let payload = purchase
            .as_ref()
            .map(|purchase| purchase.payload(fields.root(), &iso(expiry)));
        let dated = ObjectWriter::default()
            .copy(fields.root(), &|_, _| true)
            .put("expiry", &iso(expiry))
            .put_some("x402_payload", payload)
            .finish();
        Ok(Self {
            request: aprp::complete(dated.parse().unwrap_or_default().root(), host)?,
            purchase,
            claim: uuid(host)?,
            expiry,
            was_sent: false,
        })
    }

    pub fn as_approvers_see_it(&self) -> Json {
        let purchase = self
            .purchase
            .as_ref()
            .map(|purchase| purchase.0.parse())
            .unwrap_or_default();
        with_purchase(
            self.request.parse().unwrap_or_default().root(),
            purchase.root(),
        )
    }
}
