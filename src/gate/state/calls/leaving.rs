//! How calls leave the state. A call leaves with its first record. One that is unfinished when its
//! session closes stays a little longer, since its release or its record may be on the way.

use super::{Call, place_of_call};
use crate::calendar::{DAY, HOUR};
use crate::error::Result;
use crate::gate::action::Phase;
use crate::gate::rows::{Direction, Place};
use crate::gate::state::State;
use crate::gate::state::clock::Tempo;
use crate::gate::state::departures::{Departure, Rest};
use crate::host::Millis;

/// For how long after its session has closed a call can be released.
const LATE_RELEASE_MS: Millis = HOUR / 2;
/// For how long after that the record of a released call charges it again.
const LATE_RECORD_MS: Millis = 31 * DAY;

impl State {
    pub(in crate::gate::state) fn schedule_calls_of(&self, session_seq: u64) -> Result<()> {
        let first = self
            .rows
            .seek::<Call>(place_of_call(session_seq, 0), Direction::Up)?;
        if let Some((from, _)) = first {
            let due = self.moment_after(Tempo::Brief, LATE_RELEASE_MS)?;
            self.schedule(due, Departure::SessionCalls { session_seq, from })?;
        }
        Ok(())
    }

    pub(in crate::gate::state) fn drop_call_of_closed_session(
        &self,
        session_seq: u64,
        from: u64,
    ) -> Result<Rest> {
        let next = self
            .rows
            .seek::<Call>(place_of_call(session_seq, from), Direction::Up)?;
        let Some((seq, call)) = next else {
            self.drop_closed_session(session_seq)?;
            return Ok(None);
        };
        if call.phase == Phase::Released && !call.charges.is_empty() {
            let due = self.moment_after(Tempo::Long, LATE_RECORD_MS)?;
            self.schedule(due, Departure::ReleasedCall(call.place()))?;
        } else {
            self.drop_call(&call, seq)?;
        }
        Ok(Some(Departure::SessionCalls {
            session_seq,
            from: seq + 1,
        }))
    }

    pub(in crate::gate::state) fn drop_released_call(&self, place: Place) -> Result<()> {
        let call = self.rows.get::<Call>(place)?;
        call.map_or(Ok(()), |call| self.drop_call(&call, call.seq))
    }

    /// `ending_seq` is the seq of the event that ends the call. It does not matter once the session
    /// is closed.
    pub(super) fn drop_call(&self, call: &Call, ending_seq: u64) -> Result<()> {
        self.rows.remove::<Call>(call.place());
        if let Some(fingerprint) = call.paused_as() {
            self.unindex_equal(fingerprint, call.seq);
        }
        if let Some(claim) = call.claim {
            self.end_claim(claim, call.session_seq, ending_seq)?;
        }
        self.let_go_of_approval(call)
    }

    /// Drops the approval that the call used, unless it is open again or another call has used it.
    pub(super) fn let_go_of_approval(&self, call: &Call) -> Result<()> {
        call.approval_seq
            .map_or(Ok(()), |seq| self.drop_approval_used_by(seq, call.seq))
    }
}
