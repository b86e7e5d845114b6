//! The record of one call, in a form that a server can store.

use std::rc::Rc;

use super::Proxy;
use crate::crypto::sha256_hex;
use crate::error::excerpt;
use crate::json::{Document, Hazard, Json, ObjectWriter};
use crate::limits::{PAYLOAD_DEPTH, REQUEST_BYTES};
use crate::object;

/// Enough for any useful message, and at six bytes a character still far below the body limit.
const MESSAGE_CHARS: usize = 65_536;

pub enum Outcome {
    /// The output as JSON text, or nothing if the tool returned nothing.
    Output(Option<String>),
    /// The tool succeeded, with an output that has no JSON text that we could keep.
    Unstorable(Unstorable),
    Error(String),
}

pub struct Unstorable {
    pub reason: String,
    /// Of the output's JSON text, where it has one.
    pub size_and_hash: Option<(usize, String)>,
}

impl Unstorable {
    pub const TOO_LARGE: &str = "it is over 1 MiB";

    fn of(text: &str, reason: String) -> Self {
        Self { reason, size_and_hash: Some((text.len(), sha256_hex(text))) }
    }

    fn stand_in(&self) -> Json {
        let mut stand_in = ObjectWriter::default();
        stand_in.put("unrecorded", &true).put("reason", &storable_text(&self.reason, 1_000));
        if let Some((bytes, sha256)) = &self.size_and_hash {
            stand_in.put("bytes", bytes).put("sha256", sha256);
        }
        stand_in.finish()
    }
}

fn storable_text(text: &str, max_chars: usize) -> String {
    excerpt(text, max_chars).chars().map(|letter| if letter == '\0' { '\u{fffd}' } else { letter }).collect()
}

pub struct Record {
    pub proxy: Rc<dyn Proxy>,
    pub session_id: String,
    pub check_id: String,
    pub body: Json,
}

impl Record {
    pub fn new(proxy: Rc<dyn Proxy>, session_id: String, check_id: String, outcome: Outcome) -> Self {
        let stand_in =
            |unstorable: Unstorable| object! { "checkId": check_id, "output": unstorable.stand_in() };
        let body = match outcome {
            Outcome::Output(None) => object! { "checkId": check_id },
            Outcome::Output(Some(text)) => {
                output_body(&check_id, &text).unwrap_or_else(|reason| stand_in(Unstorable::of(&text, reason)))
            }
            Outcome::Unstorable(unstorable) => stand_in(unstorable),
            Outcome::Error(message) => {
                object! { "checkId": check_id, "error": object! { "message": storable_text(&message, MESSAGE_CHARS) } }
            }
        };
        Self { proxy, session_id, check_id, body }
    }

    /// The same outcome in fewer bytes, for a server that refused this body. Nothing if it is as
    /// small as it gets.
    pub fn reduced(&self, status: u16) -> Option<Self> {
        let document = self.body.parse().ok()?;
        let (output, message) = (document.root().get("output"), document.root().at("error.message").text());
        let outcome = if !output.is_missing() && output.get("unrecorded").is_missing() {
            Outcome::Unstorable(Unstorable::of(
                output.raw(),
                format!("the server refused it with status {status}"),
            ))
        } else if message.chars().count() > 200 {
            Outcome::Error(excerpt(&message, 200).into())
        } else {
            return None;
        };
        Some(Self::new(self.proxy.clone(), self.session_id.clone(), self.check_id.clone(), outcome))
    }
}

fn output_body(check_id: &str, text: &str) -> Result<Json, String> {
    if text.len() > REQUEST_BYTES {
        return Err(Unstorable::TOO_LARGE.into());
    }
    let document = Document::parse(text, PAYLOAD_DEPTH)
        .map_err(|_| format!("it nests deeper than {PAYLOAD_DEPTH} levels"))?;
    if let Some((hazard, path)) = document.root().first_hazard(Hazard::ALL) {
        return Err(format!("it holds {hazard} at {path}"));
    }
    let body = object! { "checkId": check_id, "output": document.root() };
    if body.as_str().len() > REQUEST_BYTES { Err(Unstorable::TOO_LARGE.into()) } else { Ok(body) }
}
