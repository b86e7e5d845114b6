//! Verifies history against the chain, for `audit.verify`.

use std::rc::Rc;

use super::Gate;
use super::listing::{Extent, stored_bytes};
use crate::error::{Error, ErrorCode, ErrorKind, Fault, Result};
use crate::gate::history::Audit;
use crate::gate::journal::Access;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::makerchecker::wire::AuditVerifyResult;

/// Few enough that a check which arrives during a slice hardly waits.
const MOST_EVENTS_IN_A_SLICE: usize = 48;

/// Returns the seq that a `store_corrupt` names.
fn failed_seq(error: &Error) -> String {
    let ErrorKind::Fault(Fault {
        details: Some(details),
        ..
    }) = &*error.0
    else {
        return String::new();
    };
    details
        .parse()
        .unwrap_or_default()
        .root()
        .get("failedSeq")
        .text()
        .into_owned()
}

impl Gate {
    async fn extent(self: &Rc<Self>) -> Result<Extent> {
        self.journal
            .submit(&Caller::system(), Access::Read, Pace::Yielding, |tx| {
                Extent::of(tx)
            })
            .await
    }

    async fn audit_history(self: &Rc<Self>, caller: &Caller, extent: Extent) -> Result<()> {
        let mut audit = Audit::new(&self.journal, extent.pruned_through);
        let mut seq = extent.pruned_through;
        let mut count = 1;
        loop {
            self.host.next_turn().await;
            self.require_not_closed()?;
            let (events, next_count) = self
                .journal
                .events_between(seq, extent.last_seq, count)
                .await?;
            let Some(last) = events.last() else {
                return audit.finish(extent.last_seq, self.extent().await?.last_seq);
            };
            self.charge_scan(caller, stored_bytes(&events))?;
            audit.check(&events).await?;
            seq = last.seq;
            count = next_count.min(MOST_EVENTS_IN_A_SLICE);
        }
    }

    /// Returns the verdict if a row of history is missing, changed or made up, and otherwise `None`.
    /// Nobody else can write to the history of a gate in memory.
    pub(super) async fn verdict_on_history(
        self: &Rc<Self>,
        caller: &Caller,
    ) -> Result<Option<AuditVerifyResult>> {
        while self.journal.has_store() {
            let extent = self.extent().await?;
            let error = match self.audit_history(caller, extent).await {
                Ok(()) => break,
                Err(error) if error.code() == Some(ErrorCode::StoreCorrupt) => error,
                Err(error) => return Err(error),
            };
            // A prune that began meanwhile takes rows away, so the check then starts again.
            if self.extent().await?.pruned_through == extent.pruned_through {
                return Ok(Some(AuditVerifyResult::Broken {
                    ok: false,
                    count: self.chains_as_stored().await?.current.count(),
                    failed_seq: failed_seq(&error),
                    reason: error.to_string(),
                }));
            }
        }
        Ok(None)
    }
}
