//! What a client tells the server about a grant: how the call ended, that it paused, or that it never ran.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::json::{Json, ObjectWriter};
use crate::object;

/// A report that only a gate takes. Unlike a record, it is safe to send twice.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub session_id: String,
    pub claim: String,
    pub news: News,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    /// Nothing ran under the claim, and nothing will. Its check may not have arrived yet.
    Release,
    /// The tool stopped to ask someone, and will be checked again under its `callRef`.
    Pause { check_id: String, call_ref: String },
}

impl Notice {
    /// Returns the body of the HTTP request.
    pub fn body(&self) -> Json {
        object! { "claim": self.claim }
    }
}

#[derive(Clone)]
pub(super) enum Report {
    Record(Rc<Record>),
    Notice(Rc<Notice>),
}

impl Report {
    pub fn session_id(&self) -> &str {
        match self {
            Self::Record(record) => &record.session_id,
            Self::Notice(notice) => &notice.session_id,
        }
    }

    /// Returns `None` for a release, since its check may never have been answered.
    pub fn check_id(&self) -> Option<&str> {
        match self {
            Self::Record(record) => Some(&record.check_id),
            Self::Notice(notice) => match &notice.news {
                News::Pause { check_id, .. } => Some(check_id),
                News::Release => None,
            },
        }
    }

    pub fn is_notice(&self) -> bool {
        matches!(self, Self::Notice(_))
    }

    /// Returns how many bytes the report counts against the outbox's limit.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Record(record) => record.bytes(),
            Self::Notice(notice) => notice.session_id.len(),
        }
    }

    /// Names the report in a message. A claim is a secret, so it is never shown.
    pub fn name(&self) -> String {
        match (self, self.check_id()) {
            (Self::Record(_), Some(id)) => format!("the record of check {id}"),
            (Self::Notice(_), Some(id)) => format!("the pause of check {id}"),
            (_, None) => "the release of a call that did not run".into(),
        }
    }

    /// Returns the members by which an error says which report it is about.
    pub fn members(&self) -> ObjectWriter {
        let mut members = ObjectWriter::default();
        members
            .put("sessionId", self.session_id())
            .put_some("checkId", self.check_id());
        members
    }
}
