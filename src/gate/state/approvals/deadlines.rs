//! The deadlines of the open approvals, in order.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::ApprovalRow;
use crate::error::Result;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::gate::state::State;
use crate::host::Millis;

/// The seqs of the open approvals that end at one instant, which is the row's item.
#[derive(Clone, Default, Serialize, Deserialize)]
struct DeadlineRow(Vec<u64>);

/// The earliest of those instants. Every operation asks for it.
#[derive(Clone, Serialize, Deserialize)]
struct NextDeadline(Millis);

row_kinds! { DeadlineRow: ApprovalDeadline, NextDeadline: NextDeadline }

impl State {
    /// Returns `None` when no approval is open.
    pub fn next_deadline(&self) -> Result<Option<Millis>> {
        Ok(self
            .rows
            .get::<NextDeadline>(Place::ONLY)?
            .map(|next| next.0))
    }

    /// Returns one of the open approvals that have this deadline.
    pub fn approval_due_at(&self, deadline: Millis) -> Result<Option<Rc<ApprovalRow>>> {
        let due = self
            .rows
            .require::<DeadlineRow>(Place::at(deadline as u64))?;
        due.0
            .first()
            .map(|seq| self.rows.require(Place::at(*seq)))
            .transpose()
    }

    pub(super) fn add_deadline(&self, row: &ApprovalRow) -> Result<()> {
        let place = Place::at(row.expires_at as u64);
        let mut deadline: DeadlineRow = self.rows.copy_or_default(place)?;
        deadline.0.push(row.seq);
        self.rows.put(place, deadline);
        if self
            .rows
            .get::<NextDeadline>(Place::ONLY)?
            .is_none_or(|next| row.expires_at < next.0)
        {
            self.rows.put(Place::ONLY, NextDeadline(row.expires_at));
        }
        Ok(())
    }

    pub(super) fn remove_deadline(&self, row: &ApprovalRow) -> Result<()> {
        let place = Place::at(row.expires_at as u64);
        let mut deadline: DeadlineRow = self.rows.copy(place)?;
        deadline.0.retain(|seq| *seq != row.seq);
        if !deadline.0.is_empty() {
            self.rows.put(place, deadline);
            return Ok(());
        }
        self.rows.remove::<DeadlineRow>(place);
        if self.rows.require::<NextDeadline>(Place::ONLY)?.0 == row.expires_at {
            match self.rows.seek::<DeadlineRow>(place, Direction::Up)? {
                Some((next, _)) => self.rows.put(Place::ONLY, NextDeadline(next as Millis)),
                None => self.rows.remove::<NextDeadline>(Place::ONLY),
            }
        }
        Ok(())
    }
}
