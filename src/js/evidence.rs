//! The verifier that `lib/verify.ts` feeds with chunks.

use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::json::to_js;
use super::options::{Callback, Opaque, read_options};
use crate::audit::{ExtensionVerifier, ReadsSources, SeriesVerifier};
use crate::crypto::PublicKey;
use crate::error::Result;
use crate::evidence::EvidenceVerifier;

#[wasm_bindgen]
pub struct EvidenceHandle {
    verifier: EvidenceVerifier,
    audit_key: Option<PublicKey>,
}

/// A misspelt key option would leave the evidence unpinned, so unknown options are refused.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct BundleOptions {
    expected_public_key_pem: Option<String>,
    #[expect(dead_code, reason = "TypeScript reads it")]
    earlier: Option<Opaque>,
    #[expect(dead_code, reason = "TypeScript calls it, as it reads the chunks")]
    on_progress: Option<Callback>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct EvidenceOptions {
    public_key: Option<String>,
    audit_public_key: Option<PublicKey>,
    #[expect(dead_code, reason = "TypeScript reads it")]
    earlier: Option<Opaque>,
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
struct SeriesOptions {
    public_key: Option<PublicKey>,
}

enum Several {
    Extension(Box<ExtensionVerifier>),
    Series(Box<SeriesVerifier>),
}

/// A verifier of several bundles. `ReadsSources` says how it is fed.
#[wasm_bindgen]
pub struct BundlesHandle(Several);

impl BundlesHandle {
    fn extending(pin: Option<String>) -> Self {
        Self(Several::Extension(ExtensionVerifier::new(pin).into()))
    }

    fn verifier(&mut self) -> &mut dyn ReadsSources {
        match &mut self.0 {
            Several::Extension(verifier) => &mut **verifier,
            Several::Series(verifier) => &mut **verifier,
        }
    }
}

#[wasm_bindgen]
impl BundlesHandle {
    /// Takes the options of `verifyBundle`, when they have `earlier`.
    #[wasm_bindgen(js_name = forBundle)]
    pub fn for_bundle(options: &JsValue) -> Result<Self> {
        let options: BundleOptions = read_options(options)?;
        Ok(Self::extending(options.expected_public_key_pem))
    }

    /// Takes the options of `verifyEvidence`, when they have `earlier`.
    #[wasm_bindgen(js_name = forEvidence)]
    pub fn for_evidence(options: &JsValue) -> Result<Self> {
        let options: EvidenceOptions = read_options(options)?;
        Ok(Self::extending(options.public_key))
    }

    #[wasm_bindgen(js_name = forSeries)]
    pub fn for_series(bundles: usize, options: &JsValue) -> Result<Self> {
        let SeriesOptions { public_key } = read_options(options)?;
        let verifier = SeriesVerifier::new(bundles, public_key);
        Ok(Self(Several::Series(verifier.into())))
    }

    pub fn wants(&mut self) -> Option<usize> {
        self.verifier().wants()
    }

    pub fn push(&mut self, chunk: &[u8]) -> bool {
        self.verifier().push(chunk)
    }

    pub fn end(&mut self) {
        self.verifier().end();
    }

    pub fn events(&mut self) -> f64 {
        self.verifier().events() as f64
    }

    /// Returns the verdict, and frees the handle.
    pub fn finish(self) -> Result<JsValue> {
        match self.0 {
            Several::Extension(verifier) => to_js(&verifier.finish()),
            Several::Series(verifier) => to_js(&verifier.finish()),
        }
    }
}
