//! The record of one call, in a form that a server can store.

use super::CallerRefusal;
use super::input::fits_request;
use super::stand_in::{Unstorable, is_stand_in, storable_text};
use crate::error::excerpt;
use crate::json::{Document, Hazard, Json, ObjectWriter};
use crate::limits::{PAYLOAD_DEPTH, REQUEST_BYTES};
use crate::object;

/// The longest error message that is recorded. It is enough for any useful message, and even at six
/// bytes a character it is far below the limit on a body.
const MESSAGE_CHARS: usize = 65_536;
/// The limit on one call's answers, which leaves room in a record for the longest message.
const ANSWERS_BYTES: usize = REQUEST_BYTES / 4;

pub enum Outcome {
    /// The output as JSON text, or `None` if the tool returned `undefined`.
    Output(Option<String>),
    /// The tool succeeded, but its output has no JSON text that can be kept.
    Unstorable(Unstorable),
    Error(String),
}

/// What the audit trail keeps of an outcome. It is within the limits, and can be stored.
pub enum Recorded {
    Nothing,
    Output(Json),
    /// An object with a `message`.
    Error(Json),
}

pub struct Record {
    pub session_id: String,
    pub check_id: String,
    pub recorded: Recorded,
    /// A JSON list of what the tool was told while it ran. `why_unrecordable` has accepted it.
    pub answers: Option<Json>,
    /// Whether the tool ran with other arguments than were checked. That can happen only when a
    /// hook's host runs the tool.
    pub input_differs: bool,
}

impl Record {
    pub fn new(
        session_id: String,
        check_id: String,
        outcome: Outcome,
        answers: Option<Json>,
    ) -> Self {
        let recorded = match outcome {
            Outcome::Output(None) => Recorded::Nothing,
            Outcome::Output(Some(text)) => {
                Recorded::Output(match why_unstorable(&check_id, &text, answers.as_ref()) {
                    Some(reason) => Unstorable::of(&text, reason).stand_in(),
                    None => Json::from_valid(text),
                })
            }
            Outcome::Unstorable(unstorable) => Recorded::Output(unstorable.stand_in()),
            Outcome::Error(message) => Recorded::Error(storable_error(&message)),
        };
        Self {
            session_id,
            check_id,
            recorded,
            answers,
            input_differs: false,
        }
    }

    /// Returns the body of the HTTP request.
    pub fn body(&self) -> Json {
        let mut body = ObjectWriter::default();
        body.put("checkId", &self.check_id);
        match &self.recorded {
            Recorded::Nothing => {}
            Recorded::Output(output) => _ = body.put("output", output),
            Recorded::Error(error) => _ = body.put("error", error),
        }
        body.put_some("answers", self.answers.as_ref())
            .put_some("inputDiffers", self.input_differs.then_some(true))
            .finish()
    }

    /// Returns how many bytes the record counts against the outbox's limit.
    pub(super) fn bytes(&self) -> usize {
        let payload_bytes = match &self.recorded {
            Recorded::Nothing => 0,
            Recorded::Output(payload) | Recorded::Error(payload) => payload.as_str().len(),
        };
        self.check_id.len()
            + payload_bytes
            + self
                .answers
                .as_ref()
                .map_or(0, |answers| answers.as_str().len())
    }

    /// Returns the same outcome in fewer bytes, for a server that refused this record. Returns
    /// `None` if the record cannot be made smaller.
    pub(super) fn reduced(&self, status: u16) -> Option<Self> {
        let reason = format!("the server refused it with status {status}");
        let recorded = match &self.recorded {
            Recorded::Output(output) if !is_stand_in(output.parse().ok()?.root()) => {
                Recorded::Output(Unstorable::of(output.as_str(), reason).stand_in())
            }
            Recorded::Error(error) => {
                let error = error.parse().ok()?;
                let message = error.root().get("message").text();
                let shorter =
                    Some(excerpt(&message, 200)).filter(|shorter| shorter.len() < message.len())?;
                Recorded::Error(Unstorable::because(reason).stand_in_for_error(shorter))
            }
            _ => return None,
        };
        Some(self.with(recorded, self.answers.clone()))
    }

    /// Returns a record of the same call with another outcome and other answers.
    pub fn with(&self, recorded: Recorded, answers: Option<Json>) -> Self {
        Self {
            session_id: self.session_id.clone(),
            check_id: self.check_id.clone(),
            recorded,
            answers,
            input_differs: self.input_differs,
        }
    }
}

fn storable_error(message: &str) -> Json {
    let storable = storable_text(message, MESSAGE_CHARS);
    if storable == message {
        return object! { "message": message };
    }
    let reason = if excerpt(message, MESSAGE_CHARS).len() < message.len() {
        "its message is over 65,536 characters"
    } else {
        "its message holds NUL"
    };
    Unstorable::because(reason.into()).stand_in_for_error(&storable)
}

/// Returns why a list of answers cannot go on a call's record, or `None` if it can.
pub fn why_unrecordable(answers: &str) -> Option<String> {
    if answers.len() > ANSWERS_BYTES {
        return Some("the answers of one call are over 256 KiB".into());
    }
    match Document::parse(answers, PAYLOAD_DEPTH) {
        Ok(list) if CallerRefusal::of_arguments(list.root()).is_some() => {
            Some("it has the same key twice in one object".into())
        }
        _ => why_unstorable("", answers, None),
    }
}

fn why_unstorable(check_id: &str, output: &str, answers: Option<&Json>) -> Option<String> {
    if output.len() > REQUEST_BYTES {
        return Some(Unstorable::TOO_LARGE.into());
    }
    let Ok(document) = Document::parse(output, PAYLOAD_DEPTH) else {
        return Some(format!("it nests deeper than {PAYLOAD_DEPTH} levels"));
    };
    if let Some((hazard, path)) = document.root().first_hazard(Hazard::UNSTORABLE) {
        return Some(format!("it holds {hazard} at {path}"));
    }
    let body_bytes = || {
        let mut body = ObjectWriter::default();
        body.put("checkId", check_id)
            .put("output", &document.root())
            .put_some("answers", answers);
        body.finish().as_str().len()
    };
    let text_bytes =
        check_id.len() + output.len() + answers.map_or(0, |answers| answers.as_str().len());
    (!fits_request(text_bytes, &body_bytes)).then(|| Unstorable::TOO_LARGE.into())
}
