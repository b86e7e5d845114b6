//! Proves that the engine's stack has room, before the core begins anything that it must finish.
//!
//! No API tells how much stack is left, so `reserveStack` uses some up. If there is too little, the
//! engine throws its usual error from here, where nothing is borrowed or half written. An engine sizes a
//! function's frame for its most demanding branch, and does not touch the part that goes unused. So a
//! branch that is never taken makes each frame large, and the proof costs only a few dozen calls.

use js_sys::Math;
use wasm_bindgen::prelude::*;

/// Adds `$rest` to random numbers, twice as many for each `x2`. The additions come last, so each
/// number must stay in the frame during the calls that produce the later ones.
macro_rules! held_sum {
    ([] $rest:expr) => { Math::random() + $rest };
    ([x2 $($more:tt)*] $rest:expr) => { held_sum!([$($more)*] held_sum!([$($more)*] $rest)) };
}

/// Descends through `frames` frames of 4 KiB. `fill` is always false, which the compiler cannot know.
#[wasm_bindgen(js_name = reserveStack)]
#[inline(never)]
pub fn reserve_stack(frames: u32, fill: bool) -> f64 {
    if fill {
        return held_sum!([x2 x2 x2 x2 x2 x2 x2 x2 x2] 0.0);
    }
    // A sum of floats cannot be reordered, so the compiler cannot turn this recursion into a loop.
    if frames > 1 {
        reserve_stack(frames - 1, fill) + 1.0
    } else {
        0.0
    }
}
