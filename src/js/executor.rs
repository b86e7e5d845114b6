//! Runs each future on its own, and turns it into a promise.
//!
//! The stock executor polls every task from one shared microtask, so calls see each other's
//! `AsyncLocalStorage`. Here a task is polled at once by the promise callback that woke it. The task
//! registered that callback itself, so the host has already restored the task's context.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::errors::thrown;
use crate::error::Result;
use crate::host::{LocalFuture, poll_once};

type Task = LocalFuture<'static, ()>;

#[derive(Default)]
struct TaskSlot {
    /// Distinguishes the slot's current task from earlier ones, whose wakers may still fire.
    generation: u64,
    /// This is `None` while the task is being polled, and while the slot is vacant.
    task: Option<Task>,
    woken: bool,
}

#[derive(Default)]
struct Slab {
    slots: Vec<TaskSlot>,
    vacant: Vec<usize>,
}

thread_local! {
    static TASKS: RefCell<Slab> = RefCell::default();
}

/// A waker must be `Send`, and a task is not, so the waker holds only the task's place in the slab.
struct TaskId {
    index: usize,
    generation: u64,
}

impl TaskId {
    fn with_slot<T>(&self, action: impl FnOnce(&mut TaskSlot) -> Option<T>) -> Option<T> {
        TASKS.with_borrow_mut(|slab| {
            slab.slots
                .get_mut(self.index)
                .filter(|slot| slot.generation == self.generation)
                .and_then(action)
        })
    }

    fn claim(&self) -> Option<Task> {
        self.with_slot(|slot| {
            slot.woken = slot.task.is_none();
            slot.task.take()
        })
    }

    /// Puts the task back in its slot. If it was woken while it ran, it is returned instead, to be
    /// polled again.
    fn park(&self, task: Task) -> Option<Task> {
        self.with_slot(|slot| {
            slot.task = Some(task);
            if std::mem::take(&mut slot.woken) {
                slot.task.take()
            } else {
                None
            }
        })
    }

    fn release(&self) {
        TASKS.with_borrow_mut(|slab| {
            if let Some(slot) = slab.slots.get_mut(self.index) {
                slot.generation += 1;
                slab.vacant.push(self.index);
            }
        });
    }
}

impl Wake for TaskId {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        let mut runnable = self.claim();
        while let Some(mut task) = runnable {
            if task
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_ready()
            {
                return self.release();
            }
            runnable = self.park(task);
        }
    }
}

/// Runs the task up to its first wait before returning.
pub fn spawn(task: Task) {
    let id = TASKS.with_borrow_mut(|slab| {
        let index = slab.vacant.pop().unwrap_or_else(|| {
            slab.slots.push(TaskSlot::default());
            slab.slots.len() - 1
        });
        let slot = slab.slots.get_mut(index)?;
        slot.task = Some(task);
        Some(TaskId {
            index,
            generation: slot.generation,
        })
    });
    if let Some(id) = id {
        Arc::new(id).wake();
    }
}

/// Starts `work` now. Inside it, `?` turns an `Error` into the right JavaScript error.
pub fn promise(work: impl Future<Output = Result<JsValue, JsValue>> + 'static) -> Promise {
    boxed_promise(Box::pin(work))
}

/// Works like `promise`, but if the work ends without waiting, its result is returned directly,
/// which saves making a promise.
pub fn now_or_promise(
    mut work: LocalFuture<'static, Result<JsValue, JsValue>>,
) -> Result<JsValue, JsValue> {
    match poll_once(&mut work) {
        Poll::Ready(result) => result,
        // The task polls it again straight away, which gives it a waker that works.
        Poll::Pending => Ok(boxed_promise(work).into()),
    }
}

fn boxed_promise(work: LocalFuture<'static, Result<JsValue, JsValue>>) -> Promise {
    let mut work = Some(work);
    Promise::new(&mut |resolve, reject| {
        let Some(work) = work.take() else { return };
        spawn(Box::pin(async move {
            _ = match work.await {
                Ok(value) => resolve.call1(&JsValue::UNDEFINED, &value),
                Err(error) => reject.call1(&JsValue::UNDEFINED, &error),
            };
        }));
    })
}

/// Awaits what a JavaScript call returned, as `await` does. If the call threw, that is the error.
pub fn awaited(returned: Result<JsValue, JsValue>) -> LocalFuture<'static, Result<JsValue>> {
    // `race` makes a promise of our own, and turns what a value's `then` or `constructor` throws into a rejection.
    let settling = returned.map(|value| JsFuture::from(Promise::race(&Array::of1(&value))));
    Box::pin(async move { settling.map_err(thrown)?.await.map_err(thrown) })
}
