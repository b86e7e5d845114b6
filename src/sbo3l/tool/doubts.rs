//! Payments whose outcome the tool does not know, so that a repeat recovers one instead of paying again.

use std::collections::VecDeque;

use crate::host::Millis;
use crate::keeperhub::RESEND_WINDOW_MS;

/// Past this the oldest is forgotten. Its nonce still stops that same request from paying twice.
const MAX_DOUBTS: usize = 10_000;

#[derive(Clone)]
pub(super) struct Doubt {
    pub request_hash: String,
    pub identity: Option<String>,
    pub nonce: String,
    pub idempotency_key: String,
    pub since: Millis,
    /// This tool has posted it to KeeperHub, with no clear answer.
    pub may_have_run: bool,
    /// A repeat is under way until then.
    pub busy_until: Millis,
}

#[derive(Default)]
pub(super) struct Doubts(VecDeque<Doubt>);

impl Doubts {
    pub fn get_mut(&mut self, request_hash: &str) -> Option<&mut Doubt> {
        self.0.iter_mut().find(|doubt| doubt.request_hash == request_hash)
    }

    pub fn same_payment(&self, identity: &str, now: Millis) -> Option<&Doubt> {
        self.0.iter().find(|doubt| {
            doubt.identity.as_deref() == Some(identity) && now - doubt.since <= RESEND_WINDOW_MS
        })
    }

    pub fn keep(&mut self, doubt: Doubt) {
        self.0.retain(|kept| kept.request_hash != doubt.request_hash);
        if self.0.len() == MAX_DOUBTS {
            self.0.pop_front();
        }
        self.0.push_back(doubt);
    }

    /// Only the call that holds a doubt's key can settle it; a twin call merely got a nonce replay.
    pub fn settle(&mut self, doubt: &Doubt) {
        self.0.retain(|kept| {
            kept.request_hash != doubt.request_hash || kept.idempotency_key != doubt.idempotency_key
        });
    }
}
