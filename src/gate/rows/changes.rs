//! The rows that have changed since the last checkpoint, in the order of their keys.
//!
//! A check reads and writes a dozen rows. Each kind has a map of its own, so that finding one of
//! the few rows of a small kind, such as the hour's count, does not search among those of every
//! call.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::RowSlot;
use super::key::{Direction, Key, Place};

/// A `Place` in the same order and without its padding, since WebAssembly is slow to move over 32
/// bytes.
type Packed = (u64, u64, u64);

fn pack(Place { group, item }: Place) -> Packed {
    ((group >> 64) as u64, group as u64, item)
}

fn unpack(kind: u8, (high, low, item): Packed) -> Key {
    Key {
        kind,
        place: Place {
            group: u128::from(high) << 64 | u128::from(low),
            item,
        },
    }
}

#[derive(Default)]
pub(super) struct Changes {
    by_kind: Vec<BTreeMap<Packed, RowSlot>>,
    count: usize,
}

impl Changes {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn get(&self, key: &Key) -> Option<&RowSlot> {
        let rows = self.by_kind.get(usize::from(key.kind))?;
        let place = pack(key.place);
        // Places mostly grow with time, so the row that is wanted is often the last, or lies past
        // it.
        let (last, slot) = rows.last_key_value()?;
        match place.cmp(last) {
            Ordering::Less => rows.get(&place),
            Ordering::Equal => Some(slot),
            Ordering::Greater => None,
        }
    }

    /// Returns what the key held before.
    pub fn insert(&mut self, key: Key, slot: RowSlot) -> Option<RowSlot> {
        let kind = usize::from(key.kind);
        if self.by_kind.len() <= kind {
            self.by_kind.resize_with(kind + 1, BTreeMap::new);
        }
        let rows = self.by_kind.get_mut(kind)?;
        let place = pack(key.place);
        let before = match rows.last_entry().filter(|last| *last.key() == place) {
            Some(mut last) => Some(last.insert(slot)),
            None => rows.insert(place, slot),
        };
        self.count += usize::from(before.is_none());
        before
    }

    pub fn remove(&mut self, key: &Key) -> Option<RowSlot> {
        self.by_kind
            .get_mut(usize::from(key.kind))?
            .remove(&pack(key.place))
            .inspect(|_| self.count -= 1)
    }

    /// Returns the change at `from`, or else the nearest one of the same kind in that direction.
    pub fn seek(&self, from: Key, direction: Direction) -> Option<(Key, &RowSlot)> {
        let rows = self.by_kind.get(usize::from(from.kind))?;
        let (place, slot) = match direction {
            Direction::Up => rows.range(pack(from.place)..).next(),
            Direction::Down => rows.range(..=pack(from.place)).next_back(),
        }?;
        Some((unpack(from.kind, *place), slot))
    }

    pub fn for_each(&self, visit: &mut dyn FnMut(Key, &RowSlot)) {
        for (kind, rows) in self.by_kind.iter().enumerate() {
            for (place, slot) in rows {
                visit(unpack(kind as u8, *place), slot);
            }
        }
    }
}
