//! Encodes typed values as JSON with serde_json, printing numbers as JavaScript does.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

use super::{Json, LARGEST_EXACT_INTEGER};

pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Json {
    let mut out = Output::with_capacity(128);
    out.write(value);
    Json::from_valid(out.into_string())
}

/// Returns the wire name of a unit variant.
pub fn name_of<T: Serialize>(variant: &T) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// Text that is being written.
pub(super) struct Output {
    pub bytes: Vec<u8>,
    order: KeyOrder,
}

impl Output {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            order: KeyOrder::default(),
        }
    }

    pub fn write<T: Serialize + ?Sized>(&mut self, value: &T) {
        let written = value.serialize(&mut serde_json::Serializer::with_formatter(
            &mut self.bytes,
            &mut self.order,
        ));
        // It fails only on a map whose keys JSON cannot hold, and on a `Json` that is not valid.
        debug_assert!(written.is_ok());
    }

    /// Returns whether the text is known to follow RFC 8785. serde_json's escapes already do.
    pub fn is_canonical(&self) -> bool {
        !self.order.is_in_doubt
    }

    pub fn into_string(self) -> String {
        String::from_utf8(self.bytes).unwrap_or_default()
    }
}

/// Watches whether each object's keys come in canonical order, as those of the busiest events do,
/// so that their text need not be parsed and sorted. Only a key's first 16 bytes are compared, so a
/// tie leaves the order in doubt.
#[derive(Default)]
struct KeyOrder {
    /// The key that is being written, if one is.
    key: Option<u128>,
    previous: u128,
    /// The previous key of each enclosing object.
    enclosing: Vec<u128>,
    is_in_doubt: bool,
}

impl Formatter for &mut KeyOrder {
    fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        out.write_all(ryu_js::Buffer::new().format_finite(number).as_bytes())
    }

    fn write_u64<W: Write + ?Sized>(&mut self, out: &mut W, number: u64) -> io::Result<()> {
        if number <= LARGEST_EXACT_INTEGER {
            CompactFormatter.write_u64(out, number)
        } else {
            self.write_f64(out, number as f64)
        }
    }

    fn write_i64<W: Write + ?Sized>(&mut self, out: &mut W, number: i64) -> io::Result<()> {
        if number < 0 {
            out.write_all(b"-")?;
        }
        self.write_u64(out, number.unsigned_abs())
    }

    /// This is how a `CanonicalJson` passes through.
    fn write_byte_array<W: Write + ?Sized>(&mut self, out: &mut W, text: &[u8]) -> io::Result<()> {
        out.write_all(text)
    }

    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        self.is_in_doubt = true;
        out.write_all(text.as_bytes())
    }

    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if let Some(key) = &mut self.key {
            let mut start = [0; 16];
            start
                .iter_mut()
                .zip(text.bytes())
                .for_each(|(place, byte)| *place = byte);
            *key = u128::from_be_bytes(start);
            // Outside ASCII, the order of bytes is not that of UTF-16.
            self.is_in_doubt |= !text.is_ascii();
        }
        out.write_all(text.as_bytes())
    }

    fn write_char_escape<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        self.is_in_doubt |= self.key.is_some();
        CompactFormatter.write_char_escape(out, escape)
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        // The outermost object has no key to come back to, so a flat one allocates nothing.
        if self.previous != 0 {
            self.enclosing.push(std::mem::take(&mut self.previous));
        }
        CompactFormatter.begin_object(out)
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.previous = self.enclosing.pop().unwrap_or_default();
        CompactFormatter.end_object(out)
    }

    fn begin_object_key<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        self.key = Some(0);
        CompactFormatter.begin_object_key(out, is_first)
    }

    fn end_object_key<W: Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        let key = self.key.take().unwrap_or_default();
        self.is_in_doubt |= key <= self.previous;
        self.previous = key;
        Ok(())
    }
}
