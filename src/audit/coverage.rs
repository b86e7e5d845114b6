//! Finds the sessions about a revealed subject whose private rows are not all revealed.
//!
//! A session is known by the seq of its opening, which its id ends in.

use std::collections::BTreeMap;

use super::EventFields;
use super::revealed::{Revealed, revealable_hash};
use super::seq_set::SeqSet;
use super::verdict::{BundleFailureCode as Code, Failure, SubjectReport};
use crate::ids::{is_uuid, seq_of_event_id};

const MOST_IDS: usize = 100;

#[derive(Default)]
pub(super) struct Coverage {
    /// The chain says that the rows of the events up to this one were deleted.
    pruned_through: u64,
    first_seq: Option<u64>,
    /// The sessions that have any subject's tag.
    tagged: SeqSet,
    /// The sessions that must be revealed whole: those with the tag of a revealed subject, and
    /// those that may be about a subject and have a revealed row.
    watched: SeqSet,
    /// Of the sessions that are tagged or were opened before the first event, those that lack a row.
    lacking: SeqSet,
    erased: SeqSet,
    pruned: SeqSet,
    /// The ids of the first watched sessions that lack a row.
    ids: BTreeMap<u64, String>,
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
        let is_revealed = revealed.seqs.contains(seq);
        let tag = event.payload.get("subjectTag");
        let opens_with_tag = event.opens_session() && !tag.is_missing();
        if opens_with_tag {
            self.tagged.insert(session);
        }
        let is_older = session < first_seq && revealed.subjects() > 0;
        if !is_older && !self.tagged.contains(session) {
            return;
        }
        if is_revealed || (opens_with_tag && revealed.has_tag(tag)) {
            self.watched.insert(session);
        }
        let is_watched = self.watched.contains(session);
        if event.event_type.is("proxy.session.erased") {
            self.erased.insert(session);
        } else if !is_revealed && !revealable_hash(event.payload).is_missing() {
            match seq <= self.pruned_through {
                true => self.pruned.insert(session),
                false => self.lacking.insert(session),
            }
        }
        if !is_watched || !self.is_unexplained(session) {
            self.ids.remove(&session);
        } else if self.ids.len() < MOST_IDS {
            self.ids.insert(session, id.into_owned());
        }
    }

    fn is_unexplained(&self, session: u64) -> bool {
        self.lacking.contains(session) && !self.erased.contains(session)
    }

    /// Returns `None` if no subject is revealed, and no session is revealed in part.
    pub fn report(self, revealed: &Revealed) -> Result<Option<SubjectReport>, Failure> {
        let sets = [
            &self.tagged,
            &self.watched,
            &self.lacking,
            &self.erased,
            &self.pruned,
        ];
        Code::TooLarge.unless(
            !sets.iter().any(|set| set.is_full()),
            "there are more sessions than can be verified together",
        )?;
        let watched = |holds: &dyn Fn(u64) -> bool| {
            self.watched.iter().filter(|seq| holds(*seq)).count() as u64
        };
        let unrevealed = watched(&|seq| self.is_unexplained(seq));
        let is_unattributed = |seq: &u64| {
            self.is_unexplained(*seq) && !self.tagged.contains(*seq) && !self.watched.contains(*seq)
        };
        Ok(
            (revealed.subjects() > 0 || unrevealed > 0).then(|| SubjectReport {
                names: revealed.names.clone(),
                count: revealed.subjects() as u64,
                sessions: watched(&|_| true),
                erased: watched(&|seq| self.erased.contains(seq)),
                pruned: watched(&|seq| self.pruned.contains(seq) && !self.erased.contains(seq)),
                unrevealed,
                unrevealed_ids: self.ids.values().cloned().collect(),
                unattributed: self.lacking.iter().filter(is_unattributed).count() as u64,
            }),
        )
    }
}
