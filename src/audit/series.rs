//! Verifies several bundles as one history.
//!
//! Each is first verified alone. Those of one chain are then compared. Last, if any reveals
//! a row, the chains are read in order for the sessions that are left unrevealed.

use std::collections::VecDeque;

use serde::Serialize;
use tsify::Tsify;

use super::coverage::{Coverage, Extent};
use super::revealed::Revealed;
use super::sequence::{FailureOf, arrange};
use super::verdict::{BundleFailure, BundleFailureCode as Code, BundleSuccess, SubjectReport};
use super::verify::Verified;
use super::{BundleVerifier, EventFields, ExtensionVerifier, Part, ReadsSources};
use crate::crypto::PublicKey;

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct SeriesSuccess {
    #[tsify(type = "true")]
    ok: bool,
    pinned: bool,
    /// The events, each counted once.
    count: u64,
    /// The latest bundle of each chain, oldest chain first.
    bundles: Vec<BundleSuccess>,
    /// How many other bundles those extend.
    extended: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    revealed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subjects: Option<SubjectReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pruned_before: Option<String>,
}

#[derive(Serialize, Tsify)]
#[serde(untagged)]
pub enum SeriesVerdict {
    Verified(Box<SeriesSuccess>),
    Failed {
        /// The bundle that the failure is about.
        place: usize,
        failure: Box<BundleFailure>,
    },
}

/// One pass over the bundles at these places.
#[derive(Clone, Copy)]
enum Pass {
    Alone(usize),
    Pair([usize; 2]),
    Sessions(usize),
}

#[derive(Default)]
pub struct SeriesVerifier {
    pin: Option<PublicKey>,
    /// The passes that are left. The first is under way, in `single` or in `pair`.
    passes: VecDeque<Pass>,
    single: BundleVerifier,
    pair: ExtensionVerifier,
    bundles: Vec<Verified>,
    chains: Vec<usize>,
    revealed: Revealed,
    coverage: Coverage,
    failure: Option<FailureOf>,
}

fn cover(coverage: &mut Coverage, revealed: &Revealed, part: Part) {
    if let Part::Event(event) = part {
        coverage.add_event(revealed, &EventFields::of(event));
    }
}

impl SeriesVerifier {
    pub fn new(bundles: usize, pin: Option<PublicKey>) -> Self {
        Self {
            pin,
            passes: (0..bundles).map(Pass::Alone).collect(),
            ..Self::default()
        }
    }

    fn latest(&self) -> impl DoubleEndedIterator<Item = &Verified> {
        self.chains
            .iter()
            .filter_map(|place| self.bundles.get(*place))
    }

    fn extent(&self) -> Extent {
        let last = self.latest().next_back();
        let pruned_through = self.latest().map(|bundle| bundle.pruned_through).max();
        Extent {
            first_seq: self.latest().next().map_or(0, |bundle| bundle.first_seq),
            last_seq: last.map_or(0, |bundle| bundle.last_seq),
            pruned_through: pruned_through.unwrap_or(0),
            is_closed: last.is_some_and(Verified::is_closed),
            is_run: last.is_some_and(|bundle| bundle.run_id.is_some()),
        }
    }

    /// Plans the further passes, once each bundle has verified alone.
    fn plan(&mut self) -> Result<(), FailureOf> {
        let sequence = arrange(&self.bundles, self.pin.as_ref())?;
        self.chains = sequence.chains;
        let horizons = sequence
            .overlaps
            .iter()
            .filter_map(|[earlier, _]| self.bundles.get(*earlier))
            .filter(|bundle| bundle.success.revealed.is_some() && !bundle.is_closed())
            .map(|bundle| bundle.last_seq);
        self.revealed.horizons = horizons.collect();
        self.passes
            .extend(sequence.overlaps.into_iter().map(Pass::Pair));
        if !self.revealed.is_empty() {
            self.coverage = Coverage::after_prune(self.extent().pruned_through);
            self.passes
                .extend(self.chains.iter().copied().map(Pass::Sessions));
        }
        Ok(())
    }

