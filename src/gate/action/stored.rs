//! The word by which a row keeps each phase. These are part of the store's format.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{End, Phase};

const WORDS: [(Phase, &str); 21] = [
    (Phase::New, "new"),
    (Phase::Asked, "asked"),
    (Phase::Approved, "approved"),
    (Phase::Granted, "granted"),
    (Phase::Paused, "paused"),
    (Phase::Resumed, "resumed"),
    (Phase::Released, "released"),
    (Phase::Sending, "sending"),
    (Phase::Unknown, "unknown"),
    (Phase::Uncollected, "uncollected"),
    (Phase::Done, "done"),
    (Phase::Ended(End::Denied), "denied"),
    (Phase::Ended(End::Held), "held"),
    (Phase::Ended(End::Used), "used"),
    (Phase::Ended(End::Rejected), "rejected"),
    (Phase::Ended(End::Expired { is_told: false }), "expired"),
    (Phase::Ended(End::Expired { is_told: true }), "expired_told"),
    (Phase::Ended(End::Withdrawn { is_told: false }), "withdrawn"),
    (
        Phase::Ended(End::Withdrawn { is_told: true }),
        "withdrawn_told",
    ),
    (Phase::Ended(End::Outdated), "outdated"),
    (Phase::Ended(End::Refused), "refused"),
];

impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let word = WORDS
            .iter()
            .find(|(phase, _)| phase == self)
            .map(|(_, word)| *word);
        serializer.serialize_str(word.unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Phase {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = String::deserialize(deserializer)?;
        let phase = WORDS
            .iter()
            .find(|(_, word)| *word == stored)
            .map(|(phase, _)| *phase);
        phase.ok_or_else(|| D::Error::custom("is no phase"))
    }
}
