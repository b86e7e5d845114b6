//! Reads a request's body in constant memory, and keeps what distinguishes it from other bodies.

use sha2::{Digest, Sha256};

use crate::crypto::hex;

const START_BYTES: usize = 4_096;
/// The longest boundary that RFC 2046 allows.
const BOUNDARY_BYTES: usize = 70;
/// The word that replaces a form's boundary. `fetch` gives a form a new random boundary each time,
/// so equal forms would otherwise never have equal bodies.
const BOUNDARY_STAND_IN: &str = "BOUNDARY";

/// A summary of a request's body. In a multipart body and its content type, the boundary is
/// replaced by a fixed word.
#[derive(Clone, Default)]
pub struct Body {
    pub content_type: String,
    pub start: Vec<u8>,
    pub bytes: u64,
    pub sha256: String,
    /// A hash of where the boundaries were, since the fixed word can also be in a field.
    pub layout: String,
}

#[derive(Clone, Default)]
pub struct BodyReader {
    body: Body,
    content: Sha256,
    layout: Sha256,
    /// Two hyphens and the boundary, which separate a form's fields where they begin a line.
    delimiter: Option<Vec<u8>>,
    /// The content type with the fixed word, which replaces the body's once a delimiter is found.
    form_type: Option<String>,
    is_inside_line: bool,
    /// The last bytes that have arrived, held back because they may be the start of a boundary.
    unread: Vec<u8>,
}

impl BodyReader {
    pub fn new(content_type: &str) -> Self {
        let form = content_type
            .split_once("boundary=")
            .filter(|(kind, boundary)| {
                kind.starts_with("multipart/")
                    && (1..=BOUNDARY_BYTES).contains(&boundary.len())
                    && boundary
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            });
        Self {
            body: Body {
                content_type: content_type.into(),
                ..Body::default()
            },
            delimiter: form.map(|(_, boundary)| format!("--{boundary}").into()),
            form_type: form.map(|(kind, _)| format!("{kind}boundary={BOUNDARY_STAND_IN}")),
            ..Self::default()
        }
    }

    pub fn read(&mut self, chunk: &[u8]) {
        let Some(delimiter) = self.delimiter.clone() else {
            return self.take(chunk);
        };
        let text = [&std::mem::take(&mut self.unread), chunk].concat();
        let mut rest = text.as_slice();
        while let Some(at) = rest
            .windows(delimiter.len())
            .position(|window| window == delimiter)
        {
            self.take(rest.get(..at).unwrap_or_default());
            self.take_delimiter(&delimiter);
            rest = rest.get(at + delimiter.len()..).unwrap_or_default();
        }
        let (plain, unread) = rest.split_at(rest.len().saturating_sub(delimiter.len()));
        self.take(plain);
        self.unread = unread.into();
    }

    pub fn finish(mut self) -> Body {
        let unread = std::mem::take(&mut self.unread);
        self.take(&unread);
        Body {
            sha256: hex(&self.content.finalize()),
            layout: hex(&self.layout.finalize()),
            ..self.body
        }
    }

    /// Replaces a delimiter that begins a line. One inside a line is kept, since it is part of a
    /// field's value, which an approver must see and an approval must cover.
    fn take_delimiter(&mut self, delimiter: &[u8]) {
        if self.is_inside_line {
            return self.take(delimiter);
        } else if let Some(form_type) = self.form_type.take() {
            self.body.content_type = form_type;
        }
        self.layout.update(self.body.bytes.to_le_bytes());
        self.take(b"--");
        self.take(BOUNDARY_STAND_IN.as_bytes());
    }

    fn take(&mut self, bytes: &[u8]) {
        self.is_inside_line = bytes
            .last()
            .map_or(self.is_inside_line, |last| *last != b'\n');
        self.content.update(bytes);
        self.body.bytes += bytes.len() as u64;
        self.body
            .start
            .extend(bytes.iter().take(START_BYTES - self.body.start.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(boundary: &str, text: &str, chunk_bytes: usize) -> (String, String) {
        let mut reader = BodyReader::new(&format!("multipart/form-data; boundary={boundary}"));
        text.replace('|', boundary)
            .as_bytes()
            .chunks(chunk_bytes)
            .for_each(|chunk| reader.read(chunk));
        let body = reader.finish();
        (body.sha256, body.layout)
    }

    #[test]
    fn a_form_is_the_same_whatever_its_boundary_and_chunks() {
        let text = "--|\r\none\r\n--|\r\ntwo\r\n--|--";
        for chunk_bytes in 1..60 {
            assert_eq!(
                form("--x-123", text, chunk_bytes),
                form("other", text, 1_000)
            );
        }
    }

    #[test]
    fn a_field_that_holds_the_fixed_word_is_no_boundary() {
        assert_ne!(
            form("x1", "--|\n--|\n--BOUNDARY", 9),
            form("x1", "--|\n--BOUNDARY\n--|", 9)
        );
    }
}
