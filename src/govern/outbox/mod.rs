//! Reports on their way to the server: records, releases and pauses.
//!
//! A report stays here from the moment it is made until the server has it. Whoever is sending it
//! holds a lease rather than a lock, because a Worker can cancel a task without ever resuming it.

mod notices;
mod retry;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use serde::Deserialize;
use tsify::Tsify;

use super::delivery::{is_transient, may_be_stored, send_report, was_stored};
use super::report::Report;
use super::{Notice, Proxy, Record};
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Backoff, Broadcast, Host, LocalFuture, Millis, Timer, either, poll_once};
use crate::json::Json;
use crate::limits::{OUTBOX_BYTES, OUTBOX_RECORDS};
use crate::object;
use crate::policy::Keep;

const LONGEST_PAUSE_MS: u32 = 65_000;
/// This many failures in a row end a round, since they mean that the server is down.
const FAILURES_PER_ROUND: u32 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum RecordMode {
    #[default]
    Wait,
    Background,
}

pub trait OutboxHooks {
    /// Is called when a report fails for the first time, and when it is refused for good.
    fn report(&self, error: Error);
    /// Runs a delivery that outlives the call which started it.
    fn deliver_later(&self, delivery: LocalFuture<'static, ()>);
}

struct QueuedReport {
    id: u64,
    proxy: Rc<dyn Proxy>,
    report: Report,
    leased_until: Millis,
    /// Whether an earlier attempt may have been stored. If so, the server is asked before the
    /// record is sent again.
    maybe_stored: bool,
    failures: u32,
    last_error: Option<Error>,
}

#[derive(Default)]
struct Queue {
    /// The waiting reports, in order of `id`.
    entries: VecDeque<QueuedReport>,
    bytes: usize,
    /// How many of the entries are releases or pauses.
    notices: usize,
    next_id: u64,
    /// The reports that were refused for good, and that no caller of `flush` has been told of yet.
    lost: Vec<Json>,
    /// Nothing is retried before this time, which the server's `retry-after` sets.
    quiet_until: Millis,
}

impl Queue {
    fn entry(&mut self, id: u64) -> Option<&mut QueuedReport> {
        let place = self
            .entries
            .binary_search_by_key(&id, |entry| entry.id)
            .ok()?;
        self.entries.get_mut(place)
    }

    fn remove(&mut self, id: u64) {
        let place = self.entries.binary_search_by_key(&id, |entry| entry.id);
        if let Some(entry) = place.ok().and_then(|place| self.entries.remove(place)) {
            self.bytes -= entry.report.bytes();
            self.notices -= usize::from(entry.report.is_notice());
        }
    }
}

pub struct Outbox {
    pub host: Rc<dyn Host>,
    hooks: Box<dyn OutboxHooks>,
    pub(super) mode: RecordMode,
    retries: u32,
    timeout_ms: u32,
    lease_ms: Millis,
    queue: RefCell<Queue>,
    /// These wait until an answer shows whether the server is a gate, since no other server is sent a release.
    releases_for_unknown_server: RefCell<Vec<(Rc<dyn Proxy>, Notice)>>,
    progress: Broadcast,
    /// The generation of the background task that retries, and until when it is taken to be alive.
    retrier: Cell<(u64, Millis)>,
    /// The id of the newest report at the time of `close`, or `None` while the outbox is open. A
    /// tool that was still running then adds a later report, which is still retried.
    closed_at: Cell<Option<u64>>,
    strictest_keep: Cell<Keep>,
}

fn describe(report: &Report, error: Option<&Error>) -> Json {
    let reason = error.map_or_else(|| "no answer yet".into(), Error::to_string);
    report.members().put("reason", &reason).finish()
}

impl Outbox {
    pub fn new(
        host: Rc<dyn Host>,
        hooks: Box<dyn OutboxHooks>,
        mode: RecordMode,
        retries: u32,
        timeout_ms: u32,
    ) -> Rc<Self> {
        // A lease lasts long enough to look for the record, send it, and send a reduced one.
        let lease_ms = 3 * Millis::from(timeout_ms) + 1_000;
        Rc::new(Self {
            host,
            hooks,
            mode,
            retries,
            timeout_ms,
            lease_ms,
            queue: RefCell::default(),
            releases_for_unknown_server: RefCell::default(),
            progress: Broadcast::default(),
            retrier: Cell::default(),
            closed_at: Cell::default(),
            strictest_keep: Cell::default(),
        })
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closed_at.get().is_some() {
            Err(Error::new(
                ErrorCode::ClientClosed,
                "this client is closed; create another",
            ))
        } else {
            Ok(())
        }
    }

