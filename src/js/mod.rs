//! The only module that knows JavaScript: the exports, and the host's fetch, clock and randomness.
//!
//! An exception that passes through Rust runs no destructors, so it could leave a gate locked for good.
//! Hence every import that can reach a user's code is marked `catch`, and no export is entered without
//! stack to spare (see `stack`). Exports take a user's values as `JsValue`, since the generated glue
//! trusts declared types.

pub mod bridge;
pub mod client;
mod custom_client;
pub mod errors;
pub mod executor;
pub mod fetch;
pub mod govern;
pub mod host;
pub mod json;
pub mod options;
mod stack;
pub mod text;

// These exports are left out of the small module behind `governed-tools/client`.
#[cfg(feature = "gate")]
mod apply_policy;
#[cfg(feature = "gate")]
mod config;
#[cfg(feature = "gate")]
mod evidence;
#[cfg(feature = "gate")]
mod export_options;
#[cfg(feature = "gate")]
pub mod gate;
#[cfg(feature = "gate")]
mod gate_http;
#[cfg(feature = "gate")]
mod head_shelf;
#[cfg(feature = "gate")]
mod hosts;
#[cfg(feature = "gate")]
mod mixed_scripts;
#[cfg(feature = "gate")]
mod notify;
#[cfg(feature = "gate")]
mod policy_hash;
#[cfg(feature = "gate")]
mod rehearsal;
#[cfg(feature = "gate")]
mod retention;
#[cfg(feature = "gate")]
pub mod sbo3l;
#[cfg(feature = "gate")]
pub mod store;
