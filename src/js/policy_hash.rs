//! The hashes of policies, for `lib/policy-hash.ts`.

use wasm_bindgen::prelude::*;

use super::json::document;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::PaymentRulebook;
use crate::json::{Invalid, Nulls};
use crate::policy::Policy;

fn mistake(invalid: Invalid) -> Error {
    Error::invalid(ErrorCode::InvalidPolicy, "policy", &invalid)
}

#[wasm_bindgen(js_name = hashPolicy)]
pub fn hash_policy(policy: &JsValue) -> Result<String> {
    let policy = document(policy, "policy", ErrorCode::InvalidPolicy)?;
    // Only the shape is checked. A policy of long ago, or one that routes have changed, may hold
    // what a gate would refuse in a file.
    let policy: Policy = policy.root().decode(Nulls::Refused).map_err(mistake)?;
    Ok(policy.hash())
}

#[wasm_bindgen(js_name = hashPaymentPolicy)]
pub fn hash_payment_policy(policy: &JsValue) -> Result<String> {
    let policy = document(policy, "policy", ErrorCode::InvalidPolicy)?;
    Ok(PaymentRulebook::read(policy.root()).map_err(mistake)?.hash)
}
