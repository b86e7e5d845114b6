//! Exporting and verifying the chain, and the store's health.

use std::rc::Rc;

use super::listing::stored_bytes;
use super::{Gate, OperationError, OperationResult};
use crate::audit::Chain;
use crate::crypto::PublicKey;
use crate::error::{ErrorCode, Result};
use crate::gate::journal::{Access, ChainReader, Export, Reveal, archived};
use crate::gate::state::lists::List;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::makerchecker::wire::AuditVerifyResult;

/// What a bundle is to hold. The default is the current chain, with no private row.
#[derive(Default)]
pub struct ExportRequest {
    /// Only this session, with its approvals.
    pub session_id: Option<String>,
    /// The `instanceId` of a chain that the store holds.
    pub chain: Option<String>,
    pub reveal: Option<Reveal>,
}

impl Gate {
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(self.journal.key()?.public())
    }

    /// Exports the chain as it stands. This still works after `close`.
    pub async fn export(self: &Rc<Self>, pace: Pace) -> Result<Export> {
        self.start_in_memory()?;
        Export::of_chain(&self.journal, &self.chain(pace).await?)
    }

    pub(in crate::gate) async fn export_as(
        self: &Rc<Self>,
        _caller: &Caller,
        wanted: ExportRequest,
        pace: Pace,
    ) -> OperationResult<Export> {
        let export = match &wanted.session_id {
            Some(id) => self.export_session(id, pace).await?,
            None => self.export(pace).await?,
        };
        Ok(export.revealing(wanted.reveal))
    }

    /// Exports one session with its approvals, as a `run` bundle.
    async fn export_session(self: &Rc<Self>, id: &str, pace: Pace) -> OperationResult<Export> {
        self.start_in_memory()?;
        let wanted = id.to_owned();
        let found = self.operate(&Caller::system(), Access::Read, pace, move |_, tx| {
            let session = tx
                .state
                .session(&wanted)?
                .ok_or(OperationError::SessionNotFound { id: None })?;
            Ok((
                tx.chain().clone(),
                tx.state.all_in(List::EventsOfSession(session.seq))?,
            ))
        });
        let (chain, mut seqs) = found.await?;
        seqs.retain(|seq| *seq > chain.origin.after_seq);
        if seqs.is_empty() {
            return Err(archived().into());
        }
        let export = Export::of_session(&self.journal, &chain, id, seqs, pace).await?;
        Ok(export.ok_or(OperationError::SessionPredatesRunIds)?)
    }

    /// Returns the chain without first ending overdue approvals as other reads do, so it never
    /// writes.
    pub(in crate::gate) async fn chain_as_stored(self: &Rc<Self>) -> Result<Chain> {
        self.start_in_memory()?;
        self.journal
            .submit(&Caller::system(), Access::Read, Pace::Yielding, |tx| {
                Ok(tx.chain().clone())
            })
            .await
    }

    pub(super) async fn chain(self: &Rc<Self>, pace: Pace) -> Result<Chain> {
        let read = self.operate(&Caller::system(), Access::Read, pace, |_, tx| {
            Ok(tx.chain().clone())
        });
        read.await.map_err(OperationError::into_fault)
    }

    /// Verifies the whole chain by reading it back in slices. Checks are served between the slices.
    pub(in crate::gate) async fn verify(
        self: &Rc<Self>,
        caller: &Caller,
    ) -> Result<AuditVerifyResult> {
        let mut chain = self.chain(Pace::Yielding).await?;
        let mut reader = ChainReader::of(&self.journal, &chain);
        while !reader.is_done() {
            reader.pause().await;
            self.require_not_closed()?;
            let slice = reader.next_slice().await;
            self.charge_scan(caller, slice.as_deref().map_or(0, stored_bytes))?;
            let Err(error) = slice.and_then(|_| reader.require_end(&chain.tip)) else {
                continue;
            };
            let latest = self.chain(Pace::Yielding).await;
            match latest {
                // A rollover has taken the events away meanwhile.
                Ok(latest) if latest.instance_id != chain.instance_id => {
                    reader = ChainReader::of(&self.journal, &latest);
                    chain = latest;
                }
                Err(mismatch) if mismatch.code() == Some(ErrorCode::StoreKeyMismatch) => {
                    return Err(mismatch);
                }
                _ if error.code() != Some(ErrorCode::StoreCorrupt) => return Err(error),
                _ => {
                    let sound_seq = reader.tip.seq.min(chain.tip.seq - 1);
                    return Ok(AuditVerifyResult::Broken {
                        ok: false,
                        count: sound_seq - chain.origin.after_seq,
                        failed_seq: (sound_seq + 1).to_string(),
                        reason: error.to_string(),
                    });
                }
            }
        }
        Ok(AuditVerifyResult::Intact {
            ok: true,
            count: chain.count(),
            head_hash: Some(chain.tip.hash),
        })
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
