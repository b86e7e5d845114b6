//! Keeps format 2's open sessions, and drops the closed ones with their counts.

use super::{Conversion, Snapshot};
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::sessions::{Invocations, Session};

pub(super) const SESSION: u8 = 6;
const INVOCATIONS: u8 = 7;

pub(super) const CONVERSIONS: &[Conversion] = &[
    Conversion {
        kind: SESSION,
        convert: session,
    },
    Conversion {
        kind: INVOCATIONS,
        convert: invocations,
    },
];

/// Whether the session was open. The sessions must have been converted.
pub(super) fn is_open(state: &State, session_seq: u64) -> Result<bool> {
    Ok(state.rows.get::<Session>(Place::at(session_seq))?.is_some())
}

fn session(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    let mut session: Session = old.require(SESSION, place)?;
    if session.closed_at.is_some() {
        return Ok(());
    }
    // Format 2 took any session of the built-in administrator for the gateway's if its
    // `externalRef` began with `mcp:`.
    if session.is_gateways
        && let Some(Event::SessionOpened(opened)) = old.event(session.seq)?
    {
        session.is_gateways = opened.is_for_gateway(&session.owner_id);
    }
    state.add_session(session)
}

fn invocations(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    if is_open(state, place.group as u64)? {
        let count: Invocations = old.require(INVOCATIONS, place)?;
        state.rows.put(place, count);
    }
    Ok(())
}
