//! The exports behind `governed-tools/sbo3l`.

mod auth;
mod client;
mod documents;
pub mod keeperhub;
mod tool;
mod x402;

pub use client::PaymentClientHandle;

use super::options::Options;
use crate::crypto::PublicKey;
use crate::error::Result;

pub(super) fn key_option(options: &Options, name: &str) -> Result<Option<PublicKey>> {
    let refuse = || options.refuse(name, "must be an Ed25519 public key, as SPKI PEM or 64 hex digits");
    options.text(name)?.map(|text| PublicKey::parse(&text).ok_or_else(refuse)).transpose()
}
