//! Each user's share of the gate, so that one caller cannot hurt the others. None of it is stored:
//! each process counts for itself, and forgets when it ends.

mod meter;
mod pool;
mod rate_limit;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use pool::{Patience, Pool, Reservation};
pub use rate_limit::RateLimit;

use self::meter::{Meter, Rate};
use super::Gate;
use super::users::Caller;
use crate::error::Result;
use crate::host::Millis;
use crate::limits::{
    ANSWER_BYTES_IN_FLIGHT, ANSWER_BYTES_OF_A_USER, BODY_BYTES_IN_FLIGHT, BODY_BYTES_OF_A_USER,
    RECORD_OVERDRAFT_BYTES, SCANNED_BYTES_A_MINUTE,
};

const SCAN_RATE: Rate = Rate::a_minute(SCANNED_BYTES_A_MINUTE);
/// Idle shares are dropped only once there are this many, and then each time that their number has doubled.
const FEWEST_TO_SWEEP: usize = 1_024;

/// The bound that a request met.
#[derive(Clone, Copy)]
pub enum Bound {
    Requests,
    Bytes,
    Bodies,
    Answers,
    Scans,
}

/// Why a request is turned away for now.
#[derive(Clone, Copy)]
pub struct Throttled {
    pub bound: Bound,
    pub wait_ms: u32,
}

pub struct Share {
    pub bodies: Rc<Pool>,
    pub answers: Rc<Pool>,
    /// A user may run one verification or search of the chain at a time.
    pub scan_turn: Rc<Pool>,
    /// The checks whose first record is being let past the rate limit.
    pub recording: RefCell<BTreeSet<String>>,
    requests: Meter,
    bytes: Meter,
    scanned: Meter,
}

impl Share {
    fn new() -> Self {
        Self {
            bodies: Pool::new(BODY_BYTES_OF_A_USER),
            answers: Pool::new(ANSWER_BYTES_OF_A_USER),
            scan_turn: Pool::new(1),
            recording: RefCell::default(),
            requests: Meter::default(),
            bytes: Meter::default(),
            scanned: Meter::default(),
        }
    }

    /// Returns the longest wait that the rate limit imposes, or `None` if the request may go on. A
    /// body larger than a minute's bytes still passes once, and is paid for afterwards.
    pub fn throttled(&self, now: Millis, limit: RateLimit, body_bytes: usize) -> Option<Throttled> {
        let by = |bound| move |wait_ms| Throttled { bound, wait_ms };
        let requests = self
            .requests
            .wait_ms(now, limit.requests())
            .map(by(Bound::Requests));
        let bytes = self
            .bytes
            .wait_ms(now, limit.bytes())
            .filter(|_| body_bytes > 0)
            .map(by(Bound::Bytes));
        requests
            .into_iter()
            .chain(bytes)
            .max_by_key(|throttled| throttled.wait_ms)
    }

    pub fn charge(&self, now: Millis, limit: RateLimit, requests: usize, bytes: usize) {
        self.requests.add(now, limit.requests(), requests);
        self.bytes.add(now, limit.bytes(), bytes);
    }

    /// Returns whether records, which are never refused, have taken the user far past the limit.
    pub fn is_overdrawn(&self, now: Millis, limit: RateLimit) -> bool {
        self.bytes.at(now, limit.bytes()) > limit.bytes().amount + RECORD_OVERDRAFT_BYTES as f64
    }

    pub fn scans_throttled(&self, now: Millis) -> Option<Throttled> {
        self.scanned
            .wait_ms(now, SCAN_RATE)
            .map(|wait_ms| Throttled {
                bound: Bound::Scans,
                wait_ms,
            })
    }

    /// Returns whether the share is as a new one would be, so that dropping it loses nothing.
    fn is_idle(&self, now: Millis, limit: RateLimit) -> bool {
        let usages = [
            (&self.requests, limit.requests()),
            (&self.bytes, limit.bytes()),
            (&self.scanned, SCAN_RATE),
        ];
        self.answers.is_idle()
            && usages
                .iter()
                .all(|(meter, rate)| meter.at(now, *rate) == 0.0)
    }
}

pub struct Shares {
    /// What all users hold together. One user's share is a small part of each.
    pub(super) bodies: Rc<Pool>,
    pub(super) answers: Rc<Pool>,
    /// Shares are kept by the user's id, so that more keys give no larger share.
    of_users: RefCell<BTreeMap<String, Rc<Share>>>,
    sweep_at: Cell<usize>,
}

impl Default for Shares {
    fn default() -> Self {
        Self {
            bodies: Pool::new(BODY_BYTES_IN_FLIGHT),
            answers: Pool::new(ANSWER_BYTES_IN_FLIGHT),
            of_users: RefCell::default(),
            sweep_at: Cell::new(FEWEST_TO_SWEEP),
        }
    }
}

/// Returns whether the caller's scans are limited. Those of administrators and auditors are not,
/// since they may export the whole chain anyway.
pub fn has_bounded_scans(caller: &Caller) -> bool {
    caller.key().is_some() && !caller.may_read_all()
}

impl Gate {
    pub(super) fn share_of(&self, caller: &Caller) -> Result<Rc<Share>> {
        let Shares {
            of_users, sweep_at, ..
        } = &self.shares;
        if let Some(share) = of_users.borrow().get(&caller.id) {
            return Ok(share.clone());
        }
        if of_users.borrow().len() >= sweep_at.get() {
            let now = self.journal.now()?;
            let limit = self.rate_limit().unwrap_or_default();
            of_users
                .borrow_mut()
                .retain(|_, share| Rc::strong_count(share) > 1 || !share.is_idle(now, limit));
            sweep_at.set(FEWEST_TO_SWEEP.max(2 * of_users.borrow().len()));
        }
        Ok(of_users
            .borrow_mut()
            .entry(caller.id.clone())
            .or_insert_with(|| Rc::new(Share::new()))
            .clone())
    }

    /// Counts events that were read for `caller` only to be verified or searched.
    pub(super) fn charge_scan(&self, caller: &Caller, bytes: usize) -> Result<()> {
        if has_bounded_scans(caller) {
            self.share_of(caller)?
                .scanned
                .add(self.journal.now()?, SCAN_RATE, bytes);
        }
        Ok(())
    }
}
