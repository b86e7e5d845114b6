//! The folder in which the hook keeps its records.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use governed_tools::error::{Error, ErrorCode, Result};
use governed_tools::hosts::kept::Folder;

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
