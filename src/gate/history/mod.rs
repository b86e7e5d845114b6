//! History: plain tables that answer people's questions, and that no decision reads.
//!
//! The tables are a function of the events alone, so they can always be built again. `project`
//! turns an event into `Changes`, which a store writes in the event's own commit, and a `Query`
//! reads them. Nothing signs a row, so it only says which events to read: `Entry` checks it against
//! those, and `Audit` finds one that is missing. `docs/store.md` describes the tables.

mod audit;
mod changes;
mod entry;
mod kept;
mod links;
mod memory;
mod past;
mod project;
mod query;
mod tables;

pub use self::kept::Kept;
pub(crate) use audit::Audit;
pub use changes::{Change, Changes};
pub(crate) use entry::{Entry, mismatch};
pub(crate) use links::Link;
pub use memory::MemoryHistory;
pub(crate) use past::PastCall;
pub use project::Projection;
pub(crate) use project::seq_of;
pub use query::Query;
pub(crate) use query::{Condition, LAST_SEQ};
pub use tables::Row;
pub(crate) use tables::{Column, Merge, Table, cell_of_email, cell_of_name};
