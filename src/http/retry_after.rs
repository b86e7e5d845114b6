//! `Retry-After`, which is a number of seconds or a date (RFC 9110, section 10.2.3).

use std::time::UNIX_EPOCH;

use crate::host::Millis;

fn http_date(text: &str) -> Option<Millis> {
    let since_epoch = httpdate::parse_http_date(text)
        .ok()?
        .duration_since(UNIX_EPOCH)
        .ok()?;
    since_epoch.as_millis().try_into().ok()
}

/// Turns a date into the seconds until then, and leaves any other value as it is. The seconds count
/// from the answer's own `Date` header where there is one, since our clock may differ from the
/// server's.
pub fn retry_after_in_seconds(retry_after: String, date: Option<String>, now: Millis) -> String {
    let Some(then) = http_date(&retry_after) else {
        return retry_after;
    };
    let now = date.as_deref().and_then(http_date).unwrap_or(now);
    then.saturating_sub(now)
        .max(0)
        .unsigned_abs()
        .div_ceil(1000)
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_counts_from_the_servers_clock_or_else_ours() {
        let read = |value: &str, date: Option<&str>| {
            retry_after_in_seconds(value.into(), date.map(String::from), 500)
        };
        assert_eq!(read("Thu, 01 Jan 1970 00:01:30 GMT", None), "90");
        assert_eq!(
            read(
                "Thu Jan  1 00:01:30 1970",
                Some("Thursday, 01-Jan-70 00:01:00 GMT")
            ),
            "30"
        );
        assert_eq!(
            read(
                "Thu, 01 Jan 1970 00:01:30 GMT",
                Some("Fri, 02 Jan 1970 00:00:00 GMT")
            ),
            "0"
        );
        assert_eq!(read("Thu, 01 Jan 1970 00:01:30 GMT", Some("today")), "90");
        for other in [
            "5",
            "soon",
            "",
            "Fri, 32 Dec 9999 23:59:59 GMT",
            "Thü, 01 Jan 1970 00:01:30 GM",
        ] {
            assert_eq!(read(other, None), other);
        }
    }
}
