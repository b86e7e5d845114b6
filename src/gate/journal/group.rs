//! Grouped commits. Jobs that arrive together run in turn, and share one transaction and one sync
//! to disk. None is answered before the commit. If that fails all of them are refused, and the
//! ledger is built again from the store.

use std::cell::{Cell, RefCell};
use std::future::ready;
use std::rc::Rc;

use super::scrub::Scrubbing;
use super::snapshot::SnapshotWork;
use super::sync::{CHECKPOINT_MS, Known};
use super::turn::Turn;
use super::{Access, Backing, Journal, Tx, busy};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::{Pace, Store};
use crate::gate::users::Caller;
use crate::host::{Backoff, LocalFuture, Millis, Notifier, Timer, poll_once};

/// How long a job waits for another process to give up the store's lock.
const LOCK_WAIT_MS: u32 = 5_000;
const PROBE_LOCK_WAIT_MS: u32 = 250;
/// How long a failed write counts against the store's health, unless a later one succeeds.
const FAILURE_MEMORY_MS: Millis = 5_000;
/// Bounds how long one group holds the thread and the lock.
const MOST_JOBS_IN_A_GROUP: usize = 512;
/// How often a read is tried. Reads take no lock, so another gate's checkpoint can replace the
/// pages under them, and its prune can delete the events.
const READ_ATTEMPTS: usize = 8;

/// An operation that waits for its turn.
pub(super) struct Job {
    pub caller: Rc<Caller>,
    pub access: Access,
    pub work: Box<dyn Fn(&mut Tx) -> bool>,
}

impl Job {
    pub fn turn(&self) -> Turn<'_> {
        Turn {
            caller: &self.caller,
            access: self.access,
            work: &*self.work,
        }
    }
}

struct QueuedJob {
    job: Job,
    /// How long the job has waited for the lock. It is the sum of the pauses, so setting a clock
    /// cannot change it.
    waited_ms: u32,
    outcome: Rc<Cell<Option<Result<()>>>>,
    wake: Option<Notifier>,
}

impl QueuedJob {
    fn answer(self, outcome: Result<()>) {
        self.outcome.set(Some(outcome));
        self.wake.into_iter().for_each(|wake| wake());
    }

    fn has_waited_enough(&self) -> bool {
        self.waited_ms
            >= if self.job.access == Access::Probe {
                PROBE_LOCK_WAIT_MS
            } else {
                LOCK_WAIT_MS
            }
    }
}

/// A store, and the jobs that wait for it.
pub(super) struct Durable {
    pub store: Rc<dyn Store>,
    pub known: RefCell<Known>,
    pub scrubbing: Scrubbing,
    pub snapshot_work: SnapshotWork,
    queue: RefCell<Vec<QueuedJob>>,
    has_driver: Cell<bool>,
    is_in_group: Cell<bool>,
    has_checkpoint_timer: Cell<bool>,
    failed_at: Cell<Option<Millis>>,
}

impl Durable {
    pub fn new(store: Rc<dyn Store>) -> Self {
        Self {
            store,
            known: RefCell::default(),
            scrubbing: Scrubbing::default(),
            snapshot_work: SnapshotWork::default(),
            queue: RefCell::default(),
            has_driver: Cell::default(),
            is_in_group: Cell::default(),
            has_checkpoint_timer: Cell::default(),
            failed_at: Cell::default(),
        }
    }

    /// Moves jobs from the queue until the group is full, or ends in a rollover.
    fn fill(&self, group: &mut Vec<QueuedJob>) {
        let mut queue = self.queue.borrow_mut();
        let last = group
            .iter()
            .chain(&*queue)
            .position(|queued| queued.job.access == Access::Rollover);
        let size = last
            .map_or(usize::MAX, |place| place + 1)
            .min(MOST_JOBS_IN_A_GROUP);
        let count = queue.len().min(size - group.len());
        group.extend(queue.drain(..count));
    }
}

fn locked() -> Error {
    let message = "the gate's store failed, so the call was refused: another process keeps the database locked";
    Error::new(ErrorCode::StoreFailed, message)
}

fn lock_pauses() -> Backoff {
    Backoff::new(1, 16)
}

