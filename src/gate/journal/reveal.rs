//! Chooses the private rows that an export shows.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{Journal, StoredEvent, Tx};
use crate::audit::revealable_hash;
use crate::crypto::sha256_hex;
use crate::error::Result;
use crate::ids::seq_of_event_id;
use crate::json::{Json, ObjectWriter, Value, to_json};
use crate::object;

/// So many sessions' answers are remembered. Any other is read again from its opening.
const SESSIONS_REMEMBERED: usize = 16 << 10;

/// Whose private rows an export shows.
#[derive(Clone)]
pub enum Reveal {
    All,
    /// Those of the sessions about this subject.
    About(String),
}

fn holds_credential(row: Value) -> bool {
    // Hosts put credentials in `_meta`.
    [
        "payload.keySha256",
        "payload.purchaseFingerprint",
        "kept.meta",
    ]
    .iter()
    .any(|path| !row.at(path).is_missing())
}

/// Returns the `keptSha256` of an event whose private row must not be revealed whole. Under
/// `redact`, a row's `payload` has what that function hid.
pub(super) fn kept_hash(row: Value, is_redacted: bool) -> Option<String> {
    let is_mixed = holds_credential(row) || (is_redacted && row.get("payload").is_object());
    is_mixed.then(|| sha256_hex(&kept_part(row)))
}

/// Returns what is revealed in place of such a row. It has a salt of its own, since with the row's
/// a weak credential could be guessed from `privateSha256`.
fn kept_part(row: Value) -> String {
    let salt = sha256_hex(&["revealed:", &row.get("salt").text()].concat());
    let kept = ObjectWriter::default()
        .copy(row.get("kept"), &|name, _| name != "meta")
        .finish();
    object! { "salt": salt, "kept": kept }.into_string()
}

impl StoredEvent {
    /// Returns the event's entry in `revealed`. There is none for a row that is erased or that the
    /// chain does not name, since nobody could check it.
    fn revealed_entry(&self) -> Option<Json> {
        // The rows of all other events hold only credentials and the gate's own secrets.
        let is_of_a_call = ["proxy_session", "approval", "payment"]
            .iter()
            .any(|entity| self.root().get("entity_type").is(entity));
        let row = self.private().filter(|_| is_of_a_call)?;
        let text = if holds_credential(row) || !self.shown().get("keptSha256").is_missing() {
            Cow::Owned(kept_part(row))
        } else {
            Cow::Borrowed(row.raw())
        };
        let hash = sha256_hex(&text);
        revealable_hash(self.shown())
            .is(&hash)
            .then(|| object! { "seq": self.seq.to_string(), "sha256": hash, "row": text })
    }

    fn opens_session_about(&self, subject: &str) -> bool {
        // The subject of an erased session reads "erased", which is not what it was about.
        self.visible("subject").is(subject) && self.revealed_entry().is_some()
    }
}

impl Tx<'_> {
    /// Returns the subject's tag for a check in a session that was opened in an earlier chain. That
    /// chain may be pruned, and a verifier must still be able to tell whom the session is about.
    pub fn carried_subject_tag(&self, session_id: &str) -> Result<Option<String>> {
        let opened_at =
            seq_of_event_id(session_id).filter(|seq| *seq <= self.chain().origin.after_seq);
        let opening = opened_at.map_or(Ok(None), |seq| self.event_if_kept(seq))?;
        Ok(opening.and_then(|event| event.shown().get("subjectTag").as_str().map(String::from)))
    }
}

pub(super) struct Revealer {
    reveal: Reveal,
    /// Whether each session is about the subject, by the session's id.
    sessions: BTreeMap<String, bool>,
    /// The seq of the bundle's first event.
    first_seq: Option<u64>,
    /// The subject's salts, from the openings that come before the bundle.
    earlier_salts: BTreeSet<String>,
}

impl Revealer {
    pub fn new(reveal: Reveal) -> Self {
        Self {
            reveal,
            sessions: BTreeMap::new(),
            first_seq: None,
            earlier_salts: BTreeSet::new(),
        }
    }

    /// Returns the list `revealedSubjects`, by which a verifier knows the subject's tag in sessions
    /// that were opened in an earlier chain. Returns `None` if there is no such session.
    pub fn earlier_subjects(&self) -> Option<Json> {
        let Reveal::About(subject) = &self.reveal else {
            return None;
        };
        let entry = |salt| object! { "subject": subject, "subjectSalt": salt };
        let entries: Vec<Json> = self.earlier_salts.iter().map(entry).collect();
        (!entries.is_empty()).then(|| to_json(&entries))
    }

    /// Returns the event's entry in `revealed`, if it has one and is among those asked for.
    pub async fn entry(&mut self, journal: &Journal, event: &StoredEvent) -> Result<Option<Json>> {
        let Reveal::About(subject) = &self.reveal else {
            return Ok(event.revealed_entry());
        };
        let first_seq = *self.first_seq.get_or_insert(event.seq);
        let id = event.text("run_id");
        let Some(opened_at) = seq_of_event_id(&id) else {
            return Ok(None);
        };
        let is_wanted = match self.sessions.get(&id) {
            Some(is_wanted) => *is_wanted,
            None if opened_at == event.seq => event.opens_session_about(subject),
            None => {
                let opening = journal.event_if_kept(opened_at).await?.filter(|opening| {
                    opening.root().get("id").is(&id) && opening.opens_session_about(subject)
                });
                let earlier = opening.as_ref().filter(|_| opened_at < first_seq);
                let salt =
                    earlier.map(|opening| opening.visible("subjectSalt").text().into_owned());
                self.earlier_salts.extend(salt);
                opening.is_some()
            }
        };
        if self.sessions.len() >= SESSIONS_REMEMBERED {
            self.sessions.clear();
        }
        self.sessions.insert(id, is_wanted);
        Ok(is_wanted.then(|| event.revealed_entry()).flatten())
    }
}
