//! Claims: which call each was granted, or that it has ended. The claim itself is a secret, so the
//! chain and the rows have only its tag.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Call, place_of_call};
use crate::calendar::HOUR;
use crate::crypto::{from_hex, hex};
use crate::error::Result;
use crate::gate::rows::{Direction, Place, row_kinds, unreadable_state};
use crate::gate::state::State;
use crate::gate::state::clock::{Moment, Tempo};
use crate::gate::state::departures::{Departure, Rest};
use crate::gate::state::sessions::Session;
use crate::host::Millis;
use crate::ids::is_ulid;

/// For how long an ended claim is refused, at the least. A client repeats a check only until it has
/// an answer or its attempts run out.
const ENDED_CLAIM_MS: Millis = HOUR / 2;
/// How many of a ULID's characters are its time.
const ULID_TIME_CHARS: usize = 10;

/// Stands for one user's claim in one session.
#[derive(Clone, Copy, Serialize, Deserialize)]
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

    pub(super) fn read(digits: &str) -> Result<Self> {
        let place = digits.split_at_checked(32).and_then(|(group, item)| {
            Some(Place {
                group: u128::from_be_bytes(from_hex(group)?),
                item: u64::from_be_bytes(from_hex(item)?),
            })
        });
        place
            .map(Self)
            .ok_or_else(|| unreadable_state("has a malformed claim"))
    }
}

/// The seq of the call whose grant the claim holds, or `None` once the claim has ended.
#[derive(Clone, Serialize, Deserialize)]
struct ClaimRow(Option<u64>);

/// A session's ended claims are one group of rows, in the order of the events that ended them.
#[derive(Clone, Serialize, Deserialize)]
struct EndedClaim {
    tag: ClaimTag,
    until: Moment,
}

row_kinds! { ClaimRow: Claim, EndedClaim: EndedClaim }

pub enum Claimed {
    /// The claim has been granted nothing, and may still be.
    Nothing,
    Call(Rc<Call>),
    /// The claim was released before it arrived, or its call has paused or has its outcome.
    Ended,
}

impl State {
    pub fn claimed(&self, session: &Session, tag: ClaimTag) -> Result<Claimed> {
        Ok(match self.rows.get::<ClaimRow>(tag.0)?.as_deref() {
            None => Claimed::Nothing,
            Some(ClaimRow(None)) => Claimed::Ended,
            Some(ClaimRow(Some(seq))) => {
                Claimed::Call(self.rows.require(place_of_call(session.seq, *seq))?)
            }
        })
    }

    /// Gives the call's grant to the claim that its event names, if there is one.
    pub(super) fn grant_claim(&self, tag: Option<&str>, call_seq: u64) -> Result<Option<ClaimTag>> {
        let tag = tag.map(ClaimTag::read).transpose()?;
        if let Some(tag) = tag {
            self.rows.put(tag.0, ClaimRow(Some(call_seq)));
        }
        Ok(tag)
    }

    /// A closed session grants nothing, so there the claim need not be remembered.
    pub(super) fn end_claim(&self, tag: ClaimTag, session_seq: u64, ending_seq: u64) -> Result<()> {
        let Some(session) = self.rows.get::<Session>(Place::at(session_seq))? else {
            self.rows.remove::<ClaimRow>(tag.0);
            return Ok(());
        };
        let until = self.moment_after(Tempo::Brief, ENDED_CLAIM_MS)?;
        self.rows.put(tag.0, ClaimRow(None));
        self.rows.put(
            place_of_call(session_seq, ending_seq),
            EndedClaim { tag, until },
        );
        if session.claims_departure.is_none() {
            self.schedule_ended_claims(&session, Some((until, ending_seq)))?;
        }
        Ok(())
    }

    /// One departure serves all of a session's ended claims. `next` is when the oldest is due and
    /// its item, or `None` if there is none.
    fn schedule_ended_claims(&self, session: &Session, next: Option<(Moment, u64)>) -> Result<()> {
        let session_seq = session.seq;
        let mut session = session.clone();
        session.claims_departure = next
            .map(|(due, from)| self.schedule(due, Departure::EndedClaims { session_seq, from }))
            .transpose()?;
        self.rows.put(Place::at(session_seq), session);
        Ok(())
    }

    /// Lets the ended claims of a session that has closed leave at once.
    pub(in crate::gate::state) fn hasten_ended_claims(&self, session: &Session) -> Result<()> {
        if let Some(place) = session.claims_departure {
            let departure = self.rows.copy(place)?;
            self.cancel(place);
            self.schedule(Moment::AT_ONCE, departure)?;
        }
        Ok(())
    }

    pub(in crate::gate::state) fn drop_ended_claim(
        &self,
        session_seq: u64,
        from: u64,
    ) -> Result<Rest> {
        let next = self
            .rows
            .seek::<EndedClaim>(place_of_call(session_seq, from), Direction::Up)?;
        let session = self.rows.get::<Session>(Place::at(session_seq))?;
        match (next, session) {
            (None, None) => Ok(None),
            (None, Some(session)) => self.schedule_ended_claims(&session, None).map(|()| None),
            (Some((seq, claim)), Some(session)) if !self.has_come(claim.until)? => self
                .schedule_ended_claims(&session, Some((claim.until, seq)))
                .map(|()| None),
            (Some((seq, claim)), _) => {
                self.rows.remove::<ClaimRow>(claim.tag.0);
                self.rows
                    .remove::<EndedClaim>(place_of_call(session_seq, seq));
                Ok(Some(Departure::EndedClaims {
                    session_seq,
                    from: seq + 1,
                }))
            }
        }
    }
}
