//! What an x402 payment buys: the HTTP request that it is for.

use crate::json::{Json, ObjectWriter, Value, to_json};

/// A payment request as an approver sees it. Without a purchase, that is `request` itself.
pub fn with_purchase(request: Value, purchase: Value) -> Json {
    if !purchase.is_object() {
        return to_json(&request);
    }
    ObjectWriter::default().put("purchase", &purchase).copy(request, &|_, _| true).finish()
}
