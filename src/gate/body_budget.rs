//! Bounds the memory that requests hold, from when their body is read until they are answered.

use std::cell::Cell;

use crate::host::{Broadcast, Host};
use crate::limits::BODY_BYTES_IN_FLIGHT;

/// A body this small costs no more than its connection does. It never waits, so slow uploads cannot
/// hold up ordinary checks.
const SMALL_BODY_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct BodyBudget {
    reserved: Cell<usize>,
    released: Broadcast,
}

/// Gives its bytes back when it is dropped.
pub struct Reservation<'a> {
    budget: &'a BodyBudget,
    bytes: usize,
}

impl BodyBudget {
    /// Waits until there is room. The body stays unread meanwhile, which slows its sender.
    pub async fn reserve(&self, host: &dyn Host, bytes: usize) -> Reservation<'_> {
        let bytes = if bytes <= SMALL_BODY_BYTES { 0 } else { bytes };
        while self.reserved.get() + bytes > BODY_BYTES_IN_FLIGHT {
            self.released.next(host).await;
        }
        self.reserved.set(self.reserved.get() + bytes);
        Reservation { budget: self, bytes }
    }
}

impl Reservation<'_> {
    /// For a body that turned out shorter than it might have been.
    pub fn shrink_to(&mut self, bytes: usize) {
        let freed = self.bytes.saturating_sub(bytes);
        if freed > 0 {
            self.bytes -= freed;
            self.budget.reserved.set(self.budget.reserved.get() - freed);
            self.budget.released.notify();
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
