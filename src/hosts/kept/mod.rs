//! Records that outlive their process. They wait in a private folder, one to a file, and a later process delivers them.
//!
//! A folder serves one gate and one agent, so nothing in it can reach another gate, and it outlasts a change of key.
//! Processes share it with no lock: see `file`.

mod duty;
mod file;
mod folder;
mod mirror;
mod shelf;

pub use folder::{Folder, folder_name};
pub use mirror::Mirror;
pub use shelf::{Held, Shelf, Undelivered, Unsent};
