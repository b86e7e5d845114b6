//! The exports behind `governed-tools/sbo3l`.

mod auth;
mod client;
mod documents;
pub mod keeperhub;
mod tool;
mod x402;

pub use client::PaymentClientHandle;