    /// What a further pass finds must be about the bundle that the first one verified.
    fn require_unchanged(&self, place: usize, again: &Verified) -> Result<(), FailureOf> {
        let first = self.bundles.get(place);
        Code::HeadMismatch
            .unless(
                first.is_some_and(|first| first.success.head_hash == again.success.head_hash),
                "it changed while it was being verified",
            )
            .map_err(|failure| (place, failure))
    }

    fn end_pass(&mut self, pass: Pass) -> Result<(), FailureOf> {
        let single = std::mem::take(&mut self.single);
        match pass {
            Pass::Alone(place) => {
                let of_place = |failure| (place, failure);
                let mut bundle = single.conclude(&mut |_| ()).map_err(of_place)?;
                self.revealed
                    .extend(std::mem::take(&mut bundle.revealed), bundle.last_seq);
                self.revealed.require_room().map_err(of_place)?;
                // Only the whole series can tell.
                bundle.success.subjects = None;
                self.bundles.push(bundle);
                if self.passes.is_empty() {
                    self.plan()
                } else {
                    Ok(())
                }
            }
            Pass::Pair([earlier, later]) => {
                let pair = std::mem::take(&mut self.pair).conclude();
                let [first, second] = pair.map_err(|failure| (later, failure))?;
                self.require_unchanged(earlier, &first)?;
                self.require_unchanged(later, &second)
            }
            Pass::Sessions(place) => {
                let again =
                    single.conclude(&mut |part| cover(&mut self.coverage, &self.revealed, part));
                self.require_unchanged(place, &again.map_err(|failure| (place, failure))?)
            }
        }
    }

    fn conclude(mut self) -> Result<SeriesSuccess, FailureOf> {
        self.failure.take().map_or(Ok(()), Err)?;
        let unread = !self.passes.is_empty() || self.chains.is_empty();
        Code::NotABundle
            .unless(!unread, "the bundles were not read to their ends")
            .map_err(|failure| (0, failure))?;
        let bundles: Vec<_> = self.latest().map(|bundle| bundle.success.clone()).collect();
        let reveals = |bundle: &Verified| bundle.success.revealed.is_some();
        let rows = self.revealed.seqs.iter().count() as u64;
        let extent = self.extent();
        Ok(SeriesSuccess {
            ok: true,
            pinned: self.pin.is_some(),
            count: bundles.iter().map(|bundle| bundle.count).sum(),
            extended: self.bundles.len() - bundles.len(),
            revealed: self.bundles.iter().any(reveals).then_some(rows),
            pruned_before: bundles
                .iter()
                .rev()
                .find_map(|bundle| bundle.pruned_before.clone()),
            subjects: self
                .coverage
                .report(&self.revealed, &extent)
                .map_err(|failure| (0, failure))?,
            bundles,
        })
    }

    pub fn finish(self) -> SeriesVerdict {
        match self.conclude() {
            Ok(success) => SeriesVerdict::Verified(success.into()),
            Err((place, failure)) => SeriesVerdict::Failed { place, failure },
        }
    }
}

impl ReadsSources for SeriesVerifier {
    fn wants(&self) -> Option<usize> {
        match self.passes.front()? {
            Pass::Alone(place) | Pass::Sessions(place) => Some(*place),
            Pass::Pair(places) => places.get(self.pair.wants()?).copied(),
        }
    }

    fn push(&mut self, chunk: &[u8]) -> bool {
        match self.passes.front() {
            Some(Pass::Alone(_)) => self.single.push(chunk),
            Some(Pass::Pair(_)) => self.pair.push(chunk),
            Some(Pass::Sessions(_)) => self.single.push_and_visit(chunk, &mut |part| {
                cover(&mut self.coverage, &self.revealed, part)
            }),
            None => false,
        }
    }

    fn events(&self) -> u64 {
        self.single.events() + self.pair.events()
    }

    fn end(&mut self) {
        if let Some(Pass::Pair(_)) = self.passes.front() {
            self.pair.end();
            if self.pair.wants().is_some() {
                return;
            }
        }
        let pass = self.passes.pop_front();
        if let Some(Err(failure)) = pass.map(|pass| self.end_pass(pass)) {
            self.failure = Some(failure);
            self.passes.clear();
        }
    }
}
