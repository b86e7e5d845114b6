//! Verifies a bundle in one pass and in flat memory.
//!
//! The manifest may come last, so events are checked without it. The first failure of each kind is
//! kept, and they are reported at the end in the official verifier's order, followed by our stricter ones.

use base64ct::{Base64, Encoding};
use sha2::{Digest, Sha256};

use super::coverage::{Coverage, Extent};
use super::event::{EventFields, genesis_hash};
use super::hash_queue::HashQueue;
use super::reader::{Part, Reader};
use super::revealed::{Revealed, RowCheck};
use super::verdict::{
    BundleFailureCode as Code, BundleKind, BundleSuccess, BundleVerdict, Failure,
    ill_formed_string, invalid_pin, not_a_bundle,
};
use crate::crypto::{PublicKey, hex};
use crate::error::excerpt;
use crate::json::{Canonicalizer, Hazard, Json, Kind, NotCanonical, ObjectWriter, Value, to_json};

const SIGNED_FIELDS: [&str; 10] = [
    "bundleKind",
    "schemaVersion",
    "instanceId",
    "exportedAt",
    "runId",
    "count",
    "firstSeq",
    "lastSeq",
    "headHash",
    "eventHashesDigest",
];

#[derive(Default)]
pub struct BundleVerifier {
    pin: Option<String>,
    reader: Reader,
    unreadable: Option<Failure>,
    findings: Findings,
}

/// A bundle that has verified, with what is needed to place it among others.
pub(super) struct Verified {
    pub success: BundleSuccess,
    pub instance_id: String,
    pub run_id: Option<String>,
    pub exported_at: String,
    pub first_seq: u64,
    pub last_seq: u64,
    /// The last event that a prune on this chain deleted, or 0.
    pub pruned_through: u64,
    pub revealed: Revealed,
}

impl Verified {
    pub fn is_closed(&self) -> bool {
        self.success.next_key_fingerprint.is_some()
    }
}

struct FirstEvent {
    seq: String,
    prev_hash: String,
    run_id: Option<String>,
}

/// A failure, with the position of its event.
type FailureAt = Option<(u64, Failure)>;

/// What the parts read so far add up to, with the first failure of each kind.
#[derive(Default)]
struct Findings {
    manifest: Option<Json>,
    count: u64,
    hashes: Sha256,
    first: Option<FirstEvent>,
    last_seq: String,
    last_hash: String,
    previous_head_hash: Option<String>,
    previous_key_fingerprint: Option<String>,
    next_key_fingerprint: Option<String>,
    pruned_before: Option<String>,
    pruned_through: u64,
    rows: RowCheck,
    coverage: Coverage,
    hash_queue: HashQueue,
    unhashable: FailureAt,
    bad_link: FailureAt,
    /// The `seq` of the first event whose run is not the first event's.
    other_run: Option<String>,
    /// The first thing that the official verifier lets pass and we do not.
    strict_failure: Option<Failure>,
    /// The text that is hashed for an event. The buffer is kept so that events allocate nothing.
    scratch: String,
}

impl BundleVerifier {
    pub fn new(pin: Option<String>) -> Self {
        Self {
            pin,
            ..Self::default()
        }
    }

    /// Reads the next chunk. Returns false once no further byte can change the verdict.
    pub fn push(&mut self, chunk: &[u8]) -> bool {
        self.push_and_visit(chunk, &mut |_| ())
    }

    /// Works like `push`, and shows each part to `visit`, which must not trust it until the
    /// verdict is in.
    pub(super) fn push_and_visit(&mut self, chunk: &[u8], visit: &mut dyn FnMut(Part)) -> bool {
        if self.unreadable.is_none() {
            self.unreadable = self
                .reader
                .push(chunk, &mut |part| self.findings.add(part, visit))
                .err();
        }
        self.unreadable.is_none()
    }

    pub fn events(&self) -> u64 {
        self.findings.count
    }

    pub fn finish(self) -> BundleVerdict {
        self.conclude(&mut |_| ()).into()
    }

