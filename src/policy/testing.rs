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

/// Returns the text of a policy with these rules and values, in which `clerk` is granted `pay@1`
/// and `read@1`.
pub fn with_rules(rules: &str, values: &str) -> String {
    format!(
        r#"{{"skills": {{"pay@1": {{}}, "pay@2": {{}}, "read@1": {{}}}}, "roles": {{"clerk": {{"grants": ["pay@1", "read@1"]}}}},
            "agents": {{"bot": {{"role": "clerk"}}}}, "rules": [{rules}], "values": {values}}}"#
    )
}
