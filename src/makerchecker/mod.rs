//! MakerChecker's wire types, its client, and policies as documents.

mod apply;
mod client;
mod limits_change;
pub mod plan;
pub mod policy;
pub mod role_limits;
mod routes;
pub mod wire;

pub use apply::{ApplyOptions, apply_policy};
pub use client::{Call, Client};
pub use routes::Operation;
