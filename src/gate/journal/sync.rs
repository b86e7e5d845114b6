//! Keeps the ledger in step with a store that other gates may write to: it takes up their
//! checkpoints, replays their events, and commits our own. Opening and migrating a store are the
//! same steps.

use std::rc::Rc;

use super::group::Durable;
use super::head::{Head, broken_head};
use super::lookup::salt_old_digest;
use super::restore::RestoreStep;
use super::saved_head::SavedHeads;
use super::stored::corrupt;
use super::{Backing, ChainReader, Journal, Ledger, StoredEvent};
use crate::audit::{Chain, Tip};
use crate::crypto::SealKey;
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::rows::Rows;
use crate::gate::store::{
    Batch, Checkpoint, EventRow, FORMAT, Pace, Position, SnapshotStep, StoreNews,
};
use crate::host::Millis;

/// A checkpoint is made after this many events, or this long after the last one. Together they
/// bound the changes in memory, and the events that opening a store has to replay.
const CHECKPOINT_EVENTS: u64 = 1_024;
pub(super) const CHECKPOINT_MS: Millis = 1_000;
/// A long replay, as in a migration, commits its progress after this many events.
const REPLAY_STEP: u64 = 4 * CHECKPOINT_EVENTS;
/// A store with no more events than this is verified whole as it opens.
const SMALL_STORE: u64 = 1_000;

/// A callback that is told how many events have been replayed, and how many there are.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

/// What this gate knows of the store.
#[derive(Default)]
pub(super) struct Known {
    /// Where the store stood when the ledger last matched it.
    position: Option<Position>,
    /// The head that the ledger has gone on from. It is `None` while the ledger cannot be trusted.
    head: Option<String>,
    /// A head whose pages are all gone, so that the state must be rebuilt.
    head_without_pages: Option<String>,
    /// What must be committed next, before any event can be replayed on the state of `head`.
    restoring: Option<RestoreStep>,
    /// The furthest event that was seen committed. A store that lacks it has lost events.
    furthest: Tip,
    checkpoint_seq: u64,
    /// When the last checkpoint was made, by the host's clock and not the gate's `now`.
    checkpoint_at: Millis,
    /// Whether this gate has committed events that no checkpoint covers, and has set no timer for
    /// them.
    needs_timer: bool,
}

impl Known {
    /// After this the ledger is built again from the store, which undoes whatever was not
    /// committed.
    pub fn distrust_ledger(&mut self) {
        self.position = None;
        self.head = None;
    }

    pub fn has_unsigned_events(&self) -> bool {
        self.furthest.seq > self.checkpoint_seq
    }

    /// Returns how long it is until the next checkpoint is due, or `None` if it is due already.
    pub fn time_to_checkpoint(&self, now: Millis) -> Option<u32> {
        let age = now - self.checkpoint_at;
        (0..CHECKPOINT_MS)
            .contains(&age)
            .then(|| (CHECKPOINT_MS - age) as u32)
    }

    pub fn furthest(&self) -> &Tip {
        &self.furthest
    }

    pub fn checkpoint_seq(&self) -> u64 {
        self.checkpoint_seq
    }

    pub fn take_need_for_timer(&mut self) -> bool {
        std::mem::take(&mut self.needs_timer)
    }

    fn note_committed(&mut self, tip: &Tip) {
        if tip.seq > self.furthest.seq {
            self.furthest = tip.clone();
        }
    }
}

impl Journal {
    /// Makes or upgrades the tables, and brings the ledger up to the last event.
    pub async fn open(self: &Rc<Self>, pace: Pace, progress: Progress<'_>) -> Result<()> {
        let Backing::Store(durable) = &self.backing else {
            return Ok(());
        };
        self.wait_for_lock(durable, pace).await?;
        let has_pages = durable.store.prepare().await?;
        let position = durable.store.position().await?;
        let start = match position.head.is_empty() {
            true => Tip::default(),
            false => Head::read(&position.head, self)?.chain.start(),
        };
        let after_seq = start.seq;
        if position.last_seq <= after_seq + SMALL_STORE && !self.is_short_lived.get() {
            let mut reader = ChainReader::new(self, start, position.last_seq);
            while !reader.is_done() {
                reader
                    .next_slice()
                    .await?
                    .iter()
                    .try_for_each(|event| event.read().map(drop))?;
            }
        }
        if !has_pages {
            durable.known.borrow_mut().head_without_pages = Some(position.head);
        }
        self.catch_up_with_history(durable, pace, progress).await
    }

