//! Clears erased rows out of the store's files. Another connection can be in the way for as long as
//! it likes, so nobody waits long for this, and the store itself remembers that it is due.

use std::cell::Cell;
use std::rc::Rc;

use super::group::Durable;
use super::{Backing, Journal};
use crate::error::Result;
use crate::gate::store::Scrub;
use crate::host::{Backoff, Timer};

/// These pauses are enough to outlast another gate's commit or checkpoint.
const PAUSES_BEFORE_ANSWERING_MS: [u32; 4] = [2, 8, 30, 100];

#[derive(Default)]
pub(super) struct Scrubbing {
    /// Whether this gate has overwritten a row, or another may have.
    pub may_be_due: Cell<bool>,
    has_timer: Cell<bool>,
    /// How many erasures and prunes are under way here. Each scrubs once, at its end.
    pauses: Cell<u32>,
}

/// While this lives, no commit is followed by a scrub, which costs more than the commit does.
pub struct ScrubPause(Option<Rc<Durable>>);

impl Drop for ScrubPause {
    fn drop(&mut self) {
        if let Some(durable) = &self.0 {
            durable.scrubbing.pauses.update(|count| count - 1);
        }
    }
}

impl Journal {
    pub fn pause_scrubbing(&self) -> ScrubPause {
        let Backing::Store(durable) = &self.backing else {
            return ScrubPause(None);
        };
        durable.scrubbing.pauses.update(|count| count + 1);
        ScrubPause(Some(durable.clone()))
    }

    /// Returns once the files are clear. If that takes more than a moment, it returns anyway and
    /// the work goes on in the background.
    pub async fn scrub(self: &Rc<Self>) -> Result<()> {
        let Backing::Store(durable) = &self.backing else {
            return Ok(());
        };
        let mut pauses = PAUSES_BEFORE_ANSWERING_MS.into_iter();
        while self.try_scrub(durable)? == Scrub::Later
            && let Some(pause_ms) = pauses.next()
        {
            self.host.sleep(pause_ms, Timer::Needed).await;
        }
        Ok(())
    }

    /// Call this at the end of a group, when no transaction is open.
    pub(super) fn scrub_if_due(self: &Rc<Self>, durable: &Durable) {
        let scrubbing = &durable.scrubbing;
        if scrubbing.may_be_due.get() && !scrubbing.has_timer.get() && scrubbing.pauses.get() == 0 {
            _ = self.try_scrub(durable);
        }
    }

    /// After a failure the next group tries again, and no timer does, since the database may be
    /// closed.
    fn try_scrub(self: &Rc<Self>, durable: &Durable) -> Result<Scrub> {
        let outcome = durable.store.scrub();
        durable
            .scrubbing
            .may_be_due
            .set(!matches!(outcome, Ok(Scrub::Done)));
        if matches!(outcome, Ok(Scrub::Later)) && !durable.scrubbing.has_timer.replace(true) {
            self.scrub_in_background();
        }
        outcome
    }

    fn scrub_in_background(self: &Rc<Self>) {
        let journal = Rc::downgrade(self);
        let host = self.host.clone();
        self.host.spawn(Box::pin(async move {
            let mut pauses = Backoff::new(250, 2_000);
            loop {
                host.sleep(pauses.pause_ms(), Timer::Idle).await;
                let Some(journal) = journal.upgrade() else {
                    return;
                };
                let Backing::Store(durable) = &journal.backing else {
                    return;
                };
                if !matches!(journal.try_scrub(durable), Ok(Scrub::Later)) {
                    return durable.scrubbing.has_timer.set(false);
                }
            }
        }));
    }
}
