//! A payment request as it reaches the gate. It is read, made canonical and hashed once.

use std::cell::{Cell, RefCell};

use super::PaymentRefusal;
use crate::calendar::parse_rfc3339;
use crate::crypto::sha256_hex;
use crate::gate::events::{PaymentStep, PurchaseHashes, ShownPurchase};
use crate::gate::state::actions::Fingerprint;
use crate::host::Millis;
use crate::json::{CanonicalJson, Hazard, Json, NotCanonical, ObjectWriter, Value};
use crate::object;
use crate::sbo3l::aprp::{self, InvalidShape};
use crate::sbo3l::attempt::{ApprovalNews, PaymentAttempt};
use crate::sbo3l::client::Payer;
use crate::sbo3l::wire::PaymentRequest;

/// One valid payment request, from its arrival to its answer.
pub struct Submission {
    pub request: PaymentRequest,
    pub hash: String,
    pub(super) canonical: CanonicalJson,
    pub(super) expiry: Millis,
    /// Whether `x402_payload` has a number that an approver could not be shown as it was sent.
    pub(super) has_inexact_number: bool,
    pub(super) key_sha256: Option<String>,
    pub(super) payer: Payer,
    /// What an x402 payment buys, which only approvers are shown.
    pub(super) purchase: Option<CanonicalJson>,
    pub(super) fingerprint: Fingerprint,
    pub(super) purchase_hashes: Option<PurchaseHashes>,
    /// Whether the request may use the approval of an equal payment. An x402 client asks for this,
    /// since it remembers no approval itself.
    pub(super) shares_approvals: bool,
    /// What the caller is told of the approval. It is set as soon as the approval is read, since
    /// the turn may then fail on finding its answer archived.
    pub(super) approval: RefCell<ApprovalNews>,
    /// Whether another call in this process was already working on the same request.
    pub(super) is_duplicate: Cell<bool>,
    pub(super) is_caller_gone: Cell<bool>,
}

/// A request whose body is not valid. The SBO3L daemon looks at the agent and the idempotency key
/// first, so the mistake is reported only after those are checked.
pub struct Malformed {
    pub(super) agent_id: Option<String>,
    pub(super) key_sha256: Option<String>,
    pub(super) invalid: InvalidShape,
}

pub type Arrival = Result<Submission, Malformed>;

impl Submission {
    /// Reads a request. `body` is the attempt's body, already parsed.
    pub fn read(body: Value, attempt: PaymentAttempt) -> Result<Arrival, NotCanonical> {
        let canonical = CanonicalJson::of(body)?;
        let key_sha256 = attempt.idempotency_key.map(sha256_hex);
        Ok(match aprp::read(body) {
            Ok(request) => Ok(Self {
                hash: sha256_hex(canonical.as_str()),
                canonical,
                expiry: parse_rfc3339(&request.expiry).unwrap_or(0),
                has_inexact_number: body
                    .get("x402_payload")
                    .first_hazard(&[Hazard::InexactNumber])
                    .is_some(),
                fingerprint: Fingerprint::of_payment(&request),
                purchase_hashes: purchase_hashes(body, &request, attempt)?,
                request,
                key_sha256,
                payer: attempt.payer,
                purchase: attempt.purchase.map(|purchase| purchase.0.clone()),
                shares_approvals: attempt.purchase_id.is_some(),
                approval: RefCell::default(),
                is_duplicate: false.into(),
                is_caller_gone: false.into(),
            }),
            Err(invalid) => Err(Malformed {
                agent_id: body.get("agent_id").as_str().map(String::from),
                key_sha256,
                invalid,
            }),
        })
    }

    pub(super) fn nonce_replay(&self) -> PaymentRefusal {
        PaymentRefusal::NonceReplay {
            agent_id: self.request.agent_id.clone(),
            nonce: self.request.nonce.clone(),
        }
    }

    /// Returns the fields that every later event of this payment has.
    pub(super) fn step(&self) -> PaymentStep {
        PaymentStep {
            agent_id: self.request.agent_id.clone(),
            nonce: self.request.nonce.clone(),
            request_hash: self.hash.clone(),
            ..Default::default()
        }
    }
}

/// Returns the hashes that tie an approval to an x402 payment, or `None` for any other payment.
/// They cover all that an approver is shown, except what each attempt makes afresh, so that the
/// approval pays for nothing else. The client's own hash adds what is hidden from approvers.
fn purchase_hashes(
    body: Value,
    request: &PaymentRequest,
    attempt: PaymentAttempt,
) -> Result<Option<PurchaseHashes>, NotCanonical> {
    if attempt.purchase.is_none() && attempt.purchase_id.is_none() {
        return Ok(None);
    }
    let without = |value: Value, names: &[&str]| -> Json {
        ObjectWriter::default()
            .copy(value, &|name, _| !names.contains(&name))
            .finish()
    };
    let purchase = attempt
        .purchase
        .map(|purchase| purchase.0.parse())
        .unwrap_or_default();
    // When the purchase itself is given, `resource_hash` adds only a salt, so it is left out.
    let fresh: &[&str] = if attempt.purchase.is_some() {
        &["expires_at", "resource_hash"]
    } else {
        &["expires_at"]
    };
    let unsalted = without(purchase.root(), &["salt"]);
    let terms = object! {
        "request": without(body, &["nonce", "expiry", "x402_payload"]),
        "payload": without(body.get("x402_payload"), fresh),
        "purchase": unsalted,
        "purchaseId": attempt.purchase_id,
    };
    let shown = attempt.purchase.map(|_| {
        let identity = request.identity_with_payee(&purchase.root().get("url").text());
        ShownPurchase {
            payment_with_query: Fingerprint::of_identity(&identity).to_hex(),
            purchase: sha256_hex(unsalted.as_str()),
        }
    });
    Ok(Some(PurchaseHashes {
        covered: terms.parse().unwrap_or_default().root().canonical_hash()?,
        shown,
    }))
}
