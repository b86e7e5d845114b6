//! The hook's two halves, which run in two processes: one before the host's tool, and one after it.
//!
//! The first leaves a note of the check that it was given. With that the second needs no gate to make the
//! record, so it can keep the record before it tries to reach one.

use serde::{Deserialize, Serialize};

use super::kept::{Held, Shelf};
use crate::crypto::sha256_hex;
use crate::govern::{Outcome, Record};
use crate::json::{CanonicalJson, Document, Nulls, to_json};
use crate::limits::PAYLOAD_DEPTH;
use crate::policy::Keep;

/// The note of a call that was allowed, and has not ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AllowedCall {
    pub session_id: String,
    pub check_id: String,
    /// The result of `hash_of_input`. The arguments themselves are not kept.
    pub input_sha256: Option<String>,
    pub keep: Keep,
}

/// Returns the SHA-256 of the input's canonical JSON, or `None` for a text that no check would have
/// accepted.
pub fn hash_of_input(input: &str) -> Option<String> {
    let document = Document::parse(input, PAYLOAD_DEPTH).ok()?;
    Some(sha256_hex(
        CanonicalJson::of(document.root()).ok()?.as_str(),
    ))
}

/// Returns true unless `input` is known to be what was checked. Another hook, or a person at the
/// host's prompt, can change the arguments after the check.
pub fn input_differs(checked_sha256: Option<&str>, input: &str) -> bool {
    checked_sha256.is_none() || checked_sha256 != hash_of_input(input).as_deref()
}

/// Writes the note, as the hook's first half does after an allow. A note that cannot be written
/// does not block the call, since the gate knows the check too.
pub fn note_allowed(shelf: &Shelf, call_ref: &str, call: &AllowedCall) {
    shelf.put_note(call_ref, to_json(call).as_str());
}

fn read_note(text: &str) -> Option<AllowedCall> {
    let note = Document::parse(text, PAYLOAD_DEPTH).ok()?;
    note.root().decode(Nulls::Absent).ok()
}

/// Keeps the call's record for `Held::send`, as the hook's second half does. Returns `None` if
/// there is no note of the call, and the caller then asks the gate for its check.
pub fn keep_outcome(shelf: &Shelf, call_ref: &str, input: &str, outcome: Outcome) -> Option<Held> {
    let (note, file) = shelf.take_note(call_ref)?;
    let Some(call) = read_note(&note) else {
        // Left alone, the file would pass for a record that was cut short.
        file.remove();
        return None;
    };
    let record = Record {
        input_differs: input_differs(call.input_sha256.as_deref(), input),
        ..Record::new(call.session_id, call.check_id, outcome, None)
    };
    Some(shelf.hold(file, record, call.keep))
}
