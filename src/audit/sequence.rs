//! Checks whether bundles are the chains of one gate, one after another.
//!
//! A closed chain ends by naming the next one's key, and the next begins by naming the closed one's
//! head. So one pinned key, of any of them, vouches for all.

use crate::crypto::PublicKey;
use crate::json::Value;

/// Returns the index of the first bundle that is out of sequence, and the reason. Each of
/// `verdicts` must be that of a bundle that verified.
pub fn first_gap(verdicts: Value, pin: Option<PublicKey>) -> Option<(u32, &'static str)> {
    let mut before = Value::MISSING;
    let mut unmatched_pin = pin.map(|pin| pin.fingerprint());
    for (place, bundle) in (0..).zip(verdicts.items()) {
        let agree = |there, here| before.get(there).is(&bundle.get(here).text());
        if !bundle.get("bundleKind").is("full") {
            return Some((place, "it holds one session, not a whole chain"));
        } else if place > 0
            && !(agree("headHash", "previousHeadHash")
                && agree("keyFingerprint", "previousKeyFingerprint"))
        {
            return Some((
                place,
                "it does not follow the bundle before it: one is missing, or they are out of order",
            ));
        } else if place > 0 && !agree("nextKeyFingerprint", "keyFingerprint") {
            return Some((
                place,
                "it is not signed with the key that the bundle before it names",
            ));
        }
        unmatched_pin.take_if(|pin| bundle.get("keyFingerprint").is(pin));
        before = bundle;
    }
    unmatched_pin.map(|_| {
        (
            0,
            "neither it nor a later bundle is signed with the pinned key",
        )
    })
}
