//! Signing and verifying receipts.

use serde::Serialize;
use tsify::Tsify;

use super::wire::{Decision, PolicyReceipt, ReceiptSignature};
use crate::crypto::{PublicKey, SecretKey, hex};
use crate::error::{Error, ErrorCode};
use crate::json::{Canonicalizer, Json, Nulls, Value, name_of, to_json};
use crate::object;

pub const RECEIPT_TYPE: &str = "sbo3l.policy_receipt.v1";
const ALGORITHM: &str = "ed25519";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ReceiptFailureCode {
    Malformed,
    KeyRequired,
    SignatureInvalid,
    RequestMismatch,
    AnswerMismatch,
}

pub struct ReceiptFailure {
    pub code: ReceiptFailureCode,
    pub reason: String,
}

impl ReceiptFailureCode {
    pub fn because(self, reason: &str) -> ReceiptFailure {
        ReceiptFailure {
            code: self,
            reason: reason.into(),
        }
    }
}

impl From<ReceiptFailure> for Error {
    fn from(failure: ReceiptFailure) -> Self {
        let message = format!("the answer cannot be trusted: {}", failure.reason);
        Self::new(ErrorCode::InvalidReceipt, message)
            .with_details(object! { "reason": failure.code })
    }
}

#[derive(Serialize, Tsify)]
#[serde(untagged)]
pub enum ReceiptVerdict {
    Verified {
        #[tsify(type = "true")]
        ok: bool,
    },
    Failed {
        #[tsify(type = "false")]
        ok: bool,
        code: ReceiptFailureCode,
        reason: String,
    },
}

impl From<Result<PolicyReceipt, ReceiptFailure>> for ReceiptVerdict {
    fn from(result: Result<PolicyReceipt, ReceiptFailure>) -> Self {
        match result {
            Ok(_) => Self::Verified { ok: true },
            Err(ReceiptFailure { code, reason }) => Self::Failed {
                ok: false,
                code,
                reason,
            },
        }
    }
}

/// This wraps `Option::is_none`, because tsify makes a field optional in TypeScript when it sees that name.
pub(super) fn is_unsigned(signature: &Option<ReceiptSignature>) -> bool {
    signature.is_none()
}

/// Refuses what has no canonical form, and duplicate keys: a reader could be shown one of the two
/// while the other is verified.
pub(super) fn unambiguous(document: Value) -> Result<(), String> {
    let mut canonicalizer = Canonicalizer::default();
    canonicalizer
        .write(document, &mut String::new())
        .map_err(|problem| problem.to_string())?;
    if canonicalizer.saw_duplicate_key {
        Err("it holds a duplicate JSON key".into())
    } else {
        Ok(())
    }
}

impl PolicyReceipt {
    pub fn read(value: Value) -> Result<Self, ReceiptFailure> {
        let malformed = |problem: &str| {
            ReceiptFailureCode::Malformed.because(&format!("not a receipt: {problem}"))
        };
        let receipt: Self = value
            .decode(Nulls::Absent)
            .map_err(|invalid| malformed(&invalid.to_string()))?;
        let is_ed25519 = receipt
            .signature
            .as_ref()
            .is_some_and(|signature| signature.algorithm == ALGORITHM);
        if receipt.receipt_type != RECEIPT_TYPE || receipt.version != 1 || !is_ed25519 {
            return Err(malformed(
                "expected version 1 of sbo3l.policy_receipt.v1, with an ed25519 signature",
            ));
        }
        unambiguous(value)
            .map(|()| receipt)
            .map_err(|problem| malformed(&problem))
    }

    fn signed_text(&self) -> Json {
        to_json(&Self {
            signature: None,
            ..self.clone()
        })
    }

    pub fn sign(mut self, key: &SecretKey) -> Self {
        self.signature = None;
        let signature_hex = hex(&key.sign(to_json(&self).as_str()));
        self.signature = Some(ReceiptSignature {
            algorithm: ALGORITHM.into(),
            key_id: "governed-tools-gate".into(),
            signature_hex,
        });
        self
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.signature.as_ref().is_some_and(|signature| {
            key.verifies_hex(self.signed_text().as_str(), &signature.signature_hex)
        })
    }
}

/// Checks the signature and, unless `request` is missing, that the receipt is for it.
pub fn verify_receipt(
    receipt: Value,
    key: &PublicKey,
    request: Value,
) -> Result<PolicyReceipt, ReceiptFailure> {
    let receipt = PolicyReceipt::read(receipt)?;
    if !receipt.is_signed_by(key) {
        return Err(ReceiptFailureCode::SignatureInvalid
            .because("the receipt's signature does not verify under this key"));
    }
    let is_for_request = || {
        request
            .canonical_hash()
            .is_ok_and(|hash| hash == receipt.request_hash)
    };
    if !request.is_missing() && !is_for_request() {
        return Err(
            ReceiptFailureCode::RequestMismatch.because("the receipt is for another request")
        );
    }
    Ok(receipt)
}

/// Compares the unsigned outer answer with whatever its receipt says.
pub fn compare_answer(answer: Value) -> Result<(), ReceiptFailure> {
    let receipt = answer.get("receipt");
    let differs = |name: &&str| {
        !receipt.get(name).is_nullish() && !receipt.get(name).same_as(answer.get(name))
    };
    let fields = [
        "decision",
        "deny_code",
        "request_hash",
        "policy_hash",
        "audit_event_id",
    ];
    fields
        .into_iter()
        .find(differs)
        .map_or(Ok(()), |name| Err(answer_mismatch(name)))
}

/// Verifies the whole answer: its receipt must be signed, be for `request`, and agree with the
/// outer fields.
pub fn verify_answer(answer: Value, key: &PublicKey, request: Value) -> Result<(), ReceiptFailure> {
    let receipt = verify_receipt(answer.get("receipt"), key, request)?;
    unambiguous(answer).map_err(|problem| ReceiptFailureCode::Malformed.because(&problem))?;
    compare_answer(answer)?;
    if answer.get("deny_code").as_str().as_deref() != receipt.deny_code.as_deref() {
        return Err(answer_mismatch("deny_code"));
    }
    if answer
        .get("status")
        .is(&name_of(&receipt.decision.status()))
    {
        Ok(())
    } else {
        Err(answer_mismatch("status"))
    }
}

fn answer_mismatch(field: &str) -> ReceiptFailure {
    ReceiptFailureCode::AnswerMismatch.because(&format!("its {field} disagrees with its receipt"))
}

/// Returns the decision in a 200 answer, or `None` if the answer is not a decision with a receipt.
pub fn decision_of(answer: Value) -> Option<Decision> {
    answer
        .get("decision")
        .decode(Nulls::Refused)
        .ok()
        .filter(|_| answer.get("receipt").is_object())
}
