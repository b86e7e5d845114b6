//! Finds sessions by reading the opening of each one. The history's tables take its place.

use std::rc::Rc;

use crate::error::Result;
use crate::gate::events::{Event, SessionOpened};
use crate::gate::journal::Tx;
use crate::gate::state::lists::List;
use crate::gate::state::sessions::Session;

pub struct SessionEntry {
    pub seq: u64,
    pub id: String,
    pub is_erased: bool,
}

impl Tx<'_> {
    pub fn find_session(&self, id: &str) -> Result<Option<Rc<Session>>> {
        self.state.session(id)
    }

    pub fn session_event_seqs(
        &self,
        session_seq: u64,
        after_seq: u64,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let seqs = self
            .state
            .all_in(List::EventsOfSession(session_seq))?
            .into_iter();
        Ok(seqs.filter(|seq| *seq > after_seq).take(limit).collect())
    }

    fn sessions_where(
        &self,
        is_wanted: impl Fn(&SessionOpened) -> bool,
    ) -> Result<Vec<SessionEntry>> {
        let mut entries = Vec::new();
        for seq in self.state.all_in(List::Sessions)? {
            let opening = self
                .event_if_kept(seq)?
                .map(|event| event.read())
                .transpose()?;
            if let Some(Event::SessionOpened(opened)) = opening
                && is_wanted(&opened)
                && let Some(session) = self.state.session(&opened.session_id)?
            {
                entries.push(SessionEntry {
                    seq,
                    id: opened.session_id,
                    is_erased: session.is_erased,
                });
            }
        }
        Ok(entries)
    }

    pub fn newest_session_with_subject(&self, lookup: &str) -> Result<Option<SessionEntry>> {
        let entries =
            self.sessions_where(|opened| opened.subject_lookup.as_deref() == Some(lookup))?;
        Ok(entries.into_iter().rfind(|entry| !entry.is_erased))
    }

    pub fn sessions_with_tag(
        &self,
        tag: &str,
        after_seq: u64,
        limit: usize,
    ) -> Result<Vec<SessionEntry>> {
        let entries = self.sessions_where(|opened| opened.subject_tag.as_deref() == Some(tag))?;
        Ok(entries
            .into_iter()
            .filter(|entry| entry.seq > after_seq)
            .take(limit)
            .collect())
    }
}
