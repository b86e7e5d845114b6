//! The checks that a gate is holding for approval.
//!
//! The next equal check may use the approval up, and if its answer were lost nothing would run. So it is
//! sent with a random key and repeated, and the gate answers each repeat with the same allow. Any other
//! server would count a repeat as a second call, so only a gate's own header puts a check on this list.

use std::borrow::Cow;
use std::cell::RefCell;

use super::gate_members::without_gate_members;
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
        let is_held = |body: &str| {
            held.may_have_prefix(&length_prefix(body))
                && fingerprint(&check.path, body).is_some_and(|key| held.contains(&key))
        };
        has_waited(check) || held.may_have_prefix("") && is_held(&approved_part(check))
    }

    /// A check stays listed after an allow, since an equal call may be waiting for an approval of its own.
    pub fn note_answer(&self, check: &Request, answer: &Response) {
        if !answer.body.contains("\"approval_required\"") {
            return;
        }
        let Some(key) = fingerprint(&check.path, &approved_part(check)) else { return };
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

/// The body without what may change from one attempt of a call to the next.
fn approved_part(check: &Request) -> Cow<'_, str> {
    let body = check.body.as_deref().unwrap_or("");
    without_gate_members(body).map_or(body.into(), Cow::Owned)
}

/// Equal checks differ at most in the order of their keys, so the length spares most checks a hash.
fn length_prefix(body: &str) -> String {
    format!("{}:", body.len())
}

/// The same for two checks exactly when one approval covers both. The path holds the session's id.
fn fingerprint(path: &str, body: &str) -> Option<String> {
    let document = Document::parse(body, REQUEST_DEPTH).ok()?;
    let mut text = String::new();
    push_string(&mut text, path);
    Canonicalizer::default().write(document.root(), &mut text).ok()?;
    Some(length_prefix(body) + &sha256_hex(&text))
}
