//! Separates a receiver's URL from the user name and password in it. No error message quotes any of
//! them.

use base64ct::{Base64, Encoding};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::json::Invalid;

#[derive(Clone)]
pub struct Address {
    /// The URL without its user name and password, which `fetch` would refuse and quote in its
    /// error.
    pub url: String,
    /// The value of the header `Authorization`.
    pub authorization: Option<String>,
}

impl Address {
    pub fn read(field: &str, text: &str) -> Result<Self, Invalid> {
        let not_a_url = || Invalid::field(field, "must be an http or https URL");
        let is_http =
            |url: &Url| matches!(url.scheme(), "http" | "https") && text.trim_ascii() == text;
        let mut url = Url::parse(text)
            .ok()
            .filter(is_http)
            .ok_or_else(not_a_url)?;
        if url.username().is_empty() && url.password().is_none() {
            return Ok(Self {
                url: text.into(),
                authorization: None,
            });
        }
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).collect::<Vec<u8>>());
        // RFC 7617 allows no colon in the user name, and no control character in either part.
        Invalid::unless(
            !user.contains(&b':'),
            field,
            "must have no colon in its user name",
        )?;
        let pair = [user, password].join(&b':');
        let problem = "must have no control character in its user name or password";
        Invalid::unless(!pair.iter().any(u8::is_ascii_control), field, problem)?;
        url.set_username("")
            .and(url.set_password(None))
            .map_err(|()| not_a_url())?;
        Ok(Self {
            url: url.into(),
            authorization: Some(["Basic ", &Base64::encode_string(&pair)].concat()),
        })
    }
}
