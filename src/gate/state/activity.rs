//! Allowed and denied calls by the hour, for the last day.

use crate::calendar::{HOUR, iso};
use crate::host::Millis;
use crate::makerchecker::wire::{CheckDecision, HourlyCount};

const HOURS: usize = 24;

#[derive(Clone, Copy, Default)]
struct Hour {
    number: Millis,
    allowed: u64,
    denied: u64,
}

#[derive(Default)]
pub struct Activity([Hour; HOURS]);

impl Activity {
    pub fn count(&mut self, at: Millis, decision: CheckDecision) {
        let number = at / HOUR;
        let Some(hour) = self.0.get_mut(number as usize % HOURS) else { return };
        if hour.number != number {
            *hour = Hour { number, ..Hour::default() };
        }
        match decision {
            CheckDecision::Allowed => hour.allowed += 1,
            CheckDecision::Denied => hour.denied += 1,
        }
    }

    /// Oldest first.
    pub fn last_day(&self, now: Millis) -> Vec<HourlyCount> {
        let counts = |number: Millis| {
            let hour = self.0.iter().find(|hour| hour.number == number).copied().unwrap_or_default();
            HourlyCount { start: iso(number * HOUR), allowed: hour.allowed, denied: hour.denied }
        };
        ((now / HOUR - HOURS as Millis + 1).max(0)..=now / HOUR).map(counts).collect()
    }
}
