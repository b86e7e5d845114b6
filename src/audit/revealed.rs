//! Checks a bundle's `revealed` rows against the hashes that its events name.
//!
//! The rows come before the events, and neither are held. One running digest takes each row's seq
//! and hash, a second takes the same from the events at those seqs, and the two must agree.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::EventFields;
use super::seq_set::SeqSet;
use super::verdict::{BundleFailureCode as Code, Failure};
use crate::crypto::{from_hex, is_lower_hex, sha256_hex};
use crate::error::excerpt;
use crate::json::{Document, Value};
use crate::limits::BUNDLE_DEPTH;

const MOST_SUBJECTS: usize = 1 << 20;
const MOST_SUBJECTS_NAMED: usize = 20;

/// Returns the tag that the chain shows for each session about this subject.
pub fn subject_tag(salt: &str, subject: &str) -> String {
    sha256_hex(&[salt, subject].concat())
}

/// Returns the hash that a revealed row of the event with this payload must have. If the private
/// row also holds a credential, that is the hash of the rest.
pub fn revealable_hash(payload: Value<'_>) -> Value<'_> {
    Some(payload.get("keptSha256"))
        .filter(|hash| !hash.is_missing())
        .unwrap_or_else(|| payload.get("privateSha256"))
}

type Tag = [u8; 32];

/// Returns the tag and the name of the subject in `{ subject, subjectSalt }`.
fn subject_in(values: Value) -> Option<(Tag, String)> {
    let salt = values.get("subjectSalt").text();
    let subject = values.get("subject").text();
    // A salt of any other length could take the start of one subject, and so pass it off as
    // another.
    let tag = from_hex(&subject_tag(&salt, &subject)).filter(|_| is_lower_hex(&salt, 32))?;
    Some((tag, excerpt(&subject, 200).to_string()))
}

/// What one or more bundles reveal.
#[derive(Default)]
pub(super) struct Revealed {
    /// The events whose rows are there.
    pub seqs: SeqSet,
    /// Each subject's tag, with the last seq of the newest bundle in a series that reveals it.
    tags: BTreeMap<Tag, u64>,
    /// The last seqs of the revealing exports that another bundle extends. Such an export answers
    /// for nothing that came after it.
    pub horizons: BTreeSet<u64>,
    /// The first few of the subjects.
    pub names: Vec<String>,
}

impl Revealed {
    pub fn subjects(&self) -> usize {
        self.tags.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tags.is_empty() && self.seqs.iter().next().is_none()
    }

    /// Returns the last event that an export which holds `seq` answers for.
    pub fn horizon_from(&self, seq: u64) -> u64 {
        let horizon = self.horizons.range(seq..).next();
        horizon.copied().unwrap_or(u64::MAX)
    }

    /// Returns `None` unless the tag's subject is revealed.
    pub fn horizon_of_tag(&self, tag: Value) -> Option<u64> {
        let tag: Tag = from_hex(&tag.text())?;
        self.tags.get(&tag).map(|seq| self.horizon_from(*seq))
    }

    pub fn subject_horizons(&self) -> impl Iterator<Item = u64> {
        self.tags.values().map(|seq| self.horizon_from(*seq))
    }

    /// Adds what a bundle reveals, given its last seq.
    pub fn extend(&mut self, other: Self, last_seq: u64) {
        self.seqs.extend(other.seqs);
        for tag in other.tags.into_keys() {
            let newest = self.tags.entry(tag).or_default();
            *newest = last_seq.max(*newest);
        }
        other.names.into_iter().for_each(|name| self.name(name));
    }

    fn name(&mut self, subject: String) {
        if self.names.len() < MOST_SUBJECTS_NAMED && !self.names.contains(&subject) {
            self.names.push(subject);
        }
    }

    pub fn require_room(&self) -> Result<(), Failure> {
        Code::TooLarge.unless(
            !self.seqs.is_full() && self.tags.len() <= MOST_SUBJECTS,
            "more rows or subjects are revealed than can be verified together",
        )
    }

    /// Notes the subject, if this is the row of a session's opening that has one.
    fn add_subject_of(&mut self, row: &str) {
        // Most rows have none, and need not be parsed.
        let parsed = row
            .contains("\"subjectSalt\"")
            .then(|| Document::parse(row, BUNDLE_DEPTH));
        let Some(Ok(row)) = parsed else { return };
        if let Some((tag, subject)) = subject_in(row.root().get("kept")) {
            self.add_subject(tag, subject);
        }
    }

    fn add_subject(&mut self, tag: Tag, subject: String) {
        self.tags.insert(tag, 0);
        self.name(subject);
    }
}

/// The check of one bundle's rows.
#[derive(Default)]
pub(super) struct RowCheck {
    pub revealed: Revealed,
    pub count: u64,
    /// The subjects of `revealedSubjects`. Anyone can write one there, so each is revealed only
    /// once an event has its tag.
    claimed: BTreeMap<Tag, String>,
    last_seq: u64,
    of_rows: Sha256,
    of_events: Sha256,
    failure: Option<Failure>,
}

fn add_hash(digest: &mut Sha256, seq: u64, hash: &str) {
    digest.update(seq.to_be_bytes());
    digest.update(hash);
}

impl RowCheck {
    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.claimed.is_empty() && self.revealed.subjects() == 0
    }

    pub fn claim_subjects(&mut self, list: Value) {
        self.claimed.extend(list.items().filter_map(subject_in));
    }

    fn confirm_subject(&mut self, event: &EventFields) -> Option<()> {
        let tag: Tag = from_hex(&event.subject_tag()?.text())?;
        let subject = self.claimed.remove(&tag)?;
        self.revealed.add_subject(tag, subject);
        Some(())
    }

    pub fn add_row(&mut self, entry: Value) {
        if self.failure.is_none() {
            self.failure = self.check_row(entry).err();
        }
    }

    fn check_row(&mut self, entry: Value) -> Result<(), Failure> {
        self.count += 1;
        let seq_text = entry.get("seq").as_str().unwrap_or_default();
        let seq = seq_text.parse().unwrap_or(0);
        let is_plain = entry.members().count() == 3 && seq > self.last_seq;
        let (true, Some(hash), Some(row)) = (
            is_plain,
            entry.get("sha256").as_str(),
            entry.get("row").as_str(),
        ) else {
            return Err(Code::RevealedMalformed.because(&format!(
                "revealed row {} is not {{ seq, sha256, row }} with a seq above the one before it",
                self.count
            )));
        };
        if sha256_hex(&row) != hash {
            let problem = "has a revealed row that does not match its hash";
            return Err(Code::RevealedMismatch.at_event(&seq_text, problem));
        }
        self.last_seq = seq;
        add_hash(&mut self.of_rows, seq, &hash);
        self.revealed.seqs.insert(seq);
        self.revealed.add_subject_of(&row);
        self.revealed.require_room()
    }

    pub fn add_event(&mut self, event: &EventFields) {
        if !self.claimed.is_empty() {
            self.confirm_subject(event);
        }
        let seq = event.seq_number();
        if self.failure.is_some() || !self.revealed.seqs.contains(seq) {
            return;
        }
        let hash = revealable_hash(event.payload).text();
        let tag = event.payload.get("subjectTag");
        add_hash(&mut self.of_events, seq, &hash);
        let fail = |code: Code, problem| Some(code.at_event(&event.seq.shown(), problem));
        if !is_lower_hex(&hash, 64) {
            let problem = "names no private row, but one is revealed for it";
            self.failure = fail(Code::RevealedMismatch, problem);
        } else if event.opens_session()
            && !tag.is_missing()
            && self.revealed.horizon_of_tag(tag).is_none()
        {
            let problem = "has a subjectTag that is not that of its revealed subject";
            self.failure = fail(Code::SubjectMismatch, problem);
        }
    }

    pub fn finish(self) -> Result<Revealed, Failure> {
        self.failure.map_or(Ok(()), Err)?;
        Code::RevealedMismatch.unless(
            self.of_rows.finalize() == self.of_events.finalize(),
            "a revealed row is not one that the bundle's events name",
        )?;
        Ok(self.revealed)
    }
}