    /// Takes `visit` because the last events may not have been read yet.
    pub(super) fn conclude(mut self, visit: &mut dyn FnMut(Part)) -> Result<Verified, Failure> {
        self.unreadable.map_or(Ok(()), Err)?;
        self.reader
            .finish(&mut |part| self.findings.add(part, visit))?;
        let mut findings = self.findings;
        let text = findings.manifest.take().ok_or_else(not_a_bundle)?;
        let document = text.parse().map_err(|_| not_a_bundle())?;
        let manifest = document.root();

        let key = verify_signer(manifest, self.pin.as_deref())?;
        findings.check_count_and_digest(manifest)?;
        let bundle_kind = findings.check_events(manifest)?;
        findings.check_first_and_last(manifest)?;
        check_manifest_strictly(manifest)?;
        findings.strict_failure.map_or(Ok(()), Err)?;
        let rows = self.reader.has_revealed().then_some(findings.rows.count);
        let revealed = findings.rows.finish()?;
        let seq = |name| manifest.get(name).text().parse().unwrap_or(0);
        let extent = Extent {
            first_seq: seq("firstSeq"),
            last_seq: seq("lastSeq"),
            pruned_through: findings.pruned_through,
            is_closed: findings.next_key_fingerprint.is_some(),
            is_run: bundle_kind == BundleKind::Run,
        };
        let success = BundleSuccess {
            ok: true,
            count: findings.count,
            bundle_kind,
            head_hash: (findings.count > 0).then_some(findings.last_hash),
            key_fingerprint: key.fingerprint(),
            pinned: self.pin.is_some(),
            previous_head_hash: findings.previous_head_hash,
            previous_key_fingerprint: findings.previous_key_fingerprint,
            next_key_fingerprint: findings.next_key_fingerprint,
            revealed: rows,
            subjects: findings.coverage.report(&revealed, &extent)?,
            pruned_before: findings.pruned_before,
            earlier_count: None,
        };
        Ok(Verified {
            success,
            instance_id: manifest.get("instanceId").shown().into(),
            run_id: manifest.get("runId").as_str().map(String::from),
            exported_at: manifest.get("exportedAt").text().into(),
            first_seq: extent.first_seq,
            last_seq: extent.last_seq,
            pruned_through: extent.pruned_through,
            revealed,
        })
    }
}

impl From<Result<Verified, Failure>> for BundleVerdict {
    fn from(result: Result<Verified, Failure>) -> Self {
        result.map_or_else(Self::Failed, |bundle| Self::Verified(bundle.success.into()))
    }
}

impl Findings {
    fn add(&mut self, part: Part, visit: &mut dyn FnMut(Part)) {
        match part {
            Part::Manifest(manifest) => {
                self.manifest = (!manifest.is_nullish()).then(|| to_json(&manifest))
            }
            Part::Row(entry) => self.rows.add_row(entry),
            Part::Subjects(list) => self.rows.claim_subjects(list),
            Part::Event(event) => self.add_event(EventFields::of(event)),
        }
        visit(part);
    }

    fn add_event(&mut self, mut event: EventFields) {
        let seq = event.seq.shown();
        let hash = event.hash.shown();
        let prev_hash = event.prev_hash.text();
        let run_id = event.run_id.as_str();
        let named = |event_type, path| {
            event
                .event_type
                .is(event_type)
                .then(|| event.payload.at(path).as_str().map(String::from))?
        };
        self.next_key_fingerprint = named("audit.closed", "nextKeyFingerprint");
        if let Some(before) = named("audit.pruned", "before") {
            self.pruned_before = Some(before);
        }
        self.pruned_through = self.pruned_through.max(self.deleted_through(&event));
        if !self.rows.is_empty() {
            self.rows.add_event(&event);
            self.coverage.add_event(&self.rows.revealed, &event);
        }
        match &self.first {
            None => {
                self.previous_head_hash = named("audit.genesis", "previous.headHash");
                self.previous_key_fingerprint = named("audit.genesis", "previous.keyFingerprint");
                let seq = seq.to_string();
                let prev_hash = prev_hash.into_owned();
                self.first = Some(FirstEvent {
                    seq,
                    prev_hash,
                    run_id: run_id.map(Into::into),
                });
            }
            Some(first) => {
                self.hashes.update("\n");
                if self.bad_link.is_none() && prev_hash != self.last_hash {
                    self.bad_link = Some((self.count, broken_link(&seq)));
                }
                if self.other_run.is_none() && run_id.as_deref() != first.run_id.as_deref() {
                    self.other_run = Some(seq.to_string());
                }
            }
        }
        self.hashes.update(&*hash);
        if self.unhashable.is_none() {
            match event.write_hashed(&mut self.scratch) {
                Ok(()) => self
                    .hash_queue
                    .push(&self.scratch, &event.hash.text(), self.count, &seq),
                Err(problem) => {
                    self.unhashable = Some((self.count, unhashable(problem, &event, &seq)))
                }
            }
        }
        if self.strict_failure.is_none() {
            self.strict_failure = self.check_event_strictly(&event, &seq).err();
        }
        self.count += 1;
        str::clone_into(&seq, &mut self.last_seq);
        str::clone_into(&hash, &mut self.last_hash);
    }

