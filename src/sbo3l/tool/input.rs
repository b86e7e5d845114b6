//! Reading what a model passes to the payment tool.

use super::envelope::ErrorEnvelope;
use crate::json::{Document, Json, to_json};
use crate::limits::{PAYMENT_REQUEST_BYTES, REQUEST_DEPTH};
use crate::object;

pub fn unreadable_input(detail: &str) -> Json {
    object! { "error": "input is not valid JSON", "detail": detail }
}

/// Reads the request from its own text or from `{ aprp_json }`. The error is the envelope to answer
/// the model with.
pub fn read_input(input: &str) -> Result<Document<'static>, Json> {
    let parse = |text: &str| {
        if text.len() > PAYMENT_REQUEST_BYTES {
            return Err(to_json(&ErrorEnvelope::new(
                "input_too_large",
                None,
                "a payment request may be at most 2 MiB",
            )));
        }
        Document::parse(text.to_owned(), REQUEST_DEPTH)
            .map_err(|error| unreadable_input(&error.to_string()))
    };
    let mut document = parse(input)?;
    let wrapped = document.root().get("aprp_json");
    if !wrapped.is_missing() {
        document = parse(&wrapped.shown())?;
    }
    let request = document.root();
    if !request.is_object() {
        return Err(
            object! { "error": "input must be a JSON object (APRP)", "input_received_type": request.kind().name() },
        );
    }
    request
        .canonical()
        .map_err(|problem| unreadable_input(&problem.to_string()))?;
    Ok(document)
}
