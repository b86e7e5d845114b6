//! The key of a total. An agent writes it, so the spellings that tools take for one thing are one key.

use std::borrow::Cow;

use crate::json::{Number, to_json};
use crate::policy::expression::{Datum, EvalErrorKind};

/// A number is written as its digits, so that `7`, `7.0` and `"7"` are one part.
pub(super) fn key_part(part: &Datum) -> Result<String, EvalErrorKind> {
    Ok(match *part {
        Datum::Text(ref text) => String::from(&**text),
        Datum::Int(number) => number.to_string(),
        Datum::Double(number) if number == (number as i64) as f64 => (number as i64).to_string(),
        Datum::Double(number) if number.is_finite() => Number(number).to_string(),
        _ => return Err(EvalErrorKind::WrongType),
    })
}

/// Returns the key as a JSON list of strings, and also the key as it was sent if that differs.
pub(super) fn keys_of(parts: &[String]) -> (String, Option<String>) {
    let merged: Vec<Cow<str>> = parts.iter().map(|part| one_spelling(part)).collect();
    (
        to_json(&merged).into_string(),
        (merged != parts).then(|| to_json(parts).into_string()),
    )
}

fn one_spelling(text: &str) -> Cow<'_, str> {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        Some(text.trim_start_matches('0'))
            .filter(|digits| !digits.is_empty())
            .unwrap_or("0")
            .into()
    } else if is_mail_address(text) || is_wallet_address(text) {
        text.to_lowercase().into()
    } else {
        text.into()
    }
}

/// This accepts more than `email()` does, since merging can only make a total stricter. A URL or a
/// path that holds an `@` keeps its case.
fn is_mail_address(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.contains(|letter: char| letter.is_whitespace() || "@/\\:".contains(letter))
    };
    text.split_once('@')
        .is_some_and(|(local, domain)| is_part(local) && is_part(domain))
}

/// The case of an Ethereum address is only a checksum.
fn is_wallet_address(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'x' | b'X', digits @ ..]
        if digits.len() == 40 && digits.iter().all(u8::is_ascii_hexdigit))
}
