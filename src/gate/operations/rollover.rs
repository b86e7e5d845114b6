//! Rollover, which is how old events are dropped and how the signing key is changed.
//!
//! 1. One commit closes the chain, takes a snapshot of the state and begins the next chain.
//! 2. The closed chain's bundle goes to the archive, while calls go on.
//! 3. Its events are dropped, in slices, but for those that the state still needs.
//!
//! The signed head says how far this has got, so after a crash the next rollover goes on from there. It does
//! no more than that, since a retry that closed a second chain could write its bundle over the first.

use std::rc::Rc;

use super::{Gate, OperationError};
use crate::audit::{ClosedChain, Origin};
use crate::crypto::SecretKey;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{ClosedChainStep, Event};
use crate::gate::journal::{Access, Export, Tx};
use crate::gate::state::Forget;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::LocalFuture;

pub(super) const UNFINISHED: &str = "a rollover is unfinished; roll over again to finish it";
const NOT_ARCHIVED: &str = "a rollover is unfinished: this call did not archive the closed chain, and dropped \
    none of its events; roll over again to finish it";
const NOT_DROPPED: &str = "a rollover is unfinished: the closed chain is archived, so keep that bundle, \
    which may be the only copy of its events; roll over again to finish it";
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
        // A commit can go through though it reports a failure, and another gate can finish what this one began.
        let was_begun = origin.closed.is_some() || self.journal.has_failed_rollover.get();
        if was_begun && origin.unarchived().is_none() {
            self.drop_archived_events()
                .await
                .map_err(unfinished(NOT_DROPPED))?;
            // A call that brings a different key is not a retry, so it goes on to close a chain.
            let own_key = self.journal.key()?.public();
            if next_key.as_ref().is_none_or(|key| key.public() == own_key) {
                self.host.warn(ONLY_FINISHED);
                return Ok(());
            }
        }
        self.close_chain(next_key).await?;
        let origin = self.origin().await.map_err(unfinished(NOT_ARCHIVED))?;
        let archived = self
            .hand_over(&origin, archive)
            .await
            .map_err(unfinished(NOT_ARCHIVED))?;
        self.advance(&origin, Some(archived), Event::ChainArchived)
            .await
            .map_err(unfinished(NOT_DROPPED))?;
        self.drop_archived_events()
            .await
            .map_err(unfinished(NOT_DROPPED))
    }

    /// Does nothing if a closed chain is still waiting for its archive.
    async fn close_chain(self: &Rc<Self>, next_key: Option<Rc<SecretKey>>) -> Result<()> {
        let close = move |tx: &mut Tx| {
            let own_key = tx.signing_key()?;
            let next_key = next_key.as_ref().unwrap_or(&own_key);
            match tx.chain().origin.closed {
                None => tx.roll_over(next_key),
                Some(_) if next_key.public() == own_key.public() => Ok(()),
                Some(_) => Err(unfinished(UNFINISHED)(Error::invalid_option(
                    "signingKey",
                    "cannot change until then",
                ))),
            }
        };
        self.change_chain(Access::Rollover, Rc::new(close)).await
    }

    /// Passes the closed chain's bundle to the archive, and returns the closed chain as the head is
    /// to show it afterwards.
    async fn hand_over(
        self: &Rc<Self>,
        origin: &Origin,
        archive: Archive<'_>,
    ) -> Result<ClosedChain> {
        let Some(closed) = origin.unarchived() else {
            return Err(Error::new(
                ErrorCode::GateBusy,
                "another gate has archived this chain",
            ));
        };
        if !archive(Export::of_closed_chain(
            &self.journal,
            closed,
            origin.after_seq,
        ))
        .await?
        {
            return Err(Error::invalid_option(
                "archive",
                "must read the whole bundle before it resolves",
            ));
        }
        Ok(ClosedChain {
            manifest: None,
            ..closed.clone()
        })
    }

    async fn drop_archived_events(self: &Rc<Self>) -> Result<()> {
        let origin = self.origin().await?;
        if origin.closed.is_none() || origin.unarchived().is_some() {
            return Ok(());
        }
        let mut done = 0;
        let mut count = 1;
        loop {
            self.require_not_closed()?;
            let events;
            (events, count) = self
                .journal
                .events_between(done, origin.after_seq, count)
                .await?;
            let Some(last) = events.last() else { break };
            done = last.seq;
            self.change_chain(
                Access::Write,
                Rc::new(move |tx| {
                    for event in &events {
                        let is_needed = event.with_header(|header| {
                            tx.state.needs_event(header, &event.read()?, tx.now)
                        })?;
                        let forget = if is_needed {
                            Forget::OldSeal
                        } else {
                            Forget::WholeEvent
                        };
                        tx.state.forget(forget(event.seq));
                    }
                    Ok(())
                }),
            )
            .await?;
            self.host.next_turn().await;
        }
        self.advance(&origin, None, Event::ChainDropped).await?;
        // The rollover is complete. The store remembers that its files are yet to be cleared.
        _ = self.journal.scrub().await;
        Ok(())
    }

    /// Notes a step of the rollover that began `origin`, unless another gate has got further.
    fn advance(
        self: &Rc<Self>,
        origin: &Origin,
        closed: Option<ClosedChain>,
        event: fn(ClosedChainStep) -> Event,
    ) -> LocalFuture<'static, Result<()>> {
        let after_seq = origin.after_seq;
        self.change_chain(
            Access::Checkpoint,
            Rc::new(move |tx| {
                let now = &tx.chain().origin;
                let Some(before) = now.closed.as_ref().filter(|_| now.after_seq == after_seq)
                else {
                    return Ok(());
                };
                let step = ClosedChainStep {
                    head_hash: before.head_hash.clone(),
                };
                tx.set_closed_chain(closed.clone(), event(step))
            }),
        )
    }

    fn change_chain(
        self: &Rc<Self>,
        access: Access,
        work: ChainWork,
    ) -> LocalFuture<'static, Result<()>> {
        let done = self.operate(&Caller::system(), access, Pace::Yielding, move |_, tx| {
            Ok(work(tx)?)
        });
        Box::pin(async move { done.await.map_err(OperationError::into_fault) })
    }

    async fn origin(self: &Rc<Self>) -> Result<Rc<Origin>> {
        Ok(self.chain(Pace::Yielding).await?.origin)
    }
}

type ChainWork = Rc<dyn Fn(&mut Tx) -> Result<()>>;
