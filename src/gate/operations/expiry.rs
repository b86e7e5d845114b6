//! Time passes on the chain. Approvals and keys whose deadline has come are ended by events of their own
//! before anything is decided, so a clock that is set back afterwards revives nothing.

use std::cell::Cell;
use std::rc::Rc;

use super::Gate;
use super::approvals::ended;
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::journal::{Access, Job, Tx, Work};
use crate::gate::store::Pace;
use crate::gate::users::{Caller, user_id};

/// Bounds the work of one turn when much has lapsed, as after a long stop.
const EXPIRIES_IN_A_TURN: usize = 128;

/// How far this gate has got in looking for approvals that a change has outdated.
#[derive(Default)]
pub(super) struct Review;

pub(super) fn has_overdue(tx: &Tx) -> Result<bool> {
    Ok(tx.state.overdue_approval(tx.now)?.is_some() || !tx.state.overdue_keys(tx.now)?.is_empty())
}

fn add_expiries(tx: &mut Tx) -> Result<()> {
    for key in tx.state.overdue_keys(tx.now)?.into_iter().take(EXPIRIES_IN_A_TURN) {
        tx.add(&user_id(&key.email), Event::KeyExpired(key))?;
    }
    for _ in 0..EXPIRIES_IN_A_TURN {
        let Some(approval) = tx.state.overdue_approval(tx.now)? else { break };
        tx.add(&approval.id, Event::ApprovalExpired(ended(&approval, None)))?;
    }
    Ok(())
}

impl Gate {
    pub(super) fn has_overdue(&self, tx: &Tx) -> Result<bool> {
        has_overdue(tx)
    }

    /// Puts the end of some of what is overdue on the chain.
    pub(super) async fn expire_overdue(&self) -> Result<()> {
        let fault = Rc::new(Cell::new(None));
        let slot = fault.clone();
        let work: Work = Rc::new(move |tx| {
            let added = add_expiries(tx);
            slot.set(added.clone().err());
            added.is_ok()
        });
        let job = Job { caller: Caller::system(), access: Access::Write, work };
        self.journal.run(job, Pace::Yielding).await?;
        fault.take().map_or(Ok(()), Err)
    }
}
