//! What one gate remembers about payments beside the state. Losing it is safe.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::host::{Broadcast, Millis};

/// The daemon's grace period for an idempotency key whose request failed.
const KEY_REFUSAL_MS: Millis = 60_000;
const MOST_REFUSED_KEYS: usize = 10_000;

#[derive(Default)]
pub struct LocalPayments {
    /// The hash of each request that a call in this process is working on, once for each call.
    under_way: RefCell<Vec<String>>,
    /// The hashes of idempotency keys, each with the end of its refusal. Oldest first.
    refused_keys: RefCell<VecDeque<(String, Millis)>>,
    /// Wakes the payments that wait for an equal one.
    pub(super) attempt_ended: Broadcast,
}

impl LocalPayments {
    /// Gives whether another call is working on the same request.
    pub(super) fn begin(&self, request_hash: &str) -> bool {
        let mut under_way = self.under_way.borrow_mut();
        let is_duplicate = under_way.iter().any(|hash| hash == request_hash);
        under_way.push(request_hash.into());
        is_duplicate
    }

    pub(super) fn end(&self, request_hash: &str) {
        let mut under_way = self.under_way.borrow_mut();
        if let Some(place) = under_way.iter().position(|hash| hash == request_hash) {
            under_way.swap_remove(place);
        }
    }

    pub(super) fn refuse_key(&self, key_sha256: &str, now: Millis) {
        let mut keys = self.refused_keys.borrow_mut();
        while keys.len() >= MOST_REFUSED_KEYS || keys.front().is_some_and(|(_, until)| *until <= now) {
            keys.pop_front();
        }
        keys.push_back((key_sha256.into(), now + KEY_REFUSAL_MS));
    }

    pub(super) fn is_key_refused(&self, key_sha256: &str, now: Millis) -> bool {
        self.refused_keys.borrow().iter().any(|(refused, until)| now < *until && refused == key_sha256)
    }
}
