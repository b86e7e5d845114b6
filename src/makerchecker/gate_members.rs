//! The members of a check or a record that only a gate takes.
//!
//! A MakerChecker server or an older gate refuses a body that has one, and does nothing. It could make no
//! use of them, so the request is sent again without them.

use std::cell::RefCell;

use crate::http::{Request, Response};
use crate::json::{Document, ObjectWriter};
use crate::limits::REQUEST_DEPTH;
use crate::recent::RecentKeys;

/// Each with its quotes, as a body has it.
const QUOTED_NAMES: [&str; 3] = ["\"links\"", "\"meta\"", "\"answers\""];

/// Nothing if the body has none of these members. The search spares most bodies the parsing.
pub(super) fn without_gate_members(body: &str) -> Option<String> {
    if !QUOTED_NAMES.iter().any(|name| body.contains(name)) {
        return None;
    }
    let (document, mut rest) = (Document::parse(body, REQUEST_DEPTH).ok()?, ObjectWriter::default());
    let mut has_any = false;
    for (key, value) in document.root().members() {
        if QUOTED_NAMES.contains(&key.raw()) {
            has_any = true;
        } else {
            rest.put(&key.text(), &value);
        }
    }
    has_any.then(|| rest.finish().into_string())
}

/// Remembers the routes of a server's sessions, since each refusal counts against its rate limit. A gate
/// never has those sessions. An older gate is asked each time, because it may be upgraded during one.
#[derive(Default)]
pub(super) struct GateMembers {
    server_paths: RefCell<RecentKeys>,
}

impl GateMembers {
    pub fn drop_if_known_refused(&self, request: &mut Request) {
        if self.server_paths.borrow().contains(&request.path) {
            drop_from(request);
        }
    }

    /// Gives whether the request has changed, and is to be sent again. The whole wording must match, so that
    /// no complaint about the links themselves can lead to a check without them.
    pub fn drop_if_refused(&self, request: &mut Request, answer: &Response) -> bool {
        if answer.status != 400 {
            return false;
        }
        let answer = Document::parse(answer.body.as_str(), REQUEST_DEPTH).unwrap_or_default();
        let message = answer.root().get("message").text();
        if message == "body must NOT have additional properties" {
            self.server_paths.borrow_mut().insert(&request.path);
            return drop_from(request);
        }
        let is_unknown =
            |name: &&str| message.starts_with(&format!("body/{} unknown key;", name.trim_matches('"')));
        QUOTED_NAMES.iter().any(is_unknown) && drop_from(request)
    }
}

fn drop_from(request: &mut Request) -> bool {
    let rest = request.body.as_deref().and_then(without_gate_members);
    rest.map(|body| request.body = Some(body)).is_some()
}
