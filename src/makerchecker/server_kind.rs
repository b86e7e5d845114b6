//! Whether a client's server is a gate. The client learns it from the answers that it gets anyway.

use super::Route;
use crate::http::Response;
use crate::json::Document;
use crate::limits::BUNDLE_DEPTH;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ServerKind {
    /// No answer has shown yet what the server is.
    #[default]
    Unknown,
    /// A gate honours claims, so a check can be repeated, released and paused.
    Gate,
    /// A MakerChecker server, or anything else that would count a repeated check as a second call.
    Other,
}

impl ServerKind {
    /// Returns what is known of the server after `answer`. Most answers without the gate's header
    /// prove nothing, since a proxy or a sign-in page in front of a gate may have made them. But an
    /// answer that opens a session or allows a call must be the server's own.
    pub(super) fn after(self, route: Route, answer: &Response) -> Self {
        let is_servers_own = || {
            let member = match route {
                Route::OpenSession => "session",
                Route::Check => "checkId",
                _ => return false,
            };
            Document::parse(answer.body.as_str(), BUNDLE_DEPTH)
                .is_ok_and(|body| !body.root().get(member).is_nullish())
        };
        if answer.is_from_gate() {
            Self::Gate
        } else if self != Self::Other && answer.is_success() && is_servers_own() {
            Self::Other
        } else {
            self
        }
    }
}
