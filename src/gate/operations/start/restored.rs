//! Compares the store with the heads that were saved outside it, and freezes one that is behind.
//!
//! What the lost events used cannot be known. So every approval from before the restore is
//! outdated, and no payment from before it is sent again: see `Restore::came_after`.

use std::rc::Rc;

use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{Event, FreezeChanged, StoreRestored};
use crate::gate::journal::{Access, HeadShelf, Tx};
use crate::gate::operations::Gate;
use crate::gate::signed_head::{SignedHead, StoreStanding};
use crate::gate::store::Pace;
use crate::gate::users::Caller;

/// Returns the newest of the heads that the store has lost.
fn lost_head<'a>(tx: &Tx, heads: &'a [SignedHead]) -> Result<Option<&'a SignedHead>> {
    let tip = &tx.chain().tip;
    let mut lost = Vec::new();
    for head in heads {
        let hash_there = if (1..=tip.seq).contains(&head.seq) {
            tx.event_if_kept(head.seq)?.map(|event| event.text("hash"))
        } else {
            None
        };
        let store = StoreStanding {
            restores: tx.state.registry.last_restore.count,
            last_seq: tip.seq,
            hash_there: hash_there.as_deref(),
        };
        lost.extend(head.is_lost_from(&store).then_some(head));
    }
    Ok(lost.into_iter().max_by_key(|head| head.rank()))
}

fn how_it_is_behind(tx: &Tx, head: &SignedHead) -> String {
    let last_seq = tx.chain().tip.seq;
    let finding = if last_seq < head.seq {
        format!("it ends at event {last_seq}")
    } else {
        "it has another event there".into()
    };
    format!(
        "the database is behind its saved head, so it seems to have been restored from a backup: \
         the chain had reached event {}, and {finding}",
        head.seq
    )
}

fn freeze(tx: &mut Tx, head: &SignedHead) -> Result<()> {
    let reason = format!(
        "{}. Unused approvals have ended, and unfinished payments wait to be settled. Repeat any \
         revocation or erasure made since the backup, and then unfreeze",
        how_it_is_behind(tx, head)
    );
    tx.create(Event::StoreRestored(StoreRestored {
        lost_hash: head.hash.clone(),
        lost_instance_id: head.instance_id.clone(),
        lost_seq: head.seq,
        restores: head.restores.saturating_add(1),
    }))?;
    let frozen = FreezeChanged {
        reason: Some(reason),
    };
    tx.create(Event::GateFrozen(frozen)).map(drop)
}

impl Gate {
    /// Call this once the journal is open, and before anything is written.
    pub(super) async fn compare_with_saved_heads(
        self: &Rc<Self>,
        shelves: Vec<Rc<dyn HeadShelf>>,
        pace: Pace,
    ) -> Result<()> {
        // They are read before the store is, or another process could save a newer one in between.
        let heads: Rc<[SignedHead]> = self.saved_heads(&shelves)?.into();
        let saved = heads.clone();
        let finding = self
            .journal
            .submit(&Caller::system(), Access::Read, pace, move |tx| {
                lost_head(tx, &saved).map(|lost| lost.map(|head| how_it_is_behind(tx, head)))
            });
        if let Some(finding) = finding.await? {
            if self.is_visitor() {
                // Reading a backup must change neither it nor the heads of the gate in service.
                self.host
                    .warn(&format!("{finding}. A gate that starts on it is frozen"));
                // A rollover and a prune would delete the event by which the restore is found.
                let reason = format!(
                    "{finding}. It cannot be changed until serve, mcp or the hook has started on it"
                );
                let ban = Error::new(ErrorCode::StoreFailed, reason);
                self.journal.saved_heads.ban_writing(ban);
                return Ok(());
            }
            // Gates that start together each look again under the lock, so only one adds the events.
            self.journal
                .submit(&Caller::system(), Access::Checkpoint, pace, move |tx| {
                    lost_head(tx, &heads)?.map_or(Ok(()), |head| freeze(tx, head))
                })
                .await?;
        }
        self.journal.saved_heads.keep_on(shelves, self.is_visitor());
        Ok(())
    }

    fn saved_heads(&self, shelves: &[Rc<dyn HeadShelf>]) -> Result<Vec<SignedHead>> {
        let store_id = self.journal.registry()?.store_id.clone();
        let mut heads = Vec::new();
        // A new database has no id yet.
        for shelf in shelves.iter().filter(|_| !store_id.is_empty()) {
            let problem = match shelf.read(&store_id) {
                Ok(None) => continue,
                Ok(Some(text)) => match SignedHead::parse(&text) {
                    Some(head) if head.store_id == store_id && head.is_intact() => {
                        heads.push(head);
                        continue;
                    }
                    _ => "it is damaged".into(),
                },
                Err(error) => error.to_string(),
            };
            let place = shelf.name();
            self.host
                .warn(&format!("the saved head in {place} is ignored: {problem}"));
        }
        Ok(heads)
    }
}
