//! MakerChecker's wire types and its client.

mod apply;
mod claim;
mod client;
mod gate_members;
pub mod routes;
mod server_kind;
pub mod wire;

pub use apply::{ApplyOptions, apply_policy};
pub use claim::Claim;
pub use client::{ApiCall, Client};
pub use routes::Route;
pub use server_kind::ServerKind;
