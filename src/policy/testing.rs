//! What the unit tests of this module share.

use super::Policy;
use crate::json::{Document, Invalid};

pub fn document(text: &str) -> Document<'_> {
    Document::parse(text, 2_000).unwrap()
}

pub fn read_policy(text: &str) -> Result<Policy, Invalid> {
    Policy::read(document(text).root())
}

pub fn policy(text: &str) -> Policy {
    read_policy(text).unwrap()
}
