//! A total over a window that ends now, kept in buckets of a sixtieth of its length.

use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::host::Millis;

const BUCKETS: Millis = 60;

/// The times at which a charge counts.
pub type Span = RangeInclusive<Millis>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RollingTotal {
    /// Oldest first. Each charge copies the total, so the copies share them.
    buckets: Vec<Rc<Bucket>>,
    /// Of all the buckets, so that a check need not add them up.
    sum: Decimal,
}

/// It counts until its last charge leaves the window. That keeps the earlier ones a little too long,
/// which errs only towards refusing.
#[derive(Serialize, Deserialize)]
struct Bucket {
    last: Millis,
    sum: Decimal,
}

impl RollingTotal {
    pub fn used(&self, span: &Span) -> Decimal {
        let outside = self.buckets.iter().filter(|bucket| !span.contains(&bucket.last));
        outside.fold(self.sum.clone(), |used, bucket| used.minus(&bucket.sum))
    }

    /// Charges `amount` at `now`, and forgets what lies outside `span`.
    pub fn add(&mut self, amount: &Decimal, now: Millis, length: Millis, span: &Span) {
        self.sum = self.used(span).plus(amount);
        self.buckets.retain(|bucket| span.contains(&bucket.last));
        let width = length / BUCKETS;
        let bucket = match self.buckets.pop_if(|newest| newest.last / width >= now / width) {
            Some(newest) => Bucket { last: newest.last.max(now), sum: newest.sum.plus(amount) },
            None => Bucket { last: now, sum: amount.clone() },
        };
        self.buckets.push(Rc::new(bucket));
    }
}
