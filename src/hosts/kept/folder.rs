//! What is needed of a file system.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::crypto::sha256_hex;
use crate::error::{Error, ErrorCode, Result};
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

/// The name of the folder for one gate and one agent. Whatever their names hold, it is safe in a path.
pub fn folder_name(gate: &str, agent: &str) -> String {
    let owner = to_json(&[gate, agent].as_slice());
    sha256_hex(owner.as_str()).chars().take(32).collect()
}

/// A folder for native tests.
#[derive(Default)]
pub struct MemoryFolder {
    pub files: RefCell<BTreeMap<String, String>>,
    /// While this is set, no file can be made, and none can grow past one block.
    pub is_full: Cell<bool>,
}

fn failure(problem: &str) -> Error {
    Error::new(ErrorCode::RecordFailed, problem)
}

impl Folder for MemoryFolder {
    fn names(&self) -> Result<Vec<String>> {
        Ok(self.files.borrow().keys().cloned().collect())
    }

    fn size(&self, name: &str) -> Result<usize> {
        Ok(self.read(name)?.len())
    }

    fn read(&self, name: &str) -> Result<String> {
        self.files
            .borrow()
            .get(name)
            .cloned()
            .ok_or_else(|| failure("no such file"))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let mut files = self.files.borrow_mut();
        if self.is_full.get() && (text.len() > 4096 || !files.contains_key(name)) {
            return Err(failure("the disk is full"));
        }
        files.insert(name.into(), text.into());
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let mut files = self.files.borrow_mut();
        let text = files.remove(from).ok_or_else(|| failure("no such file"))?;
        files.insert(to.into(), text);
        Ok(())
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.files
            .borrow_mut()
            .remove(name)
            .map(drop)
            .ok_or_else(|| failure("no such file"))
    }
}
