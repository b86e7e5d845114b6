//! A total over a window that ends now, kept in buckets of a sixtieth of its length.

use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::host::Millis;

const BUCKETS: Millis = 60;

/// The times at which a charge counts.
pub type TimeSpan = RangeInclusive<Millis>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RollingTotal {
    /// The buckets, oldest first. Each charge copies the total, so the copies share them.
    buckets: Vec<Rc<Bucket>>,
    /// The sum of all the buckets, so that a check need not add them up.
    sum: Decimal,
    /// What the total held when the clock last went past all of it at once. That may have been a jump,
    /// so it counts again if the clock comes back.
    before_gap: Option<Rc<Bucket>>,
}

/// A bucket counts until its last charge leaves the window. That keeps the earlier ones a little
/// too long, which errs only towards refusing.
#[derive(Serialize, Deserialize)]
struct Bucket {
    last: Millis,
    sum: Decimal,
}

impl RollingTotal {
    pub fn used(&self, span: &TimeSpan) -> Decimal {
        let outside = self
            .buckets
            .iter()
            .filter(|bucket| !span.contains(&bucket.last));
        let used = outside.fold(self.sum.clone(), |used, bucket| used.minus(&bucket.sum));
        match self
            .before_gap
            .as_ref()
            .filter(|bucket| span.contains(&bucket.last))
        {
            Some(bucket) => used.plus(&bucket.sum),
            None => used,
        }
    }

    /// Charges `amount` at `now`, and forgets what lies outside `span`.
    pub fn add(&mut self, amount: &Decimal, now: Millis, length: Millis, span: &TimeSpan) {
        let held = self.used(span).plus(amount);
        let held = std::mem::replace(&mut self.sum, held);
        let counts_again = self
            .before_gap
            .take_if(|bucket| span.contains(&bucket.last));
        if let Some(newest) = self
            .buckets
            .last()
            .filter(|newest| newest.last < *span.start())
        {
            self.before_gap = Some(Rc::new(Bucket {
                last: newest.last,
                sum: held,
            }));
        }
        self.buckets.retain(|bucket| span.contains(&bucket.last));
        if let Some(bucket) = counts_again {
            self.buckets.insert(0, bucket);
        }
        let width = length / BUCKETS;
        let bucket = match self
            .buckets
            .pop_if(|newest| newest.last / width >= now / width)
        {
            Some(newest) => Bucket {
                last: newest.last.max(now),
                sum: newest.sum.plus(amount),
            },
            None => Bucket {
                last: now,
                sum: amount.clone(),
            },
        };
        self.buckets.push(Rc::new(bucket));
    }

    /// Takes back an `amount` that was charged at `at`. A charge that is no longer in the bucket of its own time
    /// stays, which errs only towards refusing.
    pub fn refund(&mut self, amount: &Decimal, at: Millis, length: Millis) {
        let width = length / BUCKETS;
        let holds_it = |bucket: &&mut Rc<Bucket>| {
            bucket.last / width == at / width && !amount.exceeds(&bucket.sum)
        };
        if let Some(bucket) = self.buckets.iter_mut().rfind(holds_it) {
            *bucket = Rc::new(Bucket {
                last: bucket.last,
                sum: bucket.sum.minus(amount),
            });
            self.sum = self.sum.minus(amount);
        }
    }
}
