//! Checks events against their hashes a few at a time, and keeps the earliest that does not match.

use super::lanes::{Block, INITIAL, LANES, State, compress, pad};

/// One event. Its buffers serve the next event in the same lane.
#[derive(Default)]
struct Job {
    /// The padded text. Empty while the lane is free.
    message: Vec<u8>,
    blocks_done: usize,
    claimed: Option<State>,
    position: u64,
    seq: String,
}

impl Job {
    fn blocks_left(&self) -> &[Block] {
        self.message.as_chunks().0.get(self.blocks_done..).unwrap_or_default()
    }
}

/// The event's position and its `seq`.
pub(super) type Mismatch = (u64, String);

#[derive(Default)]
pub(super) struct HashQueue {
    jobs: [Job; LANES],
    states: [State; LANES],
    earliest: Option<Mismatch>,
}

fn words_of(hash: &str) -> Option<State> {
    let (mut bytes, mut words) = ([0; 32], State::default());
    let decoded = base16ct::lower::decode(hash, &mut bytes).ok().filter(|decoded| decoded.len() == 32)?;
    words.iter_mut().zip(decoded.as_chunks().0).for_each(|(word, bytes)| *word = u32::from_be_bytes(*bytes));
    Some(words)
}

impl HashQueue {
    pub fn push(&mut self, text: &str, claimed_hash: &str, position: u64, seq: &str) {
        loop {
            match self.jobs.iter_mut().zip(&mut self.states).find(|(job, _)| job.message.is_empty()) {
                Some((job, state)) => {
                    job.message.extend_from_slice(text.as_bytes());
                    pad(&mut job.message);
                    seq.clone_into(&mut job.seq);
                    (job.blocks_done, job.claimed, job.position) = (0, words_of(claimed_hash), position);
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

    /// Hashes until the shortest job is done. Gives false if there is none.
    fn advance(&mut self) -> bool {
        let left = self.jobs.each_ref().map(Job::blocks_left);
        let Some(shortest) = left.into_iter().filter(|left| !left.is_empty()).min_by_key(|left| left.len())
        else {
            return false;
        };
        // A free lane repeats another's work, and its result is ignored.
        let count = shortest.len();
        compress(&mut self.states, left.map(|left| left.get(..count).unwrap_or(shortest)));
        for (job, state) in self.jobs.iter_mut().zip(self.states) {
            job.blocks_done += count;
            if job.message.is_empty() || !job.blocks_left().is_empty() {
                continue;
            }
            job.message.clear();
            if job.claimed != Some(state) && self.earliest.as_ref().is_none_or(|(at, _)| job.position < *at) {
                self.earliest = Some((job.position, job.seq.clone()));
            }
        }
        true
    }
}
