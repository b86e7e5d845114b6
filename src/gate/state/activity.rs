//! When calls were made: counts by the hour, and the seqs between which a span of time lies.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::State;
use crate::calendar::{HOUR, iso};
use crate::error::Result;
use crate::gate::events::Header;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;
use crate::makerchecker::wire::{CheckDecision, HourlyCount};

const HOURS_SHOWN: Millis = 24;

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

    /// Returns the counts of the last 24 hours, oldest first.
    pub fn last_day(&self, now: Millis) -> Result<Vec<HourlyCount>> {
        self.history.require()?;
        let counts = |number: Millis| {
            let Hour { allowed, denied } = self.rows.copy_or_default(Place::at(number as u64))?;
            Ok(HourlyCount {
                start: iso(number * HOUR),
                allowed,
                denied,
            })
        };
        ((now / HOUR - HOURS_SHOWN + 1).max(0)..=now / HOUR)
            .map(counts)
            .collect()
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

    /// Returns a range that holds the seq of every call made between these times. It may hold other
    /// calls too.
    pub fn seqs_between(
        &self,
        from: Option<Millis>,
        to: Option<Millis>,
    ) -> Result<RangeInclusive<u64>> {
        let first_reaching = |second: u64| -> Result<u64> {
            Ok(self
                .rows
                .seek::<Second>(Place::at(second), Direction::Up)?
                .map_or(u64::MAX, |(_, seq)| seq.0))
        };
        let setback = self
            .rows
            .copy_or_default::<ClockRow>(Place::ONLY)?
            .longest_setback;
        let first = from.map_or(Ok(0), |from| first_reaching(second_of(from)))?;
        Ok(first..=to.map_or(Ok(u64::MAX), |to| {
            first_reaching(second_of(to) + setback + 1)
        })?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_of_time_holds_its_calls_though_the_clock_was_set_back() {
        let state = State::default();
        let times = [1_000, 2_500, 9_000, 4_000, 9_500, 20_000, 30_000];
        for (seq, at) in (1..).zip(times) {
            let header = Header {
                seq,
                at,
                id: "",
                entity_id: "",
                actor_id: "",
                actor_name: "",
            };
            state.note_time_of_call(&header).unwrap();
        }
        for (seq, at) in (1..).zip(times) {
            assert!(
                state
                    .seqs_between(Some(at), Some(at + 1))
                    .unwrap()
                    .contains(&seq),
                "{at}"
            );
        }
        assert_eq!(
            state.seqs_between(Some(9_000), Some(10_000)).unwrap(),
            3..=6
        );
    }
}
