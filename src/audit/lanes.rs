//! SHA-256 of four messages at once, one in each lane of a 128-bit vector.
//!
//! Hashing is half the time it takes to verify a bundle. WebAssembly has no SHA instructions and
//! `sha2` hashes one message at a time, but a bundle's events can be hashed in any order.

pub const LANES: usize = 4;

pub type Block = [u8; 64];
pub type HashState = [u32; 8];

pub const INITIAL: HashState = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// Pads the last block, as FIPS 180-4 prescribes.
pub fn pad(message: &mut Vec<u8>) {
    let length = message.len();
    message.push(0x80);
    message.resize((length + 9).next_multiple_of(64) - 8, 0);
    message.extend_from_slice(&(length as u64 * 8).to_be_bytes());
}

/// Hashes each lane's blocks into its state. The lanes must have equally many blocks.
#[cfg(not(target_feature = "simd128"))]
pub fn compress(states: &mut [HashState; LANES], blocks: [&[Block]; LANES]) {
    states
        .iter_mut()
        .zip(blocks)
        .for_each(|(state, blocks)| sha2::block_api::compress256(state, blocks));
}

#[cfg(target_feature = "simd128")]
pub use simd::compress;

#[cfg(target_feature = "simd128")]
#[expect(
    clippy::indexing_slicing,
    reason = "every index is a counter within its array's fixed length"
)]
mod simd {
    use std::arch::wasm32::{
        u8x16_shuffle, u32x4, u32x4_add as add, u32x4_extract_lane, u32x4_shl, u32x4_shr,
        u32x4_splat, u64x2, u64x2_shuffle, v128, v128_bitselect, v128_or, v128_xor as xor,
    };

    use super::{Block, HashState, LANES};

    #[rustfmt::skip]
    static ROUND_CONSTANTS: [u32; 64] = [
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
    ];

    #[inline(always)]
    fn rotate(x: v128, by: u32) -> v128 {
        v128_or(u32x4_shr(x, by), u32x4_shl(x, 32 - by))
    }

    #[inline(always)]
    fn big_sigma(x: v128, [a, b, c]: [u32; 3]) -> v128 {
        xor(xor(rotate(x, a), rotate(x, b)), rotate(x, c))
    }

    #[inline(always)]
    fn small_sigma(x: v128, [a, b, c]: [u32; 3]) -> v128 {
        xor(xor(rotate(x, a), rotate(x, b)), u32x4_shr(x, c))
    }

    /// Returns the big-endian words `at` and `at + 1` of two blocks: both first words, then both
    /// second ones.
    #[inline(always)]
    fn word_pairs(left: &Block, right: &Block, at: usize) -> v128 {
        let pair = |block: &Block| u64::from_le_bytes(block.as_chunks().0[at / 2]);
        let both = u64x2(pair(left), pair(right));
        u8x16_shuffle::<3, 2, 1, 0, 11, 10, 9, 8, 7, 6, 5, 4, 15, 14, 13, 12>(both, both)
    }

    #[inline(always)]
    fn schedule(words: &mut [v128; 64], [a, b, c, d]: [&Block; LANES]) {
        for at in (0..8).map(|pair| pair * 2) {
            let low = word_pairs(a, b, at);
            let high = word_pairs(c, d, at);
            words[at] = u64x2_shuffle::<0, 2>(low, high);
            words[at + 1] = u64x2_shuffle::<1, 3>(low, high);
        }
        for at in 16..64 {
            let mixed = add(
                small_sigma(words[at - 15], [7, 18, 3]),
                small_sigma(words[at - 2], [17, 19, 10]),
            );
            words[at] = add(add(words[at - 16], words[at - 7]), mixed);
        }
    }

    #[inline(always)]
    fn round([a, b, c, d, e, f, g, h]: [v128; 8], word: v128, constant: u32) -> [v128; 8] {
        let early = add(add(h, word), u32x4_splat(constant));
        let first = add(
            add(early, v128_bitselect(f, g, e)),
            big_sigma(e, [6, 11, 25]),
        );
        let second = add(big_sigma(a, [2, 13, 22]), v128_bitselect(a, b, xor(b, c)));
        [add(first, second), a, b, c, add(d, first), e, f, g]
    }

    /// Hashes each lane's blocks into its state. The lanes must have equally many blocks.
    pub fn compress(states: &mut [HashState; LANES], [a, b, c, d]: [&[Block]; LANES]) {
        let mut state: [v128; 8] = std::array::from_fn(|at| {
            u32x4(states[0][at], states[1][at], states[2][at], states[3][at])
        });
        let mut words = [u32x4_splat(0); 64];
        for (((a, b), c), d) in a.iter().zip(b).zip(c).zip(d) {
            schedule(&mut words, [a, b, c, d]);
            let mut mixed = state;
            for at in (0..16).map(|group| group * 4) {
                mixed = round(mixed, words[at], ROUND_CONSTANTS[at]);
                mixed = round(mixed, words[at + 1], ROUND_CONSTANTS[at + 1]);
                mixed = round(mixed, words[at + 2], ROUND_CONSTANTS[at + 2]);
                mixed = round(mixed, words[at + 3], ROUND_CONSTANTS[at + 3]);
            }
            for at in 0..8 {
                state[at] = add(state[at], mixed[at]);
            }
        }
        for (at, word) in state.into_iter().enumerate() {
            states[0][at] = u32x4_extract_lane::<0>(word);
            states[1][at] = u32x4_extract_lane::<1>(word);
            states[2][at] = u32x4_extract_lane::<2>(word);
            states[3][at] = u32x4_extract_lane::<3>(word);
        }
    }
}
