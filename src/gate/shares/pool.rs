//! A pool of a limited resource, such as memory for request bodies.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use crate::host::{Deadline, Host, Notifier};
use crate::limits::{WAIT_FOR_ROOM_MS, WAITING_REQUESTS};

/// Whether a request that finds no room may be turned away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Brief,
    Endless,
}

pub struct Pool {
    capacity: usize,
    used: Cell<usize>,
    /// The requests that wait for room, oldest first.
    waiters: RefCell<Vec<Weak<PoolWaiter>>>,
}

struct PoolWaiter {
    amount: usize,
    granted: Cell<Option<Reservation>>,
    wake: Cell<Option<Notifier>>,
}

/// Gives its amount back when it is dropped.
pub struct Reservation {
    pool: Rc<Pool>,
    amount: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Rc<Self> {
        Rc::new(Self {
            capacity,
            used: Cell::new(0),
            waiters: RefCell::default(),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.used.get() == 0
    }

    fn has_room_for(&self, amount: usize) -> bool {
        self.is_idle() || self.used.get() + amount <= self.capacity
    }

    fn take(self: &Rc<Self>, amount: usize) -> Reservation {
        self.used.update(|used| used + amount);
        Reservation {
            pool: self.clone(),
            amount,
        }
    }

    /// Waits for room, and returns `None` if a brief wait times out or too many are waiting
    /// already. An amount that fits does not wait behind a larger one that does not.
    pub async fn reserve(
        self: &Rc<Self>,
        host: &dyn Host,
        amount: usize,
        patience: Patience,
    ) -> Option<Reservation> {
        if self.has_room_for(amount) {
            return Some(self.take(amount));
        }
        self.waiters
            .borrow_mut()
            .retain(|waiter| waiter.strong_count() > 0);
        let timeout_ms = (patience == Patience::Brief).then_some(WAIT_FOR_ROOM_MS);
        if timeout_ms.is_some() && self.waiters.borrow().len() >= WAITING_REQUESTS {
            return None;
        }
        let (wake, woken) = host.oneshot();
        let waiter = Rc::new(PoolWaiter {
            amount,
            granted: None.into(),
            wake: Some(wake).into(),
        });
        self.waiters.borrow_mut().push(Rc::downgrade(&waiter));
        _ = Deadline::new(host, timeout_ms, None)
            .limit(host, woken)
            .await;
        waiter.granted.take()
    }

    /// Only those who get room are woken, so a long queue costs little.
    fn serve_waiters(self: &Rc<Self>) {
        let mut notifiers = Vec::new();
        self.waiters
            .borrow_mut()
            .retain(|waiter| match waiter.upgrade() {
                Some(waiter) if self.has_room_for(waiter.amount) => {
                    waiter.granted.set(Some(self.take(waiter.amount)));
                    notifiers.extend(waiter.wake.take());
                    false
                }
                waiter => waiter.is_some(),
            });
        notifiers.into_iter().for_each(|wake| wake());
    }
}

impl Reservation {
    /// Changes the amount once the real size is known. Growing does not wait, since that memory is
    /// in use already.
    pub fn resize(&mut self, amount: usize) {
        let before = std::mem::replace(&mut self.amount, amount);
        self.pool.used.update(|used| used - before + amount);
        if amount < before {
            self.pool.serve_waiters();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
