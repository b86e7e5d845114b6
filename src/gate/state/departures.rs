//! The timetable by which rows leave the state once no decision can read them.
//!
//! Most rows leave with the event that ends them. Those that must wait, or that are too many for
//! one event, have a departure here. Each event then takes a few steps of what is due, so the work
//! is bounded and a replay arrives at the same rows.

use serde::{Deserialize, Serialize};

use super::State;
use super::clock::{Moment, Tempo};
use crate::error::Result;
use crate::gate::events::{Event, Header};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;

/// A step removes a row or a few. This is well over what one event leaves behind.
const STEPS_OF_AN_EVENT: usize = 8;
/// A session's rows lie together, so these steps read few pages.
const STEPS_OF_A_CLOSE: usize = 256;
/// Each of these may have to load a page, while checks wait.
const STEPS_OF_A_SWEEP: usize = 64;

/// A variant with `from` stands for a run of rows, and says which comes next.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Departure {
    EndedClaims {
        session_seq: u64,
        from: u64,
    },
    /// The totals of a closed session.
    SessionTotals {
        session_seq: u64,
        from: u64,
    },
    /// The calls that were unfinished when their session closed.
    SessionCalls {
        session_seq: u64,
        from: u64,
    },
    ReleasedCall(Place),
    PaymentApproval(u64),
    /// The payments that a prune has passed.
    Payments {
        from: u64,
        through: u64,
    },
    Nonce {
        place: Place,
        expiry: Millis,
    },
    /// The total of a day, a week or a month, which counts until `ends_at`.
    Total {
        place: Place,
        ends_at: Millis,
    },
    RollingTotal(Place),
    Notification(Place),
}

/// What is left of a departure after a step.
pub(super) type Rest = Option<Departure>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Timetable {
    /// How many departures there have been. It tells apart those of one second.
    count: u32,
    /// No departure of that tempo has an earlier item. With `None` there is none at all.
    first_brief: Option<u64>,
    first_long: Option<u64>,
}

row_kinds! { Departure: Departure, Timetable: Timetable }

impl Timetable {
    fn first(&mut self, tempo: Tempo) -> &mut Option<u64> {
        match tempo {
            Tempo::Brief => &mut self.first_brief,
            Tempo::Long => &mut self.first_long,
        }
    }
}

/// The upper half of a departure's item is its second.
fn place_in(tempo: Tempo, item: u64) -> Place {
    Place {
        group: tempo as u128,
        item,
    }
}

/// Returns how many steps this event takes.
pub(super) fn steps_of(event: &Event) -> usize {
    match event {
        Event::SessionClosed(_) => STEPS_OF_A_CLOSE,
        Event::StateSwept(_) | Event::ChainPruned(_) => STEPS_OF_A_SWEEP,
        // Each charge may begin a total.
        _ => STEPS_OF_AN_EVENT + event.as_allow().map_or(0, |check| 2 * check.charges.len()),
    }
}

impl State {
    /// Returns the departure's place, by which it can be cancelled.
    pub(super) fn schedule(&self, due: Moment, departure: Departure) -> Result<Place> {
        let mut timetable: Timetable = self.rows.copy_or_default(Place::ONLY)?;
        timetable.count = timetable.count.wrapping_add(1);
        let item = due.second.min(u32::MAX.into()) << 32 | u64::from(timetable.count);
        let first = timetable.first(due.tempo);
        *first = Some(first.map_or(item, |first| first.min(item)));
        self.rows.put(Place::ONLY, timetable);
        let place = place_in(due.tempo, item);
        self.rows.put(place, departure);
        Ok(place)
    }

    pub(super) fn cancel(&self, departure: Place) {
        self.rows.remove::<Departure>(departure);
    }

    /// Whether rows are due to leave that the events so far have not got round to.
    pub fn has_rows_to_sweep(&self) -> Result<bool> {
        Ok(self.first_due()?.is_some())
    }

    fn first_due(&self) -> Result<Option<(Tempo, u64)>> {
        let mut timetable: Timetable = self.rows.copy_or_default(Place::ONLY)?;
        let clock = self.clock()?;
        Ok([Tempo::Long, Tempo::Brief].into_iter().find_map(|tempo| {
            let item = (*timetable.first(tempo))?;
            (item >> 32 <= clock.count(tempo)).then_some((tempo, item))
        }))
    }

    pub(super) fn sweep(&self, header: &Header, steps: usize) -> Result<()> {
        for _ in 0..steps {
            let Some((tempo, item)) = self.first_due()? else {
                break;
            };
            let place = place_in(tempo, item);
            let rest = match self.rows.get::<Departure>(place)? {
                Some(departure) => self.depart(&departure, header.at)?,
                None => None,
            };
            if let Some(rest) = rest {
                self.rows.put(place, rest);
                continue;
            }
            self.cancel(place);
            let next = self.rows.seek::<Departure>(place, Direction::Up)?;
            let mut timetable: Timetable = self.rows.copy(Place::ONLY)?;
            // The step may have put a departure ahead of its own.
            let first = timetable.first(tempo);
            if *first == Some(item) {
                *first = next.map(|(item, _)| item);
                self.rows.put(Place::ONLY, timetable);
            }
        }
        Ok(())
    }

    fn depart(&self, departure: &Departure, now: Millis) -> Result<Rest> {
        let done = |()| None;
        match *departure {
            Departure::EndedClaims { session_seq, from } => {
                self.drop_ended_claim(session_seq, from)
            }
            Departure::SessionTotals { session_seq, from } => {
                self.drop_session_total(session_seq, from)
            }
            Departure::SessionCalls { session_seq, from } => {
                self.drop_call_of_closed_session(session_seq, from)
            }
            Departure::ReleasedCall(place) => self.drop_released_call(place).map(done),
            Departure::PaymentApproval(seq) => self.drop_approval(seq).map(done),
            Departure::Payments { from, through } => self.drop_pruned_payment(from, through),
            Departure::Nonce { place, expiry } => self.drop_nonce(place, expiry, now).map(done),
            Departure::Total { place, ends_at } => self.drop_total(place, ends_at, now).map(done),
            Departure::RollingTotal(place) => self.drop_rolling_total(place, now).map(done),
            Departure::Notification(place) => {
                self.drop_notification(place);
                Ok(None)
            }
        }
    }
}
