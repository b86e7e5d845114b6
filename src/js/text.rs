//! Copies long strings into the module. wasm-bindgen's own copy is a loop in JavaScript, a
//! character at a time, which would take most of the time of a governed call with a large input.

use js_sys::JsString;
use wasm_bindgen::prelude::*;

use crate::limits::REQUEST_BYTES;

#[wasm_bindgen]
extern "C" {
    type TextEncoder;

    #[wasm_bindgen(constructor)]
    fn new() -> TextEncoder;
    #[wasm_bindgen(method, js_name = encodeInto)]
    fn encode_into(this: &TextEncoder, text: &JsString, bytes: &mut [u8]) -> Encoded;

    type Encoded;

    #[wasm_bindgen(method, getter)]
    fn read(this: &Encoded) -> usize;
    #[wasm_bindgen(method, getter)]
    fn written(this: &Encoded) -> usize;
}

thread_local! {
    static ENCODER: TextEncoder = TextEncoder::new();
}

/// Copies a JavaScript string in as UTF-8. A lone surrogate becomes U+FFFD.
pub fn copy_in(text: &JsString) -> String {
    let units = text.length() as usize;
    // The first try has room only for ASCII. What is left after it takes at most three bytes a unit.
    let mut bytes = vec![0; units];
    loop {
        let encoded = ENCODER.with(|encoder| encoder.encode_into(text, &mut bytes));
        let left = units - encoded.read();
        let written = encoded.written();
        if left == 0 {
            bytes.truncate(written);
            return String::from_utf8(bytes).unwrap_throw();
        }
        bytes.resize(written + left * 3, 0);
    }
}

/// Copies a string in. Returns `None` if the value is not a string, or has more than `max_bytes` of
/// UTF-8.
pub fn text_within(value: &JsValue, max_bytes: usize) -> Option<String> {
    let text = value
        .dyn_ref::<JsString>()
        .filter(|text| text.length() as usize <= max_bytes)?;
    Some(copy_in(text)).filter(|text| text.len() <= max_bytes)
}

/// Copies in an id or a token. A value that is not a string, or is over 1 MiB, becomes the empty
/// string, which no caller accepts.
pub fn text_or_empty(value: &JsValue) -> String {
    text_within(value, REQUEST_BYTES).unwrap_or_default()
}
