//! What `lib/mixed-scripts.ts` calls.

use js_sys::JsString;
use wasm_bindgen::prelude::*;

use super::text::copy_in;
use crate::mixed_scripts;

/// Returns the start and the end of each run of foreign letters, in one flat list of indexes into
/// the JavaScript string.
#[wasm_bindgen(js_name = foreignLetters)]
pub fn foreign_letters(text: &JsValue) -> Vec<u32> {
    let text = text.dyn_ref::<JsString>().map(copy_in).unwrap_or_default();
    let mut bytes = 0;
    let mut units = 0;
    let ends = mixed_scripts::foreign_letters(&text)
        .into_iter()
        .flat_map(|span| [span.start, span.end]);
    ends.map(|end| {
        units += text
            .get(bytes..end)
            .unwrap_or_default()
            .encode_utf16()
            .count() as u32;
        bytes = end;
        units
    })
    .collect()
}
