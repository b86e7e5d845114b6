//! Rollover, which closes and archives a chain, and is how the signing key is changed.
//!
//! 1. One commit closes the chain, completes a snapshot of the state and begins the next chain.
//! 2. The closed chain's bundle goes to the archive, while calls go on.
//! 3. A gate in memory then prunes that chain. A store keeps it until it is pruned.
//!
//! The signed head says how far this has got, so after a crash the next rollover goes on from
//! there. It does no more than that, since a retry that closed a second chain could write its
//! bundle over the first.

use std::rc::Rc;

use super::{Gate, OperationError};
use crate::audit::{ClosedChain, Origin};
use crate::crypto::SecretKey;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{ChainArchived, Event};
use crate::gate::journal::{Access, Export, Tx};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::{LocalFuture, Millis};

pub(super) const UNFINISHED: &str = "a rollover is unfinished; roll over again to finish it";
const NOT_ARCHIVED: &str = "a rollover is unfinished: this call did not archive the closed chain, and dropped \
    none of its events; roll over again to finish it";
const ARCHIVED: &str = "a rollover is unfinished: the closed chain is archived, so keep that bundle; \
    roll over again to finish it";
const ONLY_FINISHED: &str = "this rollover finished an earlier one, whose bundle was archived already; it closed no further chain";

/// Archives the bundle, and returns whether it read the bundle to the end.
pub type Archive<'a> = &'a dyn Fn(Export) -> LocalFuture<'static, Result<bool>>;

fn unfinished(message: &'static str) -> impl Fn(Error) -> Error {
    move |cause| Error::new(ErrorCode::RolloverUnfinished, message).caused_by(cause)
}

impl Gate {
    pub async fn rollover(
        self: &Rc<Self>,
        next_key: Option<SecretKey>,
        archive: Archive<'_>,
    ) -> Result<()> {
        self.require_open()?;
        let outcome = self
            .roll_over_or_finish(next_key.map(Rc::new), archive)
            .await;
        match &outcome {
            Ok(()) => self.journal.has_failed_rollover.set(false),
            Err(error) if error.code() == Some(ErrorCode::RolloverUnfinished) => {
                self.journal.has_failed_rollover.set(true);
            }
            Err(_) => {}
        }
        outcome
    }

    async fn roll_over_or_finish(
        self: &Rc<Self>,
        next_key: Option<Rc<SecretKey>>,
        archive: Archive<'_>,
    ) -> Result<()> {
        let origin = self.origin().await?;
        // A commit can go through though it reports a failure, and another gate can finish what
        // this one began.
        let was_begun = origin.has_unfinished_rollover() || self.journal.has_failed_rollover.get();
        if was_begun && origin.unarchived.is_none() {
            self.finish_rollover().await.map_err(unfinished(ARCHIVED))?;
            // A call that brings a different key is not a retry, so it goes on to close a chain.
            let own_key = self.journal.key()?.public();
            if next_key.as_ref().is_none_or(|key| key.public() == own_key) {
                self.host.warn(ONLY_FINISHED);
                return Ok(());
            }
        }
        self.close_chain(next_key, origin.after_seq).await?;
        let closed = self.unarchived().await.map_err(unfinished(NOT_ARCHIVED))?;
        self.archive_chain(closed, archive).await
    }

    /// Closes the chain that begins after this seq. Does nothing if another gate has closed it, or
    /// if the chain before it is still waiting for its archive.
    pub(super) async fn close_chain(
        self: &Rc<Self>,
        next_key: Option<Rc<SecretKey>>,
        after_seq: u64,
    ) -> Result<()> {
        // The snapshot would keep whatever has yet to leave.
        self.sweep().await?;
        if self.origin().await?.unarchived.is_none() {
            self.journal.prepare_snapshot().await?;
        }
        self.maintain(Access::Rollover, move |tx| {
            let own_key = tx.signing_key()?;
            let next_key = next_key.as_ref().unwrap_or(&own_key);
            let keeps_key = next_key.public() == own_key.public();
            let origin = &tx.chain().origin;
            match origin.unarchived {
                Some(_) if keeps_key => Ok(()),
                Some(_) => Err(unfinished(UNFINISHED)(Error::invalid_option(
                    "signingKey",
                    "cannot change until then",
                ))),
                None if keeps_key && origin.after_seq != after_seq => Ok(()),
                None => tx.roll_over(next_key),
            }
        })
        .await
    }

    async fn unarchived(self: &Rc<Self>) -> Result<ClosedChain> {
        let archived = || Error::new(ErrorCode::GateBusy, "another gate has archived this chain");
        self.origin().await?.unarchived.clone().ok_or_else(archived)
    }

    /// Takes a rollover from its first step to its end.
    pub(super) async fn archive_chain(
        self: &Rc<Self>,
        closed: ClosedChain,
        archive: Archive<'_>,
    ) -> Result<()> {
        self.journal
            .trim_snapshot()
            .await
            .map_err(unfinished(NOT_ARCHIVED))?;
        self.hand_over(&closed, archive)
            .await
            .map_err(unfinished(NOT_ARCHIVED))?;
        self.maintain(Access::Checkpoint, move |tx| note_archived(tx, &closed))
            .await
            .map_err(unfinished(ARCHIVED))?;
        self.finish_rollover().await.map_err(unfinished(ARCHIVED))
    }

    pub(super) async fn hand_over(
        self: &Rc<Self>,
        closed: &ClosedChain,
        archive: Archive<'_>,
    ) -> Result<()> {
        if archive(Export::of_closed_chain(&self.journal, closed)).await? {
            Ok(())
        } else {
            Err(Error::invalid_option(
                "archive",
                "must read the whole bundle before it resolves",
            ))
        }
    }

    /// Does what is left once the closed chain is archived.
    async fn finish_rollover(self: &Rc<Self>) -> Result<()> {
        if !self.journal.has_store() {
            self.prune(Millis::MAX).await?;
            return Ok(());
        }
        let origin = self.origin().await?;
        if origin.has_unfinished_rollover() {
            self.drop_pruned_events().await?;
        }
        Ok(())
    }

    /// Runs a step of a rollover or a prune, as the gate itself.
    pub(super) fn maintain<T: 'static>(
        self: &Rc<Self>,
        access: Access,
        work: impl Fn(&mut Tx) -> Result<T> + 'static,
    ) -> LocalFuture<'static, Result<T>> {
        let done = self.operate(&Caller::system(), access, Pace::Yielding, move |_, tx| {
            Ok(work(tx)?)
        });
        Box::pin(async move { done.await.map_err(OperationError::into_fault) })
    }

    pub(super) async fn origin(self: &Rc<Self>) -> Result<Rc<Origin>> {
        Ok(self.chain(Pace::Yielding).await?.origin)
    }
}

/// Does nothing if another gate has noted it.
fn note_archived(tx: &mut Tx, closed: &ClosedChain) -> Result<()> {
    let origin = &tx.chain().origin;
    if origin.unarchived.is_none() || origin.after_seq != closed.last_seq {
        return Ok(());
    }
    let archived = ChainArchived {
        head_hash: closed.head_hash.clone(),
        manifest: Some(closed.clone()),
    };
    tx.change_origin(Event::ChainArchived(archived), |origin| {
        origin.unarchived = None;
    })
}
