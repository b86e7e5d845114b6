//! What an operation needs from the store. An operation cannot wait, so if the store does not
//! answer at once the read fails. The journal then undoes the operation, finishes the load and runs
//! it again.

use std::cell::RefCell;
use std::task::Poll;

use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::StoreFuture;
use crate::host::poll_once;

#[derive(Default)]
pub struct Loads {
    unfinished: RefCell<Option<StoreFuture<()>>>,
}

impl Loads {
    /// Begins a load, and fails unless it ends at once. The load must put what it gets into a
    /// cache, where the operation's next run finds it.
    pub fn attempt<T: 'static>(&self, begin: impl FnOnce() -> StoreFuture<T>) -> Result<T> {
        if !self.is_waiting() {
            let mut load = begin();
            if let Poll::Ready(loaded) = poll_once(&mut load) {
                return loaded;
            }
            self.unfinished
                .replace(Some(Box::pin(async move { load.await.map(drop) })));
        }
        Err(Error::new(
            ErrorCode::StoreFailed,
            "the store has not answered yet",
        ))
    }

    pub fn is_waiting(&self) -> bool {
        self.unfinished.borrow().is_some()
    }

    pub fn take_unfinished(&self) -> Option<StoreFuture<()>> {
        self.unfinished.take()
    }
}