    /// Replays under the lock, and commits a checkpoint after each step. A process that is killed
    /// part-way therefore loses one step, and the next one to open the store goes on from there.
    pub(super) async fn catch_up_in_steps(
        self: &Rc<Self>,
        durable: &Durable,
        pace: Pace,
        progress: Progress<'_>,
    ) -> Result<()> {
        let mut is_long = false;
        loop {
            self.wait_for_lock(durable, pace).await?;
            let behind = match self.follow(durable).await {
                Ok(behind) => behind,
                Err(error) => return durable.store.unlock().await.and(Err(error)),
            };
            let done = self.ledger()?.chain.tip.seq;
            is_long |= behind > 0 || (done > 0 && !self.ledger()?.state.rows.has_tree());
            if !is_long {
                return durable.store.unlock().await;
            }
            let restoring = durable.known.borrow().restoring;
            match restoring {
                Some(step) => self.restore(durable, step).await?,
                None => self.commit(durable, Vec::new(), true).await?,
            }
            progress(done, done + behind);
            if behind == 0 {
                return Ok(());
            } else if pace == Pace::Yielding {
                self.host.next_turn().await;
            }
        }
    }

    /// Brings the ledger one step nearer to the store, and returns how many events it is still
    /// behind.
    pub(super) async fn follow(self: &Rc<Self>, durable: &Durable) -> Result<u64> {
        let news = durable.store.news().await?;
        let position = &news.position;
        if durable.known.borrow().position.as_ref() == Some(position) {
            return Ok(0);
        }
        // If a step below fails, the ledger no longer matches the position that it was at.
        durable.known.borrow_mut().position = None;
        let is_new_head = durable.known.borrow().head.as_ref() != Some(&position.head);
        let head =
            (is_new_head && !position.head.is_empty()).then(|| Head::read(&position.head, self));
        let head = head.transpose()?;
        let furthest = durable.known.borrow().furthest.clone();
        // An event of a chain that has since been closed may be dropped, or sealed with another
        // key.
        if head
            .as_ref()
            .is_none_or(|head| furthest.seq > head.chain.origin.after_seq)
        {
            self.require_event(&furthest, &news, "is not the event that this gate knows")
                .await?;
        }
        if is_new_head || position.head.is_empty() {
            self.restart_from_head(durable, &news, head).await?;
            // An erasure and a rollover each end in a new head, and the process that made it may be
            // gone.
            durable.scrubbing.may_be_due.set(true);
            self.event_cache.clear();
        }
        let tip = self.ledger()?.chain.tip.clone();
        if durable.known.borrow().restoring.is_some() {
            // At least the chain's genesis comes after the snapshot.
            return Ok(position.last_seq - tip.seq);
        }
        self.when_loaded(|ledger| ledger.state.update_registry())
            .await?;

        let last_seq = position.last_seq.min(tip.seq + REPLAY_STEP);
        let mut reader = ChainReader::new(self, tip, last_seq).beginning_with(news.events);
        while !reader.is_done() {
            let events = reader.next_slice().await?;
            durable.known.borrow_mut().note_committed(&reader.tip);
            let lookup_key = self.lookup_key()?;
            for event in events {
                self.when_loaded(|ledger| ledger.replay(&event, lookup_key, &self.saved_heads))
                    .await?;
                self.when_loaded(|ledger| ledger.state.update_registry())
                    .await?;
            }
            self.trim_caches()?;
        }
        let mut known = durable.known.borrow_mut();
        let behind = position.last_seq - last_seq;
        known.note_committed(&reader.tip);
        known.position = (behind == 0).then_some(news.position);
        Ok(behind)
    }

