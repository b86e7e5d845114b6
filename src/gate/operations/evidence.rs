//! Verifying the chains, and the store's health.

use std::rc::Rc;

use super::listing::stored_bytes;
use super::{Gate, OperationError};
use crate::audit::Chain;
use crate::crypto::PublicKey;
use crate::error::{ErrorCode, Result};
use crate::gate::journal::{Access, ChainSpan, HeldChains};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::makerchecker::wire::AuditVerifyResult;

impl Gate {
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(self.journal.key()?.public())
    }

    /// Returns the chains without first ending overdue approvals as other reads do, so it never
    /// writes.
    pub(in crate::gate) async fn chains_as_stored(self: &Rc<Self>) -> Result<HeldChains> {
        self.start_in_memory()?;
        self.journal
            .submit(&Caller::system(), Access::Read, Pace::Yielding, |tx| {
                HeldChains::of(tx)
            })
            .await
    }

    pub(super) async fn held_chains(self: &Rc<Self>, pace: Pace) -> Result<HeldChains> {
        self.start_in_memory()?;
        let read = self.operate(&Caller::system(), Access::Read, pace, |_, tx| {
            Ok(HeldChains::of(tx)?)
        });
        read.await.map_err(OperationError::into_fault)
    }

    pub(super) async fn chain(self: &Rc<Self>, pace: Pace) -> Result<Chain> {
        let read = self.operate(&Caller::system(), Access::Read, pace, |_, tx| {
            Ok(tx.chain().clone())
        });
        read.await.map_err(OperationError::into_fault)
    }

    /// Verifies each chain that the store holds, by reading it back in slices. Checks are served
    /// between the slices. The count and the head are those of the current chain.
    pub(in crate::gate) async fn verify(
        self: &Rc<Self>,
        caller: &Caller,
    ) -> Result<AuditVerifyResult> {
        let chain = 'afresh: loop {
            let held = self.held_chains(Pace::Yielding).await?;
            for span in held.spans() {
                match self.damage_in(caller, &span).await {
                    Ok(None) => {}
                    Ok(Some(broken)) => return Ok(broken),
                    // A prune has taken the events away meanwhile.
                    Err(error) if error.code() == Some(ErrorCode::EventArchived) => {
                        if span.closed_at.is_none() {
                            continue 'afresh;
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            break held.current;
        };
        if let Some(broken) = self.verdict_on_history(caller).await? {
            return Ok(broken);
        }
        Ok(AuditVerifyResult::Intact {
            ok: true,
            count: chain.count(),
            head_hash: Some(chain.tip.hash),
        })
    }

    /// Returns the verdict on a chain that is broken, or `None` if it is intact.
    async fn damage_in(
        self: &Rc<Self>,
        caller: &Caller,
        span: &ChainSpan,
    ) -> Result<Option<AuditVerifyResult>> {
        let mut reader = span.reader(&self.journal);
        while !reader.is_done() {
            reader.pause().await;
            self.require_not_closed()?;
            let slice = self
                .journal
                .next_held(&mut reader, &span.end, Pace::Yielding)
                .await;
            match slice {
                Ok(events) => self.charge_scan(caller, stored_bytes(&events))?,
                Err(error) if error.code() != Some(ErrorCode::StoreCorrupt) => return Err(error),
                Err(error) => {
                    let sound_seq = reader.tip.seq.min(span.end.seq - 1);
                    return Ok(Some(AuditVerifyResult::Broken {
                        ok: false,
                        count: sound_seq - span.start.seq,
                        failed_seq: (sound_seq + 1).to_string(),
                        reason: error.to_string(),
                    }));
                }
            }
        }
        Ok(None)
    }

    /// Returns whether a check could be committed now. A store that can be read may still refuse
    /// writes, so this commits an empty batch.
    pub(in crate::gate) async fn is_ready(self: &Rc<Self>) -> bool {
        let probe: Result<()> = self
            .journal
            .submit(&Caller::system(), Access::Probe, Pace::Yielding, |_| Ok(()))
            .await;
        probe.is_ok() && !self.journal.is_failing()
    }
}
