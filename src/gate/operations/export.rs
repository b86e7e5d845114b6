//! Chooses what a bundle holds, and lists the chains that there are to choose from.

use std::rc::Rc;

use super::{Entity, Gate, OperationError, OperationResult, require_reader};
use crate::calendar::iso;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::journal::{Access, ChainSpan, Export, HeldChains, Reveal, archived};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::makerchecker::wire::{ChainList, ChainSummary};

const SEQS_IN_A_READ: usize = 1_000;

/// What a bundle is to hold. The default is the current chain, with no private row.
#[derive(Default)]
pub struct ExportRequest {
    /// Only this session, with its approvals. The default chain is then the last in which it has
    /// an event.
    pub session_id: Option<String>,
    /// The `instanceId` of a chain that the store holds.
    pub chain: Option<String>,
    pub reveal: Option<Reveal>,
}

/// Nothing is kept of a pruned chain, so its id cannot be told from a mistaken one.
fn no_such_chain(held: &HeldChains) -> Box<OperationError> {
    match held.pruned_before {
        Some(before) => Error::new(
            ErrorCode::EventArchived,
            format!(
                "the store holds no such chain; those before {} were pruned",
                iso(before)
            ),
        )
        .into(),
        None => OperationError::NotFound(Entity::Chain).into(),
    }
}

impl Gate {
    /// Exports the current chain as it stands. This still works after `close`.
    pub async fn export(self: &Rc<Self>, pace: Pace) -> Result<Export> {
        self.start_in_memory()?;
        Export::of_chain(&self.journal, &self.chain(pace).await?)
    }

    /// Begins an export. The route has checked the right to it.
    pub(in crate::gate) async fn begin_export(
        self: &Rc<Self>,
        wanted: ExportRequest,
        pace: Pace,
    ) -> OperationResult<Export> {
        let export = match (&wanted.session_id, &wanted.chain) {
            (Some(id), chain) => self.export_session(id, chain.as_deref(), pace).await?,
            (None, Some(chain)) => self.export_chain(chain, pace).await?,
            (None, None) => self.export(pace).await?,
        };
        Ok(export.revealing(wanted.reveal))
    }

    async fn export_chain(self: &Rc<Self>, id: &str, pace: Pace) -> OperationResult<Export> {
        let held = self.held_chains(pace).await?;
        match held.closed.iter().find(|closed| closed.instance_id == id) {
            Some(closed) => Ok(Export::of_closed_chain(&self.journal, closed)),
            None if held.current.instance_id == id => {
                Ok(Export::of_chain(&self.journal, &held.current)?)
            }
            None => Err(no_such_chain(&held)),
        }
    }

    /// Exports one session's events in one chain, as a `run` bundle.
    async fn export_session(
        self: &Rc<Self>,
        id: &str,
        chain: Option<&str>,
        pace: Pace,
    ) -> OperationResult<Export> {
        let held = self.held_chains(pace).await?;
        let is_wanted = |span: &ChainSpan| chain.is_none_or(|id| span.instance_id == id);
        let mut spans = held.spans();
        spans.retain(is_wanted);
        if spans.is_empty() {
            return Err(no_such_chain(&held));
        }
        let Some(span) = self.chains_with_session(id, spans, pace).await?.pop() else {
            return Err(match chain {
                Some(_) => OperationError::SessionNotFound { id: None }.into(),
                None => archived().into(),
            });
        };
        let mut seqs: Vec<u64> = Vec::new();
        loop {
            let after = seqs.last().copied().unwrap_or(span.start.seq);
            let mut page = self.session_seqs(id, after, SEQS_IN_A_READ, pace).await?;
            page.retain(|seq| *seq <= span.end.seq);
            if page.is_empty() {
                break;
            }
            seqs.extend(page);
        }
        // A prune has passed since the chain was chosen.
        if seqs.is_empty() {
            return Err(archived().into());
        }
        let export = Export::of_session(&self.journal, &span.instance_id, id, seqs, pace).await?;
        Ok(export.ok_or(OperationError::SessionPredatesRunIds)?)
    }

    async fn session_seqs(
        self: &Rc<Self>,
        id: &str,
        after: u64,
        limit: usize,
        pace: Pace,
    ) -> OperationResult<Vec<u64>> {
        let id = id.to_owned();
        self.operate(&Caller::system(), Access::Read, pace, move |_, tx| {
            let session = tx
                .find_session(&id)?
                .ok_or(OperationError::SessionNotFound { id: None })?;
            Ok(tx.session_event_seqs(session.seq, after, limit)?)
        })
        .await
    }

    /// Returns those of these chains in which the session has an event.
    async fn chains_with_session(
        self: &Rc<Self>,
        id: &str,
        spans: Vec<ChainSpan>,
        pace: Pace,
    ) -> OperationResult<Vec<ChainSpan>> {
        let mut found = Vec::new();
        let mut next_seq = 0;
        for span in spans {
            if next_seq <= span.start.seq {
                let next = self.session_seqs(id, span.start.seq, 1, pace).await?;
                next_seq = next.first().copied().unwrap_or(u64::MAX);
            }
            if next_seq <= span.end.seq {
                found.push(span);
            }
        }
        Ok(found)
    }

    /// Lists the chains that the store holds whole, or those in which a session has an event.
    pub(in crate::gate) async fn chains(
        self: &Rc<Self>,
        caller: &Caller,
        session_id: Option<&str>,
    ) -> OperationResult<ChainList> {
        require_reader(caller)?;
        let held = self.held_chains(Pace::Yielding).await?;
        let mut spans = held.spans();
        if let Some(id) = session_id {
            spans = self.chains_with_session(id, spans, Pace::Yielding).await?;
        }
        let summary = |span: ChainSpan| ChainSummary {
            id: span.instance_id,
            first_seq: (span.start.seq + 1).to_string(),
            last_seq: span.end.seq.to_string(),
            closed_at: span.closed_at.map(iso),
        };
        Ok(ChainList {
            items: spans.into_iter().map(summary).collect(),
            pruned_before: held.pruned_before.map(iso),
        })
    }
}
