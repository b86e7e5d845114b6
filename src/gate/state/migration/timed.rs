//! Gives a departure to each of format 2's rows that leaves by time, and drops the rows that only
//! people read.

use serde::Deserialize;

use super::sessions::is_open;
use super::{Conversion, Snapshot};
use crate::error::Result;
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::clock::ChainClock;
use crate::gate::state::totals::TotalSpan;
use crate::policy::rules::LONGEST_ROLLING;

const LIST_BLOCK: u8 = 5;
const TOTAL: u8 = 10;
const HOUR: u8 = 12;
const CLOCK: u8 = 13;
const SECOND: u8 = 14;
const ROLLING_TOTAL: u8 = 40;
const QUEUED_NOTIFICATION: u8 = 70;

pub(super) const CONVERSIONS: &[Conversion] = &[
    // The other conversions list what is live.
    Conversion::dropping(LIST_BLOCK),
    Conversion::dropping(HOUR),
    Conversion::dropping(SECOND),
    Conversion {
        kind: CLOCK,
        convert: clock,
    },
    Conversion {
        kind: TOTAL,
        convert: total,
    },
    Conversion {
        kind: ROLLING_TOTAL,
        // The row does not say how long its window is.
        convert: |state, old, place| {
            state.put_rolling_total(
                place,
                old.require(ROLLING_TOTAL, place)?,
                LONGEST_ROLLING,
                None,
            )
        },
    },
    Conversion {
        kind: QUEUED_NOTIFICATION,
        convert: |state, old, place| {
            state.put_notification(place, old.require(QUEUED_NOTIFICATION, place)?)
        },
    },
];

fn clock(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    #[derive(Deserialize)]
    struct Old {
        latest: u64,
    }
    let Old { latest } = old.require(CLOCK, place)?;
    let seq = old.require(SECOND, Place::at(latest))?;
    state.rows.put(place, ChainClock::reaching(latest, seq));
    Ok(())
}

fn total(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    match TotalSpan::of(place) {
        TotalSpan::Session(seq) if !is_open(state, seq)? => Ok(()),
        _ => state.put_total(place, old.require(TOTAL, place)?),
    }
}
