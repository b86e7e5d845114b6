//! Any bytes get a verdict, and whether they pass does not depend on how they are cut into chunks.
#![no_main]

use governed_tools::audit::BundleVerdict;
use governed_tools::evidence::{Evidence, EvidenceVerifier};
use governed_tools::json::to_json;

/// The verdict on an intact bundle. A broken one may have several faults, of which any is named.
fn success(bytes: &[u8], chunk_length: usize) -> Option<String> {
    let mut verifier = EvidenceVerifier::for_any_kind(None);
    _ = bytes.chunks(chunk_length).all(|chunk| verifier.push(chunk));
    match verifier.finish(None) {
        Evidence::Bundle {
            verdict: BundleVerdict::Failed(_),
        } => None,
        Evidence::Bundle { verdict } => Some(to_json(&verdict).into_string()),
        _ => None,
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(
        success(bytes, usize::MAX),
        success(bytes, 1 + bytes.len() % 61)
    );
});
