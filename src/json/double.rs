//! Reading a double from text. All code calls this in place of `str::parse::<f64>`, whose tables would
//! add 14 KB to the gzipped module. In wasm the engine's own reader does the work.

/// Reads what `str::parse::<f64>` reads. A number that overflows is infinite.
#[cfg(not(target_arch = "wasm32"))]
pub fn parse_double(text: &str) -> Option<f64> {
    text.parse().ok()
}

/// Reads what `str::parse::<f64>` reads. A number that overflows is infinite.
#[cfg(target_arch = "wasm32")]
pub fn parse_double(text: &str) -> Option<f64> {
    #[wasm_bindgen::prelude::wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_name = Number)]
        fn engine_number(text: &str) -> f64;
    }
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(unsigned) => (-1.0, unsigned),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let is = |word| unsigned.eq_ignore_ascii_case(word);
    if let Ok(whole) = text.parse::<u32>() {
        Some(whole.into())
    } else if is("inf") || is("infinity") {
        Some(sign * f64::INFINITY)
    } else if is("nan") {
        Some(f64::NAN)
    } else {
        // `Number` also takes white space, hex digits and the empty text.
        let is_decimal = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
        (!text.is_empty() && text.bytes().all(is_decimal))
            .then(|| engine_number(text))
            .filter(|read| !read.is_nan())
    }
}
