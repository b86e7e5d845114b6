//! What all actions share in the state: the index that finds an equal one, and the events that they
//! need.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::State;
use crate::error::Result;
use crate::gate::events::{Event, Header};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;

/// The first 128 bits of a hash of what makes two requests equal, their scope included. It is
/// stored in hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub(super) u128);

impl Fingerprint {
    pub fn of(parts: &[&str]) -> Self {
        Self(Place::named(parts).group)
    }

    pub fn from_hex(digits: &str) -> Option<Self> {
        u128::from_str_radix(digits, 16).ok().map(Self)
    }

    pub fn to_hex(self) -> String {
        crate::crypto::hex(&self.0.to_be_bytes())
    }

    fn place(self, seq: u64) -> Place {
        Place {
            group: self.0,
            item: seq,
        }
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_hex())
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_hex(&String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("must be hex"))
    }
}

/// An action that an equal request must find. The row's place is the fingerprint and the action's
/// seq.
#[derive(Clone, Serialize, Deserialize)]
struct EqualAction(bool);

row_kinds! { EqualAction: EqualAction }

impl State {
    /// Returns the seqs of the actions with this fingerprint, oldest first.
    pub fn equal_actions(&self, fingerprint: Fingerprint) -> Result<Vec<u64>> {
        let mut seqs = Vec::new();
        let mut from = 0;
        while let Some((seq, _)) = self
            .rows
            .seek::<EqualAction>(fingerprint.place(from), Direction::Up)?
        {
            seqs.push(seq);
            from = seq + 1;
        }
        Ok(seqs)
    }

    pub fn newest_equal_action(&self, fingerprint: Fingerprint) -> Result<Option<u64>> {
        let newest = self
            .rows
            .seek::<EqualAction>(fingerprint.place(u64::MAX), Direction::Down)?;
        Ok(newest.map(|(seq, _)| seq))
    }

    pub(super) fn index_equal(&self, fingerprint: Fingerprint, seq: u64) {
        self.rows.put(fingerprint.place(seq), EqualAction(true));
    }

    pub(super) fn unindex_equal(&self, fingerprint: Fingerprint, seq: u64) {
        self.rows.remove::<EqualAction>(fingerprint.place(seq));
    }

    /// Whether a call or a request to people still needs this event.
    pub(super) fn is_needed_by_action(
        &self,
        header: &Header,
        event: &Event,
        now: Millis,
    ) -> Result<bool> {
        if let Event::CheckAllowed(check) = event {
            let call = self.call(&check.session_id, &check.check_id)?;
            // Nothing is decided in a session once it is closed.
            return Ok(call.is_some_and(|call| call.needs_its_check())
                && self.session(&check.session_id)?.is_some());
        }
        let approval = self.approval(header.entity_id)?;
        Ok(approval.is_some_and(|approval| approval.needed_events(now).contains(&header.seq)))
    }
}
