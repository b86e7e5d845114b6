//! The only module that knows JavaScript: the exports, and the host's fetch, clock and randomness.
//!
//! Two rules keep the one shared instance healthy. Every import that can reach a user's code is
//! marked `catch`, since an exception would unwind through Rust without running destructors. And
//! exports take a user's values as `JsValue`, since the generated glue trusts declared types.

pub mod bridge;
pub mod client;
mod config;
pub mod errors;
mod evidence;
pub mod executor;
pub mod fetch;
mod foreign;
pub mod gate;
pub mod govern;
pub mod host;
pub mod json;
pub mod options;
pub mod sbo3l;
pub mod store;
pub mod text;
