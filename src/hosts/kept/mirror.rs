//! Keeps a copy of a gateway's outbox in files. The outbox still does the sending for as long as the gateway runs.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Shelf;
use super::duty::Duty;
use super::file::Lease;
use crate::error::Result;
use crate::govern::{News, Outbox};
use crate::policy::Keep;

pub struct Mirror {
    shelf: Rc<Shelf>,
    /// The duties that were waiting at the last look, by subject. A duty gets a file only when it
    /// is seen a second time, so a record that is delivered promptly never touches the disk.
    waiting: BTreeMap<String, Option<Lease>>,
}

/// Returns the outbox's records and releases. A gateway makes no pauses, since it holds a call open
/// while its host is asked.
fn duties_in(outbox: &Outbox) -> Vec<Duty> {
    let releases = outbox
        .waiting_notices()
        .into_iter()
        .filter_map(|notice| match &notice.news {
            News::Release => Some(Duty::Release {
                session_id: notice.session_id.clone(),
                claim: notice.claim.clone(),
            }),
            News::Pause { .. } => None,
        });
    outbox
        .waiting()
        .into_iter()
        .map(Duty::Record)
        .chain(releases)
        .collect()
}

impl Mirror {
    pub fn new(shelf: Rc<Shelf>) -> Self {
        Self {
            shelf,
            waiting: BTreeMap::new(),
        }
    }

    /// Brings the files in line with the outbox, and should be called about once a second. A file
    /// that cannot be written is tried again the next time.
    pub fn follow(&mut self, outbox: &Outbox) {
        _ = self.update(&duties_in(outbox), outbox.strictest_keep());
    }

    /// Leaves every outstanding duty in a file for a later process, and returns how many there are.
    /// Fails if any of them could not be written.
    pub fn leave(mut self, outbox: &Outbox, unclosed_session: Option<String>) -> Result<usize> {
        let mut duties = duties_in(outbox);
        duties.extend(unclosed_session.map(Duty::CloseSession));
        for duty in &duties {
            self.waiting.entry(duty.subject()).or_default();
        }
        self.update(&duties, outbox.strictest_keep())
            .map(|()| duties.len())
    }

    fn update(&mut self, duties: &[Duty], keep: Keep) -> Result<()> {
        let now = self.shelf.host.now();
        let mut before = std::mem::take(&mut self.waiting);
        let mut free_space = None;
        let mut result = Ok(());
        for duty in duties {
            let subject = duty.subject();
            let file = match before.remove(&subject) {
                None => None,
                Some(Some(mut file)) => file.renew(now).then_some(file),
                Some(None) => {
                    // Files are delivered oldest first, and a session is closed after its records.
                    let made_at = now + i64::from(matches!(duty, Duty::CloseSession(_)));
                    let file = Lease::new(self.shelf.folder.clone(), &subject, made_at);
                    let free_space = free_space.get_or_insert_with(|| self.shelf.free_space());
                    free_space
                        .write(file, duty, keep)
                        .map_err(|error| result = Err(error))
                        .ok()
                }
            };
            self.waiting.insert(subject, file);
        }
        before.into_values().flatten().for_each(Lease::remove);
        result
    }
}
