//! Closes a chain and begins the next. `operations/rollover.rs` gives the order of the steps.

use std::rc::Rc;

use super::{Backing, Journal, StoredEvent, Tx};
use crate::audit::{Chain, ClosedChain, EarlierKey, Origin};
use crate::calendar::iso;
use crate::crypto::{SealKey, SecretKey};
use crate::error::Result;
use crate::gate::events::{ChainClosed, Event, Genesis};
use crate::gate::store::{EventRow, FORMAT};
use crate::host::Millis;
use crate::ids::uuid;
use crate::json::Json;
use crate::object;

impl Tx<'_> {
    /// Whether the event is in a pruned chain. The store then keeps it only while it is needed.
    pub fn is_pruned(&self, seq: u64) -> bool {
        seq <= self.chain().origin.pruned_through
    }

    /// Returns the time at which the pruned chains end, or `None` if nothing was ever pruned.
    pub fn pruned_before(&self) -> Result<Option<Millis>> {
        let origin = &self.chain().origin;
        match (origin.pruned_through, origin.pruned_before) {
            (0, _) => Ok(None),
            (_, Some(at)) => Ok(Some(at)),
            (seq, None) => self.event(seq + 1)?.occurred_at().map(Some),
        }
    }

    /// Returns the closed chains that the store holds whole, oldest first.
    pub fn closed_chains(&self) -> Result<Vec<ClosedChain>> {
        let mut chains = self.state.archived_chains()?;
        chains.extend(self.chain().origin.unarchived.clone());
        Ok(chains)
    }

    /// Closes the chain, and begins the next under `next_key`. The job must have
    /// `Access::Rollover`.
    pub fn roll_over(&mut self, next_key: &Rc<SecretKey>) -> Result<()> {
        let key = self.signing_key()?;
        let next_key_fingerprint = next_key.public().fingerprint();
        self.create(Event::ChainClosed(ChainClosed {
            next_key_fingerprint,
        }))?;
        let old = self.chain();
        // A gate in memory is never rebuilt, so it takes no snapshot.
        let snapshot = match self.journal.has_store() {
            true => self.state.rows.next_tree()?.root,
            false => None,
        };
        let previous = object! {
            "headHash": old.tip.hash, "instanceId": old.instance_id,
            "keyFingerprint": key.public().fingerprint(), "snapshotSha256": snapshot,
        };
        // A prune goes by this time, so a clock that is behind must not make the chain look old.
        let latest = self.state.latest_time_after(old.origin.after_seq)?;
        let closed_at = latest.unwrap_or(self.now).max(self.now);
        let origin = Origin {
            after_seq: old.tip.seq,
            key: next_key.public().to_hex(),
            snapshot,
            snapshot_format: Some(FORMAT),
            converted_to: None,
            unarchived: ClosedChain::of(old.manifest(&key, &iso(closed_at)).into_string()),
            earlier_keys: earlier_keys(old, &key, next_key),
            lookup_key: Some(self.lookup_key_for(next_key)?),
            ..Origin::clone(&old.origin)
        };
        self.journal.keys.offer(next_key.clone());
        self.begin_chain(origin, Some(previous))
    }

    pub fn begin_chain(&mut self, origin: Origin, previous: Option<Json>) -> Result<()> {
        let instance_id = uuid(&*self.journal.host)?;
        self.extended = Some(Chain::begin(instance_id.clone(), origin.into()));
        self.create(Event::Genesis(Genesis {
            instance_id,
            previous,
        }))
        .map(drop)
    }

    /// Adds the event, and changes the chain's origin to match. The job must have
    /// `Access::Checkpoint`, since only the signed head holds the origin.
    pub fn change_origin(&mut self, event: Event, change: impl FnOnce(&mut Origin)) -> Result<()> {
        self.create(event)?;
        if let Some(chain) = &mut self.extended {
            change(Rc::make_mut(&mut chain.origin));
        }
        Ok(())
    }
}

/// Returns the seal keys that the chain after `closed` needs for older events, each encrypted under
/// its own.
fn earlier_keys(closed: &Chain, key: &SecretKey, next_key: &SecretKey) -> Vec<EarlierKey> {
    let earlier = &closed.origin.earlier_keys;
    if key.public() == next_key.public() {
        return earlier.clone();
    }
    let wrap = |seal_key, through_seq, nonce: &str| EarlierKey {
        through_seq,
        wrapped: next_key.seal_key().wrap(seal_key, nonce),
        nonce: nonce.into(),
    };
    let wrap_again = |old: &EarlierKey| {
        let seal_key = key.seal_key().unwrap(&old.wrapped, &old.nonce)?;
        Some(wrap(seal_key, old.through_seq, &old.nonce))
    };
    earlier
        .iter()
        .filter_map(wrap_again)
        .chain([wrap(key.seal_key(), closed.tip.seq, &closed.tip.hash)])
        .collect()
}

impl Journal {
    /// Returns the chain's origin as of the last operation.
    pub(super) fn origin(&self) -> Result<Rc<Origin>> {
        Ok(self.ledger()?.chain.origin.clone())
    }

    /// Returns the key that signs this chain. Just after a rollover, that is not yet the gate's
    /// own.
    pub(super) fn key_of(&self, chain: &Chain) -> Result<Rc<SecretKey>> {
        self.keys
            .offered(&chain.origin.key)
            .map_or_else(|| self.key(), Ok)
    }

    /// Returns the keys that this event may be sealed with, the gate's own first. Only a store that
    /// others can write to needs seals, so a gate in memory has none.
    pub(super) fn seal_keys(&self, origin: &Origin, seq: u64) -> Result<Vec<SealKey>> {
        if !self.has_store() {
            return Ok(Vec::new());
        }
        let own = self.key()?.seal_key();
        let earlier = origin
            .earlier_keys_of(seq)
            .filter_map(|key| own.unwrap(&key.wrapped, &key.nonce));
        Ok([own].into_iter().chain(earlier).collect())
    }

    /// Returns up to `count` of the events that exist after `seq` and up to `last_seq`, and how
    /// many to ask for next.
    pub async fn events_between(
        &self,
        seq: u64,
        last_seq: u64,
        count: usize,
    ) -> Result<(Vec<StoredEvent>, usize)> {
        let rows = match &self.backing {
            Backing::Memory { events, .. } => events.borrow().rows_after(seq, count),
            Backing::Store(durable) => durable.store.events_after(seq, count).await?,
        };
        let mut events = Vec::new();
        let next_count = EventRow::count_after(&rows);
        for row in rows {
            if row.seq <= last_seq {
                events.push(self.verified(row.seq, Some(row))?);
            }
        }
        Ok((events, next_count))
    }
}
