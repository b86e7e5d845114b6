//! Tells an event that was pruned from one that is missing. A read takes no lock, so another gate
//! can prune an event after this one last looked at the head. That must not be taken for damage.

use super::head::Head;
use super::{Backing, Journal};
use crate::error::Result;
use crate::gate::store::EventRow;

impl Journal {
    /// Whether a prune is known to have reached this event.
    pub(super) fn is_pruned(&self, seq: u64) -> Result<bool> {
        Ok(seq
            <= self
                .origin()?
                .pruned_through
                .max(self.pruned_in_store.get()))
    }

    /// Call this on finding that an event is not there, before judging that.
    async fn look_for_prune(&self, missing_seq: u64) -> Result<()> {
        if let Backing::Store(durable) = &self.backing
            && !self.is_pruned(missing_seq)?
            && let Ok(head) = Head::read(&durable.store.position().await?.head, self)
        {
            self.pruned_in_store.set(head.chain.origin.pruned_through);
        }
        Ok(())
    }

    /// Returns those of these events' rows that exist. `is_pruned` is then right for the others.
    pub(super) async fn rows_if_kept(&self, seqs: &[u64]) -> Result<Vec<EventRow>> {
        let rows = self.event_rows(seqs).await?;
        if rows.len() < seqs.len() {
            let is_missing = |seq: &&u64| rows.iter().all(|row| row.seq != **seq);
            let last_missing = seqs.iter().filter(is_missing).max();
            self.look_for_prune(last_missing.copied().unwrap_or(0))
                .await?;
        }
        Ok(rows)
    }
}
