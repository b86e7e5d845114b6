//! Moving a chain from SQLite to PostgreSQL. At no moment can both decide: the source is retired
//! before the copy is committed, and the copy is one transaction.

use super::{Batch, Checkpoint, Pace, PostgresStore, SqlStore, Store};
use crate::error::{Error, ErrorCode, Result};

/// A statement carries about this many bytes of events.
const BYTES_IN_A_STEP: usize = 1 << 20;

fn refused(message: &str) -> Error {
    Error::new(ErrorCode::StoreFailed, message)
}

/// Copies the events and the signed head. The first gate to open the copy builds its state from them,
/// which checks every one. `destination` names the target, so that a copy that was interrupted can be
/// repeated to that one and no other.
pub async fn move_chain(source: &SqlStore, target: &PostgresStore, destination: &str) -> Result<()> {
    if !target.lock(Pace::Yielding).await? {
        return Err(refused("the target is not empty: a gate is using it"));
    }
    let copied = copy(source, target, destination).await;
    target.0.finish(copied).await
}

async fn copy(source: &SqlStore, target: &PostgresStore, destination: &str) -> Result<()> {
    let has_pages = target.0.make_tables().await?;
    let found = target.position().await?;
    if has_pages || found.last_seq > 0 || !found.head.is_empty() {
        return Err(refused("the target is not empty: it holds a chain"));
    }
    source.retire(destination)?;
    let end = source.position().await?;
    let (mut batch, mut bytes) = (Batch::default(), 0);
    for seq in 1..=end.last_seq {
        for row in source.events(&[seq]).await? {
            bytes += row.event.len() + row.private.len();
            batch.events.push(row);
        }
        if bytes >= BYTES_IN_A_STEP {
            target.0.write(&batch).await?;
            (batch, bytes) = (Batch::default(), 0);
        }
    }
    batch.checkpoint = Some(Checkpoint { head: end.head, removed: None, added: Vec::new() });
    target.0.write(&batch).await
}
