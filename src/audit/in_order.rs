//! Reads one gate's chains once each, oldest first, for a reader that acts on their events.

use super::sequence::require_link;
use super::verdict::{BundleFailureCode as Code, Failure, invalid_pin};
use super::verify::Verified;
use super::{BundleFailure, BundleVerifier, Part};
use crate::crypto::PublicKey;

pub struct ChainsInOrder {
    /// The key, until a bundle is found to be signed with it.
    unmatched_pin: Option<String>,
    verifier: BundleVerifier,
    /// The place of the bundle that is being read.
    place: usize,
    last: Option<Verified>,
    /// How many of the bundles were exported with no private values.
    pub plain_bundles: u64,
    failure: Option<Failure>,
}

impl ChainsInOrder {
    pub fn new(pin: Option<String>) -> Self {
        let is_invalid = pin.as_deref().map(PublicKey::parse) == Some(None);
        Self {
            unmatched_pin: pin,
            verifier: BundleVerifier::default(),
            place: 0,
            last: None,
            plain_bundles: 0,
            failure: is_invalid.then(invalid_pin),
        }
    }

    /// Returns the place of the bundle that is next, or `None` once one has failed.
    pub fn place(&self) -> Option<usize> {
        self.failure.is_none().then_some(self.place)
    }

    pub fn events(&self) -> u64 {
        self.verifier.events()
    }

    /// `visit` must not trust what it is shown until `finish` has passed.
    pub fn push(&mut self, chunk: &[u8], visit: &mut dyn FnMut(Part)) -> bool {
        self.verifier.push_and_visit(chunk, visit)
    }

    /// Ends one bundle.
    pub fn end(&mut self, visit: &mut dyn FnMut(Part)) {
        let result = std::mem::take(&mut self.verifier).conclude(visit);
        if self.failure.is_none() {
            self.failure = result.and_then(|bundle| self.add(bundle)).err();
        }
    }

    fn add(&mut self, bundle: Verified) -> Result<(), Failure> {
        if let Some(before) = &self.last {
            require_link(before, &bundle)?;
        }
        self.unmatched_pin.take_if(|pin| {
            PublicKey::parse(pin)
                .is_some_and(|pin| pin.fingerprint() == bundle.success.key_fingerprint)
        });
        self.plain_bundles += u64::from(bundle.success.revealed.is_none());
        self.last = Some(bundle);
        self.place += 1;
        Ok(())
    }

    /// Fails with the place of the bundle at fault.
    pub fn finish(self) -> Result<(), (usize, Box<BundleFailure>)> {
        self.failure
            .map_or(Ok(()), |failure| Err((self.place, failure)))?;
        Code::KeyMismatch
            .unless(
                self.unmatched_pin.is_none(),
                "manifest public key does not match the pinned key",
            )
            .map_err(|failure| (0, failure))
    }
}
