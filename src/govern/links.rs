//! The symbolic links that a call's paths pass through.
//!
//! A client cannot know which arguments are paths, so it looks at each string that is an absolute one.

use std::borrow::Cow;

use crate::host::Host;
use crate::json::Value;
use crate::policy::paths::{Links, is_absolute};

/// Returns false for a value that cannot be an absolute path. It looks at the raw JSON text, which
/// saves unescaping most strings. Any character may be escaped, so a backslash counts as a match.
fn may_be_absolute(value: &Value) -> bool {
    matches!(
        value.raw().as_bytes(),
        [b'"', b'/' | b'\\', ..] | [b'"', _, b':' | b'\\', ..]
    )
}

/// Finds the symbolic links that the input's absolute paths pass through. Object keys count too,
/// since a tool may take its files as an object keyed by path.
pub(super) fn links_in(input: Value, host: &dyn Host) -> Links {
    let strings = input
        .leaves()
        .filter(may_be_absolute)
        .filter_map(Value::as_str);
    let paths: Vec<Cow<str>> = strings.filter(|text| is_absolute(text)).collect();
    if paths.is_empty() {
        return Links::default();
    }
    Links::find(paths.iter().map(AsRef::as_ref), &mut *host.file_reader())
}
