//! Checks that a bundle extends an earlier one. The two are read side by side, so that the event at
//! which they part can be named, in flat memory.

use std::collections::VecDeque;

use super::sequence::{gap_between, require_link};
use super::verdict::{BundleFailureCode as Code, BundleVerdict, Failure};
use super::verify::Verified;
use super::{BundleVerifier, Part, ReadsSources};

/// An event's seq and hash.
type Mark = (u64, String);

/// One of the two bundles.
#[derive(Default)]
struct Side {
    verifier: BundleVerifier,
    /// The events that are read, and not yet compared.
    marks: VecDeque<Mark>,
    result: Option<Result<Verified, Failure>>,
}

fn note(marks: &mut VecDeque<Mark>, part: Part) {
    if let Part::Event(event) = part {
        let seq = event.get("seq").text().parse().unwrap_or(0);
        marks.push_back((seq, event.get("hash").text().into()));
    }
}

impl Side {
    fn is_open(&self) -> bool {
        self.result.is_none()
    }

    fn has_no_more(&self) -> bool {
        !self.is_open() && self.marks.is_empty()
    }
}

/// Its sources are the earlier bundle and then the later one.
#[derive(Default)]
pub struct ExtensionVerifier {
    earlier: Side,
    later: Side,
    /// The first event of the earlier bundle that the later one does not have.
    parting: Option<Failure>,
}

impl ExtensionVerifier {
    /// The pin is for the later bundle, which vouches for the earlier one by its hashes.
    pub fn new(pin: Option<String>) -> Self {
        let mut pair = Self::default();
        pair.later.verifier = BundleVerifier::new(pin);
        pair
    }

    fn wanted_side(&mut self) -> &mut Side {
        match self.wants() {
            Some(0) => &mut self.earlier,
            _ => &mut self.later,
        }
    }

    fn compare(&mut self) {
        while let (None, Some((seq, hash))) = (&self.parting, self.earlier.marks.front()) {
            let problem = match self.later.marks.pop_front() {
                None if self.later.is_open() => break,
                // A session's bundle has only some of its chain's events.
                Some((other_seq, _)) if other_seq < *seq => continue,
                Some((other_seq, other_hash)) if other_seq == *seq && other_hash == *hash => {
                    self.earlier.marks.pop_front();
                    continue;
                }
                Some((other_seq, _)) if other_seq == *seq => {
                    "is not the one that the earlier bundle has: the two part here"
                }
                _ => "is in the earlier bundle, and not in this one: the two part here",
            };
            self.parting = Some(Code::NotAnExtension.at_event(&seq.to_string(), problem));
        }
        if self.parting.is_some() || self.earlier.has_no_more() {
            self.earlier.marks.clear();
            self.later.marks.clear();
        }
    }

    /// Returns the earlier bundle and the later one.
    pub(super) fn conclude(self) -> Result<[Verified; 2], Failure> {
        let unread = || Err(Code::NotABundle.because("the bundle was not read to its end"));
        let mut later = self.later.result.unwrap_or_else(unread)?;
        let earlier = self
            .earlier
            .result
            .unwrap_or_else(unread)
            .map_err(|failure| {
                let reason = format!("the earlier bundle does not verify: {}", failure.reason);
                Code::EarlierInvalid.because(&reason)
            })?;
        if earlier.instance_id == later.instance_id {
            self.parting.map_or(Ok(()), Err)?;
        } else if require_link(&earlier, &later).is_err() {
            let gap = gap_between(&earlier, &later).map(|gap| format!(": {gap}"));
            return Err(Code::NotAnExtension.because(&format!(
                "it is neither the earlier bundle's chain nor the one that follows that bundle's last event{}",
                gap.unwrap_or_default()
            )));
        }
        later.success.earlier_count = Some(earlier.success.count);
        Ok([earlier, later])
    }

    pub fn finish(self) -> BundleVerdict {
        self.conclude().map(|[_, later]| later).into()
    }
}

impl ReadsSources for ExtensionVerifier {
    fn wants(&self) -> Option<usize> {
        let is_earlier_behind = self.earlier.marks.is_empty() || !self.later.is_open();
        if self.earlier.is_open() && is_earlier_behind {
            Some(0)
        } else {
            self.later.is_open().then_some(1)
        }
    }

    fn push(&mut self, chunk: &[u8]) -> bool {
        let side = self.wanted_side();
        let is_readable = side
            .verifier
            .push_and_visit(chunk, &mut |part| note(&mut side.marks, part));
        // The caller ends this side next, so it must stay the wanted one.
        if is_readable {
            self.compare();
        } else {
            side.marks.clear();
        }
        is_readable
    }

    fn events(&self) -> u64 {
        self.later.verifier.events()
    }

    fn end(&mut self) {
        let side = self.wanted_side();
        let verifier = std::mem::take(&mut side.verifier);
        side.result = Some(verifier.conclude(&mut |part| note(&mut side.marks, part)));
        self.compare();
    }
}
