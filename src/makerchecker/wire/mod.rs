//! What goes over the wire. The package's TypeScript declarations are generated from these types.
//!
//! Clients hand answers on whole, so a type that the gate never writes is here for its declaration alone.

mod chains;
mod feed;
mod flows;
mod gate;
mod inbox;
mod lists;
mod people;
mod proxy;
mod registry;
mod rules;

pub use chains::*;
pub use feed::*;
pub use flows::*;
pub use gate::*;
pub use inbox::*;
pub use lists::*;
pub use people::*;
pub use proxy::*;
pub use registry::*;
pub use rules::*;
