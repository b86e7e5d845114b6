//! The times at which rows that have left would still count. A right clock never comes back to them.
//! One that does is refused there and nowhere else, so a clock that was far ahead does not block
//! all the time in between.

use serde::{Deserialize, Serialize};

use super::State;
use crate::error::Result;
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;

/// Beyond this many ranges, the two that are closest become one.
const MOST_RANGES: usize = 32;

/// What has left, and so what its times mean.
#[derive(Clone, Copy)]
pub(super) enum Forgotten {
    /// The times are the expiries of their requests.
    Nonces,
    /// The totals of calendar windows of this length. The times are the windows' starts.
    CalendarTotals(Millis),
    /// The totals of rolling windows of this length. The times are those at which they would count.
    RollingTotals(Millis),
}

impl Forgotten {
    fn place(self) -> Place {
        let (group, length) = match self {
            Self::Nonces => (0, 0),
            Self::CalendarTotals(length) => (1, length),
            Self::RollingTotals(length) => (2, length),
        };
        Place {
            group,
            item: length as u64,
        }
    }
}

/// The first and last time of each range. They are in order and do not overlap.
#[derive(Clone, Default, Serialize, Deserialize)]
struct ForgottenTimes(Vec<(Millis, Millis)>);

row_kinds! { ForgottenTimes: ForgottenTimes }

impl ForgottenTimes {
    fn covers(&self, first: Millis, last: Millis) -> bool {
        self.0
            .iter()
            .any(|range| range.0 <= first && last <= range.1)
    }

    fn add(&mut self, mut first: Millis, mut last: Millis) {
        self.0.retain(|range| {
            let is_apart = range.1 < first || last < range.0;
            if !is_apart {
                first = first.min(range.0);
                last = last.max(range.1);
            }
            is_apart
        });
        self.0.push((first, last));
        self.0.sort_unstable();
        if self.0.len() > MOST_RANGES {
            let neighbours = self.0.iter().zip(self.0.iter().skip(1));
            if let Some((earlier, later)) = neighbours.min_by_key(|(one, next)| next.0 - one.1) {
                // This overlaps both, so it shortens the list and recurs no further.
                self.add(earlier.0, later.1);
            }
        }
    }
}

impl State {
    pub(super) fn is_forgotten(&self, what: Forgotten, time: Millis) -> Result<bool> {
        let times = self.rows.get::<ForgottenTimes>(what.place())?;
        Ok(times.is_some_and(|times| times.covers(time, time)))
    }

    pub(super) fn note_forgotten(
        &self,
        what: Forgotten,
        first: Millis,
        last: Millis,
    ) -> Result<()> {
        let mut times: ForgottenTimes = self.rows.copy_or_default(what.place())?;
        if !times.covers(first, last) {
            times.add(first, last);
            self.rows.put(what.place(), times);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_loses_no_time_and_keeps_its_widest_gap() {
        let mut times = ForgottenTimes::default();
        let all = || [1_000_000].into_iter().chain((0..200).map(|n| n * n));
        all().for_each(|time| times.add(time, time));
        assert_eq!(times.0.len(), MOST_RANGES);
        assert!(all().all(|time| times.covers(time, time)));
        assert!(!times.covers(500_000, 500_000));
    }
}
