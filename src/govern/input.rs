//! The limits on a tool's input, which hold before any check is made.

use super::OutgoingCheck;
use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::json::{Hazard, Path};
use crate::limits::{PAYLOAD_DEPTH, REQUEST_BYTES};

/// Shortens a path for a message, since a path can be as long as the input.
fn brief(path: &Path) -> String {
    excerpt(&path.to_string(), 300).into()
}

pub fn refuse_input(path: Path, found: &str) -> Error {
    let place = brief(&path);
    let message = format!(
        "the input holds {found} at {place}, so the check could not see what the tool would get; \
         use plain JSON values, Date and URL, and pass anything else as a second argument"
    );
    Error::new(ErrorCode::InvalidInput, message).at(path)
}

pub fn input_too_large(path: Path) -> Error {
    let place = brief(&path);
    let message = format!(
        "the input passes 1 MiB or {PAYLOAD_DEPTH} levels at {place}; pass bulk data as a second argument"
    );
    Error::new(ErrorCode::InputTooLarge, message).at(path)
}

/// Returns whether a body fits in a request. `body_bytes` builds the body, so it is called only if
/// the body's texts are long enough to put that in doubt.
pub(super) fn fits_request(text_bytes: usize, body_bytes: &dyn Fn() -> usize) -> bool {
    // JSON escapes a byte as at most six bytes, so an eighth leaves ample room for the keys.
    text_bytes <= REQUEST_BYTES / 8 || body_bytes() <= REQUEST_BYTES
}

/// Refuses an input that a server would refuse, or could not store.
pub(super) fn require_storable(check: OutgoingCheck) -> Result<()> {
    let input = check.input;
    if !input.is_missing() && !input.is_object() {
        let message = format!("the input must be an object, not {}", input.kind().name());
        return Err(Error::new(ErrorCode::InvalidInput, message).at(Path::root()));
    }
    if let Some((hazard, path)) = input.first_hazard(Hazard::UNSTORABLE) {
        let place = brief(&path);
        let message =
            format!("the input holds {hazard} at {place}, which the audit trail cannot store");
        return Err(Error::new(ErrorCode::InvalidInput, message).at(path));
    }
    if let Some((hazard, path)) = check.meta.first_hazard(Hazard::UNSTORABLE) {
        let place = brief(&path);
        let message = format!(
            "the call's _meta holds {hazard} at {place}, which the audit trail cannot store"
        );
        return Err(Error::new(ErrorCode::InvalidInput, message));
    }
    require_fit(check)
}

pub(super) fn require_fit(check: OutgoingCheck) -> Result<()> {
    let texts = [
        check.agent_name,
        check.skill_ref,
        check.input.raw(),
        check.meta.raw(),
        check.call_ref.unwrap_or(""),
    ];
    // The size of the links is not known until they are written, so the body is always measured.
    let text_bytes = if check.links.is_some() {
        REQUEST_BYTES
    } else {
        texts.map(str::len).iter().sum()
    };
    if fits_request(text_bytes, &|| check.body().as_str().len()) {
        return Ok(());
    }
    let largest = check
        .input
        .members()
        .max_by_key(|(_, value)| value.raw().len());
    Err(input_too_large(
        largest.map_or_else(Path::root, |(key, _)| Path::of(&[&key.text()])),
    ))
}
