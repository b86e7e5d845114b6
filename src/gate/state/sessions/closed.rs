//! Closed sessions from a snapshot of store format 2 that have unrecorded calls. A rollover of that
//! format dropped their events, so only this row says who may send a late record.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Session, place_of};
use crate::error::Result;
use crate::gate::rows::{Place, row_kinds};
use crate::gate::state::State;

#[derive(Clone, Serialize, Deserialize)]
struct ClosedSession(Session);

row_kinds! { ClosedSession: ClosedSession }

impl State {
    pub fn closed_session(&self, id: &str) -> Result<Option<Rc<Session>>> {
        let row = self.rows.get::<ClosedSession>(place_of(id))?;
        Ok(row
            .filter(|row| &*row.0.id == id)
            .map(|row| Rc::new(row.0.clone())))
    }

    /// Keeps the session until its calls leave. Call it once the first of them has its row.
    pub(in crate::gate::state) fn keep_closed_session(&self, session: Session) -> Result<()> {
        let place = Place::at(session.seq);
        if self.rows.get::<ClosedSession>(place)?.is_none() {
            self.schedule_calls_of(session.seq)?;
            self.rows.put(place, ClosedSession(session));
        }
        Ok(())
    }

    pub(in crate::gate::state) fn erase_closed_session(&self, id: &str) -> Result<()> {
        if let Some(session) = self.closed_session(id)? {
            let erased = Session {
                is_erased: true,
                ..Session::clone(&session)
            };
            self.rows.put(place_of(id), ClosedSession(erased));
        }
        Ok(())
    }

    pub(in crate::gate::state) fn drop_closed_session(&self, seq: u64) -> Result<()> {
        if self.rows.get::<ClosedSession>(Place::at(seq))?.is_some() {
            self.rows.remove::<ClosedSession>(Place::at(seq));
        }
        Ok(())
    }
}
