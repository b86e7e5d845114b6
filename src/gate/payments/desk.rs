//! What this one gate remembers about payments outside the chain. Losing it is safe.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::host::Millis;
use crate::keeperhub::Executor;

const KEY_HOLD_MS: Millis = 60_000;
const MOST_HELD_KEYS: usize = 10_000;

/// Names, each good until a time.
#[derive(Default)]
pub struct Leases(RefCell<VecDeque<(String, Millis)>>);

impl Leases {
    pub fn has(&self, name: &str, now: Millis) -> bool {
        self.0.borrow().iter().any(|(held, until)| *until > now && held == name)
    }

    pub fn add(&self, name: &str, now: Millis, until: Millis) {
        let mut leases = self.0.borrow_mut();
        while leases.front().is_some_and(|(_, until)| *until <= now) {
            leases.pop_front();
        }
        leases.push_back((name.into(), until));
    }

    pub fn remove(&self, name: &str) {
        self.0.borrow_mut().retain(|(held, _)| held != name);
    }
}

pub struct Desk {
    pub executor: Option<Executor>,
    /// By nonce. A lease, since a Worker can cancel a task without ever resuming it.
    pub in_flight: Leases,
    /// Those in flight that have had no setback yet.
    pub first_attempts: Leases,
    /// Idempotency keys whose request was refused.
    pub held_keys: Leases,
}

impl Desk {
    pub fn new(executor: Option<Executor>) -> Self {
        let (in_flight, first_attempts, held_keys) = Default::default();
        Self { executor, in_flight, first_attempts, held_keys }
    }

    pub fn hold_key(&self, key: &str, now: Millis) {
        self.held_keys.add(key, now, now + KEY_HOLD_MS);
        let mut keys = self.held_keys.0.borrow_mut();
        if keys.len() > MOST_HELD_KEYS {
            keys.pop_front();
        }
    }
}
