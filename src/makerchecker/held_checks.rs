//! The checks that a gate is holding for approval.
//!
//! The next equal check may use the approval up, and if its answer were lost nothing would run. So it is
//! sent with a random key and repeated, and the gate answers each repeat with the same allow. Any other
//! server would count a repeat as a second call, so only a gate's own header puts a check on this list.

use std::cell::RefCell;

use crate::crypto::sha256_hex;
use crate::http::{Request, Response};
use crate::json::{Canonicalizer, Document, push_string};
use crate::limits::REQUEST_DEPTH;
use crate::recent::RecentKeys;

#[derive(Default)]
pub(super) struct HeldChecks(RefCell<RecentKeys>);

impl HeldChecks {
    pub fn contains(&self, check: &Request) -> bool {
        let held = self.0.borrow();
        has_waited(check)
            || held.may_have_prefix(&length_prefix(check))
                && fingerprint(check).is_some_and(|key| held.contains(&key))
    }

    /// A check stays listed after an allow, since an equal call may be waiting for an approval of its own.
    pub fn note_answer(&self, check: &Request, answer: &Response) {
        if !answer.body.contains("\"approval_required\"") {
            return;
        }
        let Some(key) = fingerprint(check) else { return };
        if answer.headers.get(Response::CHECK_IDEMPOTENCY_HEADER) == Some("1") {
            self.0.borrow_mut().insert(&key);
        } else {
            self.0.borrow_mut().remove(&key);
        }
    }
}

/// Only a gate gives a call something to wait for. The search spares other checks the parsing.
fn has_waited(check: &Request) -> bool {
    let body = check.body.as_deref().filter(|body| body.contains("\"waitedFor\""));
    body.and_then(|body| Document::parse(body, REQUEST_DEPTH).ok())
        .is_some_and(|body| !body.root().get("waitedFor").is_missing())
}

/// Equal checks differ at most in the order of their keys, so the length spares most checks a hash.
fn length_prefix(check: &Request) -> String {
    format!("{}:", check.body.as_ref().map_or(0, String::len))
}

/// The same for two checks exactly when one approval covers both. The path holds the session's id.
fn fingerprint(check: &Request) -> Option<String> {
    let body = Document::parse(check.body.as_deref()?, REQUEST_DEPTH).ok()?;
    let mut text = String::new();
    push_string(&mut text, &check.path);
    Canonicalizer::default().write(body.root(), &mut text).ok()?;
    Some(length_prefix(check) + &sha256_hex(&text))
}
