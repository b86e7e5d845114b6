//! What the kept records need from a file system.

use crate::crypto::sha256_hex;
use crate::error::Result;
use crate::json::to_json;

pub trait Folder {
    fn names(&self) -> Result<Vec<String>>;
    fn size(&self, name: &str) -> Result<usize>;
    fn read(&self, name: &str) -> Result<String>;
    /// Writes over the file's old bytes, if it has any, so that a short text needs no room on a full disk.
    fn write(&self, name: &str, text: &str) -> Result<()>;
    /// Fails if `from` is gone. Of several processes that rename one file, one succeeds.
    fn rename(&self, from: &str, to: &str) -> Result<()>;
    fn remove(&self, name: &str) -> Result<()>;
}

/// Returns the name of the folder for one gate and one agent. It is safe in a path, whatever
/// characters their names hold.
pub fn folder_name(gate: &str, agent: &str) -> String {
    let owner = to_json(&[gate, agent].as_slice());
    sha256_hex(owner.as_str()).chars().take(32).collect()
}
