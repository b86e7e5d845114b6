//! The stand-in that is recorded in place of a value that cannot be stored.

use crate::crypto::sha256_hex;
use crate::error::excerpt;
use crate::json::{Json, ObjectWriter, Value};

pub struct Unstorable {
    pub reason: String,
    /// The size in bytes and the SHA-256 of the value's JSON text, if it has one.
    pub size_and_hash: Option<(usize, String)>,
}

impl Unstorable {
    pub const TOO_LARGE: &str = "it is over 1 MiB";

    pub fn because(reason: String) -> Self {
        Self {
            reason,
            size_and_hash: None,
        }
    }

    pub fn of(text: &str, reason: String) -> Self {
        Self {
            reason,
            size_and_hash: Some((text.len(), sha256_hex(text))),
        }
    }

    pub fn stand_in(&self) -> Json {
        self.members().finish()
    }

    /// An error's stand-in has a `message` too, as every recorded error does.
    pub fn stand_in_for_error(&self, message: &str) -> Json {
        self.members().put("message", message).finish()
    }

    fn members(&self) -> ObjectWriter {
        let mut members = ObjectWriter::default();
        members
            .put("unrecorded", &true)
            .put("reason", &storable_text(&self.reason, 1_000));
        if let Some((bytes, sha256)) = &self.size_and_hash {
            members.put("bytes", bytes).put("sha256", sha256);
        }
        members
    }
}

/// Recognises any client's stand-in by its shape. A tool could return that shape, but gains nothing
/// by it, since it could as well return a value that cannot be stored.
pub fn is_stand_in(value: Value) -> bool {
    value.get("unrecorded").as_bool() == Some(true) && value.get("reason").as_str().is_some()
}

pub(super) fn storable_text(text: &str, max_chars: usize) -> String {
    excerpt(text, max_chars)
        .chars()
        .map(|letter| if letter == '\0' { '\u{fffd}' } else { letter })
        .collect()
}
