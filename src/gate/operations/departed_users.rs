//! Closes the sessions of users who have been removed, at run time or from a config.

use std::rc::Rc;

use super::sessions::end_session;
use super::{Gate, OperationError};
use crate::error::Result;
use crate::gate::journal::{Access, Tx};
use crate::gate::rows::{Direction, Place};
use crate::gate::state::sessions::Session;
use crate::gate::store::Pace;
use crate::gate::users::{Caller, user_id};

/// A turn looks at this many open sessions at most, and closes far fewer.
const LOOKS_IN_A_TURN: usize = 512;
const CLOSINGS_IN_A_TURN: usize = 16;

#[derive(Default)]
pub(super) struct DepartedUsers {
    ids: Vec<String>,
    /// A later session is that of a new user with the same email.
    last_seq: u64,
}

impl DepartedUsers {
    /// Call this after the event that removes them.
    pub(super) fn as_of(tx: &Tx, emails: &[String]) -> Self {
        Self {
            ids: emails.iter().map(|email| user_id(email)).collect(),
            last_seq: tx.chain().tip.seq,
        }
    }

    /// Returns the seq at which the next turn goes on, or `None` if there is no more to do.
    fn close_some(&self, tx: &mut Tx, mut from: u64) -> Result<Option<u64>> {
        let mut closed = 0;
        for _ in 0..LOOKS_IN_A_TURN {
            let next = tx
                .state
                .rows
                .seek::<Session>(Place::at(from), Direction::Up)?;
            let Some((seq, session)) = next.filter(|(seq, _)| *seq <= self.last_seq) else {
                return Ok(None);
            };
            from = seq + 1;
            if session.closed_at.is_none() && self.ids.iter().any(|id| **id == *session.owner_id) {
                end_session(tx, &session)?;
                closed += 1;
                if closed == CLOSINGS_IN_A_TURN {
                    break;
                }
            }
        }
        Ok(Some(from))
    }
}

impl Gate {
    /// The gate does this as itself, since an administrator may have removed their own user.
    pub(super) async fn close_sessions_of(
        self: &Rc<Self>,
        departed: DepartedUsers,
        pace: Pace,
    ) -> Result<()> {
        let mut next = (!departed.ids.is_empty()).then_some(0);
        let departed = Rc::new(departed);
        while let Some(from) = next {
            let departed = departed.clone();
            let turn = self.operate(&Caller::system(), Access::Write, pace, move |_, tx| {
                Ok(departed.close_some(tx, from)?)
            });
            next = turn.await.map_err(OperationError::into_fault)?;
            self.approval_changes.notify();
            if next.is_some() && pace == Pace::Yielding {
                self.host.next_turn().await;
            }
        }
        Ok(())
    }
}
