//! Overwrites the private rows that an operation has asked to forget, in that operation's own commit.

use super::privacy::erased;
use super::stored::seal;
use super::{Backing, Journal, StoredEvent};
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::state::Forget;
use crate::gate::state::approvals::digest_of;
use crate::gate::store::{EventRow, Overwrite};

/// The lock is held meanwhile, so a remote store is not asked for each row by itself.
const ROWS_IN_A_READ: usize = 32;

impl Journal {
    /// Rows among `added` are changed before they are ever written. The others are given back.
    pub(super) async fn erase_rows(&self, added: &mut [EventRow]) -> Result<Vec<Overwrite>> {
        let mut overwrites = Vec::new();
        let to_forget = self.ledger()?.state.take_to_forget();
        let seqs: Vec<u64> =
            to_forget.iter().map(|(Forget::Everything(seq) | Forget::ApprovalInput(seq))| *seq).collect();
        let mut fetched: Vec<EventRow> = Vec::new();
        for (index, (forget, &seq)) in to_forget.into_iter().zip(&seqs).enumerate() {
            if index % ROWS_IN_A_READ == 0 {
                let next = seqs.chunks(ROWS_IN_A_READ).nth(index / ROWS_IN_A_READ);
                fetched = self.event_rows(next.unwrap_or_default()).await?;
            }
            let unwritten = added.iter_mut().find(|row| row.seq == seq);
            let row = match &unwritten {
                Some(row) => Some(EventRow::clone(row)),
                None => fetched.iter().find(|row| row.seq == seq).cloned(),
            };
            let stored_bytes = row.as_ref().map_or(0, |row| row.private.len());
            let session_id = row.as_ref().map(|row| row.session_id.clone()).unwrap_or_default();
            let event = self.verified(seq, row)?;
            let Some(mut private) = without_personal_data(&event, forget)? else { continue };
            // SQLite overwrites a row of the same length in place. Any other length could make it move
            // neighbouring rows, and leave copies of their private data that no later erasure would find.
            private.extend(std::iter::repeat_n(' ', stored_bytes.saturating_sub(private.len())));
            let sealed = |key| seal(key, seq, &event.text("hash"), &session_id, Some(&private));
            let seal = self.sealing_key()?.map(sealed).unwrap_or_default();
            match unwritten {
                Some(row) => (row.private, row.seal) = (private, seal),
                None => overwrites.push(Overwrite { seq, private, seal }),
            }
        }
        Ok(overwrites)
    }

    /// Removes what the store's files still hold of rows that were overwritten.
    pub async fn scrub(&self) -> Result<()> {
        match &self.backing {
            Backing::Memory { .. } => Ok(()),
            Backing::Store(durable) => durable.store.scrub().await,
        }
    }
}

/// Nothing for an event that has no private row.
fn without_personal_data(event: &StoredEvent, forget: Forget) -> Result<Option<String>> {
    let Some(private) = event.private() else { return Ok(None) };
    let is_session_open = matches!(forget, Forget::ApprovalInput(_));
    let approval_digest = match event.read()? {
        // A rejection must still meet an equal call.
        Event::ApprovalRequested(request) if is_session_open => Some(digest_of(&request)?),
        // In a closed session any text that is unique will do, and the id gives nothing away.
        Event::ApprovalRequested(request) => Some(request.approval_id),
        _ => None,
    };
    Ok(Some(erased(private, approval_digest.as_deref(), is_session_open)))
}