impl Journal {
    pub(super) fn enqueue(
        self: &Rc<Self>,
        durable: &Rc<Durable>,
        job: Job,
        pace: Pace,
    ) -> LocalFuture<'static, Result<()>> {
        if pace == Pace::Blocking && durable.is_in_group.get() {
            return Box::pin(ready(Err(busy())));
        }
        let (wake, woken) = (pace == Pace::Yielding)
            .then(|| self.host.oneshot())
            .unzip();
        let outcome = Rc::new(Cell::new(None));
        let is_urgent = job.access == Access::Checkpoint;
        durable.queue.borrow_mut().push(QueuedJob {
            job,
            waited_ms: 0,
            outcome: outcome.clone(),
            wake,
        });
        if pace == Pace::Blocking {
            while !durable.queue.borrow().is_empty() {
                _ = poll_once(&mut (Box::pin(self.run_group(durable, pace)) as LocalFuture<bool>));
            }
        } else if !durable.has_driver.replace(true) {
            self.host
                .spawn(Box::pin(self.clone().drive(durable.clone(), is_urgent)));
        }
        Box::pin(async move {
            if let Some(woken) = woken {
                woken.await;
            }
            outcome.take().unwrap_or_else(|| Err(busy()))
        })
    }

    /// Runs groups until the queue is empty. Waiting for the event loop's next turn first is what
    /// lets requests that arrived together form one group.
    async fn drive(self: Rc<Self>, durable: Rc<Durable>, is_urgent: bool) {
        if !is_urgent {
            self.host.next_turn().await;
        }
        let mut pauses = lock_pauses();
        loop {
            let had_lock = self.run_group(&durable, Pace::Yielding).await;
            if durable.queue.borrow().is_empty() {
                return durable.has_driver.set(false);
            } else if had_lock {
                pauses = lock_pauses();
                self.host.next_turn().await;
            } else {
                let pause_ms = pauses.pause_ms();
                self.host.sleep(pause_ms, Timer::Needed).await;
                let waited_ms = pause_ms + durable.store.lock_attempt_ms();
                durable
                    .queue
                    .borrow_mut()
                    .iter_mut()
                    .for_each(|queued| queued.waited_ms += waited_ms);
            }
        }
    }

    pub(super) async fn wait_for_lock(&self, durable: &Durable, pace: Pace) -> Result<()> {
        let mut pauses = lock_pauses();
        let mut waited_ms = 0;
        while !durable.store.lock(pace).await? {
            if pace == Pace::Blocking || waited_ms >= LOCK_WAIT_MS {
                return Err(locked());
            }
            let pause_ms = pauses.pause_ms();
            self.host.sleep(pause_ms, Timer::Needed).await;
            waited_ms += pause_ms + durable.store.lock_attempt_ms();
        }
        Ok(())
    }

    /// Runs one group of jobs. Returns `false` if another process has the lock. The reads are then
    /// served alone, and the writes go back into the queue unless they have waited long enough.
    async fn run_group(self: &Rc<Self>, durable: &Rc<Durable>, pace: Pace) -> bool {
        let mut group = Vec::new();
        durable.fill(&mut group);
        let is_write = |queued: &QueuedJob| queued.job.access != Access::Read;
        let writes = group.iter().any(is_write);
        durable.is_in_group.set(true);
        let lock = if writes {
            self.follow_and_lock(durable, pace).await
        } else {
            Ok(false)
        };
        let is_blocked = writes && matches!(lock, Ok(false));
        let mut answers = Vec::new();
        if matches!(lock, Ok(true)) {
            // What arrived during the wait for the lock shares its commit.
            durable.fill(&mut group);
        } else if writes {
            let mut waiting = Vec::new();
            for queued in group.extract_if(.., |queued| is_write(queued)) {
                match &lock {
                    Ok(_) if pace == Pace::Yielding && !queued.has_waited_enough() => {
                        waiting.push(queued)
                    }
                    _ => answers.push((queued, Err(lock.clone().err().unwrap_or_else(locked)))),
                }
            }
            let mut queue = durable.queue.borrow_mut();
            group.extend(queue.extract_if(.., |queued| !is_write(queued)));
            waiting.append(&mut queue);
            *queue = waiting;
        }
        let outcomes = match lock {
            Ok(true) => self.write_group(durable, &group, pace).await,
            _ if group.is_empty() => Ok(Vec::new()),
            _ => self.read_group(durable, &group, pace).await,
        };
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); group.len()]);
        answers.extend(group.into_iter().zip(outcomes));
        self.scrub_if_due(durable);
        self.save_head_if_due(durable);
        durable.is_in_group.set(false);
        answers
            .into_iter()
            .for_each(|(queued, outcome)| queued.answer(outcome));
        self.checkpoint_soon(durable);
        !is_blocked
    }

    /// Follows what other gates have committed and then tries the lock, so that only the tail is
    /// left to follow while the lock is held.
    async fn follow_and_lock(self: &Rc<Self>, durable: &Durable, pace: Pace) -> Result<bool> {
        if durable.store.has_peers() {
            // With no lock the store can change under a read. Damage that is real is found again
            // under the lock.
            match self.follow(durable).await {
                Err(error) if error.code() == Some(ErrorCode::StoreFailed) => return Err(error),
                _ => self.trim_caches()?,
            }
        }
        durable.store.lock(pace).await
    }

    async fn write_group(
        self: &Rc<Self>,
        durable: &Durable,
        group: &[QueuedJob],
        pace: Pace,
    ) -> Result<Vec<Result<()>>> {
        let mut added = Vec::new();
        let mut outcomes = Vec::new();
        loop {
            match self.follow(durable).await {
                Ok(0) => break,
                Ok(_) => durable.store.unlock().await?,
                Err(error) => return durable.store.unlock().await.and(Err(error)),
            }
            self.catch_up_in_steps(durable, pace, &|_, _| {}).await?;
            self.wait_for_lock(durable, pace).await?;
        }
        for queued in group {
            outcomes.push(
                self.when_loaded(|ledger| self.take_turn(ledger, queued.job.turn(), &mut added))
                    .await,
            );
            if let Err(error) = self
                .when_loaded(|ledger| ledger.state.update_registry())
                .await
            {
                durable.known.borrow_mut().distrust_ledger();
                return durable.store.unlock().await.and(Err(error));
            }
        }
        let has = |access| group.iter().any(|queued| queued.job.access == access);
        let must_sign = has(Access::Checkpoint) || has(Access::Rollover);
        if added.is_empty()
            && self.ledger()?.state.count_to_forget() == 0
            && durable.snapshot_work.is_empty()
            && !has(Access::Probe)
            && !(must_sign && durable.known.borrow().has_unsigned_events())
        {
            durable.store.unlock().await?;
        } else {
            let has_events = !added.is_empty();
            let began = self.host.steady_micros();
            let committed = self.commit(durable, added, must_sign).await;
            if has_events {
                self.monitor
                    .commit_times
                    .observe(self.host.steady_micros().saturating_sub(began));
                durable
                    .failed_at
                    .set(committed.is_err().then(|| self.host.now()));
            }
            committed?;
        }
        self.trim_caches()?;
        Ok(outcomes)
    }

    async fn read_group(
        self: &Rc<Self>,
        durable: &Durable,
        group: &[QueuedJob],
        pace: Pace,
    ) -> Result<Vec<Result<()>>> {
        let pages = self.ledger()?.state.rows.pages.clone();
        let mut attempts_left = READ_ATTEMPTS;
        loop {
            pages.saw_missing.set(false);
            let mut outcomes = Vec::new();
            let followed = self.follow(durable).await;
            if let Ok(1..) = followed {
                self.catch_up_in_steps(durable, pace, &|_, _| {}).await?;
                continue;
            }
            for queued in group.iter().filter(|_| followed.is_ok()) {
                outcomes.push(
                    self.when_loaded(|ledger| {
                        self.take_turn(ledger, queued.job.turn(), &mut Vec::new())
                    })
                    .await,
                );
            }
            self.trim_caches()?;
            attempts_left -= 1;
            let saw_missing = self.event_cache.saw_missing.take() || pages.saw_missing.get();
            if !saw_missing || attempts_left == 0 {
                return followed.map(|_| outcomes);
            }
        }
    }

    pub fn has_remote_store(&self) -> bool {
        matches!(&self.backing, Backing::Store(durable) if durable.store.is_remote())
    }

    /// Whether the last write failed within the past `FAILURE_MEMORY_MS`.
    pub fn is_failing(&self) -> bool {
        let Backing::Store(durable) = &self.backing else {
            return false;
        };
        durable
            .failed_at
            .get()
            .is_some_and(|at| (0..FAILURE_MEMORY_MS).contains(&(self.host.now() - at)))
    }

    /// Sets a timer to sign the last events of a burst, which no later commit will cover.
    fn checkpoint_soon(self: &Rc<Self>, durable: &Rc<Durable>) {
        if !durable.known.borrow_mut().take_need_for_timer()
            || durable.has_checkpoint_timer.replace(true)
        {
            return;
        }
        self.checkpoint_after(durable, CHECKPOINT_MS as u32);
    }

    fn checkpoint_after(self: &Rc<Self>, durable: &Durable, ms: u32) {
        let journal = Rc::downgrade(self);
        let pause = self.host.sleep(ms, Timer::Idle);
        let signed_then = durable.known.borrow().checkpoint_seq();
        self.host.spawn(Box::pin(async move {
            pause.await;
            let Some(journal) = journal.upgrade() else {
                return;
            };
            let Backing::Store(durable) = &journal.backing else {
                return;
            };
            let (is_needed, time_left) = {
                let known = durable.known.borrow();
                let was_signed_since = known.checkpoint_seq() > signed_then;
                let time_left = known
                    .time_to_checkpoint(journal.host.now())
                    .filter(|_| was_signed_since);
                (known.has_unsigned_events(), time_left)
            };
            if let Some(ms) = time_left.filter(|_| is_needed) {
                return journal.checkpoint_after(durable, ms);
            }
            durable.has_checkpoint_timer.set(false);
            if is_needed {
                // The owner may have closed the database. The next commit or start signs instead.
                _ = journal.checkpoint(Pace::Yielding).await;
            }
        }));
    }

    /// Lets the queued jobs run, and signs the head.
    pub fn checkpoint(self: &Rc<Self>, pace: Pace) -> LocalFuture<'static, Result<()>> {
        self.submit(&Caller::system(), Access::Checkpoint, pace, |_| Ok(()))
    }
}
