//! The members of a check or a record that only a gate takes.
//!
//! A MakerChecker server refuses a body that has one, and does nothing. It could make no use of them, so the
//! request is sent again without them. A check without its links is judged more leniently, so the lack of a
//! gate's header is not enough to leave them out: a proxy may have stripped it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::http::{Request, Response};
use crate::json::{Document, ObjectWriter};
use crate::limits::REQUEST_DEPTH;

const NAMES: [&str; 5] = ["links", "meta", "answers", "callRef", "inputDiffers"];
const SERVER_REFUSAL: &str = "body must NOT have additional properties";
const MOST_SESSIONS: usize = 10_000;

/// The sessions in which the server has refused such a member. They are remembered because each
/// refusal counts against the server's rate limit. This is safe even if a gate takes the server's
/// place, since the gate would not have those sessions.
#[derive(Default)]
pub(super) struct GateMembers(RefCell<BTreeSet<String>>);

impl GateMembers {
    pub fn drop_if_known_refused(&self, session_id: &str, request: &mut Request) {
        if self.0.borrow().contains(session_id) {
            drop_from(request);
        }
    }

    /// Removes the gate's members from the request if `answer` refused them. Returns whether the
    /// request has changed, and so must be sent again.
    pub fn drop_if_refused(
        &self,
        session_id: &str,
        request: &mut Request,
        answer: &Response,
    ) -> bool {
        if answer.status != 400 || answer.is_from_gate() {
            return false;
        }
        let answer = Document::parse(answer.body.as_str(), REQUEST_DEPTH).unwrap_or_default();
        if !answer.root().get("message").is(SERVER_REFUSAL) {
            return false;
        }
        let mut sessions = self.0.borrow_mut();
        if sessions.len() >= MOST_SESSIONS {
            sessions.clear();
        }
        sessions.insert(session_id.into());
        drop_from(request)
    }
}

/// Removes the gate's members from the body, and returns whether it had any.
fn drop_from(request: &mut Request) -> bool {
    let body =
        Document::parse(request.body.as_deref().unwrap_or(""), REQUEST_DEPTH).unwrap_or_default();
    if NAMES.iter().all(|name| body.root().get(name).is_missing()) {
        return false;
    }
    let rest = ObjectWriter::default()
        .copy(body.root(), &|name, _| !NAMES.contains(&name))
        .finish();
    request.body = Some(rest.into_string());
    true
}