    /// Refuses a new call while its record would have nowhere to wait.
    pub fn require_room(self: &Rc<Self>) -> Result<()> {
        self.check_open()?;
        let queue = self.queue.borrow();
        if queue.entries.len() < OUTBOX_RECORDS && queue.bytes < OUTBOX_BYTES {
            return Ok(());
        }
        drop(queue);
        self.retry_later();
        let message = "too many records are waiting for the server, so the tool was not run; restore it, then call flush()";
        Err(Error::new(ErrorCode::OutboxFull, message))
    }

    /// Makes the first attempt to send a report, and queues the report until the server has it. In
    /// the mode `Wait`, the caller waits for that attempt.
    pub(super) async fn submit(
        self: Rc<Self>,
        proxy: Rc<dyn Proxy>,
        report: Report,
        mode: RecordMode,
    ) {
        let mut sending: LocalFuture<'static, Result<()>> = {
            let proxy = proxy.clone();
            let report = report.clone();
            Box::pin(async move { send_report(&*proxy, &report).await })
        };
        // A gate in memory has the report at once, and it is never queued.
        let sent_at_once = poll_once(&mut sending);
        if matches!(sent_at_once, Poll::Ready(Ok(()))) {
            if self.oldest_is_idle() {
                self.retry_later();
            }
            return;
        }
        let id = self.enqueue(proxy, report.clone());
        let outbox = self.clone();
        let first_attempt = Box::pin(async move {
            let sent = match sent_at_once {
                Poll::Ready(sent) => sent,
                Poll::Pending => sending.await,
            };
            // A success shows that the server is back, so older reports are retried then too.
            if !outbox.conclude(id, &report, may_be_stored(&sent), sent) || outbox.oldest_is_idle()
            {
                outbox.retry_later();
            }
        });
        match mode {
            RecordMode::Wait => first_attempt.await,
            RecordMode::Background => self.hooks.deliver_later(first_attempt),
        }
    }

    /// Adds a report whose first attempt is under way, and returns its id.
    fn enqueue(&self, proxy: Rc<dyn Proxy>, report: Report) -> u64 {
        let leased_until = self.host.now() + self.lease_ms;
        let mut queue = self.queue.borrow_mut();
        queue.next_id += 1;
        queue.bytes += report.bytes();
        queue.notices += usize::from(report.is_notice());
        let id = queue.next_id;
        queue.entries.push_back(QueuedReport {
            id,
            proxy,
            report,
            leased_until,
            maybe_stored: true,
            failures: 0,
            last_error: None,
        });
        id
    }

    /// Notes the result of an attempt. Returns false if the report has to be tried again.
    fn conclude(&self, id: u64, report: &Report, maybe_stored: bool, result: Result<()>) -> bool {
        let now = if result.is_err() { self.host.now() } else { 0 };
        let mut queue = self.queue.borrow_mut();
        let mut finished = true;
        let mut failure = None;
        match (result, queue.entry(id)) {
            (Err(error), Some(entry)) if is_transient(&error) => {
                finished = false;
                failure = (entry.failures == 0).then(|| ("will be tried again", error.clone()));
                let pause_ms = error.retry_after_ms().unwrap_or(0).min(LONGEST_PAUSE_MS);
                entry.leased_until = 0;
                entry.maybe_stored = maybe_stored;
                entry.last_error = Some(error);
                entry.failures += 1;
                queue.quiet_until = now + Millis::from(pause_ms);
            }
            (Err(error), Some(_)) => {
                if queue.lost.len() < OUTBOX_RECORDS {
                    queue.lost.push(describe(report, Some(&error)));
                }
                failure = Some(("was refused for good", error));
            }
            _ => {}
        }
        if finished {
            queue.remove(id);
        }
        drop(queue);
        self.progress.notify();
        if let Some((what_next, cause)) = failure {
            let message = format!("{} {what_next}", report.name());
            let details = report.members().put("willRetry", &!finished).finish();
            self.hooks.report(
                Error::new(ErrorCode::RecordFailed, message)
                    .caused_by(cause)
                    .with_details(details),
            );
        }
        finished
    }

    /// Tries once each report that is due and that nobody is sending, the least-tried first.
    async fn round(&self, is_due: &dyn Fn(&QueuedReport) -> bool) {
        let now = self.host.now();
        let due: Vec<(u64, u32)> = {
            let queue = self.queue.borrow();
            let free = queue
                .entries
                .iter()
                .filter(|entry| is_due(entry) && entry.leased_until <= now);
            free.map(|entry| (entry.id, entry.failures)).collect()
        };
        let fewest = due.iter().map(|(_, failures)| *failures).min();
        let (fresh, tried): (Vec<_>, Vec<_>) = due
            .into_iter()
            .partition(|(_, failures)| Some(*failures) == fewest);
        let mut sessions = BTreeMap::new();
        let mut failures_in_a_row = 0;
        for (id, failures) in fresh.into_iter().chain(tried) {
            let Some((proxy, report, maybe_stored)) = self.lease(id, failures) else {
                continue;
            };
            let is_stored = match &report {
                Report::Record(record) if maybe_stored => {
                    was_stored(&*proxy, record, &mut sessions).await
                }
                _ => Ok(false),
            };
            let (maybe_stored, result) = match is_stored {
                Ok(true) => (false, Ok(())),
                Ok(false) => {
                    let sent = send_report(&*proxy, &report).await;
                    (may_be_stored(&sent), sent)
                }
                Err(error) => (true, Err(error)),
            };
            let limited = result
                .as_ref()
                .is_err_and(|error| error.status() == Some(429));
            failures_in_a_row = if self.conclude(id, &report, maybe_stored, result) {
                0
            } else {
                failures_in_a_row + 1
            };
            if limited || failures_in_a_row == FAILURES_PER_ROUND {
                return;
            }
        }
    }

