//! Tries a policy without enforcing it, on tests or on recorded calls.
//!
//! Both run in a `sandbox`, which decides with the code that decides a real check.

mod policy_tests;
mod replay;
mod report;
mod revealed_values;
mod sandbox;
mod unfinished;

#[cfg(test)]
pub use policy_tests::PolicyTests;
pub use policy_tests::test_policy;
pub use replay::{BundleReplay, Replay};
