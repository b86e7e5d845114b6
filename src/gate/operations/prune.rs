//! Prune, which is the only way in which events are deleted.
//!
//! 1. One commit says which archived chains are pruned. From then on readers are told so.
//! 2. Their events are dropped in slices, but for those that `Kept` says are still needed.
//! 3. One commit says that this is done. Until then, any prune finishes it.
//!
//! Each prune looks again at what the earlier ones kept.

use std::rc::Rc;

use serde::Serialize;

use super::Gate;
use crate::audit::ClosedChain;
use crate::calendar::Timestamp;
use crate::error::Result;
use crate::gate::events::{ChainDropped, ChainPruned, Event};
use crate::gate::history::Kept;
use crate::gate::journal::{Access, StoredEvent, Tx};
use crate::gate::state::Forget;
use crate::host::Millis;

pub(super) const UNFINISHED: &str = "a prune is unfinished; prune again to finish it";
/// A check waits for one slice at most, so a slice must cost no more than a few commits.
const MOST_EVENTS_IN_A_SLICE: usize = 32;

/// What one prune did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PruneReport {
    pub chains: usize,
    pub events: usize,
    pub pruned_before: Option<Timestamp>,
}

/// Returns the archived chains that closed before this time. A chain waits for those before it, so
/// that what the store holds has no gap. But one that closed at a time yet to come has a wrong
/// time, and goes with the next, or it would hold up every prune until then.
pub(super) fn chains_to_prune(tx: &Tx, before: Millis) -> Result<Vec<ClosedChain>> {
    let mut chains = tx.state.archived_chains()?;
    let is_old = |chain: &ClosedChain| chain.closed_at < before;
    let first_to_stay = chains
        .iter()
        .position(|chain| !is_old(chain) && chain.closed_at <= tx.now);
    chains.truncate(first_to_stay.unwrap_or(chains.len()));
    chains.truncate(chains.iter().rposition(is_old).map_or(0, |last| last + 1));
    Ok(chains)
}

impl Gate {
    /// Deletes the archived chains that closed before this time, but for what is live.
    pub async fn prune(self: &Rc<Self>, before: Millis) -> Result<PruneReport> {
        self.require_open()?;
        let chains = self
            .maintain(Access::Checkpoint, move |tx| {
                let chains = chains_to_prune(tx, before)?;
                if let Some(last) = chains.last() {
                    // The last to close has not the latest time, if the clock was set back.
                    let times = chains.iter().map(|chain| chain.closed_at);
                    let latest = times
                        .filter(|at| *at < before)
                        .fold(last.closed_at, Millis::max);
                    begin_dropping(tx, last.last_seq, latest)?;
                }
                Ok(chains.len())
            })
            .await?;
        if chains == 0 {
            self.reconsider_kept_events(before).await?;
        }
        let events = self.drop_pruned_events().await?;
        self.sweep().await?;
        let pruned_before = self.maintain(Access::Read, |tx| tx.pruned_before());
        Ok(PruneReport {
            chains,
            events,
            pruned_before: pruned_before.await?.map(Timestamp),
        })
    }

    /// Begins a prune of no further chain, if an event that an earlier one kept can go.
    async fn reconsider_kept_events(self: &Rc<Self>, before: Millis) -> Result<()> {
        let (origin, pruned_before) = self
            .maintain(Access::Read, |tx| {
                Ok((tx.chain().origin.clone(), tx.pruned_before()?))
            })
            .await?;
        let Some(pruned_before) = pruned_before.filter(|at| *at < before && !origin.is_dropping)
        else {
            return Ok(());
        };
        let through = origin.pruned_through;
        let kept = self.find_kept(through).await?;
        let mut slices = PrunedEvents::through(through);
        while let Some(events) = slices.next(self).await? {
            let kept = kept.clone();
            let has_needless = self.maintain(Access::Read, move |tx| {
                Ok(needless(tx, &events, &kept)?.contains(&true))
            });
            if has_needless.await? {
                return self
                    .maintain(Access::Checkpoint, move |tx| {
                        match tx.chain().origin.pruned_through == through {
                            true => begin_dropping(tx, through, pruned_before),
                            false => Ok(()),
                        }
                    })
                    .await;
            }
        }
        Ok(())
    }

    /// Reads the pruned events through this seq, to learn what stays before any of them goes.
    async fn find_kept(self: &Rc<Self>, through: u64) -> Result<Rc<Kept>> {
        let kept = Rc::new(Kept::default());
        let mut slices = PrunedEvents::through(through);
        while let Some(events) = slices.next(self).await? {
            let kept = kept.clone();
            self.maintain(Access::Read, move |tx| needless(tx, &events, &kept))
                .await?;
        }
        Ok(kept)
    }

