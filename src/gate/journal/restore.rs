//! Puts the state back to the snapshot of the last rollover, from where the events can be replayed.
//! That is how a store with a rollover behind it is rebuilt, and how it is migrated.
//!
//! Each step is one commit, whose signed head says what is left to do. A process that is killed
//! therefore loses one step, and any gate can go on from there.

use std::rc::Rc;

use super::group::Durable;
use super::head::Head;
use super::{Journal, Ledger, Lookup};
use crate::error::Result;
use crate::gate::rows::{Pages, Rows};
use crate::gate::state::migration::{ConversionCursor, Snapshot};
use crate::gate::store::{Batch, Checkpoint, FORMAT, PageTable, SnapshotStep};

/// Bounds the changes in memory, and for how long one step holds the lock.
const ROWS_IN_A_STEP: usize = 4_096;

#[derive(Clone, Copy)]
pub(super) enum RestoreStep {
    /// The snapshot's pages are to replace the state's.
    CopyPages,
    /// The state holds rows of an earlier format. Once all are converted, they replace the snapshot.
    ConvertRows(ConversionCursor),
}

async fn snapshot_hashes(durable: &Durable) -> Result<Vec<String>> {
    let mut hashes: Vec<String> = Vec::new();
    loop {
        let after = hashes.last().map_or("", String::as_str);
        let more = durable
            .store
            .page_hashes(PageTable::Snapshot, after, ROWS_IN_A_STEP)
            .await?;
        if more.is_empty() {
            return Ok(hashes);
        }
        hashes.extend(more);
    }
}

impl Journal {
    /// Ends the transaction by committing this step. The ledger must be at the snapshot's last
    /// event.
    pub(super) async fn restore(&self, durable: &Durable, step: RestoreStep) -> Result<()> {
        let furthest = durable.known.borrow().furthest().clone();
        durable.known.borrow_mut().distrust_ledger();
        let made = async {
            let last_seq = durable.store.position().await?.last_seq;
            let chain = self.ledger()?.chain.clone();
            let origin = chain.origin.clone();
            let mut head = Head::new(furthest, chain, origin.snapshot.clone());
            let mut removed_from_snapshot = Vec::new();
            let (removed, added, snapshot) = match step {
                RestoreStep::CopyPages => {
                    head.converting = origin
                        .has_old_snapshot(FORMAT)
                        .then(ConversionCursor::default);
                    (None, Vec::new(), Some(SnapshotStep::Restore))
                }
                RestoreStep::ConvertRows(cursor) => {
                    head.converting = self.convert_rows(durable, cursor).await?;
                    let tree = self
                        .when_loaded(|ledger| ledger.state.rows.next_tree())
                        .await?;
                    head.root = tree.root;
                    let is_done = head.converting.is_none();
                    if is_done {
                        removed_from_snapshot = snapshot_hashes(durable).await?;
                        let origin = Rc::make_mut(&mut head.chain.origin);
                        origin.snapshot.clone_from(&head.root);
                        origin.converted_to = Some(FORMAT);
                    }
                    (
                        Some(tree.removed),
                        tree.added,
                        is_done.then_some(SnapshotStep::Take),
                    )
                }
            };
            let checkpoint = Checkpoint {
                head: head.sign(&*self.key()?),
                removed,
                added,
                snapshot,
            };
            Ok(Batch {
                last_seq,
                checkpoint: Some(checkpoint),
                removed_from_snapshot,
                ..Batch::default()
            })
        };
        match made.await {
            Ok(batch) => durable.store.commit(batch).await,
            Err(error) => durable.store.unlock().await.and(Err(error)),
        }
    }

    /// Returns where the next step is to go on, if any rows are left.
    async fn convert_rows(
        &self,
        durable: &Durable,
        mut cursor: ConversionCursor,
    ) -> Result<Option<ConversionCursor>> {
        let origin = self.origin()?;
        let store = durable.store.clone();
        let pages = Pages::new(
            self.loads.clone(),
            Box::new(move |hash| store.snapshot_page(hash)),
        );
        let rows = Rows::new(Rc::new(pages), origin.snapshot.clone());
        let event = |seq| {
            self.cached_event(&origin, seq)?
                .map(|event| event.read())
                .transpose()
        };
        let key = self.lookup_key()?;
        let secret = |session_id: &str| Lookup::Secret { session_id }.hash(key);
        for _ in 0..ROWS_IN_A_STEP {
            let convert = |Ledger { state, .. }: &mut Ledger| {
                let next = state.convert_next(
                    &Snapshot {
                        rows: &rows,
                        event: &event,
                        secret: &secret,
                    },
                    cursor,
                );
                if next.is_ok() && !self.loads.is_waiting() {
                    state.rows.keep_writes();
                } else {
                    state.rows.undo_writes();
                }
                next
            };
            let Some(next) = self.when_loaded(convert).await? else {
                return Ok(None);
            };
            cursor = next;
            rows.pages.trim();
            self.trim_caches()?;
        }
        Ok(Some(cursor))
    }
}
