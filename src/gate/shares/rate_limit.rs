//! The `rateLimit` option.

use serde::{Deserialize, Deserializer, de};

use super::meter::Rate;

/// What one user may send over HTTP.
#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema, serde::Serialize))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RateLimit {
    /// The most requests that one user may send in a second. They may all come at once. An allowed
    /// call's record is never refused.
    #[serde(deserialize_with = "at_least_one")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub requests_per_second: u64,
    /// The most bytes of request bodies that one user may send in a minute.
    #[serde(deserialize_with = "at_least_one")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub bytes_per_minute: u64,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self {
            requests_per_second: 1_000,
            bytes_per_minute: 256 << 20,
        }
    }
}

impl RateLimit {
    pub(super) fn requests(self) -> Rate {
        Rate::a_second(self.requests_per_second)
    }

    pub(super) fn bytes(self) -> Rate {
        Rate::a_minute(self.bytes_per_minute)
    }
}

fn at_least_one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let number = u64::deserialize(deserializer)
        .ok()
        .filter(|number| *number >= 1);
    number.ok_or_else(|| de::Error::custom("must be a whole number of at least 1"))
}
