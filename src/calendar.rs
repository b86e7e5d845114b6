//! Timestamps and calendar periods, all in UTC.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::host::Millis;

pub const HOUR: Millis = 3_600_000;
pub const DAY: Millis = 24 * HOUR;
/// The last instant that has a four-digit year.
pub const LATEST: Millis = 253_402_300_799_999;

fn civil(at: Millis) -> OffsetDateTime {
    OffsetDateTime::from_unix_timestamp(at.div_euclid(1000)).unwrap_or(OffsetDateTime::UNIX_EPOCH)
}

/// Formats a time as `Date.prototype.toISOString` does. Every event needs one, so this avoids
/// `format!`.
pub fn iso(at: Millis) -> String {
    let time = civil(at);
    let (year, month, day) = time.to_calendar_date();
    let parts = [
        (year.unsigned_abs(), 1000, '-'),
        (u8::from(month).into(), 10, '-'),
        (day.into(), 10, 'T'),
        (time.hour().into(), 10, ':'),
        (time.minute().into(), 10, ':'),
        (time.second().into(), 10, '.'),
        (at.rem_euclid(1000) as u32, 100, 'Z'),
    ];
    let mut text = String::with_capacity(24);
    for (number, mut place, separator) in parts {
        while place > 0 {
            text.push(char::from(b'0' + (number / place % 10) as u8));
            place /= 10;
        }
        text.push(separator);
    }
    text
}

pub fn parse_rfc3339(text: &str) -> Option<Millis> {
    let time = OffsetDateTime::parse(text, &Rfc3339).ok()?;
    Some(time.unix_timestamp() * 1000 + Millis::from(time.millisecond()))
}

/// An instant that JSON holds as RFC 3339 text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub Millis);

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&iso(self.0))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let at = parse_rfc3339(&String::deserialize(deserializer)?);
        at.map(Self)
            .ok_or_else(|| D::Error::custom("must be a time such as 2030-01-16T12:00:00Z"))
    }
}

pub fn start_of_day(at: Millis) -> Millis {
    at - at.rem_euclid(DAY)
}

/// Weeks start on Monday.
pub fn start_of_week(at: Millis) -> Millis {
    start_of_day(at) - DAY * Millis::from(civil(at).weekday().number_days_from_monday())
}

pub fn start_of_month(at: Millis) -> Millis {
    start_of_day(at) - DAY * Millis::from(civil(at).day() - 1)
}
