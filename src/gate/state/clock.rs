//! How much time has surely passed on the chain.
//!
//! A row that leaves by time cannot go by an event's time alone. One event from a clock that is a
//! year ahead would take this month's totals with it, and the budget would be fresh once the clock
//! was put right. So the gaps between events are added up, and each counts only up to a limit.

use serde::{Deserialize, Serialize};

use super::State;
use crate::calendar::{DAY, HOUR};
use crate::error::Result;
use crate::gate::events::Header;
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;

/// One of the two counts of time. They differ in how much of a gap they believe.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Tempo {
    /// For rows that every call makes, which must not stay for a day.
    Brief,
    /// For the rest. It keeps up with a gate that is used once a day.
    Long,
}

impl Tempo {
    fn longest_gap(self) -> u64 {
        seconds(match self {
            Self::Brief => HOUR / 2,
            Self::Long => DAY,
        })
    }
}

/// A reading of one of the counts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Moment {
    pub tempo: Tempo,
    pub second: u64,
}

impl Moment {
    /// A moment that has always come.
    pub const AT_ONCE: Self = Self {
        tempo: Tempo::Brief,
        second: 0,
    };
}

/// How a reading of the clock fits the times on the chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClockFit {
    Steady,
    /// It is over a day behind them.
    Behind,
    /// It has jumped far ahead of them, within the last day, from this time.
    Jumped(Millis),
}

/// A gate that applies `retention` has an event each week, so a longer gap may be a wrong clock.
const JUMP_MS: Millis = 8 * DAY;

/// All times are in seconds, so a busy gate writes this row once a second.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ChainClock {
    /// The latest time of any event, and the seq of the first event that had it.
    furthest: u64,
    furthest_seq: u64,
    /// The time up to which the gaps are counted.
    counted_to: u64,
    /// Since when every event has been more than a day behind `counted_to`.
    behind_since: Option<u64>,
    /// When the last gap of over `JUMP_MS` began and ended.
    jumped_from: u64,
    jumped_to: u64,
    brief: u64,
    long: u64,
}

row_kinds! { ChainClock: Clock }

fn seconds(time: Millis) -> u64 {
    time.max(0) as u64 / 1000
}

impl ChainClock {
    /// Returns a clock that has counted nothing, and that this event took to this second.
    pub fn reaching(second: u64, seq: u64) -> Self {
        Self {
            furthest: second,
            furthest_seq: seq,
            counted_to: second,
            ..Self::default()
        }
    }

    pub fn count(&self, tempo: Tempo) -> u64 {
        match tempo {
            Tempo::Brief => self.brief,
            Tempo::Long => self.long,
        }
    }

    /// Returns the clock after an event at this second, or `None` if it stays as it is.
    fn after(&self, second: u64, seq: u64) -> Option<Self> {
        let mut clock = self.clone();
        let day = seconds(DAY);
        if second > self.furthest {
            clock.furthest = second;
            clock.furthest_seq = seq;
        }
        if second > self.counted_to {
            let gap = second - self.counted_to;
            if gap > seconds(JUMP_MS) {
                clock.jumped_from = self.counted_to;
                clock.jumped_to = second;
            }
            clock.brief += gap.min(Tempo::Brief.longest_gap());
            clock.long += gap.min(Tempo::Long.longest_gap());
            clock.counted_to = second;
            clock.behind_since = None;
        } else if second + day >= self.counted_to {
            clock.behind_since.take()?;
        } else if self.behind_since.is_none_or(|since| second < since) {
            clock.behind_since = Some(second);
        } else if self.behind_since? + day <= second {
            // The later time was a mistake. To wait for it would keep every row until then.
            clock.counted_to = second;
            clock.behind_since = None;
        } else {
            return None;
        }
        Some(clock)
    }
}

impl State {
    pub(super) fn clock(&self) -> Result<ChainClock> {
        self.rows.copy_or_default(Place::ONLY)
    }

    pub(super) fn note_time(&self, header: &Header) -> Result<()> {
        if let Some(clock) = self.clock()?.after(seconds(header.at), header.seq) {
            self.rows.put(Place::ONLY, clock);
        }
        Ok(())
    }

    /// Returns the moment by which `length` has passed, even if the clock jumps once meanwhile.
    pub(super) fn moment_after(&self, tempo: Tempo, length: Millis) -> Result<Moment> {
        Ok(Moment {
            tempo,
            second: self.clock()?.count(tempo) + seconds(length) + tempo.longest_gap(),
        })
    }

    pub(super) fn has_come(&self, moment: Moment) -> Result<bool> {
        Ok(moment.second <= self.clock()?.count(moment.tempo))
    }

    pub fn clock_fit(&self, now: Millis) -> Result<ClockFit> {
        let clock = self.clock()?;
        let second = seconds(now);
        let day = seconds(DAY);
        Ok(if second + day < clock.counted_to {
            ClockFit::Behind
        } else if second > clock.counted_to + seconds(JUMP_MS) {
            ClockFit::Jumped(clock.counted_to as Millis * 1000)
        } else if second.abs_diff(clock.jumped_to) < day {
            ClockFit::Jumped(clock.jumped_from as Millis * 1000)
        } else {
            ClockFit::Steady
        })
    }

    /// Returns the furthest that the clock has got, if an event after `seq` took it there.
    pub fn latest_time_after(&self, seq: u64) -> Result<Option<Millis>> {
        let clock = self.clock()?;
        Ok((clock.furthest_seq > seq).then_some(clock.furthest as Millis * 1000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the hours that the long count has gained after events at these hours.
    fn hours_counted(hours: impl IntoIterator<Item = u64>) -> u64 {
        let clock = hours
            .into_iter()
            .fold(ChainClock::default(), |clock, hour| {
                clock.after(hour * 3_600, 1).unwrap_or(clock)
            });
        clock.count(Tempo::Long) / 3_600
    }

    #[test]
    fn a_jump_counts_for_a_day() {
        assert_eq!(hours_counted([1, 2, 9_000]), 26);
    }

    #[test]
    fn time_that_is_lived_twice_counts_once() {
        assert_eq!(hours_counted([10, 2, 8, 10, 11]), 11);
    }

    #[test]
    fn two_gates_whose_clocks_disagree_count_as_one() {
        assert_eq!(
            hours_counted((0..100).flat_map(|hour| [hour, hour + 9_000])),
            24 + 99
        );
    }

    #[test]
    fn the_count_goes_on_a_day_after_a_wrong_clock_is_put_right() {
        assert_eq!(hours_counted([9_000].into_iter().chain(1..=35)), 24 + 10);
    }
}
