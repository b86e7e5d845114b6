//! Lets the rows that are due leave the state, where ordinary events have not got round to them.

use std::rc::Rc;

use super::Gate;
use crate::error::Result;
use crate::gate::events::{Event, StateSwept};
use crate::gate::journal::{Access, Tx};

/// Returns whether there was anything to sweep.
fn sweep_slice(tx: &mut Tx) -> Result<bool> {
    let is_due = tx.state.has_rows_to_sweep()?;
    if is_due {
        tx.create(Event::StateSwept(StateSwept {}))?;
    }
    Ok(is_due)
}

impl Gate {
    pub(super) async fn sweep(self: &Rc<Self>) -> Result<()> {
        while self.maintain(Access::Write, sweep_slice).await? {
            self.host.next_turn().await;
            self.require_not_closed()?;
        }
        Ok(())
    }
}
