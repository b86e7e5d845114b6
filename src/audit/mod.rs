//! The audit chain in MakerChecker's format: writing it, signing it and verifying it.

mod chain;
mod event;
mod hash_queue;
mod lanes;
mod reader;
mod verdict;
mod verify;

pub use chain::{Chain, Contents, Draft, SavedChain, Tip};
pub use event::{EventFields, genesis_hash};
pub use verdict::{BundleFailure, BundleFailureCode, BundleKind, BundleSuccess, BundleVerdict};
pub use verify::BundleVerifier;
