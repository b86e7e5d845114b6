//! Moves a chain from SQLite to PostgreSQL. At no moment can both decide: the source is retired
//! before the copy is committed, and the copy is one transaction.

use super::{Batch, Checkpoint, EventRow, Pace, PostgresStore, SnapshotStep, SqlStore, Store};
use crate::error::{Error, ErrorCode, Result};

fn refused(message: &str) -> Error {
    Error::new(ErrorCode::StoreFailed, message)
}

/// Copies the events, the snapshot and the signed head. The first gate to open the copy builds its
/// state from them, which checks every one. `destination` names the target, so that a copy that was
/// interrupted can be repeated to that one and no other.
pub async fn move_chain(
    source: &SqlStore,
    target: &PostgresStore,
    destination: &str,
) -> Result<()> {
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
    let mut events = source.events_after(0, 1).await?;
    while let Some(last_seq) = events.last().map(|row| row.seq) {
        let count = EventRow::count_after(&events);
        target
            .0
            .write(&Batch {
                events,
                ..Batch::default()
            })
            .await?;
        events = source.events_after(last_seq, count).await?;
    }
    let head = source.position().await?.head;
    let pages_batch = |removed, added, snapshot| {
        let checkpoint = Checkpoint {
            head: head.clone(),
            removed,
            added,
            snapshot,
        };
        Batch {
            checkpoint: Some(checkpoint),
            ..Batch::default()
        }
    };
    let mut pages = source.snapshot_after("")?;
    while let Some(last) = pages.last() {
        let next = source.snapshot_after(&last.hash)?;
        let step = next.is_empty().then_some(SnapshotStep::Take);
        target
            .0
            .write(&pages_batch(Some(Vec::new()), pages, step))
            .await?;
        pages = next;
    }
    target.0.write(&pages_batch(None, Vec::new(), None)).await
}
