//! When calls were made: counts by the hour, and the seqs between which a span of time lies.

use serde::{Deserialize, Serialize};

use super::State;
use crate::calendar::HOUR;
use crate::error::Result;
use crate::gate::events::Header;
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;
use crate::makerchecker::wire::CheckDecision;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Hour {
    allowed: u64,
    denied: u64,
}

/// How far the clock has got, in seconds since the epoch.
#[derive(Clone, Default, Serialize, Deserialize)]
struct ClockRow {
    latest: u64,
    /// The furthest that any call's time has been behind `latest`.
    longest_setback: u64,
}

/// The seq of the call that first took the clock to this second.
#[derive(Clone, Serialize, Deserialize)]
struct Second(u64);

row_kinds! { Hour: Hour, ClockRow: Clock, Second: Second }

fn second_of(at: Millis) -> u64 {
    at.max(0) as u64 / 1000
}

impl State {
    /// Counts a check or a payment.
    pub(super) fn count_decision(&self, at: Millis, decision: CheckDecision) -> Result<()> {
        let place = Place::at((at / HOUR) as u64);
        let mut hour: Hour = self.rows.copy_or_default(place)?;
        match decision {
            CheckDecision::Allowed => hour.allowed += 1,
            CheckDecision::Denied => hour.denied += 1,
        }
        self.rows.put(place, hour);
        Ok(())
    }

    pub(super) fn note_time_of_call(&self, header: &Header) -> Result<()> {
        let second = second_of(header.at);
        let clock = self.rows.get::<ClockRow>(Place::ONLY)?;
        let ClockRow {
            latest,
            longest_setback,
        } = clock.as_deref().cloned().unwrap_or_default();
        if second > latest || clock.is_none() {
            self.rows.put(Place::at(second), Second(header.seq));
            self.rows.put(
                Place::ONLY,
                ClockRow {
                    latest: second,
                    longest_setback,
                },
            );
        } else if latest - second > longest_setback {
            self.rows.put(
                Place::ONLY,
                ClockRow {
                    latest,
                    longest_setback: latest - second,
                },
            );
        }
        Ok(())
    }

    /// Returns the furthest that the clock has got, if a call or a payment after `seq` took it
    /// there.
    pub fn latest_time_after(&self, seq: u64) -> Result<Option<Millis>> {
        let latest = self.rows.copy_or_default::<ClockRow>(Place::ONLY)?.latest;
        Ok(self
            .rows
            .get::<Second>(Place::at(latest))?
            .filter(|reached| reached.0 > seq)
            .map(|_| latest as Millis * 1000))
    }
}
