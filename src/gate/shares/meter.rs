//! What a user has used lately. It drains away at a steady rate.

use std::cell::Cell;

use crate::host::Millis;

/// An amount that is allowed in each period, all of which may be used at once.
#[derive(Clone, Copy)]
pub struct Rate {
    pub amount: f64,
    pub period_ms: f64,
}

impl Rate {
    pub const fn a_second(amount: u64) -> Self {
        Self {
            amount: amount as f64,
            period_ms: 1_000.0,
        }
    }

    pub const fn a_minute(amount: u64) -> Self {
        Self {
            amount: amount as f64,
            period_ms: 60_000.0,
        }
    }
}

#[derive(Default)]
pub struct Meter {
    used: Cell<f64>,
    drained_at: Cell<Millis>,
}

impl Meter {
    /// Returns what is still in use at `now`. A clock that is set back neither frees anything nor
    /// stops the draining.
    pub fn at(&self, now: Millis, rate: Rate) -> f64 {
        let elapsed_ms = (now - self.drained_at.replace(now)).max(0) as f64;
        self.used
            .update(|used| (used - elapsed_ms * rate.amount / rate.period_ms).max(0.0));
        self.used.get()
    }

    /// Returns how long until there is room for one more, or `None` if there is room already.
    pub fn wait_ms(&self, now: Millis, rate: Rate) -> Option<u32> {
        let excess = self.at(now, rate) + 1.0 - rate.amount;
        (excess > 0.0).then(|| (excess * rate.period_ms / rate.amount).ceil() as u32)
    }

    /// Adds to what is used. The total may go past the rate's amount, and the wait is then that
    /// much longer.
    pub fn add(&self, now: Millis, rate: Rate, amount: usize) {
        self.used.set(self.at(now, rate) + amount as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate::a_second(10);

    #[test]
    fn idle_time_saves_up_no_more_than_one_period() {
        let meter = Meter::default();
        meter.add(60_000, RATE, 9);
        assert_eq!(meter.wait_ms(60_000, RATE), None);
        meter.add(60_000, RATE, 1);
        assert_eq!(meter.wait_ms(60_000, RATE), Some(100));
        assert_eq!(meter.wait_ms(60_100, RATE), None);
    }

    #[test]
    fn a_debt_is_paid_at_the_rate_also_after_the_clock_is_set_back() {
        let meter = Meter::default();
        meter.add(60_000, RATE, 29);
        assert_eq!(meter.wait_ms(0, RATE), Some(2_000));
        assert_eq!(meter.wait_ms(2_000, RATE), None);
    }
}
