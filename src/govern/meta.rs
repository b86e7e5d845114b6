//! Refuses a `_meta` that must not reach a tool: one with a payment or a repeated key.

use super::CallerRefusal;
use crate::json::Value;

/// The keys of `_meta` that carry a payment: x402's, as its specification and its first library
/// spell it, and the Machine Payments Protocol's.
const PAYMENT_KEYS: [&str; 3] = ["x402/payment", "x402.payment", "org.paymentauth/credential"];

pub(super) fn refusal_of_meta(meta: Value) -> Option<CallerRefusal> {
    let pays = |key: &str| {
        PAYMENT_KEYS
            .iter()
            .any(|known| known.eq_ignore_ascii_case(key))
    };
    if meta.members().any(|(key, _)| pays(&key.text())) {
        return Some(CallerRefusal::UngovernedPayment);
    }
    CallerRefusal::of_arguments(meta)
}
