//! Verifies a file without being told whether it is a bundle, a receipt or a capsule.

use serde::Serialize;
use tsify::Tsify;

use crate::audit::{BundleFailureCode, BundleVerdict, BundleVerifier};
use crate::crypto::PublicKey;
use crate::json::{Document, Value};
use crate::limits::BUNDLE_DEPTH;
use crate::sbo3l::capsule::{CapsuleReport, CapsuleTrust, verify_capsule};
use crate::sbo3l::receipt::{ReceiptFailureCode, ReceiptVerdict, verify_answer, verify_receipt};
use crate::sbo3l::wire::PolicyReceipt;

/// A capsule's audit segment may take 1 MiB when compact; this leaves room for indentation.
const WHOLE_DOCUMENT_BYTES: usize = 8 << 20;

#[derive(Serialize, Tsify)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Evidence {
    /// A file that is no bundle, receipt or capsule is also reported as this, with a failed verdict.
    Bundle {
        verdict: BundleVerdict,
    },
    #[serde(rename_all = "camelCase")]
    Receipt {
        verdict: ReceiptVerdict,
        receipt: Option<Box<PolicyReceipt>>,
        key_fingerprint: Option<String>,
    },
    Capsule {
        verdict: Box<CapsuleReport>,
    },
}

pub struct EvidenceVerifier {
    bundle: BundleVerifier,
    key: Option<String>,
    /// The bytes so far, while they could still be something other than a bundle.
    whole: Option<Vec<u8>>,
}

impl EvidenceVerifier {
    pub fn for_any_kind(key: Option<String>) -> Self {
        Self {
            whole: Some(Vec::new()),
            ..Self::for_bundle(key)
        }
    }

    pub fn for_bundle(key: Option<String>) -> Self {
        Self {
            bundle: BundleVerifier::new(key.clone()),
            key,
            whole: None,
        }
    }

    /// Reads the next chunk. Returns false once no further byte can change the verdict.
    pub fn push(&mut self, chunk: &[u8]) -> bool {
        let readable = self.bundle.push(chunk);
        self.whole.take_if(|whole| {
            self.bundle.events() > 0 || whole.len() + chunk.len() > WHOLE_DOCUMENT_BYTES
        });
        if let Some(whole) = &mut self.whole {
            whole.extend_from_slice(chunk);
        }
        readable
    }

    pub fn events(&self) -> u64 {
        self.bundle.events()
    }

    pub fn finish(self, audit_key: Option<PublicKey>) -> Evidence {
        let verdict = self.bundle.finish();
        let is_not_a_bundle = matches!(&verdict, BundleVerdict::Failed(failure) if failure.code == BundleFailureCode::NotABundle);
        let text = self
            .whole
            .filter(|_| is_not_a_bundle)
            .and_then(|whole| String::from_utf8(whole).ok())
            .unwrap_or_default();
        let Ok(document) = Document::parse(text.trim_start_matches('\u{feff}'), BUNDLE_DEPTH)
        else {
            return Evidence::Bundle { verdict };
        };
        let root = document.root();
        let key = self.key.as_deref().map(PublicKey::parse);
        if key == Some(None) {
            Evidence::Bundle {
                verdict: BundleVerdict::invalid_pin(),
            }
        } else if root
            .get("schema")
            .text()
            .starts_with("sbo3l.passport_capsule")
        {
            let trust = CapsuleTrust {
                receipt_key: key.flatten(),
                audit_key,
                policy: Value::MISSING,
            };
            Evidence::Capsule {
                verdict: Box::new(verify_capsule(root, &trust)),
            }
        } else if !root.get("receipt_type").is_missing()
            || !root.at("receipt.receipt_type").is_missing()
        {
            receipt_evidence(root, key.flatten())
        } else {
            Evidence::Bundle { verdict }
        }
    }
}

/// Verifies `root`, which is either a receipt or a daemon's whole answer.
fn receipt_evidence(root: Value, key: Option<PublicKey>) -> Evidence {
    let is_answer = root.get("receipt_type").is_missing();
    let verified = match &key {
        None => Err(ReceiptFailureCode::KeyRequired
            .because("a receipt carries no key, so the signer's public key must be given")),
        Some(key) if is_answer => verify_answer(root, key, Value::MISSING)
            .and_then(|()| PolicyReceipt::read(root.get("receipt"))),
        Some(key) => verify_receipt(root, key, Value::MISSING),
    };
    let receipt = verified.as_ref().ok().cloned().map(Box::new);
    Evidence::Receipt {
        verdict: verified.into(),
        receipt,
        key_fingerprint: key.map(|key| key.fingerprint()),
    }
}
