//! The audit chain in MakerChecker's format: writing it, signing it and verifying it.

mod chain;
mod closed_chain;
mod coverage;
mod event;
mod extension;
mod format_2_origin;
mod hash_queue;
mod in_order;
mod lanes;
mod origin;
mod reader;
mod revealed;
mod seq_set;
mod sequence;
mod series;
mod sources;
mod verdict;
mod verify;

pub use chain::{Chain, Contents, Draft, SavedChain, Tip};
pub use closed_chain::ClosedChain;
pub use event::{EventFields, genesis_hash};
pub use extension::ExtensionVerifier;
pub use format_2_origin::Format2Origin;
pub use in_order::ChainsInOrder;
pub use origin::{EarlierKey, Origin, WrappedLookupKey};
pub use reader::Part;
pub use revealed::{revealable_hash, subject_tag};
pub use series::SeriesVerifier;
pub use sources::ReadsSources;
pub use verdict::{BundleFailure, BundleFailureCode, BundleKind, BundleSuccess, BundleVerdict};
pub use verify::BundleVerifier;
