//! Whether a client's server is a gate. The client learns it from the answers that it gets anyway.

use crate::http::Response;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ServerKind {
    /// No answer has told yet.
    #[default]
    Unknown,
    /// It honours claims, so a check can be repeated, released and paused.
    Gate,
    /// A MakerChecker server, or anything else that would count a repeated check as a second call.
    Other,
}

impl ServerKind {
    /// An error without the header tells nothing, since a proxy in front of a gate may have made it.
    pub(super) fn after(self, answer: &Response) -> Self {
        if answer.is_from_gate() {
            Self::Gate
        } else if answer.is_success() {
            Self::Other
        } else {
            self
        }
    }
}
