//! The clock, timers, randomness, files and abort signals of a JavaScript runtime.

use std::cell::RefCell;
use std::rc::Rc;

use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::bridge::{Pending, bridge};
use super::errors::{property, thrown};
use super::executor::spawn;
use crate::error::{Error, Result};
use crate::host::{Abort, DiskReader, Host, LocalFuture, Millis, Notifier, Timer, Url};
use crate::policy::paths::DiskEntry;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = performance, js_name = now)]
    fn performance_now() -> Result<f64, JsValue>;
}

/// Random bytes are fetched this many at a time, because a call to `getRandomValues` costs as much
/// as a whole check, however few bytes it fills.
const RANDOM_POOL_BYTES: usize = 4_096;

/// The JavaScript runtime as a `Host`. It asks the runtime for nothing until it is used, because a
/// Worker forbids randomness at module scope.
#[derive(Default)]
struct JsHost {
    random_pool: RefCell<Vec<u8>>,
}

thread_local! {
    static HOST: Rc<JsHost> = Rc::default();
}

pub fn host() -> Rc<dyn Host> {
    HOST.with(Rc::clone)
}

struct EndOnDrop(Pending);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        _ = self.0.end();
    }
}

/// Turns a `Pending` into a future. Dropping the future ends the wait.
pub fn wait(pending: Pending) -> LocalFuture<'static, Result<JsValue>> {
    let settled = JsFuture::from(pending.promise());
    let guard = EndOnDrop(pending);
    Box::pin(async move {
        let _guard = guard;
        settled.await.map_err(thrown)
    })
}

/// Waits for `pending` and ignores its result. A wait that the runtime refuses to begin is over at
/// once, so nothing hangs on it.
fn elapsed(pending: Result<Pending, JsValue>) -> LocalFuture<'static, ()> {
    let waiting = pending.map(wait);
    Box::pin(async move {
        if let Ok(waiting) = waiting {
            _ = waiting.await;
        }
    })
}

impl Host for JsHost {
    fn now(&self) -> Millis {
        js_sys::Date::now() as Millis
    }

    fn steady_now(&self) -> Millis {
        performance_now().map_or_else(|_| self.now(), |ms| ms as Millis)
    }

    fn steady_micros(&self) -> u64 {
        performance_now().map_or(0, |ms| (ms * 1000.0) as u64)
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        let mut pool = self.random_pool.take();
        if pool.len() < bytes.len() {
            pool.resize(RANDOM_POOL_BYTES.max(bytes.len()), 0);
            bridge().fill_random(&mut pool).map_err(thrown)?;
        }
        let kept = pool.len() - bytes.len();
        bytes
            .iter_mut()
            .zip(pool.drain(kept..))
            .for_each(|(byte, random)| *byte = random);
        self.random_pool.replace(pool);
        Ok(())
    }

    fn sleep(&self, ms: u32, timer: Timer) -> LocalFuture<'static, ()> {
        elapsed(bridge().sleep(ms, timer == Timer::Needed))
    }

    fn next_turn(&self) -> LocalFuture<'static, ()> {
        elapsed(bridge().next_turn())
    }

    fn spawn(&self, task: LocalFuture<'static, ()>) {
        spawn(task);
    }

    fn oneshot(&self) -> (Notifier, LocalFuture<'static, ()>) {
        let latch = bridge().latch();
        let notified = elapsed(Ok(latch.clone()));
        (Box::new(move || _ = latch.end()), notified)
    }

    fn parse_url(&self, text: &str) -> Option<Url> {
        let url = web_sys::Url::new(text).ok()?;
        let mut scheme = url.protocol();
        scheme.pop();
        Some(Url {
            scheme,
            has_credentials: !(url.username().is_empty() && url.password().is_empty()),
        })
    }

    fn warn(&self, message: &str) {
        _ = bridge().warn(message);
    }

    fn file_reader(&self) -> DiskReader {
        let reader = bridge().file_reader();
        Box::new(move |path| entry_of(&reader.entry(path).unwrap_or_default()))
    }

    #[cfg(feature = "gate")]
    fn openapi(&self) -> Option<String> {
        Some(bridge().openapi())
    }
}

/// Reads an `Entry` of `lib/files.ts`.
fn entry_of(entry: &JsValue) -> DiskEntry {
    match entry.as_string().as_deref() {
        Some("plain") => DiskEntry::Plain,
        Some("missing") => DiskEntry::Missing,
        _ => property(entry, "target")
            .as_string()
            .map_or(DiskEntry::Unreadable, DiskEntry::Link),
    }
}

struct JsAbort(JsValue);

/// Returns `None` unless the value looks like an `AbortSignal`. It tests the shape and not the
/// class, since a signal may come from another realm or a polyfill.
pub fn abort_of(signal: JsValue) -> Option<Rc<dyn Abort>> {
    let is_signal = property(&signal, "aborted").as_bool().is_some()
        && property(&signal, "addEventListener").is_function();
    if is_signal {
        Some(Rc::new(JsAbort(signal)))
    } else {
        None
    }
}

impl Abort for JsAbort {
    fn reason(&self) -> Option<Error> {
        property(&self.0, "aborted")
            .is_truthy()
            .then(|| thrown(property(&self.0, "reason")))
    }

    fn aborted(&self) -> LocalFuture<'static, ()> {
        elapsed(bridge().when_aborted(&self.0))
    }
}
