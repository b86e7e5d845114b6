//! MakerChecker's wire types and its client.

mod apply;
mod client;
mod gate_members;
mod held_checks;
pub mod routes;
pub mod wire;

pub use apply::{ApplyOptions, apply_policy};
pub use client::{ApiCall, Client};
pub use routes::Operation;
