//! Finds the sessions about a revealed subject whose private rows are not all revealed.
//!
//! A session is known by the seq of its opening, which its id ends in.

use std::collections::BTreeMap;

use super::EventFields;
use super::revealed::{Revealed, revealable_hash};
use super::seq_set::SeqSet;
use super::verdict::{BundleFailureCode as Code, Failure, MissingEvents, SubjectReport};
use crate::ids::{is_uuid, seq_of_event_id};

const MOST_IDS: usize = 100;

/// The events that the bundles hold between them.
pub(super) struct Extent {
    pub first_seq: u64,
    pub last_seq: u64,
    /// The chain says that the events up to this one were deleted.
    pub pruned_through: u64,
    /// Whether a rollover closed the last chain.
    pub is_closed: bool,
    /// Whether these are one session's events, which claim nothing about any other.
    pub is_run: bool,
}

impl Extent {
    /// Returns the events that the gate held, and that may be about a revealed subject.
    fn missing(&self, revealed: &Revealed) -> Vec<MissingEvents> {
        if self.is_run || revealed.subjects() == 0 {
            return Vec::new();
        }
        let first_held = self.pruned_through.saturating_add(1);
        let earlier = (self.first_seq > first_held).then(|| MissingEvents {
            first_seq: first_held.to_string(),
            last_seq: Some((self.first_seq - 1).to_string()),
        });
        let goes_on = self.is_closed && revealed.subject_horizons().any(|seq| seq > self.last_seq);
        let later = goes_on.then(|| MissingEvents {
            first_seq: self.last_seq.saturating_add(1).to_string(),
            last_seq: None,
        });
        earlier.into_iter().chain(later).collect()
    }
}

#[derive(Default)]
pub(super) struct Coverage {
    /// The chain says that the rows of the events up to this one were deleted.
    pruned_through: u64,
    first_seq: Option<u64>,
    /// The sessions that have any subject's tag.
    tagged: SeqSet,
    /// The sessions that were opened before the first event, and whose checks have no tag.
    untagged: SeqSet,
    /// The sessions that must be revealed whole: those with the tag of a revealed subject, and
    /// those that may be about a subject and have a revealed row.
    watched: SeqSet,
    /// The same sessions, by the last event up to which they must be revealed.
    horizons: BTreeMap<u64, SeqSet>,
    /// Of the sessions that are tagged or were opened before the first event, those that lack a row.
    lacking: SeqSet,
    /// Those that lack a row beyond their horizon, which counts only if a later row is revealed.
    lacking_later: SeqSet,
    erased: SeqSet,
    pruned: SeqSet,
    /// The ids of the first watched sessions that lack a row.
    ids: BTreeMap<u64, String>,
}

/// Whether the gate keeps a row for this event that an export can reveal. Under
/// `keep: { input: "hash" }` it blanks a request's row when the approval ends.
fn has_lasting_row(event: &EventFields) -> bool {
    let is_forgotten = event.event_type.is("approval.requested")
        && event.payload.get("forgetsInput").as_bool() == Some(true);
    !is_forgotten && !revealable_hash(event.payload).is_missing()
}

impl Coverage {
    pub fn after_prune(pruned_through: u64) -> Self {
        Self {
            pruned_through,
            ..Self::default()
        }
    }

    pub fn add_event(&mut self, revealed: &Revealed, event: &EventFields) {
        let seq = event.seq_number();
        let first_seq = *self.first_seq.get_or_insert(seq);
        let id = event.run_id.text();
        let Some(session) = seq_of_event_id(&id).filter(|_| is_uuid(&id)) else {
            return;
        };
        let is_older = session < first_seq;
        let tag = event.subject_tag();
        match tag {
            Some(_) => self.tagged.insert(session),
            None if is_older && event.is_check() => self.untagged.insert(session),
            None => {}
        }
        if !is_older && !self.tagged.contains(session) {
            return;
        }
        let is_revealed = revealed.seqs.contains(seq);
        let of_subject = tag.and_then(|tag| revealed.horizon_of_tag(tag));
        let of_row = is_revealed.then(|| revealed.horizon_from(seq));
        if let Some(horizon) = of_subject.max(of_row).filter(|horizon| seq <= *horizon) {
            self.watched.insert(session);
            self.horizons.entry(horizon).or_default().insert(session);
            if self.lacking_later.contains(session) {
                self.lacking.insert(session);
            }
        }
        if event.event_type.is("proxy.session.erased") {
            self.erased.insert(session);
        } else if !is_revealed && has_lasting_row(event) {
            self.note_lack(session, seq);
        }
        if !self.is_watched(session) || !self.is_unexplained(session) {
            self.ids.remove(&session);
        } else if self.ids.len() < MOST_IDS {
            self.ids.insert(session, id.into_owned());
        }
    }

    fn note_lack(&mut self, session: u64, seq: u64) {
        let mut reaching = self.horizons.range(seq..);
        let is_beyond = self.watched.contains(session)
            && !reaching.any(|(_, sessions)| sessions.contains(session));
        if seq <= self.pruned_through {
            self.pruned.insert(session);
        } else if is_beyond {
            self.lacking_later.insert(session);
        } else {
            self.lacking.insert(session);
        }
    }

    fn is_about_nobody(&self, session: u64) -> bool {
        self.untagged.contains(session) && !self.tagged.contains(session)
    }

    fn is_watched(&self, session: u64) -> bool {
        self.watched.contains(session) && !self.is_about_nobody(session)
    }

    fn is_unexplained(&self, session: u64) -> bool {
        self.lacking.contains(session) && !self.erased.contains(session)
    }

    /// Returns `None` if no subject is revealed, and no session is revealed in part.
    pub fn report(
        self,
        revealed: &Revealed,
        extent: &Extent,
    ) -> Result<Option<SubjectReport>, Failure> {
        let sets = [
            &self.tagged,
            &self.untagged,
            &self.watched,
            &self.lacking,
            &self.lacking_later,
            &self.erased,
            &self.pruned,
        ];
        Code::TooLarge.unless(
            !sets.iter().any(|set| set.is_full()),
            "there are more sessions than can be verified together",
        )?;
        let watched = |holds: &dyn Fn(u64) -> bool| {
            let counts = |seq: &u64| self.is_watched(*seq) && holds(*seq);
            self.watched.iter().filter(counts).count() as u64
        };
        let unrevealed = watched(&|seq| self.is_unexplained(seq));
        let is_unattributed = |seq: &u64| {
            let known = [&self.tagged, &self.untagged, &self.watched];
            self.is_unexplained(*seq) && !known.iter().any(|set| set.contains(*seq))
        };
        let missing = extent.missing(revealed);
        let horizon = revealed.subject_horizons().min();
        Ok(
            (revealed.subjects() > 0 || unrevealed > 0).then(|| SubjectReport {
                incomplete: unrevealed > 0 || !missing.is_empty(),
                names: revealed.names.clone(),
                count: revealed.subjects() as u64,
                sessions: watched(&|_| true),
                erased: watched(&|seq| self.erased.contains(seq)),
                pruned: watched(&|seq| self.pruned.contains(seq) && !self.erased.contains(seq)),
                unrevealed,
                unrevealed_ids: self.ids.values().cloned().collect(),
                unattributed: self.lacking.iter().filter(is_unattributed).count() as u64,
                missing,
                through_seq: horizon
                    .filter(|seq| *seq < extent.last_seq)
                    .map(|seq| seq.to_string()),
            }),
        )
    }
}
