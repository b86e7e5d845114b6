//! Puts verified bundles in order, and checks that they are one gate's chains with no gap.
//!
//! A closed chain ends by naming the next one's key, and the next begins by naming the closed one's
//! head. So one pinned key, of any of them, vouches for all.

use super::verdict::{BundleFailureCode as Code, Failure};
use super::verify::Verified;
use crate::crypto::PublicKey;

/// A bundle, and its place among those that were given.
pub(super) type Placed<'a> = (usize, &'a Verified);

/// A failure, and the place of the bundle that it is about.
pub(super) type FailureOf = (usize, Failure);

pub(super) struct Sequence {
    /// The place of each chain's latest bundle, oldest chain first.
    pub chains: Vec<usize>,
    /// The place of each other bundle, with that of the one which must extend it.
    pub overlaps: Vec<[usize; 2]>,
}

/// Says which events lie between a bundle and a later chain, if any do.
pub(super) fn gap_between(before: &Verified, next: &Verified) -> Option<String> {
    let first = before.last_seq.saturating_add(1);
    let last = next.first_seq.saturating_sub(1);
    (next.success.previous_head_hash.is_some() && first <= last).then(|| {
        format!("the events from seq {first} to {last} are missing; add the archive of each chain that has them")
    })
}

pub(super) fn require_link(before: &Verified, next: &Verified) -> Result<(), Failure> {
    let cause = gap_between(before, next);
    let cause = cause
        .as_deref()
        .unwrap_or("one is missing, or they are out of order");
    let before = &before.success;
    let next = &next.success;
    Code::NotInSequence.unless(
        next.previous_head_hash.is_some()
            && next.previous_head_hash == before.head_hash
            && next.previous_key_fingerprint.as_ref() == Some(&before.key_fingerprint),
        &format!("it does not follow the bundle before it: {cause}"),
    )?;
    Code::NotInSequence.unless(
        before.next_key_fingerprint.as_ref() == Some(&next.key_fingerprint),
        "it is not signed with the key that the bundle before it names",
    )
}

/// Two bundles are an earlier and a later one, as they were given. More come in whatever order a
/// shell lists them, so those of one chain go by the signed time of their export. Their lengths
/// would not do, since a store that was rolled back exports less.
fn by_chain(bundles: &[Verified]) -> Vec<Vec<Placed<'_>>> {
    let mut chains: Vec<Vec<Placed>> = Vec::new();
    for (place, bundle) in bundles.iter().enumerate() {
        let is_same = |(_, other): &Placed| other.instance_id == bundle.instance_id;
        match chains.iter_mut().find(|chain| chain.iter().any(is_same)) {
            Some(chain) => chain.push((place, bundle)),
            None => chains.push(vec![(place, bundle)]),
        }
    }
    if bundles.len() > 2 {
        for chain in &mut chains {
            chain.sort_by_key(|(_, bundle)| {
                (
                    bundle.run_id.is_none(),
                    &bundle.exported_at,
                    bundle.last_seq,
                )
            });
        }
        chains.sort_by_key(|chain| chain.last().map(|(_, bundle)| bundle.first_seq));
    }
    chains
}

/// A session's bundles have no links. They go together if one key signed them all.
fn require_next(before: &Verified, next: &Verified) -> Result<(), Failure> {
    if before.run_id.is_none() && next.run_id.is_none() {
        return require_link(before, next);
    }
    Code::NotInSequence.unless(
        before.run_id == next.run_id
            && before.success.key_fingerprint == next.success.key_fingerprint,
        "it holds one session, not a whole chain",
    )
}

pub(super) fn arrange(
    bundles: &[Verified],
    pin: Option<&PublicKey>,
) -> Result<Sequence, FailureOf> {
    let mut latest: Vec<Placed> = Vec::new();
    let mut overlaps = Vec::new();
    for mut chain in by_chain(bundles) {
        let Some((place, bundle)) = chain.pop() else {
            continue;
        };
        if let Some((place_before, before)) = latest.last() {
            let is_before_at_fault = before.run_id.is_some() && bundle.run_id.is_none();
            let at_fault = if is_before_at_fault {
                *place_before
            } else {
                place
            };
            require_next(before, bundle).map_err(|failure| (at_fault, failure))?;
        }
        overlaps.extend(chain.iter().map(|(earlier, _)| [*earlier, place]));
        latest.push((place, bundle));
    }
    let pin = pin.map(PublicKey::fingerprint);
    let has_key = |pin: String| {
        latest
            .iter()
            .any(|(_, bundle)| bundle.success.key_fingerprint == pin)
    };
    let chains: Vec<usize> = latest.iter().map(|(place, _)| *place).collect();
    Code::NotInSequence
        .unless(
            pin.is_none_or(has_key),
            "neither it nor a later bundle is signed with the pinned key",
        )
        .map_err(|failure| (chains.first().copied().unwrap_or(0), failure))?;
    Ok(Sequence { chains, overlaps })
}
