//! JSON as evidence needs it: RFC 8785 text, bounded depth, and errors that name a place.
//!
//! Text is parsed once into a flat list of nodes. Nothing is a tree, so nothing recurses on drop,
//! and a payload can be canonicalised or quoted without being copied into values first.

mod canonical;
mod canonical_json;
mod decode;
mod encode;
mod hazard;
mod invalid;
mod parse;
mod path;
mod strict;
mod text;
mod value;

pub use canonical::{Canonicalizer, NotCanonical, utf16_order};
pub use canonical_json::CanonicalJson;
pub use decode::{Nulls, from_json, given};
pub use encode::{name_of, to_json};
pub use hazard::{Hazard, significant_digits};
pub use invalid::{Invalid, suggestion};
pub use parse::{Document, SyntaxError, SyntaxErrorKind};
pub use path::{Path, Segment};
pub use text::{Json, Number, ObjectWriter, push_string};
pub use value::{Children, Kind, Value};

/// `Number.MAX_SAFE_INTEGER`.
const LARGEST_EXACT_INTEGER: u64 = (1 << 53) - 1;