    /// Returns the last event that this one says was deleted, or 0. A rollover of store format 2
    /// deleted all that came before its new chain, and named no seq.
    fn deleted_through(&self, event: &EventFields) -> u64 {
        if !event.event_type.is("audit.pruned") && !event.event_type.is("audit.dropped") {
            return 0;
        }
        let first_seq = self.first.as_ref().and_then(|first| first.seq.parse().ok());
        let before_chain = first_seq.map_or(0, |seq: u64| seq.saturating_sub(1));
        let named = event.payload.get("throughSeq").as_f64();
        named.map_or(before_chain, |seq| seq as u64)
    }

    fn check_event_strictly(&self, event: &EventFields, seq: &str) -> Result<(), Failure> {
        if event.has_duplicate_key {
            return Err(Code::DuplicateKey.at_event(seq, "holds a duplicate JSON key"));
        }
        if let Some(key) = event.unknown_key {
            let problem = format!(
                "has the unknown field \"{}\", which no hash covers",
                excerpt(&key.text(), 80)
            );
            return Err(Code::UnknownField.at_event(seq, &problem));
        }
        let is_decimal = event.seq.kind() == Kind::String
            && seq.bytes().all(|byte| byte.is_ascii_digit())
            && !seq.starts_with('0');
        if is_decimal && (seq.len(), seq) > (self.last_seq.len(), &self.last_seq) {
            return Ok(());
        }
        Err(Code::SeqNotRising.at_event(seq, "is not a decimal string above the seq before it"))
    }

    fn check_count_and_digest(&mut self, manifest: Value) -> Result<(), Failure> {
        let claimed = manifest.get("count");
        let reason = format!(
            "event count {} != manifest count {}",
            self.count,
            claimed.shown()
        );
        Code::CountMismatch.unless(claimed.as_f64() == Some(self.count as f64), &reason)?;
        let digest = hex(&std::mem::take(&mut self.hashes).finalize());
        let reason = "event hash set does not match the signed digest";
        Code::DigestMismatch.unless(manifest.get("eventHashesDigest").is(&digest), reason)
    }

    fn check_events(&mut self, manifest: Value) -> Result<BundleKind, Failure> {
        let (kind, bad_link) = match &*manifest.get("bundleKind").shown() {
            "run" => (
                self.check_run(manifest.get("runId"))
                    .map(|()| BundleKind::Run)?,
                None,
            ),
            "full" => {
                let genesis = genesis_hash(&manifest.get("instanceId").shown());
                let not_at_genesis = self
                    .first
                    .as_ref()
                    .filter(|first| first.prev_hash != genesis);
                (
                    BundleKind::Full,
                    not_at_genesis
                        .map(|first| (0, broken_link(&first.seq)))
                        .or(self.bad_link.take()),
                )
            }
            other => {
                return Err(
                    Code::UnknownBundleKind.because(&format!("unknown bundleKind \"{other}\""))
                );
            }
        };
        let tampered = self.hash_queue.finish().map(|(position, seq)| {
            (
                position,
                Code::HashMismatch.at_event(&seq, "hash mismatch (row tampered)"),
            )
        });
        let earliest = [self.unhashable.take(), tampered, bad_link]
            .into_iter()
            .flatten()
            .min_by_key(|(position, _)| *position);
        earliest.map_or(Ok(kind), |(_, failure)| Err(failure))
    }