    /// Finishes the prune that is under way, if any, and returns how many events it has deleted.
    pub(super) async fn drop_pruned_events(self: &Rc<Self>) -> Result<usize> {
        let mut dropped = 0;
        // A round ends early if another gate finishes this prune, or begins one that goes further.
        loop {
            let origin = self.origin().await?;
            if !origin.is_dropping {
                break;
            }
            let _pause = self.journal.pause_scrubbing();
            let through = origin.pruned_through;
            let is_under_way = move |tx: &Tx| {
                let origin = &tx.chain().origin;
                origin.is_dropping && origin.pruned_through == through
            };
            let is_in_memory = !self.journal.has_store();
            let kept = self.find_kept(through).await?;
            let mut slices = PrunedEvents::through(through);
            let mut is_complete = true;
            while is_complete && let Some(events) = slices.next(self).await? {
                let kept = kept.clone();
                let slice = self.maintain(Access::Write, move |tx| {
                    is_under_way(tx)
                        .then(|| drop_needless(tx, &events, &kept, is_in_memory))
                        .transpose()
                });
                let count = slice.await?;
                dropped += count.unwrap_or(0);
                is_complete = count.is_some();
            }
            self.maintain(Access::Checkpoint, move |tx| {
                match is_complete && is_under_way(tx) {
                    true => end_dropping(tx, through),
                    false => Ok(()),
                }
            })
            .await?;
        }
        if dropped > 0 {
            // The prune is complete. The store remembers that its files are yet to be cleared.
            _ = self.journal.scrub().await;
        }
        Ok(dropped)
    }
}

/// Reads what the store still holds of the pruned chains, oldest first.
struct PrunedEvents {
    done: u64,
    through: u64,
    /// How many events the next slice takes. It adapts to the size of those just read.
    count: usize,
}

impl PrunedEvents {
    fn through(through: u64) -> Self {
        Self {
            done: 0,
            through,
            count: 1,
        }
    }

    /// Lets checks be served, and returns the next slice, or `None` after the last.
    async fn next(&mut self, gate: &Gate) -> Result<Option<Vec<StoredEvent>>> {
        gate.host.next_turn().await;
        gate.require_not_closed()?;
        let (events, count) = gate
            .journal
            .events_between(self.done, self.through, self.count)
            .await?;
        self.count = count.min(MOST_EVENTS_IN_A_SLICE);
        let Some(last) = events.last() else {
            return Ok(None);
        };
        self.done = last.seq;
        Ok(Some(events))
    }
}

fn begin_dropping(tx: &mut Tx, through_seq: u64, before: Millis) -> Result<()> {
    // It goes back only from a time that is yet to come, which a wrong clock gave it.
    let so_far = tx.pruned_before()?.filter(|at| *at <= tx.now);
    let pruned_before = so_far.unwrap_or(before).max(before);
    let pruned = ChainPruned {
        through_seq,
        before: Timestamp(before),
    };
    tx.change_origin(Event::ChainPruned(pruned), |origin| {
        origin.pruned_through = through_seq;
        origin.pruned_before = Some(pruned_before);
        origin.is_dropping = true;
    })
}

fn end_dropping(tx: &mut Tx, through_seq: u64) -> Result<()> {
    let dropped = ChainDropped {
        through_seq: Some(through_seq),
        head_hash: None,
    };
    tx.change_origin(Event::ChainDropped(dropped), |origin| {
        origin.is_dropping = false;
        // What was kept of their events has been sealed afresh.
        origin
            .earlier_keys
            .retain(|key| key.through_seq > through_seq);
    })
}

/// Returns for each of these pruned events whether it can go.
fn needless(tx: &Tx, events: &[StoredEvent], kept: &Kept) -> Result<Vec<bool>> {
    let is_needless = |event| Ok(!kept.keeps(tx, event)?);
    events.iter().map(is_needless).collect()
}

/// Returns how many of the events it has dropped.
fn drop_needless(
    tx: &Tx,
    events: &[StoredEvent],
    kept: &Kept,
    is_in_memory: bool,
) -> Result<usize> {
    let origin = &tx.chain().origin;
    let mut dropped = 0;
    for (event, is_needless) in events.iter().zip(needless(tx, events, kept)?) {
        if is_needless {
            tx.state.forget(Forget::WholeEvent(event.seq));
            dropped += 1;
        } else if is_in_memory || origin.earlier_keys_of(event.seq).next().is_some() {
            // In memory this moves the event, which lets go of the chunk that it lay in.
            tx.state.forget(Forget::OldSeal(event.seq));
        }
    }
    Ok(dropped)
}
