//! Readers of URLs, addresses, paths and commands.
//!
//! Each accepts only text that common programs all read alike. The tool that gets the text parses it
//! again, and any difference between the two readings would be a way round the rule.

mod addresses;
mod glob;
#[cfg(test)]
mod tests;
mod words;

pub use addresses::{email, url};
pub use glob::Glob;
pub use words::{KeepPart, words};

use crate::policy::paths::AbsolutePath;

pub fn path(text: &str) -> Option<AbsolutePath<'_>> {
    AbsolutePath::unambiguous(text)
}
