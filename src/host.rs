//! What the core asks of the place it runs in, and ways to wait that are built on that.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};

use crate::error::{Error, ErrorCode, Result};
use crate::policy::paths::DiskEntry;

pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;
pub type Notifier = Box<dyn FnOnce()>;
pub type DiskReader = Box<dyn FnMut(&str) -> DiskEntry>;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timer {
    /// A caller is waiting for this timer, so it keeps the process alive.
    Needed,
    /// This timer is for background work, so the process may exit before it fires.
    Idle,
}

pub struct Url {
    pub scheme: String,
    pub has_credentials: bool,
}

pub trait Host {
    fn now(&self) -> Millis;
    /// Returns milliseconds from any start, by a clock that nobody can set. It may stop while the
    /// machine sleeps.
    fn steady_now(&self) -> Millis {
        self.now()
    }
    /// Reads the same clock in microseconds, for timing short work.
    fn steady_micros(&self) -> u64 {
        self.steady_now() as u64 * 1000
    }
    fn fill_random(&self, bytes: &mut [u8]) -> Result<()>;
    /// Dropping the future cancels the timer.
    fn sleep(&self, ms: u32, timer: Timer) -> LocalFuture<'static, ()>;
    /// Ends once the event loop has had a turn, so that other work runs between the slices of a long job.
    fn next_turn(&self) -> LocalFuture<'static, ()>;
    fn spawn(&self, task: LocalFuture<'static, ()>);
    /// Returns a future that the notifier completes. The waiting task must resume in its own async
    /// context, not the notifier's, and only the host can arrange that.
    fn oneshot(&self) -> (Notifier, LocalFuture<'static, ()>);
    /// Parses an absolute URL by the WHATWG rules. The host does it, which keeps a parser out of the module.
    fn parse_url(&self, text: &str) -> Option<Url>;
    fn warn(&self, message: &str);
    /// Returns a reader that tells one check what is at a path on this machine. On a host with no
    /// files, every path is missing.
    fn file_reader(&self) -> DiskReader {
        Box::new(|_| DiskEntry::Missing)
    }
    /// Returns the OpenAPI document of the gate's routes, which is too large for the module. A
    /// native host has none.
    #[cfg(feature = "gate")]
    fn openapi(&self) -> Option<String> {
        None
    }
}

/// An `AbortSignal`, by which a caller gives up on a call.
pub trait Abort {
    /// Returns the error to fail with, or `None` until the caller aborts.
    fn reason(&self) -> Option<Error>;
    /// Ends when the caller aborts. Dropping the future removes the listener.
    fn aborted(&self) -> LocalFuture<'static, ()>;
}

/// When to stop waiting: at a time, when the caller aborts, or never.
#[derive(Clone, Default)]
pub struct Deadline {
    pub at: Option<Millis>,
    pub abort: Option<Rc<dyn Abort>>,
}

impl Deadline {
    pub fn new(host: &dyn Host, timeout_ms: Option<u32>, abort: Option<Rc<dyn Abort>>) -> Self {
        Self {
            at: timeout_ms.map(|ms| host.now() + Millis::from(ms)),
            abort,
        }
    }

    pub fn remaining_ms(&self, host: &dyn Host) -> Option<u32> {
        self.at
            .map(|at| (at - host.now()).clamp(0, u32::MAX.into()) as u32)
    }

    pub fn check_abort(&self) -> Result<()> {
        self.abort
            .as_ref()
            .and_then(|abort| abort.reason())
            .map_or(Ok(()), Err)
    }

    /// Runs `work` until it ends, the deadline passes or the caller aborts. Work that is ready at
    /// once costs no timer and no listener.
    pub async fn limit<T>(&self, host: &dyn Host, mut work: LocalFuture<'_, T>) -> Result<T> {
        self.check_abort()?;
        let mut interruption = None;
        poll_fn(|context| {
            if let Poll::Ready(value) = work.as_mut().poll(context) {
                return Poll::Ready(Ok(value));
            }
            interruption
                .get_or_insert_with(|| self.interruption(host))
                .as_mut()
                .poll(context)
                .map(|()| {
                    self.check_abort()?;
                    Err(Error::new(
                        ErrorCode::Timeout,
                        "no answer in time; raise timeoutMs if that is expected",
                    ))
                })
        })
        .await
    }

    fn interruption(&self, host: &dyn Host) -> LocalFuture<'static, ()> {
        let timer = self
            .remaining_ms(host)
            .map(|ms| host.sleep(ms, Timer::Needed));
        either(timer, self.abort.as_ref().map(|abort| abort.aborted()))
    }

    pub async fn sleep(&self, host: &dyn Host, ms: u32) -> Result<()> {
        self.limit(host, host.sleep(ms, Timer::Needed)).await
    }
}

/// Takes the result of a future that may be ready already, without waiting for it.
pub fn poll_once<T>(future: &mut LocalFuture<'_, T>) -> Poll<T> {
    future
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
}

/// Returns the result of work that never waits, such as any on a synchronous store at a blocking
/// pace.
pub fn at_once<T>(mut work: LocalFuture<'_, Result<T>>) -> Result<T> {
    match poll_once(&mut work) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(Error::invalid_option(
            "store",
            "answers asynchronously; open it with openGate",
        )),
    }
}

/// Ends when either wait does. If neither is given, it never ends.
pub fn either(
    a: Option<LocalFuture<'static, ()>>,
    b: Option<LocalFuture<'static, ()>>,
) -> LocalFuture<'static, ()> {
    let mut waits = [a, b];
    Box::pin(poll_fn(move |context| {
        let done = waits
            .iter_mut()
            .flatten()
            .any(|wait| wait.as_mut().poll(context).is_ready());
        if done { Poll::Ready(()) } else { Poll::Pending }
    }))
}

/// Pauses that double up to a ceiling.
pub struct Backoff {
    next_ms: u32,
    ceiling_ms: u32,
}

impl Backoff {
    pub fn new(first_ms: u32, ceiling_ms: u32) -> Self {
        Self {
            next_ms: first_ms,
            ceiling_ms,
        }
    }

    pub fn pause_ms(&mut self) -> u32 {
        let pause = self.next_ms;
        self.next_ms = pause.saturating_mul(2).min(self.ceiling_ms);
        pause
    }
}

type Waiter = Cell<Option<Notifier>>;

/// Wakes every task that waits for something to change.
#[derive(Default)]
pub struct Broadcast(RefCell<Vec<Weak<Waiter>>>);

impl Broadcast {
    pub fn next(&self, host: &dyn Host) -> LocalFuture<'static, ()> {
        let (notifier, notified) = host.oneshot();
        let waiter = Rc::new(Cell::new(Some(notifier)));
        let mut waiters = self.0.borrow_mut();
        if waiters.len() == waiters.capacity() {
            waiters.retain(|waiter| waiter.strong_count() > 0);
        }
        waiters.push(Rc::downgrade(&waiter));
        Box::pin(async move {
            notified.await;
            drop(waiter);
        })
    }

    pub fn notify(&self) {
        for notifier in self
            .0
            .take()
            .iter()
            .filter_map(|waiter| waiter.upgrade()?.take())
        {
            notifier();
        }
    }
}
