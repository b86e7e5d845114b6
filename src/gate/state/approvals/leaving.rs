//! How approvals leave the state.
//!
//! A call's approval leaves once no equal call must heed it, and no release can open it again. A
//! payment's stays for as long after its end as a rejection stands.

use super::{ApprovalRow, PAYMENT_REJECTION_MS};
use crate::error::Result;
use crate::gate::action::{End, Phase, Subject};
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::clock::Tempo;
use crate::gate::state::departures::Departure;
use crate::gate::state::lists::List;
use crate::gate::state::sessions::place_of;

impl ApprovalRow {
    /// Whether it is a call's approval that nothing can read any more. One that was used leaves
    /// with its call.
    pub(in crate::gate::state) fn is_finished_with(&self) -> bool {
        self.subject == Subject::Tool
            && !self.phase.binds_equal_calls()
            && self.phase != Phase::Ended(End::Used)
    }
}

impl State {
    /// Call this once, when the approval of a payment ends.
    pub(in crate::gate::state) fn schedule_payment_approval(&self, seq: u64) -> Result<()> {
        let due = self.moment_after(Tempo::Long, PAYMENT_REJECTION_MS)?;
        self.schedule(due, Departure::PaymentApproval(seq))
            .map(drop)
    }

    pub(in crate::gate::state) fn drop_approval_used_by(
        &self,
        seq: u64,
        call_seq: u64,
    ) -> Result<()> {
        let approval = self.rows.get::<ApprovalRow>(Place::at(seq))?;
        let is_used_by_call = approval.is_some_and(|approval| {
            approval.phase == Phase::Ended(End::Used) && approval.call_seq == Some(call_seq)
        });
        if is_used_by_call {
            self.drop_approval(seq)?;
        }
        Ok(())
    }

    /// Removes an approval that has ended, and every way of finding it.
    pub(in crate::gate::state) fn drop_approval(&self, seq: u64) -> Result<()> {
        let Some(approval) = self.rows.get::<ApprovalRow>(Place::at(seq))? else {
            return Ok(());
        };
        for fingerprint in approval.indexed_by().iter().chain(&approval.also_found_by) {
            self.unindex_equal(*fingerprint, seq);
        }
        if let Some(id) = approval.session_id() {
            self.remove_from(List::ApprovalsOfSession(place_of(&id).item), seq)?;
        }
        self.rows.remove::<ApprovalRow>(Place::at(seq));
        Ok(())
    }
}
