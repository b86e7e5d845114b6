//! Where a gate's events are kept.

mod memory;
mod sql;

pub use memory::MemoryStore;
pub use sql::{Sql, SqlStore};

use crate::error::Result;

/// An empty string stands for a part that the event does not have.
#[derive(Clone, Default)]
pub struct Row {
    pub seq: u64,
    pub session_id: String,
    /// The event as a bundle holds it.
    pub event: String,
    /// What the gate needs but the chain must not show.
    pub private: String,
    pub seal: String,
}

pub trait Store {
    /// Makes the tables, or refuses a format that it does not know.
    fn prepare(&self) -> Result<()>;
    /// Runs `work` with other writers kept out, and keeps either all that it wrote or none.
    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    fn append(&self, row: &Row) -> Result<()>;
    fn last_seq(&self) -> Result<u64>;
    /// In order; of one session, unless `session_id` is empty.
    fn rows(&self, after: u64, session_id: &str, limit: usize) -> Result<Vec<Row>>;
    fn head(&self) -> Result<Option<String>>;
    fn set_head(&self, head: &str) -> Result<()>;
    /// Whether others can write to it, so that its rows need seals and its head a signature.
    fn is_shared(&self) -> bool;
    /// A full store still takes the outcomes of what has begun.
    fn is_full(&self) -> bool;
}
