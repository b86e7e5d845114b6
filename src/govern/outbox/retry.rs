//! The background task that tries failed reports again, and how long it pauses between rounds.

use std::rc::Rc;

use super::{LONGEST_PAUSE_MS, Outbox};
use crate::host::{Backoff, LocalFuture, Millis, Timer, either};

/// How many rounds of retries keep the process alive. They take about six seconds in all. Later
/// rounds are far apart, and let the process exit.
const EAGER_ROUNDS: u32 = 6;
const IDLE_ROUND_MS: u32 = 30_000;

impl Outbox {
    pub(super) fn pause_ms(&self, backoff: &mut Backoff) -> u32 {
        let quiet_until = self.queue.borrow().quiet_until;
        backoff
            .pause_ms()
            .max((quiet_until - self.host.now()).clamp(0, LONGEST_PAUSE_MS.into()) as u32)
    }

    /// Returns whether any report has failed, or was left by a task that never came back.
    fn has_records_to_retry(&self) -> bool {
        let now = self.host.now();
        let given_up = self.closed_at.get().unwrap_or(0);
        self.queue
            .borrow()
            .entries
            .iter()
            .any(|entry| entry.id > given_up && (entry.failures > 0 || entry.leased_until <= now))
    }

    pub(super) fn oldest_is_idle(&self) -> bool {
        let leased_until = self
            .queue
            .borrow()
            .entries
            .front()
            .map(|entry| entry.leased_until);
        leased_until.is_some_and(|until| until <= self.host.now())
    }

    pub(super) fn retry_later(self: &Rc<Self>) {
        let (generation, alive_until) = self.retrier.get();
        let now = self.host.now();
        if alive_until <= now && self.closed_at.get() < Some(self.last_id()) {
            self.retrier.set((generation + 1, now + self.lease_ms));
            self.hooks
                .deliver_later(self.clone().retry(generation + 1, Timer::Needed));
        }
    }

    fn retry(self: Rc<Self>, generation: u64, timer: Timer) -> LocalFuture<'static, ()> {
        Box::pin(async move {
            let is_wanted = || self.retrier.get().0 == generation && self.has_records_to_retry();
            let eager = timer == Timer::Needed;
            let mut backoff = if eager {
                Backoff::new(100, IDLE_ROUND_MS)
            } else {
                Backoff::new(IDLE_ROUND_MS, IDLE_ROUND_MS)
            };
            let mut rounds_left = if eager { EAGER_ROUNDS } else { u32::MAX };
            while rounds_left > 0 && is_wanted() {
                let pause_ms = self.pause_ms(&mut backoff);
                if eager {
                    self.retrier.set((
                        generation,
                        self.host.now() + Millis::from(pause_ms) + self.lease_ms,
                    ));
                }
                self.pause(pause_ms, timer, &is_wanted).await;
                if is_wanted() {
                    let waiting = self.queue.borrow().entries.len();
                    self.round(&|_| true).await;
                    // A round that delivered something is not counted: under a rate limit, a backlog needs many.
                    rounds_left -= u32::from(self.queue.borrow().entries.len() >= waiting);
                }
            }
            if eager && self.retrier.get().0 == generation {
                self.retrier.set((generation, 0));
                if is_wanted() {
                    self.host.spawn(self.clone().retry(generation, Timer::Idle));
                }
            }
        })
    }

    /// Sleeps for `ms`, but wakes once there is no work left, so that a flush or a close lets the
    /// process exit.
    async fn pause(&self, ms: u32, timer: Timer, is_wanted: &dyn Fn() -> bool) {
        let until = self.host.now() + Millis::from(ms);
        let mut remaining = Millis::from(ms);
        while remaining > 0 && is_wanted() {
            either(
                Some(self.progress.next(&*self.host)),
                Some(self.host.sleep(remaining as u32, timer)),
            )
            .await;
            remaining = (until - self.host.now()).min(remaining - 1);
        }
    }
}
