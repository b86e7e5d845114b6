//! The verifier that `lib/verify.ts` feeds with chunks.

use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::json::to_js;
use super::options::{Callback, read_options};
use crate::audit;
use crate::crypto::PublicKey;
use crate::error::{Error, Result};
use crate::evidence::EvidenceVerifier;
use crate::json::Document;

#[wasm_bindgen]
pub struct EvidenceHandle {
    verifier: EvidenceVerifier,
    audit_key: Option<PublicKey>,
}

/// A misspelt key option would leave the evidence unpinned, so unknown options are refused.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct BundleOptions {
    pub expected_public_key_pem: Option<String>,
    #[expect(dead_code, reason = "TypeScript calls it, as it reads the chunks")]
    on_progress: Option<Callback>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct EvidenceOptions {
    public_key: Option<String>,
    audit_public_key: Option<PublicKey>,
    #[expect(dead_code, reason = "TypeScript calls it, as it reads the chunks")]
    on_progress: Option<Callback>,
}

#[wasm_bindgen]
impl EvidenceHandle {
    #[wasm_bindgen(js_name = forBundle)]
    pub fn for_bundle(options: &JsValue) -> Result<Self> {
        let options: BundleOptions = read_options(options)?;
        Ok(Self {
            verifier: EvidenceVerifier::for_bundle(options.expected_public_key_pem),
            audit_key: None,
        })
    }

    #[wasm_bindgen(js_name = forAnyKind)]
    pub fn for_any_kind(options: &JsValue) -> Result<Self> {
        let options: EvidenceOptions = read_options(options)?;
        Ok(Self {
            verifier: EvidenceVerifier::for_any_kind(options.public_key),
            audit_key: options.audit_public_key,
        })
    }

    /// Reads the next chunk. Returns false once no further byte can change the verdict.
    pub fn push(&mut self, chunk: &[u8]) -> bool {
        self.verifier.push(chunk)
    }

    pub fn events(&self) -> f64 {
        self.verifier.events() as f64
    }

    /// Returns the verdict, and frees the handle.
    pub fn finish(self) -> Result<JsValue> {
        to_js(&self.verifier.finish(self.audit_key))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GapOptions {
    public_key: Option<PublicKey>,
}

#[derive(Serialize)]
struct Gap {
    place: u32,
    reason: &'static str,
}

/// Returns the first `Gap` between bundles, or `null` if they follow each other. `verdicts` is a
/// JSON list of their verdicts.
#[wasm_bindgen(js_name = firstGap)]
pub fn first_gap(verdicts: &str, options: &JsValue) -> Result<JsValue> {
    let GapOptions { public_key: pin } = read_options(options)?;
    let verdicts = Document::parse(verdicts, 2)
        .map_err(|_| Error::invalid_option("verdicts", "must be JSON"))?;
    let gap = audit::first_gap(verdicts.root(), pin);
    to_js(&gap.map(|(place, reason)| Gap { place, reason }))
}
