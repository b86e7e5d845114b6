//! A file's name, and the lease that one process has on it.
//!
//! The name says until when other processes must leave the file alone. A process takes a file by renaming it to a
//! later time, which only one of them can do. So the file of a process that was killed comes free by itself, and
//! nobody reads one that is still being written.

use std::fmt;
use std::rc::Rc;

use super::Folder;
use crate::crypto::{is_lower_hex, sha256_hex};
use crate::error::Result;
use crate::host::Millis;

/// How long a lease lasts. It is longer than one delivery, and than a gateway's pause between
/// renewals.
pub const LEASE_MS: Millis = 120_000;
/// How long a refused file waits before it is tried again. It is not dropped, since the refusal may
/// come from something else that answers at the gate's address.
pub const REFUSED_MS: Millis = 3_600_000;
const ID_DIGITS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// The hook's note of a call that has not ended.
    Note,
    /// Something to tell the gate.
    Duty,
}

/// The parts of a file's name. Names sort oldest first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub made_at: Millis,
    pub id: String,
    pub content: Content,
    pub held_until: Millis,
}

/// Returns an id for `subject` that is safe in a path, whatever characters `subject` holds.
pub fn id_of(subject: &str) -> String {
    sha256_hex(subject).chars().take(ID_DIGITS).collect()
}

impl Name {
    /// Returns `None` for a file that is not ours.
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.split('.').collect();
        let [made_at, id, held_until, content] = parts.as_slice() else {
            return None;
        };
        let content = match *content {
            "note" => Content::Note,
            "json" => Content::Duty,
            _ => return None,
        };
        is_lower_hex(id, ID_DIGITS).then_some(Self {
            made_at: made_at.parse().ok()?,
            id: (*id).into(),
            content,
            held_until: held_until.parse().ok()?,
        })
    }

    /// Returns whether no process holds the file. A lease that ends later than any we would write
    /// means that the clock was set back, so that file counts as free too.
    pub fn is_free(&self, now: Millis) -> bool {
        self.held_until <= now || self.held_until > now + REFUSED_MS
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let extension = match self.content {
            Content::Note => "note",
            Content::Duty => "json",
        };
        write!(
            out,
            "{}.{}.{}.{extension}",
            self.made_at, self.id, self.held_until
        )
    }
}

/// A duty's file that this process holds. Dropping it frees the file for any process.
pub struct Lease {
    folder: Rc<dyn Folder>,
    name: Name,
    is_ended: bool,
}

impl Lease {
    /// Makes a lease on a new file, which is yet to be written.
    pub fn new(folder: Rc<dyn Folder>, subject: &str, now: Millis) -> Self {
        let name = Name {
            made_at: now,
            id: id_of(subject),
            content: Content::Duty,
            held_until: now + LEASE_MS,
        };
        Self {
            folder,
            name,
            is_ended: false,
        }
    }

    /// Takes a free file by renaming it. Returns `None` if another process took it first. A note
    /// that is taken becomes a duty's file.
    pub fn take(folder: Rc<dyn Folder>, free: &Name, now: Millis) -> Option<Self> {
        let name = Name {
            content: Content::Duty,
            held_until: now + LEASE_MS,
            ..free.clone()
        };
        folder.rename(&free.to_string(), &name.to_string()).ok()?;
        Some(Self {
            folder,
            name,
            is_ended: false,
        })
    }

    pub fn read(&self) -> Result<String> {
        self.folder.read(&self.name.to_string())
    }

    pub fn write(&self, text: &str) -> Result<()> {
        self.folder.write(&self.name.to_string(), text)
    }

    /// Extends the lease once half of it has passed. Returns false if it ran out and another process took the file.
    pub fn renew(&mut self, now: Millis) -> bool {
        self.name.held_until - now > LEASE_MS / 2 || self.hold_until(now + LEASE_MS)
    }

    pub fn postpone(mut self, until: Millis) {
        self.hold_until(until);
        self.is_ended = true;
    }

    /// Removes the file. A failure does no harm, since the gate is asked before a record is sent
    /// again.
    pub fn remove(mut self) {
        _ = self.folder.remove(&self.name.to_string());
        self.is_ended = true;
    }

    fn hold_until(&mut self, held_until: Millis) -> bool {
        let name = Name {
            held_until,
            ..self.name.clone()
        };
        let is_held = self
            .folder
            .rename(&self.name.to_string(), &name.to_string())
            .is_ok();
        if is_held {
            self.name = name;
        }
        is_held
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_ended {
            self.hold_until(0);
        }
    }
}
