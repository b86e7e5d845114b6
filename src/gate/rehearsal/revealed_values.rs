//! The values of a bundle's revealed rows that a replay reads. The rows come before the events, so
//! each waits here for its own.

use std::collections::VecDeque;

use crate::error::{Error, ErrorCode, Result};
use crate::json::{Document, Json, ObjectWriter, Value};
use crate::limits::BUNDLE_DEPTH;

const MOST_BYTES: usize = 512 << 20;
/// What a row costs beside its text.
const BYTES_OF_A_ROW: usize = 48;
/// The members that a policy can read. Results, which are most of a bundle, are not among them.
const READ: [&str; 5] = ["input", "links", "context", "subject", "onBehalfOf"];

#[derive(Default)]
pub struct RevealedValues {
    waiting: VecDeque<(u64, Json)>,
    bytes: usize,
}

fn seq_of(entry_or_event: Value) -> u64 {
    entry_or_event.get("seq").text().parse().unwrap_or(0)
}

impl RevealedValues {
    /// A row that cannot be read is left for the verifier to report.
    pub fn add(&mut self, entry: Value) -> Result<()> {
        let Ok(row) = Document::parse(entry.get("row").text(), BUNDLE_DEPTH) else {
            return Ok(());
        };
        let row = row.root();
        let mut values = ObjectWriter::default();
        // Only an approval's request has whole arguments in `payload`. A check has there just the
        // amounts that quotas count.
        if !row.at("payload.stepKey").is_missing() {
            values.copy(row.get("payload"), &|name, _| READ.contains(&name));
        }
        let values = values
            .copy(row.get("kept"), &|name, _| READ.contains(&name))
            .finish();
        if values == Json::empty_object() {
            return Ok(());
        }
        self.bytes += values.as_str().len() + BYTES_OF_A_ROW;
        if self.bytes > MOST_BYTES {
            return Err(Error::new(
                ErrorCode::InvalidArgument,
                "the bundle reveals over 512 MiB of arguments; replay the gate's database instead",
            ));
        }
        self.waiting.push_back((seq_of(entry), values));
        Ok(())
    }

    /// Returns the values that were revealed for this event, as an object.
    pub fn take(&mut self, event: Value) -> Option<Json> {
        if self.waiting.front()?.0 != seq_of(event) {
            return None;
        }
        self.waiting.pop_front().map(|(_, values)| values)
    }
}
