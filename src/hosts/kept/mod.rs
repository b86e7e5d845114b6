//! Records that outlive their process. They wait in a private folder, one to a file, and a later process delivers them.
//!
//! A folder serves one gate and one key, so nothing in it can reach another gate or be sent as another user.
//! Processes share it with no lock: see `file`.

mod duty;
mod file;
mod folder;
mod mirror;
mod shelf;

pub use duty::Hashed;
pub use folder::{Folder, MemoryFolder, folder_name};
pub use mirror::Mirror;
pub use shelf::{Held, Shelf};
