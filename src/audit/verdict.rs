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
    RevealedMalformed,
    RevealedMismatch,
    SubjectMismatch,
    EarlierInvalid,
    NotAnExtension,
    NotInSequence,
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
    /// How many private rows the bundle shows, if it was exported with `reveal`. Each matches its
    /// hash on the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revealed: Option<u64>,
    /// Whether all is shown of the subjects that are revealed, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subjects: Option<SubjectReport>,
    /// If this chain records a prune: the time before which the gate holds no history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pruned_before: Option<String>,
    /// With the option `earlier`: how many events that bundle has. This one extends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_count: Option<u64>,
}

/// The sessions that carry the tag of a revealed subject.
#[derive(Clone, Debug, Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct SubjectReport {
    /// Whether a session is `unrevealed`, or events are `missing`.
    pub incomplete: bool,
    /// The first 20 subjects.
    pub names: Vec<String>,
    /// How many subjects are revealed.
    pub count: u64,
    pub sessions: u64,
    /// How many of the sessions the chain says were erased.
    pub erased: u64,
    /// How many have events that the chain says were pruned.
    pub pruned: u64,
    /// How many lack a private row for neither reason.
    pub unrevealed: u64,
    /// The ids of up to 100 of those.
    pub unrevealed_ids: Vec<String>,
    /// How many other sessions were opened before the first event and have no check since, so that
    /// their tags are unknown.
    pub unattributed: u64,
    /// The events before and after the bundles that the chain does not say were pruned.
    pub missing: Vec<MissingEvents>,
    /// If only an earlier export reveals a subject: its last event. Nothing later is judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through_seq: Option<String>,
}

#[derive(Clone, Debug, Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct MissingEvents {
    pub first_seq: String,
    /// It is left out for the events that follow the last bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seq: Option<String>,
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
    Verified(Box<BundleSuccess>),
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
