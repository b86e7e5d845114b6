//! Claims: which call each was granted, or that it has ended. The claim itself is a secret, so the
//! chain and the rows have only its tag.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Call;
use crate::crypto::{from_hex, hex};
use crate::error::Result;
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::gate::state::State;
use crate::ids::is_ulid;

/// How many of a ULID's characters are its time.
const ULID_TIME_CHARS: usize = 10;

/// Stands for one user's claim in one session.
#[derive(Clone, Copy)]
pub struct ClaimTag(Place);

impl ClaimTag {
    /// A ULID's tag begins with its time. Such claims then lie together, so a busy gate writes to a
    /// few pages of its store, where hashes would each touch another.
    pub fn of(user_id: &str, session_id: &str, claim: &str) -> Self {
        let hash = Place::named(&[user_id, session_id, claim]);
        if !is_ulid(claim) {
            return Self(hash);
        }
        let time = claim
            .bytes()
            .take(ULID_TIME_CHARS)
            .fold(0, |bits, byte| bits << 8 | u128::from(byte));
        Self(Place {
            group: time << 48 | hash.group >> 80,
            item: hash.item,
        })
    }

    pub fn to_hex(self) -> String {
        hex(&self.0.group.to_be_bytes()) + &hex(&self.0.item.to_be_bytes())
    }

    fn from_hex(digits: &str) -> Option<Self> {
        let (group, item) = digits.split_at_checked(32)?;
        Some(Self(Place {
            group: u128::from_be_bytes(from_hex(group)?),
            item: u64::from_be_bytes(from_hex(item)?),
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ClaimRow {
    /// This is `None` for a claim that was released before it was granted anything.
    pub call_seq: Option<u64>,
    /// The claim holds the grant only while the call is in this round.
    pub round: u32,
}

row_kinds! { ClaimRow: Claim }

pub enum Claimed {
    /// The claim has been granted nothing, and may still be.
    Nothing,
    Call(Rc<Call>),
    /// The claim was released before it arrived, or its call has paused.
    Ended,
}

impl State {
    pub fn claimed(&self, tag: ClaimTag) -> Result<Claimed> {
        let Some(claim) = self.rows.get::<ClaimRow>(tag.0)? else {
            return Ok(Claimed::Nothing);
        };
        let call = claim
            .call_seq
            .map(|seq| self.rows.require::<Call>(Place::at(seq)))
            .transpose()?;
        Ok(call
            .filter(|call| call.round == claim.round)
            .map_or(Claimed::Ended, Claimed::Call))
    }

    pub(super) fn put_claim(&self, tag: &str, claim: ClaimRow) -> Result<()> {
        let tag =
            ClaimTag::from_hex(tag).ok_or_else(|| unreadable_state("has a malformed claim"))?;
        self.rows.put(tag.0, claim);
        Ok(())
    }
}
