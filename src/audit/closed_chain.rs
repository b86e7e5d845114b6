//! A chain that a rollover has closed.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Tip;
use crate::calendar::{iso, parse_rfc3339};
use crate::host::Millis;
use crate::json::Document;

/// A closed chain is stored as the text of its manifest, which says all the rest.
#[derive(Clone)]
pub struct ClosedChain {
    pub instance_id: String,
    pub after_seq: u64,
    pub last_seq: u64,
    pub head_hash: String,
    pub closed_at: Millis,
    /// The manifest was signed as the chain closed, so its bundle can be made again, byte for byte,
    /// after its key has been replaced.
    pub manifest: String,
}

impl ClosedChain {
    /// Returns `None` if the text is not a manifest.
    pub fn of(manifest: String) -> Option<Self> {
        let document = Document::parse(manifest.clone(), 2).ok()?;
        let text = |name| document.root().get(name).as_str().map(String::from);
        let seq = |name| text(name)?.parse::<u64>().ok();
        Some(Self {
            instance_id: text("instanceId")?,
            after_seq: seq("firstSeq")?.checked_sub(1)?,
            last_seq: seq("lastSeq")?,
            head_hash: text("headHash")?,
            closed_at: parse_rfc3339(&text("exportedAt")?)?,
            manifest,
        })
    }

    /// Returns a name for its bundle's file. One gate's names sort in the order of its chains, and
    /// differ from any other chain's, even that of a restored copy of the same store.
    pub fn file_name(&self) -> String {
        let first_seq = self.after_seq + 1;
        let closed_at = iso(self.closed_at);
        let hash = &self.head_hash;
        format!("chain-{first_seq:012}-{closed_at:.10}-{hash:.8}.json")
    }

    pub fn start(&self) -> Tip {
        Tip::start(&self.instance_id, self.after_seq)
    }

    pub fn end(&self) -> Tip {
        Tip {
            seq: self.last_seq,
            hash: self.head_hash.clone(),
        }
    }
}

impl Serialize for ClosedChain {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.manifest)
    }
}

impl<'de> Deserialize<'de> for ClosedChain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("is not a manifest"))
    }
}