    async fn require_event(&self, tip: &Tip, news: &StoreNews, if_other: &str) -> Result<()> {
        if news.position.last_seq < tip.seq {
            return Err(corrupt(news.position.last_seq + 1, "is missing"));
        } else if tip.seq == 0 {
            return Ok(());
        }
        let event = match news.events.iter().find(|row| row.seq == tip.seq) {
            Some(row) => self.verified(tip.seq, Some(row.clone()))?,
            None => self.event(tip.seq).await?,
        };
        if event.text("hash") == tip.hash {
            Ok(())
        } else {
            Err(corrupt(tip.seq, if_other))
        }
    }

    /// Drops the changes in memory, and goes on from the store's checkpoint.
    async fn restart_from_head(
        &self,
        durable: &Durable,
        news: &StoreNews,
        head: Option<Head>,
    ) -> Result<()> {
        let position = &news.position;
        let mut head = match (head, position.last_seq) {
            (Some(head), _) => head,
            (None, 0) => Head::new(Tip::default(), Chain::default(), None),
            (None, _) => return Err(broken_head("is missing")),
        };
        self.require_event(
            &head.tip,
            news,
            "is not the event that the signed head names",
        )
        .await?;
        let mut known = durable.known.borrow_mut();
        let mut ledger = self.ledger()?;
        let was_restoring = known.restoring.is_some();
        known.restoring = head.converting.map(RestoreStep::ConvertRows);
        if head.format < FORMAT || known.head_without_pages.as_ref() == Some(&position.head) {
            // The state is built again: from the last rollover's snapshot, or else from the first
            // event.
            let origin = head.chain.origin.clone();
            let has_snapshot = origin.after_seq > 0;
            known.restoring = has_snapshot.then_some(RestoreStep::CopyPages);
            head.root = origin.snapshot.clone();
            head.chain = if has_snapshot {
                Chain::begin(head.chain.instance_id, origin)
            } else {
                Chain::default()
            };
        }
        // A registry that went past the last commit holds changes that the store may never have
        // taken.
        let registry_is_right_through = if was_restoring {
            0
        } else {
            head.chain.tip.seq.min(known.furthest.seq)
        };
        known.note_committed(&head.tip);
        if known.head.is_some() {
            // Another gate has just signed, so the interval starts again. If each gate kept its
            // own, they would do little but sign.
            known.checkpoint_at = self.host.now();
        }
        known.head = Some(position.head.clone());
        known.position = None;
        known.checkpoint_seq = head.chain.tip.seq;
        let rows = Rows::new(ledger.state.rows.pages.clone(), head.root);
        ledger.state.restart_from(rows, registry_is_right_through);
        ledger.chain = head.chain;
        Ok(())
    }

    /// Runs a step again until it has had every page and event that it reads. A synchronous store
    /// returns each at once, so there the step runs once.
    pub(super) async fn when_loaded<T>(
        &self,
        mut step: impl FnMut(&mut Ledger) -> Result<T>,
    ) -> Result<T> {
        loop {
            let result = step(&mut *self.ledger()?);
            match self.loads.take_unfinished() {
                Some(load) => load.await?,
                None => return result,
            }
        }
    }