    /// Leases a report for one attempt. Returns `None` if another round has touched it since this
    /// one began, because what this round has read of its session may then be out of date.
    fn lease(&self, id: u64, failures: u32) -> Option<(Rc<dyn Proxy>, Report, bool)> {
        let now = self.host.now();
        let mut queue = self.queue.borrow_mut();
        let entry = queue
            .entry(id)
            .filter(|entry| entry.leased_until <= now && entry.failures == failures)?;
        entry.leased_until = now + self.lease_ms;
        Some((
            entry.proxy.clone(),
            entry.report.clone(),
            std::mem::replace(&mut entry.maybe_stored, true),
        ))
    }

    /// Waits until nobody else is sending a report that is due, and returns whether any is left.
    async fn wait_for_senders(&self, is_due: &dyn Fn(&QueuedReport) -> bool) -> bool {
        loop {
            let leased_until = {
                let queue = self.queue.borrow();
                let mut ours = queue
                    .entries
                    .iter()
                    .filter(|entry| is_due(entry))
                    .peekable();
                if ours.peek().is_none() {
                    return false;
                }
                ours.map(|entry| entry.leased_until)
                    .find(|&until| until > self.host.now())
            };
            let Some(until) = leased_until else {
                return true;
            };
            let expiry = self.host.sleep(
                (until - self.host.now()).clamp(1, u32::MAX.into()) as u32,
                Timer::Needed,
            );
            either(Some(self.progress.next(&*self.host)), Some(expiry)).await;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.borrow().entries.is_empty()
    }

    /// Returns the records that the server may not have yet, oldest first.
    pub fn waiting(&self) -> Vec<Rc<Record>> {
        let record_of = |entry: &QueuedReport| match &entry.report {
            Report::Record(record) => Some(record.clone()),
            Report::Notice(_) => None,
        };
        self.queue
            .borrow()
            .entries
            .iter()
            .filter_map(record_of)
            .collect()
    }

    /// Returns the strictest `keep` that the gate has sent with any allow, which says what may not
    /// be copied to a file. A single call's `keep` would not do, since calls can share an answer.
    pub fn strictest_keep(&self) -> Keep {
        self.strictest_keep.get()
    }

    pub(super) fn note_keep(&self, keep: Keep) {
        self.strictest_keep.update(|known| known.stricter(keep));
    }

    /// Returns the id of the newest report so far.
    pub fn last_id(&self) -> u64 {
        self.queue.borrow().next_id
    }

    /// Tries to deliver every report that is queued at the time of the call.
    pub async fn drain(self: &Rc<Self>) {
        self.offer_held_release().await;
        let last_id = self.last_id();
        let is_due = |entry: &QueuedReport| entry.id <= last_id;
        let mut backoff = Backoff::new(50, 5_000);
        for _ in 0..=self.retries {
            if !self.wait_for_senders(&is_due).await {
                break;
            }
            self.host
                .sleep(self.pause_ms(&mut backoff), Timer::Needed)
                .await;
            self.round(&is_due).await;
        }
        self.wait_for_senders(&is_due).await;
    }

    /// Fails if any report up to `last_id` is still queued, or if any was refused for good. The
    /// error lists them.
    pub fn report_undelivered(self: &Rc<Self>, last_id: u64) -> Result<()> {
        let mut queue = self.queue.borrow_mut();
        let mut records = std::mem::take(&mut queue.lost);
        let waiting = queue.entries.iter().take_while(|entry| entry.id <= last_id);
        records.extend(waiting.map(|entry| describe(&entry.report, entry.last_error.as_ref())));
        drop(queue);
        if records.is_empty() {
            return Ok(());
        }
        self.retry_later();
        let first: Vec<&str> = records.iter().take(5).map(Json::as_str).collect();
        let message = format!(
            "{} record(s) could not be delivered: {}",
            records.len(),
            first.join(", ")
        );
        Err(Error::new(ErrorCode::RecordsUndelivered, message)
            .with_details(object! { "records": records }))
    }

    /// Refuses new calls and stops retrying what is here in the background. `drain` still works afterwards.
    pub fn close(&self) {
        self.closed_at.set(Some(self.last_id()));
        self.progress.notify();
    }
}
