//! URLs and email addresses.

use std::borrow::Cow;

use percent_encoding::{CONTROLS, utf8_percent_encode};

/// The schemes whose hosts every parser puts in lower case.
const WEB_SCHEMES: [&str; 5] = ["https", "http", "wss", "ws", "ftp"];

/// The parts of a URL, as they are written.
pub struct UrlParts<'a> {
    pub scheme: &'a str,
    pub host: &'a str,
    /// The port, which is empty if the URL has none.
    pub port: &'a str,
    path: &'a str,
}

impl<'a> UrlParts<'a> {
    /// Returns the path as a request would carry it.
    pub fn escaped_path(&self) -> Cow<'a, str> {
        if self.path.is_empty() {
            "/".into()
        } else {
            utf8_percent_encode(self.path, CONTROLS).into()
        }
    }
}

/// Returns the text up to the first of the `ends`, and the rest.
fn split_before<'a>(text: &'a str, ends: &[u8]) -> (&'a str, &'a str) {
    let end = text.bytes().position(|byte| ends.contains(&byte));
    end.and_then(|end| text.split_at_checked(end))
        .unwrap_or((text, ""))
}

fn is_made_of(text: &str, marks: &[u8]) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
}

pub fn url(text: &str) -> Option<UrlParts<'_>> {
    if text
        .chars()
        .any(|letter| letter == '\\' || letter.is_control() || letter.is_whitespace())
    {
        return None;
    }
    let (scheme, rest) = split_before(text, b":");
    let (authority, rest) = split_before(rest.strip_prefix("://")?, b"/?#");
    let (host, port) = split_before(authority, b":");
    let (path, _) = split_before(rest, b"?#");
    let port = if port.is_empty() {
        port
    } else {
        port.get(1..).filter(|port| is_decimal(port, 1, 65_535))?
    };

    let is_web = WEB_SCHEMES
        .iter()
        .any(|web| scheme.eq_ignore_ascii_case(web));
    let is_other = || {
        let is_scheme = is_made_of(scheme, b"+-.")
            && scheme.starts_with(|first: char| first.is_ascii_alphabetic());
        // Browsers rewrite a file URL's host, and keep the case of any other.
        is_scheme
            && !scheme.eq_ignore_ascii_case("file")
            && !host.bytes().any(|byte| byte.is_ascii_uppercase())
    };
    // Older parsers end the host only at a slash, and take `https://a#@b` to b.
    let hides_user_info = path.is_empty() && rest.contains('@');
    let is_plain =
        (is_web || is_other()) && (is_host_name(host) || is_ipv4(host)) && is_plain_path(path);
    (is_plain && !hides_user_info).then_some(UrlParts {
        scheme,
        host,
        port,
        path,
    })
}

/// Returns whether the text is a number in this range with no sign and no leading zero, which some
/// programs read as octal.
fn is_decimal(text: &str, least: u32, most: u32) -> bool {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
        && text
            .parse()
            .is_ok_and(|number| (least..=most).contains(&number))
}

fn is_ipv4(host: &str) -> bool {
    host.split('.').count() == 4 && host.split('.').all(|part| is_decimal(part, 0, 255))
}

/// A final dot is refused, since `example.com.` is the same host and not the same text.
fn is_host_name(host: &str) -> bool {
    let mut last = "";
    let has_plain_labels = host
        .split('.')
        .inspect(|label| last = label)
        .all(|label| is_made_of(label, b"-_"));
    // A host that ends in a number is an IP address to a browser: `2130706433`, `127.1`, `0x7f.0x1`.
    let is_number = matches!(last.as_bytes(), [b'0', b'x' | b'X', ..])
        || last.bytes().all(|byte| byte.is_ascii_digit());
    has_plain_labels && !is_number
}

/// Returns whether the path is the same to a server that decodes, resolves or escapes it as to one
/// that does not.
fn is_plain_path(path: &str) -> bool {
    // This counts the dots of the current segment, and is `None` once it has anything else.
    let mut dots = Some(0);
    let mut bytes = path.bytes().chain([b'/']);
    while let Some(mut byte) = bytes.next() {
        if byte == b'%' {
            let mut digit = || char::from(bytes.next()?).to_digit(16);
            let Some((high, low)) = digit().zip(digit()) else {
                return false;
            };
            byte = (high * 16 + low) as u8;
            // `/%61dmin` is `/admin` to a server, and would not be to a rule.
            if byte.is_ascii_alphanumeric() || matches!(byte, 0 | b'-' | b'.' | b'_' | b'~') {
                return false;
            }
        } else if matches!(byte, b'"' | b'<' | b'>' | b'^' | b'`' | b'{' | b'|' | b'}') {
            return false;
        }
        dots = match byte {
            // Some servers end a segment at an encoded slash, or drop what follows a semicolon.
            b'/' | b'\\' | b';' if matches!(dots, Some(1 | 2)) => return false,
            b'/' | b'\\' => Some(0),
            b'.' => dots.map(|count| count + 1),
            _ => None,
        };
    }
    true
}

/// One bare address.
pub struct EmailAddress<'a> {
    pub domain: &'a str,
}

pub fn email(text: &str) -> Option<EmailAddress<'_>> {
    let (local, domain) = text.split_once('@')?;
    // `%` and `!` route mail onwards, `/` and `|` name a file or a program, `=?` starts encoded text, and
    // a leading hyphen is an option to sendmail.
    let is_plain =
        local.split('.').all(|atom| is_made_of(atom, b"_+-'=&#~")) && !local.starts_with('-');
    // A mail server adds its own domain to a name with no dot.
    let is_whole = domain.contains('.') && is_host_name(domain);
    (is_plain && is_whole && text.len() <= 254).then_some(EmailAddress { domain })
}
