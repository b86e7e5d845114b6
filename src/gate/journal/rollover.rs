//! Closes a chain and begins the next. `operations/rollover.rs` gives the order of the steps.

use std::rc::Rc;

use super::{Backing, Journal, StoredEvent, Tx};
use crate::audit::{Chain, ClosedChain, Origin};
use crate::calendar::iso;
use crate::crypto::{SealKey, SecretKey};
use crate::error::Result;
use crate::gate::events::{ChainClosed, Event, Genesis};
use crate::gate::store::{EventRow, FORMAT};
use crate::ids::uuid;
use crate::json::Json;
use crate::object;

impl Tx<'_> {
    /// Whether the event is in an archived chain. The store then keeps it only if a decision may
    /// need it.
    pub fn is_archived(&self, seq: u64) -> bool {
        seq <= self.chain().origin.archived_through()
    }

    /// Closes the chain, and begins the next under `next_key`. The job must have
    /// `Access::Rollover`.
    pub fn roll_over(&mut self, next_key: &Rc<SecretKey>) -> Result<()> {
        // The history could not be built from the events once they are dropped.
        self.state.history.require()?;
        let key = self.signing_key()?;
        let next_key_fingerprint = next_key.public().fingerprint();
        self.create(Event::ChainClosed(ChainClosed {
            next_key_fingerprint,
        }))?;
        let old = self.chain();
        let snapshot = self.state.rows.next_tree()?.root;
        let previous = object! {
            "headHash": old.tip.hash, "instanceId": old.instance_id,
            "keyFingerprint": key.public().fingerprint(), "snapshotSha256": snapshot,
        };
        let closed = ClosedChain {
            instance_id: old.instance_id.clone(),
            after_seq: old.origin.after_seq,
            head_hash: old.tip.hash.clone(),
            manifest: Some(old.manifest(&key, &iso(self.now)).into_string()),
            wrapped_seal_key: next_key.seal_key().wrap(key.seal_key(), &old.tip.hash),
        };
        let origin = Origin {
            after_seq: old.tip.seq,
            key: next_key.public().to_hex(),
            snapshot,
            snapshot_format: Some(FORMAT),
            closed: Some(closed),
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

    /// Adds the event, and replaces what is known of the closed chain. The job must have
    /// `Access::Checkpoint`, since only the signed head holds this.
    pub fn set_closed_chain(&mut self, closed: Option<ClosedChain>, event: Event) -> Result<()> {
        self.create(event)?;
        self.extended
            .iter_mut()
            .for_each(|chain| Rc::make_mut(&mut chain.origin).closed.clone_from(&closed));
        Ok(())
    }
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
    pub(super) fn seal_keys(&self, origin: &Origin, seq: u64) -> Result<[Option<SealKey>; 2]> {
        if !self.has_store() {
            return Ok([None, None]);
        }
        let own = self.key()?.seal_key();
        let closed = origin.closed.as_ref().filter(|_| seq <= origin.after_seq);
        Ok([
            Some(own),
            closed.and_then(|closed| own.unwrap(&closed.wrapped_seal_key, &closed.head_hash)),
        ])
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
