//! Tries a policy without enforcing it, on tests or on recorded calls.
//!
//! Both run in a `sandbox`, which decides with the code that decides a real check.

mod bundle_replay;
mod policy_tests;
mod replay;
mod report;
mod revealed_values;
mod sandbox;
mod unfinished;

pub use bundle_replay::BundleReplay;
#[cfg(test)]
pub use policy_tests::PolicyTests;
pub use policy_tests::test_policy;
pub use replay::Replay;
