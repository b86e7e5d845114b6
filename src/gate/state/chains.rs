//! The archived chains that the store holds whole, and whose turn it is to apply `retention`.

use serde::{Deserialize, Serialize};

use super::State;
use crate::audit::ClosedChain;
use crate::error::Result;
use crate::gate::events::{ChainArchived, ChainPruned, RetentionClaimed};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;

#[derive(Clone, Serialize, Deserialize)]
struct RetentionLease {
    until: Millis,
}

row_kinds!(ClosedChain: ArchivedChain, RetentionLease: RetentionLease);

impl State {
    /// Returns the archived chains that no prune has reached, oldest first.
    pub fn archived_chains(&self) -> Result<Vec<ClosedChain>> {
        let mut chains = Vec::new();
        let mut from = 0;
        while let Some((last_seq, chain)) = self
            .rows
            .seek::<ClosedChain>(Place::at(from), Direction::Up)?
        {
            chains.push(ClosedChain::clone(&chain));
            from = last_seq + 1;
        }
        Ok(chains)
    }

    /// Returns when the last lease on retention ends, or `None` if no gate has taken one.
    pub fn retention_leased_until(&self) -> Result<Option<Millis>> {
        let lease = self.rows.get::<RetentionLease>(Place::ONLY)?;
        Ok(lease.map(|lease| lease.until))
    }

    pub(super) fn note_archived(&self, archived: ChainArchived) -> Result<()> {
        if let Some(chain) = archived.manifest {
            self.rows.put(Place::at(chain.last_seq), chain);
        }
        Ok(())
    }

    pub(super) fn note_pruned(&self, pruned: &ChainPruned) -> Result<()> {
        for chain in self.archived_chains()? {
            if chain.last_seq <= pruned.through_seq {
                self.rows.remove::<ClosedChain>(Place::at(chain.last_seq));
            }
        }
        Ok(())
    }

    pub(super) fn lease_retention(&self, claimed: &RetentionClaimed) -> Result<()> {
        let until = claimed.until.0;
        self.rows.put(Place::ONLY, RetentionLease { until });
        Ok(())
    }
}