    fn check_run(&self, run_id: Value) -> Result<(), Failure> {
        Code::MissingRunId.unless(!run_id.is_nullish(), "run bundle manifest is missing runId")?;
        let belongs = |first: &FirstEvent| first.run_id.as_ref().is_some_and(|id| run_id.is(id));
        let first_of_other_run = self.first.as_ref().filter(|first| !belongs(first));
        let run_id = run_id.shown();
        match first_of_other_run
            .map(|first| &first.seq)
            .or(self.other_run.as_ref())
        {
            Some(seq) => {
                Err(Code::ForeignEvent.at_event(seq, &format!("does not belong to run {run_id}")))
            }
            None => Ok(()),
        }
    }

    fn check_first_and_last(&self, manifest: Value) -> Result<(), Failure> {
        let first_seq = self.first.as_ref().map_or("", |first| &first.seq);
        let ends = [
            (
                Code::HeadMismatch,
                "headHash",
                "head hash does not match manifest",
                self.last_hash.as_str(),
            ),
            (
                Code::FirstSeqMismatch,
                "firstSeq",
                "first seq does not match manifest",
                first_seq,
            ),
            (
                Code::LastSeqMismatch,
                "lastSeq",
                "last seq does not match manifest",
                self.last_seq.as_str(),
            ),
        ];
        ends.into_iter()
            .try_for_each(|(code, field, reason, actual)| {
                let claimed = manifest.get(field);
                code.unless(
                    if self.count == 0 {
                        claimed.kind() == Kind::Null
                    } else {
                        claimed.is(actual)
                    },
                    reason,
                )
            })
    }
}

fn unhashable(problem: NotCanonical, event: &EventFields, seq: &str) -> Failure {
    match problem {
        NotCanonical::IllFormedString => {
            ill_formed_string(Some(seq), &event.first_ill_formed_string())
        }
        NotCanonical::NumberOverflow => {
            Code::NumberOverflow.at_event(seq, "holds a number that overflows a double")
        }
    }
}

fn broken_link(seq: &str) -> Failure {
    Code::BrokenLink.at_event(seq, "breaks chain linkage")
}

fn verify_signer(manifest: Value, pin: Option<&str>) -> Result<PublicKey, Failure> {
    let key = PublicKey::from_pem(&manifest.get("publicKeyPem").text());
    if let Some(pin) = pin.map(PublicKey::parse) {
        let pin = Some(pin.ok_or_else(invalid_pin)?);
        Code::KeyMismatch.unless(
            pin == key,
            "manifest public key does not match the pinned key",
        )?;
    }
    let invalid = || Code::SignatureInvalid.because("manifest signature invalid");
    let signed = ObjectWriter::default()
        .copy(manifest, &|name, _| SIGNED_FIELDS.contains(&name))
        .finish();
    let signed = signed.parse().map_err(|_| invalid())?;
    if let Some((_, path)) = signed.root().first_hazard(&[Hazard::LoneSurrogate]) {
        return Err(ill_formed_string(None, &path));
    }
    let message = signed.root().canonical().map_err(|_| invalid())?;
    let signature = Base64::decode_vec(&manifest.get("signature").text()).map_err(|_| invalid())?;
    key.filter(|key| key.verifies(message.as_str(), &signature))
        .ok_or_else(invalid)
}

fn check_manifest_strictly(manifest: Value) -> Result<(), Failure> {
    let is_known =
        |name: &str| SIGNED_FIELDS.contains(&name) || matches!(name, "publicKeyPem" | "signature");
    if let Some(name) = manifest
        .members()
        .map(|(key, _)| key.text())
        .find(|name| !is_known(name))
    {
        let reason = format!(
            "manifest has the unknown field \"{}\", which no signature covers",
            excerpt(&name, 80)
        );
        return Err(Code::UnknownField.because(&reason));
    }
    let mut canonicalizer = Canonicalizer::default();
    let written = canonicalizer.write(manifest, &mut String::new());
    Code::DuplicateKey.unless(
        !canonicalizer.saw_duplicate_key,
        "manifest holds a duplicate JSON key",
    )?;
    Code::IllFormedString.unless(
        written.is_ok(),
        "manifest contains an ill-formed string in its public key",
    )?;
    let version = manifest.get("schemaVersion");
    let reason = format!(
        "unknown schemaVersion {}; this verifier knows 1",
        excerpt(&version.shown(), 80)
    );
    Code::UnknownSchemaVersion.unless(version.as_f64() == Some(1.0), &reason)
}
