//! The verifier that `lib/verify.ts` feeds with chunks.

use wasm_bindgen::prelude::*;

use super::host::host;
use super::json::parse;
use super::options::Options;
use super::sbo3l::key_option;
use crate::crypto::PublicKey;
use crate::error::{Error, Result};
use crate::evidence::EvidenceVerifier;
use crate::json::{Document, to_json};
use crate::{audit, object};

#[wasm_bindgen]
pub struct EvidenceHandle {
    verifier: EvidenceVerifier,
    audit_key: Option<PublicKey>,
}

/// A misspelt key option would leave the evidence unpinned, so unknown options are refused.
pub(super) fn read_options(value: &JsValue, known: &[&str]) -> Result<Options> {
    let options = Options::new(value)?;
    options.only(known)?;
    options.function("onProgress")?;
    Ok(options)
}

#[wasm_bindgen]
impl EvidenceHandle {
    #[wasm_bindgen(js_name = forBundle)]
    pub fn for_bundle(options: &JsValue) -> Result<Self> {
        let options = read_options(options, &["expectedPublicKeyPem", "onProgress"])?;
        Ok(Self {
            verifier: EvidenceVerifier::for_bundle(options.text("expectedPublicKeyPem")?),
            audit_key: None,
        })
    }

    #[wasm_bindgen(js_name = forAnyKind)]
    pub fn for_any_kind(options: &JsValue) -> Result<Self> {
        let options = read_options(options, &["publicKey", "auditPublicKey", "onProgress"])?;
        let audit_key = key_option(&options, "auditPublicKey")?;
        Ok(Self { verifier: EvidenceVerifier::for_any_kind(options.text("publicKey")?), audit_key })
    }

    /// Gives false once no further byte can change the verdict.
    pub fn push(&mut self, chunk: &[u8]) -> bool {
        self.verifier.push(chunk)
    }

    pub fn events(&self) -> f64 {
        self.verifier.events() as f64
    }

    /// Frees the handle.
    pub fn finish(self) -> Result<JsValue> {
        parse(to_json(&self.verifier.finish(self.audit_key, &*host())).as_str())
    }
}

/// `verdicts` is a JSON list. Gives `{ place, reason }`, or `null` if the bundles follow each other.
#[wasm_bindgen(js_name = firstGap)]
pub fn first_gap(verdicts: &str, options: &JsValue) -> Result<JsValue> {
    let pin = key_option(&Options::new(options)?, "publicKey")?;
    let verdicts =
        Document::parse(verdicts, 2).map_err(|_| Error::invalid_option("verdicts", "must be JSON"))?;
    let gap = audit::first_gap(verdicts.root(), pin);
    parse(to_json(&gap.map(|(place, reason)| object! { "place": place, "reason": reason })).as_str())
}
