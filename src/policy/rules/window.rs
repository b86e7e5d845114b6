//! How far back a total looks.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::calendar::{DAY, HOUR};
use crate::host::Millis;
use crate::policy::limits::QuotaWindow;

pub const LONGEST_ROLLING: Millis = 31 * DAY;

const NAMED: [(&str, Window); 5] = [
    ("session", Window::Fixed(QuotaWindow::Session)),
    ("lifetime", Window::Fixed(QuotaWindow::Lifetime)),
    ("day", Window::Fixed(QuotaWindow::Day)),
    ("week", Window::Fixed(QuotaWindow::Week)),
    ("month", Window::Fixed(QuotaWindow::Month)),
];
const UNITS: [(&str, Millis); 4] = [("d", DAY), ("h", HOUR), ("m", 60_000), ("s", 1_000)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// A window that a quota can have too.
    Fixed(QuotaWindow),
    /// A window of this length that ends at the present moment.
    Rolling(Millis),
}

/// Parses a length of time such as `30s`, `10m`, `1h` or `7d`.
pub fn parse_length(text: &str) -> Option<Millis> {
    let (count, unit) = UNITS
        .iter()
        .find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)))?;
    let length = Millis::from(count.parse::<u32>().ok()?) * unit;
    matches!(count.as_bytes(), [b'1'..=b'9', ..]).then_some(length)
}

impl Window {
    pub(super) fn parse(text: &str) -> Option<Self> {
        NAMED
            .iter()
            .find(|(name, _)| *name == text)
            .map(|(_, window)| *window)
            .or_else(|| {
                parse_length(text)
                    .filter(|&length| length <= LONGEST_ROLLING)
                    .map(Self::Rolling)
            })
    }
}

/// Each length has one spelling, so that `60s` and `1m` are one total.
impl Serialize for Window {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = match self {
            Self::Rolling(length) => UNITS
                .iter()
                .find(|(_, unit)| length % unit == 0)
                .map(|(name, unit)| format!("{}{name}", length / unit)),
            named => NAMED
                .iter()
                .find(|(_, window)| window == named)
                .map(|(name, _)| (*name).into()),
        };
        serializer.serialize_str(&text.unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Window {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let problem = "must be session, lifetime, day, week, month, or a length such as 30s, 10m, 1h or 7d, up to 31 days";
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom(problem))
    }
}