    /// Ends the transaction by committing these events, with a checkpoint if one is due.
    pub(super) async fn commit(
        &self,
        durable: &Durable,
        events: Vec<EventRow>,
        must_sign: bool,
    ) -> Result<()> {
        let tip = self.ledger()?.chain.tip.clone();
        let now = self.host.now();
        let is_due = {
            let known = durable.known.borrow();
            let unsigned = tip.seq - known.checkpoint_seq;
            let age = now - known.checkpoint_at;
            let is_first = known.checkpoint_seq == 0;
            unsigned > 0
                && (must_sign
                    || is_first
                    || unsigned >= CHECKPOINT_EVENTS
                    || !(0..CHECKPOINT_MS).contains(&age))
        };
        // Until the store confirms the commit, the ledger may be ahead of it.
        let (mut position, mut head) = {
            let mut known = durable.known.borrow_mut();
            (known.position.take(), known.head.take())
        };
        let has_events = !events.is_empty();
        let batch = async { self.with_history(self.with_erasures(events).await?).await };
        let mut batch = match batch.await {
            Ok(batch) => batch,
            Err(error) => return durable.store.unlock().await.and(Err(error)),
        };
        let origin = self.origin()?;
        durable.snapshot_work.move_into(&mut batch, &origin);
        // A checkpoint also drops the pages that hold anything of the erased calls.
        let has_erasures = !batch.overwrites.is_empty();
        let is_due = is_due || has_erasures;
        let mut checkpoint = None;
        if is_due {
            let furthest = durable.known.borrow().furthest.clone();
            match self
                .when_loaded(|ledger| self.make_checkpoint(ledger, &furthest, has_events))
                .await
            {
                Ok(made) => checkpoint = Some(made),
                Err(error) => return durable.store.unlock().await.and(Err(error)),
            }
            head = checkpoint
                .as_ref()
                .map(|checkpoint| checkpoint.head.clone());
        }
        if let Some(position) = &mut position {
            position.head = head.clone().unwrap_or_default();
            if let Some(last) = batch.events.last() {
                position.last_seq = last.seq;
                position.last_seal = last.seal.clone();
            }
        }
        if checkpoint
            .as_ref()
            .is_some_and(|checkpoint| checkpoint.snapshot.is_some())
        {
            // This gate learns of its own rollover as any other does, from the head.
            position = None;
            head = None;
        }
        durable
            .store
            .commit(Batch {
                last_seq: tip.seq,
                checkpoint,
                ..batch
            })
            .await?;
        if has_erasures {
            durable.scrubbing.may_be_due.set(true);
        }

        let mut known = durable.known.borrow_mut();
        known.position = position;
        known.head = head;
        known.note_committed(&tip);
        known.needs_timer = has_events && !is_due;
        if is_due {
            (
                known.checkpoint_seq,
                known.checkpoint_at,
                known.head_without_pages,
            ) = (tip.seq, now, None);
        }
        Ok(())
    }

    fn make_checkpoint(
        &self,
        ledger: &mut Ledger,
        furthest: &Tip,
        has_events: bool,
    ) -> Result<Checkpoint> {
        let Ledger { chain, state } = ledger;
        let had_tree = state.rows.has_tree();
        let tree = state.rows.next_tree()?;
        state.rows.adopt(&tree)?;
        let tip = if furthest.seq > chain.tip.seq {
            furthest
        } else {
            &chain.tip
        }
        .clone();
        let head = Head::new(tip, chain.clone(), tree.root).sign(&*self.key_of(chain)?);
        let is_rollover = has_events && chain.origin.unarchived.is_some() && chain.count() == 1;
        let snapshot = is_rollover.then_some(SnapshotStep::Take);
        Ok(Checkpoint {
            head,
            removed: had_tree.then_some(tree.removed),
            added: tree.added,
            snapshot,
        })
    }
}

impl Ledger {
    fn replay(
        &mut self,
        stored: &StoredEvent,
        lookup_key: SealKey,
        heads: &SavedHeads,
    ) -> Result<()> {
        let mut instance_id = None;
        let applied = stored.with_header(|header| {
            let mut event = stored.read()?;
            salt_old_digest(&mut event, lookup_key)?;
            if let Event::Genesis(genesis) = &event {
                instance_id = Some(genesis.instance_id.clone());
            }
            heads.note_seen(&event);
            self.state.apply(header, event)
        });
        // The gate that wrote the event has overwritten the rows, in the same commit.
        self.state.keep_to_forget(0);
        if applied.is_err() {
            self.state.rows.undo_writes();
            return applied;
        }
        self.state.rows.keep_writes();
        self.chain.advance(&stored.text("hash"));
        if let Some(instance_id) = instance_id {
            self.chain.instance_id = instance_id;
        }
        Ok(())
    }
}
