//! The core of `governed-tools`. Only `js` knows JavaScript; everything else gets the network, time,
//! randomness and storage through small traits. See `docs/architecture.md`.

// The nested sum in `js::stack` needs this.
#![recursion_limit = "1024"]

pub mod audit;
pub mod calendar;
#[cfg(feature = "gate")]
pub mod config;
pub mod crypto;
pub mod decimal;
pub mod error;
pub mod evidence;
#[cfg(feature = "gate")]
pub mod gate;
pub mod govern;
pub mod host;
#[cfg(feature = "gate")]
pub mod hosts;
pub mod http;
pub mod ids;
#[cfg(target_arch = "wasm32")]
pub mod js;
pub mod json;
pub mod keeperhub;
pub mod limits;
pub mod makerchecker;
#[cfg(feature = "gate")]
pub mod mixed_scripts;
pub mod policy;
pub mod sbo3l;
pub mod variables;
