//! The config's `retention`, which `serve` applies.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use tsify::Tsify;

use crate::calendar::DAY;
use crate::host::Millis;
use crate::policy::rules::parse_length;

/// A shorter time is refused, since `3m` is more likely to mean months than minutes.
const SHORTEST_KEEP: Millis = DAY;
const LONGEST_KEEP: Millis = 36_500 * DAY;

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetentionSettings {
    /// How long the database keeps a closed chain with its private values, and how long a session
    /// may be idle, in days, such as 90d.
    #[serde(deserialize_with = "length_of_time")]
    #[cfg_attr(test, schemars(with = "String", pattern("^[1-9][0-9]*[dhms]$")))]
    #[tsify(type = "number")]
    pub keep_for: Millis,
    /// The folder for the closed chains' bundles, relative to this file's folder.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub archive_to: String,
}

fn length_of_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Millis, D::Error> {
    String::deserialize(deserializer)
        .ok()
        .and_then(|text| parse_length(&text))
        .filter(|length| (SHORTEST_KEEP..=LONGEST_KEEP).contains(length))
        .ok_or_else(|| D::Error::custom("must be a number of days from 1d to 36500d, such as 90d"))
}
