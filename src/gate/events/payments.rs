//! Payments: a decision, and what came of sending an allowed one to KeeperHub. The fields are in
//! alphabetical order, which lets a payload be written as canonical JSON in one pass.

use serde::{Deserialize, Serialize};

use super::text_if_shown;
use crate::calendar::Timestamp;
use crate::json::CanonicalJson;
use crate::sbo3l::policy::BudgetScope;
use crate::sbo3l::wire::PolicyReceipt;

/// What an allow took from one budget.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetCharge {
    pub amount_usd: String,
    /// The day, the month or the provider.
    pub bucket: String,
    pub scope: BudgetScope,
}

/// The hashes that tell an x402 payment from others with the same agent, task, amount and
/// destination.
#[derive(Clone, Serialize, Deserialize)]
pub struct PurchaseHashes {
    /// The hash of all that its approval covers.
    pub covered: String,
    /// This is set if approvers are shown a query or a body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<ShownPurchase>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownPurchase {
    /// The fingerprint of a plain payment whose destination is the purchase's whole URL.
    pub payment_with_query: String,
    /// The hash of the purchase without its salt.
    pub purchase: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentDecided {
    pub agent_id: String,
    /// The approval that this decision asked for, or else used up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// The request that people approved, if this is an equal one that is allowed in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_request_hash: Option<String>,
    /// When the first attempt will have ended. It is set with `execute`, except in format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt_ends_at: Option<Timestamp>,
    pub charges: Vec<BudgetCharge>,
    /// Whether the gate goes on to send the payment to KeeperHub.
    pub execute: bool,
    /// When the request expires, which `redact` cannot hide. Formats 1 and 2 did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key_sha256: Option<String>,
    pub matched_rule_id: Option<String>,
    pub nonce: String,
    /// What this request buys, to compare with what was approved. It goes with
    /// `approved_request_hash`, and only the private row keeps it.
    #[serde(skip)]
    pub purchase: Option<CanonicalJson>,
    /// The hashes by which an equal x402 payment finds the approval that this decision asks for. A
    /// query or a body could be guessed from them, so they never reach the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purchase_fingerprint: Option<PurchaseHashes>,
    pub receipt: PolicyReceipt,
    /// The payment request. Unless `execute` is set, `redact` may have dropped it or left anything
    /// in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<CanonicalJson>,
    pub request_hash: String,
    /// The hash of the URL that the payment is sent to. It is set with `execute`, except in format
    /// 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_sha256: Option<String>,
}

/// The policy could not be evaluated. The nonce is spent all the same.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentFailed {
    pub agent_id: String,
    pub code: String,
    #[serde(default, deserialize_with = "text_if_shown")]
    pub detail: Option<String>,
    /// When the request expires, as in `PaymentDecided`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key_sha256: Option<String>,
    pub nonce: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<CanonicalJson>,
    pub request_hash: String,
}

/// A step on an allowed payment's way, other than its execution. The event's type says which.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentStep {
    pub agent_id: String,
    /// When the attempt that this step announces will have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt_ends_at: Option<Timestamp>,
    /// This and `reason` say why the attempt before this step failed.
    #[serde(
        default,
        deserialize_with = "text_if_shown",
        skip_serializing_if = "Option::is_none"
    )]
    pub detail: Option<String>,
    /// The key of the request that resumes the payment or collects its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key_sha256: Option<String>,
    pub nonce: String,
    #[serde(
        default,
        deserialize_with = "text_if_shown",
        skip_serializing_if = "Option::is_none"
    )]
    pub reason: Option<String>,
    pub request_hash: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentExecuted {
    pub agent_id: String,
    /// Whether the caller was still waiting for the answer. Format 1 does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key_sha256: Option<String>,
    pub matched_rule_id: Option<String>,
    pub nonce: String,
    /// The decision's receipt, signed again with the execution's reference.
    pub receipt: PolicyReceipt,
    pub request_hash: String,
}

/// An administrator, who is the event's actor, says what became of an unfinished payment.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentSettled {
    pub agent_id: String,
    pub executed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_rule_id: Option<String>,
    pub nonce: String,
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
    /// If the payment was executed, this is its receipt, as in `PaymentExecuted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<PolicyReceipt>,
    pub request_hash: String,
}
