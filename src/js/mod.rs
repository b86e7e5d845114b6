//! The only module that knows JavaScript: the exports, and the host's fetch, clock and randomness.
//!
//! An exception that passes through Rust runs no destructors, so it could leave a gate locked for good.
//! Hence every import that can reach a user's code is marked `catch`, and no export is entered without
//! stack to spare (see `stack`). Exports take a user's values as `JsValue`, since the generated glue
//! trusts declared types.

pub mod bridge;
pub mod client;
mod config;
mod custom_client;
pub mod errors;
mod evidence;
pub mod executor;
pub mod fetch;
pub mod gate;
pub mod govern;
pub mod host;
pub mod json;
pub mod options;
pub mod sbo3l;
mod stack;
pub mod store;
pub mod text;
