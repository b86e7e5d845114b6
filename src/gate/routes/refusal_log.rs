//! Tells the log of refused keys. Anybody can send those, so they are summed up.

use std::rc::Rc;

use crate::gate::operations::Gate;
use crate::host::Timer;

/// The refusals that come within this long of a line are summed up in the next.
const QUIET_MS: u32 = 60_000;

impl Gate {
    pub(super) fn log_refused_key(&self) {
        if !self.journal.monitor.count_refused_key() {
            return;
        }
        let journal = Rc::downgrade(&self.journal);
        let host = self.host.clone();
        self.host.spawn(Box::pin(async move {
            let is_told = || {
                journal
                    .upgrade()
                    .is_some_and(|it| it.monitor.tell_of_refused_keys())
            };
            while is_told() {
                host.sleep(QUIET_MS, Timer::Idle).await;
            }
        }));
    }
}
