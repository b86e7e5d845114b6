//! Checks on the text that callers put into URLs and headers. No message quotes it: it may be a key.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Error, ErrorCode, Result};
use crate::host::Host;

/// What `encodeURIComponent` escapes.
const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

pub fn http_url(host: &dyn Host, option: &str, text: &str) -> Result<()> {
    match host.parse_url(text) {
        Some(url) if url.has_credentials => Err(Error::invalid_option(
            option,
            "must not hold a user name or password",
        )),
        Some(url)
            if matches!(url.scheme.as_str(), "http" | "https") && text.trim_ascii() == text =>
        {
            Ok(())
        }
        _ => Err(Error::invalid_option(
            option,
            "must be an http or https URL, such as http://127.0.0.1:3000",
        )),
    }
}

/// Checks a URL that paths are appended to. A web page may give a path on its own origin instead.
pub fn base_url(host: &dyn Host, option: &str, text: &str) -> Result<()> {
    if text.contains(['?', '#']) {
        return Err(Error::invalid_option(
            option,
            "must not have a query or a fragment",
        ));
    }
    let on_own_origin = text.starts_with('/') && !text.starts_with("//");
    if on_own_origin {
        Ok(())
    } else {
        http_url(host, option, text)
    }
}

pub fn header_value<'t>(option: &str, text: &'t str) -> Result<&'t str> {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Ok(text);
    }
    Err(Error::invalid_option(
        option,
        "cannot be sent as a header: it holds a line break or a character outside printable ASCII",
    ))
}

pub fn bearer(option: &str, token: &str) -> Result<String> {
    Ok(format!("Bearer {}", header_value(option, token)?))
}

/// Appends `id` as exactly one path segment. URL parsers resolve dot segments even when they are
/// escaped, and some proxies decode slashes, so those are refused.
pub fn path_segment(path: &mut String, id: &str) -> Result<()> {
    if matches!(id, "" | "." | "..") || id.bytes().any(|byte| byte == b'/' || byte == b'\\') {
        let message =
            "an id or name must be a non-empty string, without slashes, and not \".\" or \"..\"";
        return Err(Error::new(ErrorCode::InvalidId, message));
    }
    path.extend(utf8_percent_encode(id, COMPONENT));
    Ok(())
}
