//! Checks events against their hashes a few at a time, and keeps the earliest that does not match.

use super::lanes::{Block, HashState, INITIAL, LANES, compress, pad};

/// The event that one SIMD lane is hashing. Its buffers are reused for the next event in that lane.
#[derive(Default)]
struct LaneJob {
    /// The padded text, which is empty while the lane is free.
    message: Vec<u8>,
    blocks_done: usize,
    claimed: Option<HashState>,
    position: u64,
    seq: String,
}

impl LaneJob {
    fn blocks_left(&self) -> &[Block] {
        self.message
            .as_chunks()
            .0
            .get(self.blocks_done..)
            .unwrap_or_default()
    }
}

/// The position and the `seq` of an event whose hash is not the one that it claims.
pub(super) type Mismatch = (u64, String);

#[derive(Default)]
pub(super) struct HashQueue {
    jobs: [LaneJob; LANES],
    states: [HashState; LANES],
    earliest: Option<Mismatch>,
}

/// The value of each lower-case hex digit, and 16 for any other byte. `base16ct` keeps to constant
/// time, which a public hash does not need and which cost a twentieth of a verification.
#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
static DIGITS: [u8; 256] = {
    let mut table = [16; 256];
    let mut value = 0;
    while value < 16 {
        table[b"0123456789abcdef"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

fn words_of(hash: &str) -> Option<HashState> {
    let mut words = HashState::default();
    let mut seen = 0;
    for (word, digits) in words.iter_mut().zip(hash.as_bytes().as_chunks::<8>().0) {
        for &digit in digits {
            let value = *DIGITS.get(usize::from(digit))?;
            *word = *word << 4 | u32::from(value);
            seen |= value;
        }
    }
    (hash.len() == 64 && seen < 16).then_some(words)
}

impl HashQueue {
    pub fn push(&mut self, text: &str, claimed_hash: &str, position: u64, seq: &str) {
        loop {
            match self
                .jobs
                .iter_mut()
                .zip(&mut self.states)
                .find(|(job, _)| job.message.is_empty())
            {
                Some((job, state)) => {
                    job.message.extend_from_slice(text.as_bytes());
                    pad(&mut job.message);
                    seq.clone_into(&mut job.seq);
                    job.blocks_done = 0;
                    job.claimed = words_of(claimed_hash);
                    job.position = position;
                    return *state = INITIAL;
                }
                None => _ = self.advance(),
            }
        }
    }

    pub fn finish(&mut self) -> Option<Mismatch> {
        while self.advance() {}
        self.earliest.take()
    }

    /// Hashes until the shortest job is done. Returns false if there is none.
    fn advance(&mut self) -> bool {
        let left = self.jobs.each_ref().map(LaneJob::blocks_left);
        let Some(shortest) = left
            .iter()
            .filter(|left| !left.is_empty())
            .min_by_key(|left| left.len())
        else {
            return false;
        };
        // A free lane repeats another's work, and its result is ignored.
        let count = shortest.len();
        compress(
            &mut self.states,
            left.map(|left| left.get(..count).unwrap_or(shortest)),
        );
        for (job, state) in self.jobs.iter_mut().zip(&self.states) {
            job.blocks_done += count;
            if job.message.is_empty() || !job.blocks_left().is_empty() {
                continue;
            }
            job.message.clear();
            if job.claimed.as_ref() != Some(state)
                && self
                    .earliest
                    .as_ref()
                    .is_none_or(|(at, _)| job.position < *at)
            {
                self.earliest = Some((job.position, job.seq.clone()));
            }
        }
        true
    }
}
