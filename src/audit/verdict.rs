//! The verdict on a bundle: the official verifier's shape, plus `code` and `pinned`.

use serde::Serialize;
use tsify::Tsify;

use crate::json::{Path, name_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum BundleFailureCode {
    InvalidJson,
    TooDeep,
    TooLarge,
    NotABundle,
    InvalidPin,
    KeyMismatch,
    IllFormedString,
    NumberOverflow,
    SignatureInvalid,
    CountMismatch,
    DigestMismatch,
    MissingRunId,
    ForeignEvent,
    UnknownBundleKind,
    HashMismatch,
    BrokenLink,
    HeadMismatch,
    FirstSeqMismatch,
    LastSeqMismatch,
    DuplicateKey,
    UnknownField,
    SeqNotRising,
    UnknownSchemaVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum BundleKind {
    Full,
    Run,
}

#[derive(Clone, Debug, Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct BundleSuccess {
    #[tsify(type = "true")]
    pub ok: bool,
    pub count: u64,
    pub bundle_kind: BundleKind,
    pub head_hash: Option<String>,
    pub key_fingerprint: String,
    /// Whether the signer's key was pinned. If not, the bundle is intact, but anyone could have
    /// made and signed it.
    pub pinned: bool,
    /// The head of the previous chain, if a rollover began this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_head_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_key_fingerprint: Option<String>,
    /// The fingerprint of the next chain's key, if a rollover closed this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_key_fingerprint: Option<String>,
}

#[derive(Clone, Debug, Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct BundleFailure {
    #[tsify(type = "false")]
    pub ok: bool,
    pub code: BundleFailureCode,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_seq: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Tsify)]
#[serde(untagged)]
pub enum BundleVerdict {
    Verified(BundleSuccess),
    Failed(Box<BundleFailure>),
}

pub(super) type Failure = Box<BundleFailure>;

impl BundleFailureCode {
    pub(super) fn because(self, reason: &str) -> Failure {
        let reason = reason.into();
        Box::new(BundleFailure {
            ok: false,
            code: self,
            reason,
            failed_seq: None,
            reason_code: None,
            path: None,
        })
    }

    pub(super) fn unless(self, holds: bool, reason: &str) -> Result<(), Failure> {
        if holds {
            Ok(())
        } else {
            Err(self.because(reason))
        }
    }

    #[cold]
    pub(super) fn at_event(self, seq: &str, problem: &str) -> Failure {
        let mut failure = self.because(&format!("event seq {seq} {problem}"));
        failure.failed_seq = Some(seq.into());
        failure
    }
}

/// Reports an unpaired surrogate in the event `seq`, or in the manifest if `seq` is `None`.
pub(super) fn ill_formed_string(seq: Option<&str>, path: &Path) -> Failure {
    let code = BundleFailureCode::IllFormedString;
    let problem = format!(
        "contains an ill-formed string (unpaired surrogate) at {path}: the spec requires I-JSON (RFC 7493) input, \
         so this bundle can never cross-verify"
    );
    let mut failure = seq.map_or_else(
        || code.because(&format!("manifest {problem}")),
        |seq| code.at_event(seq, &problem),
    );
    failure.reason_code = Some(name_of(&code));
    failure.path = Some(path.to_string());
    failure
}

pub(super) fn not_a_bundle() -> Failure {
    BundleFailureCode::NotABundle
        .because("not a proof bundle: expected an object { manifest, events: [] }")
}

pub(super) fn invalid_pin() -> Failure {
    BundleFailureCode::InvalidPin.because(
        "the pinned key is empty, or is not an Ed25519 public key as SPKI PEM or 64 hex digits",
    )
}

impl BundleVerdict {
    pub fn invalid_pin() -> Self {
        Self::Failed(invalid_pin())
    }
}
