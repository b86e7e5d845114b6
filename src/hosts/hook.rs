//! The hook's two halves, which run in two processes: one before the host's tool, and one after it.
//!
//! The first leaves a note of the check that it was given. With that the second needs no gate to make the
//! record, so it can keep the record before it tries to reach one.

use serde::{Deserialize, Serialize};

use super::kept::{Held, Shelf};
use crate::crypto::{hex, hmac_sha256};
use crate::govern::{Outcome, Record};
use crate::json::{CanonicalJson, Document, Nulls, to_json};
use crate::limits::PAYLOAD_DEPTH;
use crate::policy::Keep;

/// The note of a call that was allowed, and has not ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AllowedCall {
    pub session_id: String,
    pub check_id: String,
    /// The result of `tag_of_input`. The arguments themselves are not kept.
    pub input_tag: Option<String>,
    pub keep: Keep,
}

/// Returns what stands for a call's arguments, or `None` for a text that no check would have
/// accepted. A note may outlive its session's erasure, so `secret` must be in no note and no store.
pub fn tag_of_input(secret: &str, call_ref: &str, input: &str) -> Option<String> {
    let key = hmac_sha256(secret.as_bytes(), &["hook note:", call_ref]);
    Some(hex(&hmac_sha256(&key, &[canonical(input)?.as_str()])))
}

fn canonical(input: &str) -> Option<CanonicalJson> {
    CanonicalJson::of(Document::parse(input, PAYLOAD_DEPTH).ok()?.root()).ok()
}

/// Returns true unless `input` is known to be what was checked. Another hook, or a person at the
/// host's prompt, can change the arguments after the check.
pub fn input_differs(checked: &str, input: &str) -> bool {
    let both = canonical(checked).zip(canonical(input));
    both.is_none_or(|(checked, input)| checked.as_str() != input.as_str())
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
pub fn keep_outcome(
    shelf: &Shelf,
    secret: &str,
    call_ref: &str,
    input: &str,
    outcome: Outcome,
) -> Option<Held> {
    let (note, file) = shelf.take_note(call_ref)?;
    let Some(call) = read_note(&note) else {
        // Left alone, the file would pass for a record that was cut short.
        file.remove();
        return None;
    };
    let record = Record {
        input_differs: call.input_tag.is_none()
            || call.input_tag != tag_of_input(secret, call_ref, input),
        ..Record::new(call.session_id, call.check_id, outcome, None)
    };
    Some(shelf.hold(file, record, call.keep))
}
