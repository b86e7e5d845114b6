//! The daemon refuses an idempotency key for a minute after a request under it has failed, and so does a gate.
//! Such a request writes no event, so each process knows only its own refusals. No promise rests on them.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::host::Millis;

const REFUSAL_MS: Millis = 60_000;
const MOST_KEYS: usize = 10_000;

/// The hash of each refused key and the time when its refusal ends, oldest first.
#[derive(Default)]
pub struct RefusedKeys(RefCell<VecDeque<(String, Millis)>>);

impl RefusedKeys {
    pub(super) fn add(&self, key_sha256: &str, now: Millis) {
        let mut keys = self.0.borrow_mut();
        while keys.len() >= MOST_KEYS || keys.front().is_some_and(|(_, until)| *until <= now) {
            keys.pop_front();
        }
        keys.push_back((key_sha256.into(), now + REFUSAL_MS));
    }

    pub(super) fn has(&self, key_sha256: &str, now: Millis) -> bool {
        self.0
            .borrow()
            .iter()
            .any(|(refused, until)| now < *until && refused == key_sha256)
    }
}
