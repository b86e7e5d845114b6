//! A set of event seqs that takes a few bits for each event of a chain.

use std::collections::BTreeMap;

/// This many blocks take about 100 MB, and cover a quarter of a billion events.
const MOST_BLOCKS: usize = 4 << 20;

/// Holds a block of 64 bits for each run of 64 seqs that has a member.
#[derive(Default)]
pub(super) struct SeqSet(BTreeMap<u64, u64>);

impl SeqSet {
    /// Adds `seq`, unless the set is full.
    pub fn insert(&mut self, seq: u64) {
        self.add_block(seq / 64, 1 << (seq % 64));
    }

    pub fn extend(&mut self, other: Self) {
        for (block, bits) in other.0 {
            self.add_block(block, bits);
        }
    }

    fn add_block(&mut self, block: u64, bits: u64) {
        if !self.is_full() {
            *self.0.entry(block).or_default() |= bits;
        }
    }

    /// Whether members may have been left out, so that nothing can be concluded from the set.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_BLOCKS
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.0
            .get(&(seq / 64))
            .is_some_and(|bits| bits >> (seq % 64) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|(block, bits)| {
            (0..64)
                .filter(move |bit| bits >> bit & 1 == 1)
                .map(move |bit| block * 64 + bit)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_back_in_order_across_blocks() {
        let mut set = SeqSet::default();
        let mut other = SeqSet::default();
        [u64::MAX, 64, 0].into_iter().for_each(|n| set.insert(n));
        [63, 64].into_iter().for_each(|n| other.insert(n));
        set.extend(other);
        assert_eq!(set.iter().collect::<Vec<_>>(), [0, 63, 64, u64::MAX]);
        assert!(set.contains(63) && !set.contains(65));
    }
}
