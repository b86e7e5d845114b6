//! Making and verifying requests, receipts, capsules and challenges.

use js_sys::{Function, Promise};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use crate::crypto::PublicKey;
use crate::error::{Error, ErrorCode, Result};
use crate::host::LocalFuture;
use crate::js::bridge::bridge;
use crate::js::executor::{awaited, promise};
use crate::js::host::host;
use crate::js::json::{parse, stringify, to_js};
use crate::js::options::{Opaque, read_options};
use crate::js::text::text_within;
use crate::json::{Document, Json, Value, to_json};
use crate::limits::{BUNDLE_DEPTH, DOCUMENT_BYTES};
use crate::sbo3l::capsule::{self, CapsuleTrust};
use crate::sbo3l::receipt::{self, ReceiptVerdict};
use crate::sbo3l::{aprp, cross_agent, passport};

/// Returns the JSON text of an argument that may be either that text or the value itself. Returns
/// `None` for `undefined`.
pub(super) fn json_text(value: &JsValue, what: &str) -> Result<Option<String>> {
    if !value.is_string() {
        return Ok(stringify(value, what, DOCUMENT_BYTES)?.map(Json::into_string));
    }
    let too_large = || {
        Error::new(
            ErrorCode::InputTooLarge,
            format!("{what} may be at most 16 MiB"),
        )
    };
    let text = text_within(&bridge().escape_lone_surrogates(value), DOCUMENT_BYTES)
        .ok_or_else(too_large)?;
    Ok(Some(text.trim_start_matches('\u{feff}').into()))
}

/// A caller's argument as JSON. A verifier must return a verdict for any input, so it uses the
/// default value for an argument that cannot be read.
#[derive(Default)]
pub(super) struct Argument(Option<Document<'static>>);

impl Argument {
    fn parse(text: Option<String>, what: &str) -> Result<Self> {
        let document = text
            .map(|text| Document::parse(text, BUNDLE_DEPTH))
            .transpose();
        let unreadable = |error| {
            Error::new(
                ErrorCode::InvalidArgument,
                format!("{what} is not JSON: {error}"),
            )
        };
        document.map(Self).map_err(unreadable)
    }

    pub fn value(value: &JsValue, what: &str) -> Result<Self> {
        Self::parse(
            stringify(value, what, DOCUMENT_BYTES)?.map(Json::into_string),
            what,
        )
    }

    fn value_or_text(value: &JsValue, what: &str) -> Result<Self> {
        Self::parse(json_text(value, what)?, what)
    }

    pub fn root(&self) -> Value<'_> {
        self.0.as_ref().map_or(Value::MISSING, Document::root)
    }
}

#[wasm_bindgen(js_name = paymentRequest)]
pub fn payment_request(fields: &JsValue) -> Result<JsValue> {
    parse(
        aprp::complete(
            Argument::value(fields, "a payment request")?.root(),
            &*host(),
        )?
        .as_str(),
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ReceiptOptions {
    public_key: PublicKey,
    #[serde(default)]
    request: Opaque,
}

#[wasm_bindgen(js_name = verifyReceipt)]
pub fn verify_receipt(receipt: &JsValue, options: &JsValue) -> Result<JsValue> {
    let options: ReceiptOptions = read_options(options)?;
    let request = Argument::value_or_text(&options.request.0, "request")?;
    let receipt = Argument::value_or_text(receipt, "").unwrap_or_default();
    let verdict = ReceiptVerdict::from(receipt::verify_receipt(
        receipt.root(),
        &options.public_key,
        request.root(),
    ));
    to_js(&verdict)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CapsuleOptions {
    public_key: Option<PublicKey>,
    audit_public_key: Option<PublicKey>,
    #[serde(default)]
    policy: Opaque,
}

#[wasm_bindgen(js_name = verifyCapsule)]
pub fn verify_capsule(capsule: &JsValue, options: &JsValue) -> Result<JsValue> {
    let options: CapsuleOptions = read_options(options)?;
    let policy = Argument::value_or_text(&options.policy.0, "policy")?;
    let trust = CapsuleTrust {
        receipt_key: options.public_key,
        audit_key: options.audit_public_key,
        policy: policy.root(),
    };
    let capsule = Argument::value_or_text(capsule, "").unwrap_or_default();
    to_js(&capsule::verify_capsule(capsule.root(), &trust))
}

#[wasm_bindgen(js_name = verifyPassport)]
pub fn verify_passport(capsule: &JsValue, type_name: &str) -> Result<JsValue> {
    let capsule = Argument::value(capsule, "").unwrap_or_default();
    parse(to_json(&passport::verify(capsule.root(), type_name)).as_str())
}

#[wasm_bindgen(js_name = canonicalText)]
pub fn canonical_text(value: &JsValue) -> Result<String> {
    cross_agent::canonical_text(Argument::value(value, "the value")?.root()).map(Json::into_string)
}

#[wasm_bindgen(js_name = signChallenge)]
pub fn sign_challenge(challenge: &JsValue, seed: &[u8]) -> Result<JsValue> {
    let signed =
        cross_agent::sign_challenge(Argument::value(challenge, "the challenge")?.root(), seed)?;
    parse(to_json(&signed).as_str())
}

#[wasm_bindgen(js_name = verifyChallenge)]
pub fn verify_challenge(signed: &JsValue, resolver: Function, verified_at_ms: f64) -> Promise {
    let signed = Argument::value(signed, "").unwrap_or_default();
    promise(async move {
        let resolve = |name: &str| -> LocalFuture<'static, _> {
            let record = awaited(resolver.call1(&JsValue::UNDEFINED, &name.into()));
            Box::pin(async { Ok(text_within(&record.await?, DOCUMENT_BYTES)) })
        };
        let trust = cross_agent::verify_challenge(signed.root(), &resolve, verified_at_ms).await;
        Ok(parse(to_json(&trust).as_str())?)
    })
}
