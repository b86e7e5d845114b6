//! Keeps the snapshot out of a rollover's pause. The state's pages are copied in slices beforehand,
//! so the commit that closes the chain adds only those that have changed since. The pages that the
//! new snapshot does not have are removed in slices afterwards.
//!
//! That commit makes the snapshot whole whatever has happened before it, so neither step needs to
//! be resumed, and several gates may take them at once.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::group::Durable;
use super::{Access, Backing, Journal, Tx};
use crate::audit::Origin;
use crate::error::Result;
use crate::gate::rows::child_hashes;
use crate::gate::store::{Batch, Pace, PageTable, StoredPage};
use crate::gate::users::Caller;

/// A check waits for one slice at most, and a page is a few kilobytes.
const PAGES_IN_A_SLICE: usize = 16;

enum SnapshotSlice {
    Copy(Vec<String>),
    /// These pages are no part of the snapshot with this root.
    Remove {
        hashes: Vec<String>,
        root: String,
    },
}

/// The slices that the next commit is to write.
#[derive(Default)]
pub(super) struct SnapshotWork(RefCell<Vec<SnapshotSlice>>);

impl SnapshotWork {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Call this under the lock, with the origin as of the batch's last event.
    pub fn move_into(&self, batch: &mut Batch, origin: &Origin) {
        for slice in self.0.take() {
            match slice {
                SnapshotSlice::Copy(hashes) => batch.copied_to_snapshot.extend(hashes),
                SnapshotSlice::Remove { hashes, root } => {
                    // The snapshot of a later rollover may have these pages.
                    if origin.snapshot == Some(root) {
                        batch.removed_from_snapshot.extend(hashes);
                    }
                }
            }
        }
    }
}

impl Journal {
    /// Copies the state's pages to the snapshot's table, beside those of the last snapshot.
    pub async fn prepare_snapshot(self: &Rc<Self>) -> Result<()> {
        self.in_slices(PageTable::State, |hashes| Some(SnapshotSlice::Copy(hashes)))
            .await
    }

    /// Removes from the snapshot's table whatever is not a page of the last rollover's snapshot.
    pub async fn trim_snapshot(self: &Rc<Self>) -> Result<()> {
        let (Backing::Store(durable), Some(root)) =
            (&self.backing, self.origin()?.snapshot.clone())
        else {
            return Ok(());
        };
        // A damaged snapshot must not stop a rollover, since the next one is what replaces it.
        let Some(needed) = self.pages_of_snapshot(durable, &root).await? else {
            return Ok(());
        };
        self.in_slices(PageTable::Snapshot, |mut hashes| {
            hashes.retain(|hash| !needed.contains(hash));
            let root = root.clone();
            (!hashes.is_empty()).then_some(SnapshotSlice::Remove { hashes, root })
        })
        .await
    }

    /// Goes through the table's hashes, and commits what `slice_of` makes of each few.
    async fn in_slices(
        self: &Rc<Self>,
        table: PageTable,
        slice_of: impl Fn(Vec<String>) -> Option<SnapshotSlice>,
    ) -> Result<()> {
        let Backing::Store(durable) = &self.backing else {
            return Ok(());
        };
        let mut after = String::new();
        loop {
            let listed = durable.store.page_hashes(table, &after, PAGES_IN_A_SLICE);
            let hashes = listed.await?;
            let Some(last) = hashes.last() else {
                return Ok(());
            };
            after.clone_from(last);
            if let Some(slice) = slice_of(hashes) {
                durable.snapshot_work.0.borrow_mut().push(slice);
                let commit = |_: &mut Tx| -> Result<()> { Ok(()) };
                self.submit(&Caller::system(), Access::Write, Pace::Yielding, commit)
                    .await?;
            }
            self.host.next_turn().await;
        }
    }

    /// Returns the hashes of the snapshot's pages, or `None` if one that names others is damaged.
    /// All leaves are at the same depth, so only the first of them is read.
    async fn pages_of_snapshot(
        &self,
        durable: &Durable,
        root: &str,
    ) -> Result<Option<BTreeSet<String>>> {
        let mut all = BTreeSet::new();
        let mut level = vec![root.to_owned()];
        while !level.is_empty() {
            let mut next_level = Vec::new();
            for hash in &level {
                self.host.next_turn().await;
                let text = durable.store.snapshot_page(hash).await?;
                let page = StoredPage {
                    hash: hash.clone(),
                    text: text.unwrap_or_default(),
                };
                match child_hashes(page) {
                    None => return Ok(None),
                    Some(children) if children.is_empty() => break,
                    Some(children) => next_level.extend(children),
                }
            }
            all.extend(std::mem::replace(&mut level, next_level));
        }
        Ok(Some(all))
    }
}
