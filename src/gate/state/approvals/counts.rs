//! How many open approvals match each filter, so that a limit or a total costs one read.

use serde::{Deserialize, Serialize};

use super::ApprovalRow;
use crate::error::Result;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::gate::state::State;
use crate::gate::state::lists::{List, Match};
use crate::gate::users::Caller;
use crate::json::name_of;
use crate::makerchecker::wire::ApprovalStatus;

#[derive(Clone, Default, Serialize, Deserialize)]
struct CountRow(u64);

row_kinds! { CountRow: ApprovalCount }

/// `status` must be pending or approved. Any other field that is `None` matches every approval.
#[derive(Clone, Copy, Default)]
pub struct ApprovalFilter<'a> {
    pub status: Option<ApprovalStatus>,
    pub agent: Option<&'a str>,
    pub skill: Option<&'a str>,
    pub requester_id: Option<&'a str>,
}

impl ApprovalFilter<'_> {
    /// Whether the approval has the agent, the skill and the requester, whatever its status.
    fn names(&self, approval: &ApprovalRow) -> bool {
        self.agent.is_none_or(|agent| agent == approval.agent)
            && self.skill.is_none_or(|skill| skill == approval.step_key)
            && self
                .requester_id
                .is_none_or(|id| id == approval.requester_id)
    }

    fn place(&self) -> Place {
        let status = self.status.as_ref().map(name_of);
        Place::named(
            &[status.as_deref(), self.agent, self.skill, self.requester_id]
                .map(Option::unwrap_or_default),
        )
    }
}

impl State {
    pub fn count_approvals(&self, filter: ApprovalFilter) -> Result<u64> {
        Ok(self.rows.copy_or_default::<CountRow>(filter.place())?.0)
    }

    /// Counts like `count_approvals`, but without the requests of an earlier user who had the
    /// requester's email.
    pub fn count_approvals_for(&self, caller: &Caller, filter: ApprovalFilter) -> Result<u64> {
        let mut count = self.count_approvals(filter)?;
        let Some(status) = filter.status.filter(|_| filter.requester_id.is_some()) else {
            return Ok(count);
        };
        let lists = [List::ApprovalsWithStatus(status).id()];
        let mut from = 0;
        let created_seq = *caller.own_seqs().start();
        while count > 0 && from < created_seq {
            from = match self.find_in(&lists, from, Direction::Up)? {
                Match::At(seq) if seq < created_seq => {
                    let approval = self.rows.require::<ApprovalRow>(Place::at(seq))?;
                    count -= u64::from(filter.names(&approval));
                    seq + 1
                }
                Match::NotBefore(seq) => seq,
                Match::At(_) | Match::NoMore => break,
            };
        }
        Ok(count)
    }

    pub(super) fn add_to_counts(
        &self,
        row: &ApprovalRow,
        status: ApprovalStatus,
        change: i64,
    ) -> Result<()> {
        for agent in [None, Some(row.agent.as_str())] {
            for skill in [None, Some(row.step_key.as_str())] {
                for requester_id in [None, Some(row.requester_id.as_str())] {
                    let filter = ApprovalFilter {
                        status: Some(status),
                        agent,
                        skill,
                        requester_id,
                    };
                    match self.count_approvals(filter)?.saturating_add_signed(change) {
                        0 => self.rows.remove::<CountRow>(filter.place()),
                        count => self.rows.put(filter.place(), CountRow(count)),
                    }
                }
            }
        }
        Ok(())
    }
}
