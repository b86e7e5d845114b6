//! The indexes of live rows. A list is a set of event seqs, kept as blocks of 64 bits.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::State;
use crate::error::Result;
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::json::name_of;
use crate::makerchecker::wire::{ApprovalStatus, PaymentOutcome};

const BLOCK: u64 = u64::BITS as u64;

/// A session, call, approval or payment is listed by the seq of the event that made it.
#[derive(Clone, Copy)]
pub enum List<'a> {
    /// The open sessions, by a digest of the user who opened them and their `externalRef`.
    OpenSessionsWithRef(&'a str),
    /// Only the pending and the approved ones are listed.
    ApprovalsWithStatus(ApprovalStatus),
    ApprovalsOfSession(u64),
    PaymentsWithOutcome(PaymentOutcome),
}

/// The group of rows that holds a list's blocks.
#[derive(Clone, Copy)]
pub struct ListId {
    group: u128,
}

impl List<'_> {
    /// The first byte tells the kinds of list apart. The numbers are part of the store's format.
    pub fn id(self) -> ListId {
        // Cheaper than a hash, for words that this program chooses and whose first 15 bytes differ.
        let packed = |word: String| {
            word.bytes()
                .take(15)
                .fold(0, |bits, byte| bits << 8 | u128::from(byte))
        };
        let (kind, subject): (u128, u128) = match self {
            Self::ApprovalsWithStatus(status) => (16, packed(name_of(&status))),
            Self::ApprovalsOfSession(seq) => (17, seq.into()),
            Self::OpenSessionsWithRef(digest) => (19, Place::named(&[digest]).group >> 8),
            Self::PaymentsWithOutcome(outcome) => (35, packed(name_of(&outcome))),
        };
        ListId {
            group: kind << 120 | subject,
        }
    }
}

/// Bit `n` of block `b` stands for the seq `64 b + n`. It is stored in hex.
#[derive(Clone, Copy, Default)]
struct SeqBits(u64);
row_kinds! { SeqBits: ListBlock }

impl Serialize for SeqBits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format!("{:x}", self.0))
    }
}

impl<'de> Deserialize<'de> for SeqBits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

/// Where a search of some lists has got to.
#[derive(Debug, PartialEq, Eq)]
pub enum Match {
    /// This seq is in all of them.
    At(u64),
    /// There is no match before this seq, so the search goes on from there.
    NotBefore(u64),
    NoMore,
}

impl State {
    pub(super) fn add_to(&self, list: List, seq: u64) -> Result<()> {
        self.set_listed(list, seq, true).map(drop)
    }

    pub(super) fn remove_from(&self, list: List, seq: u64) -> Result<()> {
        self.set_listed(list, seq, false).map(drop)
    }

    /// Returns whether the list has changed.
    pub(super) fn set_listed(&self, list: List, seq: u64, is_listed: bool) -> Result<bool> {
        let place = Place {
            group: list.id().group,
            item: seq / BLOCK,
        };
        let bit = 1 << (seq % BLOCK);
        let SeqBits(before) = self.rows.copy_or_default(place)?;
        match if is_listed {
            before | bit
        } else {
            before & !bit
        } {
            same if same == before => return Ok(false),
            0 => self.rows.remove::<SeqBits>(place),
            bits => self.rows.put(place, SeqBits(bits)),
        }
        Ok(true)
    }

    /// Returns the block with this number, or else the list's nearest one in that direction, with
    /// its number.
    fn seek_block(
        &self,
        list: ListId,
        block: u64,
        direction: Direction,
    ) -> Result<Option<(u64, SeqBits)>> {
        let found = self.rows.seek::<SeqBits>(
            Place {
                group: list.group,
                item: block,
            },
            direction,
        )?;
        Ok(found.map(|(number, bits)| (number, *bits)))
    }

    /// Takes one bounded step of the search for the first seq, from `from` on, that is in all the
    /// lists.
    pub fn find_in(&self, lists: &[ListId], from: u64, direction: Direction) -> Result<Match> {
        let block = from / BLOCK;
        let offset = from % BLOCK;
        let is_up = direction == Direction::Up;
        let start_of =
            |block: u64| Match::NotBefore(block * BLOCK + if is_up { 0 } else { BLOCK - 1 });
        let mut bits = if is_up {
            u64::MAX << offset
        } else {
            u64::MAX >> (BLOCK - 1 - offset)
        };
        for list in lists {
            match self.seek_block(*list, block, direction)? {
                None => return Ok(Match::NoMore),
                Some((further, _)) if further != block => return Ok(start_of(further)),
                Some((_, listed)) => bits &= listed.0,
            }
        }
        Ok(match bits {
            0 => direction.step(block).map_or(Match::NoMore, start_of),
            _ => Match::At(
                block * BLOCK
                    + u64::from(if is_up {
                        bits.trailing_zeros()
                    } else {
                        bits.ilog2()
                    }),
            ),
        })
    }

    pub fn first_in(&self, list: List) -> Result<Option<u64>> {
        let first = self.seek_block(list.id(), 0, Direction::Up)?;
        Ok(first.map(|(block, bits)| block * BLOCK + u64::from(bits.0.trailing_zeros())))
    }

    /// Returns the whole of a list, oldest first.
    pub fn all_in(&self, list: List) -> Result<Vec<u64>> {
        let lists = [list.id()];
        let mut seqs = Vec::new();
        let mut from = 0;
        loop {
            from = match self.find_in(&lists, from, Direction::Up)? {
                Match::At(seq) => {
                    seqs.push(seq);
                    seq + 1
                }
                Match::NotBefore(seq) => seq,
                Match::NoMore => return Ok(seqs),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_is_in_all_the_lists_in_either_direction() {
        let state = State::default();
        let lists = [List::ApprovalsOfSession(1), List::ApprovalsOfSession(2)];
        for seq in [1, 63, 64, 65, 127, 700, 9_000] {
            state.add_to(lists[0], seq).unwrap();
        }
        for seq in [2, 63, 64, 127, 128, 701, 5_000, 9_000] {
            state.add_to(lists[1], seq).unwrap();
        }
        state.remove_from(lists[1], 64).unwrap();
        let search = |mut from, direction: Direction| {
            let mut found = Vec::new();
            loop {
                from = match state
                    .find_in(&lists.map(List::id), from, direction)
                    .unwrap()
                {
                    Match::At(seq) => {
                        found.push(seq);
                        direction.step(seq).unwrap()
                    }
                    Match::NotBefore(seq) => seq,
                    Match::NoMore => return found,
                }
            }
        };
        assert_eq!(search(0, Direction::Up), [63, 127, 9_000]);
        assert_eq!(search(64, Direction::Up), [127, 9_000]);
        assert_eq!(search(u64::MAX, Direction::Down), [9_000, 127, 63]);
        assert_eq!(search(126, Direction::Down), [63]);
    }
}
