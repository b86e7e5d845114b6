//! The daemon's wire types. `aprp` holds the constraints on a request's values.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use crate::json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
    RequiresHuman,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum PaymentStatus {
    AutoApproved,
    Rejected,
    RequiresHuman,
}

impl Decision {
    pub fn status(self) -> PaymentStatus {
        match self {
            Self::Allow => PaymentStatus::AutoApproved,
            Self::Deny => PaymentStatus::Rejected,
            Self::RequiresHuman => PaymentStatus::RequiresHuman,
        }
    }
}

choices!(AprpIntent {
    PurchaseApiCall "purchase_api_call", PurchaseDataset "purchase_dataset", PayComputeJob "pay_compute_job",
    PayAgentService "pay_agent_service", Tip "tip"
});
choices!(AprpRiskClass { Low "low", Medium "medium", High "high", Critical "critical" });
choices!(AprpPaymentProtocol {
    X402 "x402", L402 "l402", Erc20Transfer "erc20_transfer", SmartAccountSession "smart_account_session"
});
choices!(AprpMethod { Get "GET", Post "POST", Put "PUT", Patch "PATCH", Delete "DELETE" });
choices!(AprpResultKind { Json "json", File "file", Receipt "receipt", None "none" });

#[derive(Deserialize, Tsify)]
pub struct AprpMoney {
    /// A decimal, such as "0.05".
    pub value: String,
    #[tsify(type = "\"USD\"")]
    pub currency: String,
}

#[derive(Deserialize, Tsify)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AprpDestination {
    X402Endpoint {
        url: String,
        method: AprpMethod,
        #[tsify(optional, type = "string | null")]
        expected_recipient: Option<String>,
    },
    Eoa {
        address: String,
    },
    SmartAccount {
        address: String,
    },
    Erc20Transfer {
        token_address: String,
        recipient: String,
    },
}

impl AprpDestination {
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::X402Endpoint { url, .. } => Some(url),
            Self::Eoa { .. } | Self::SmartAccount { .. } | Self::Erc20Transfer { .. } => None,
        }
    }

    /// Returns the address that receives the money, where the destination names one.
    pub fn recipient(&self) -> Option<&str> {
        match self {
            Self::X402Endpoint {
                expected_recipient, ..
            } => expected_recipient.as_deref(),
            Self::Eoa { address } | Self::SmartAccount { address } => Some(address),
            Self::Erc20Transfer { recipient, .. } => Some(recipient),
        }
    }
}

#[derive(Deserialize, Tsify)]
pub struct AprpExpectedResult {
    pub kind: AprpResultKind,
    #[tsify(optional)]
    pub sha256: Option<String>,
    #[tsify(optional)]
    pub content_type: Option<String>,
}

/// As much of a request's `x402_payload` as a gate reads.
#[derive(Deserialize)]
pub struct X402Payload {
    pub challenge_url: String,
    pub chain: String,
    pub recipient: String,
}

#[derive(Deserialize, Tsify)]
pub struct PaymentRequest {
    pub agent_id: String,
    pub task_id: String,
    pub intent: AprpIntent,
    pub amount: AprpMoney,
    pub token: String,
    pub destination: AprpDestination,
    pub payment_protocol: AprpPaymentProtocol,
    pub chain: String,
    pub provider_url: String,
    pub expiry: String,
    pub nonce: String,
    pub risk_class: AprpRiskClass,
    #[tsify(optional, type = "Record<string, unknown> | null")]
    pub x402_payload: Option<X402Payload>,
    #[tsify(optional, type = "AprpExpectedResult | null")]
    pub expected_result: Option<AprpExpectedResult>,
}

#[derive(Clone, Serialize, Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct ReceiptSignature {
    #[tsify(type = "\"ed25519\"")]
    pub algorithm: String,
    pub key_id: String,
    pub signature_hex: String,
}

/// A signed decision. Its fields are in canonical order, so its JSON without `signature` is the
/// text that was signed.
#[derive(Clone, Serialize, Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct PolicyReceipt {
    pub agent_id: String,
    pub audit_event_id: String,
    pub decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub deny_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub execution_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub expires_at: Option<String>,
    pub issued_at: String,
    pub policy_hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "number | null")]
    pub policy_version: Option<u32>,
    #[tsify(type = "\"sbo3l.policy_receipt.v1\"")]
    pub receipt_type: String,
    pub request_hash: String,
    #[serde(skip_serializing_if = "crate::sbo3l::receipt::is_unsigned")]
    #[tsify(type = "ReceiptSignature")]
    pub signature: Option<ReceiptSignature>,
    #[tsify(type = "1")]
    pub version: u32,
}

#[derive(Serialize, Tsify)]
pub struct PaymentRequestResponse {
    pub status: PaymentStatus,
    pub decision: Decision,
    pub deny_code: Option<String>,
    pub matched_rule_id: Option<String>,
    pub request_hash: String,
    pub policy_hash: String,
    pub audit_event_id: String,
    pub receipt: PolicyReceipt,
}

impl PaymentRequestResponse {
    pub fn new(receipt: PolicyReceipt, matched_rule_id: Option<String>) -> Self {
        Self {
            status: receipt.decision.status(),
            decision: receipt.decision,
            deny_code: receipt.deny_code.clone(),
            matched_rule_id,
            request_hash: receipt.request_hash.clone(),
            policy_hash: receipt.policy_hash.clone(),
            audit_event_id: receipt.audit_event_id.clone(),
            receipt,
        }
    }
}

#[derive(Clone, Debug, Serialize, Tsify)]
pub struct ProblemDetail {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    pub code: String,
}

impl ProblemDetail {
    pub fn new(status: u16, code: &str, title: &str, detail: &str) -> Self {
        let r#type = format!("https://schemas.sbo3l.dev/errors/{code}");
        Self {
            r#type,
            title: title.into(),
            status,
            detail: detail.into(),
            code: code.into(),
        }
    }

    pub fn describes(value: Value) -> bool {
        let has_texts = ["type", "title", "detail", "code"]
            .iter()
            .all(|name| value.get(name).as_str().is_some());
        has_texts && value.get("status").as_f64().is_some()
    }
}
