//! What an x402 payment buys: the HTTP request that it is for.
//!
//! A query or a body may hold secrets, so the payment request, which goes on the chain, has only the salted hash
//! of a description. The description travels beside it, and a gate keeps it for approvers alone.

use base64ct::{Base64UrlUnpadded, Encoding};
use url::{Position, Url};

use super::body::Body;
use super::offer::not_signed;
use crate::crypto::{hex, sha256_hex};
use crate::error::Result;
use crate::host::Host;
use crate::json::{CanonicalJson, Document, Json, ObjectWriter, Value, to_json};
use crate::object;

const URL_BYTES: usize = 2_048;
const CONTENT_TYPE_CHARS: usize = 200;
/// The limit on a description. In base64 it stays under the 8 KiB that common proxies allow for a
/// header.
const DESCRIPTION_BYTES: usize = 5_400;
/// A query parameter whose name ends in one of these has its value hidden, even from approvers.
const SECRET_NAMES: [&str; 13] = [
    "key",
    "token",
    "secret",
    "password",
    "passwd",
    "pwd",
    "sig",
    "signature",
    "auth",
    "authorization",
    "credential",
    "jwt",
    "appid",
];

/// Returns the URL without credentials, query or fragment.
pub fn bare_url(url: &Url) -> String {
    [&url.origin().ascii_serialization(), url.path()].concat()
}

fn without_secret(parameter: &str) -> String {
    let is_secret = |name: &str| {
        SECRET_NAMES
            .iter()
            .any(|end| name.to_ascii_lowercase().ends_with(end))
    };
    match parameter.split_once('=') {
        Some((name, _)) if is_secret(name) => [name, "=(hidden)"].concat(),
        _ => parameter.into(),
    }
}

pub struct Purchase {
    pub method: String,
    pub url: Url,
    body: Body,
}

impl Purchase {
    pub fn new(method: String, url: &str, body: Body) -> Result<Self> {
        match Url::parse(url) {
            Ok(url) if url[..Position::AfterQuery].len() <= URL_BYTES => {
                Ok(Self { method, url, body })
            }
            _ => Err(not_signed(
                "the request's URL is not valid, or has over 2,048 characters",
            )),
        }
    }

    /// Returns a hash that is the same for two requests that one approval covers. It has no salt,
    /// so it must stay off the chain.
    pub fn identity(&self) -> String {
        let url = &self.url[..Position::AfterQuery];
        let body = &self.body;
        sha256_hex(
            to_json(
                [
                    &self.method,
                    url,
                    &body.content_type,
                    &body.sha256,
                    &body.layout,
                ]
                .as_slice(),
            )
            .as_str(),
        )
    }

    /// Describes the purchase for approvers. Returns `None` if it has no query and no body, since
    /// the payment request then says everything.
    pub fn describe(&self, host: &dyn Host) -> Result<Option<Description>> {
        if self.url.query().is_none() && self.body.bytes == 0 {
            return Ok(None);
        }
        let mut salt = [0; 16];
        host.fill_random(&mut salt)?;
        let mut shown_bytes = self.body.start.len();
        loop {
            let description = self.description(&hex(&salt), shown_bytes);
            if description.as_str().len() <= DESCRIPTION_BYTES || shown_bytes == 0 {
                return Ok(CanonicalJson::encode(&description).map(Description));
            }
            shown_bytes = shown_bytes * 7 / 8;
        }
    }

    fn description(&self, salt: &str, shown_bytes: usize) -> Json {
        let mut url = bare_url(&self.url);
        if let Some(query) = self.url.query() {
            url.extend([
                "?",
                &query
                    .split('&')
                    .map(without_secret)
                    .collect::<Vec<_>>()
                    .join("&"),
            ]);
        }
        let mut description = ObjectWriter::default();
        let body = &self.body;
        description
            .put("method", &self.method)
            .put("url", &url)
            .put("salt", salt);
        if body.bytes > 0 {
            description
                .put(
                    "body",
                    &*String::from_utf8_lossy(body.start.get(..shown_bytes).unwrap_or_default()),
                )
                .put("bodyBytes", &body.bytes)
                .put("bodyIsCut", &(body.bytes > shown_bytes as u64))
                .put("bodySha256", &body.sha256)
                .put(
                    "contentType",
                    crate::error::excerpt(&body.content_type, CONTENT_TYPE_CHARS),
                );
        }
        description.finish()
    }
}

/// A purchase as approvers read it.
pub struct Description(pub CanonicalJson);

impl Description {
    pub fn to_header(&self) -> String {
        Base64UrlUnpadded::encode_string(self.0.as_str().as_bytes())
    }

    /// Returns `None` unless the header holds the description whose hash is in `request`.
    pub fn from_header(header: &str, request: Value) -> Option<Self> {
        let bytes = (header.len() <= 2 * DESCRIPTION_BYTES)
            .then(|| Base64UrlUnpadded::decode_vec(header))?;
        let document = Document::parse(String::from_utf8(bytes.ok()?).ok()?, 2).ok()?;
        let text = CanonicalJson::of(document.root())
            .ok()
            .filter(CanonicalJson::is_object)?;
        request
            .at("x402_payload.resource_hash")
            .is(&sha256_hex(text.as_str()))
            .then_some(Self(text))
    }

    /// Returns the request's `x402_payload`, which is the only member of the daemon's format that
    /// has a place for the description's hash.
    pub fn payload(&self, request: Value, expiry: &str) -> Json {
        object! {
            "version": 1, "challenge_url": request.at("destination.url"), "method": request.at("destination.method"),
            "amount": request.at("amount.value"), "asset": request.get("token"), "chain": request.get("chain"),
            "recipient": request.at("destination.expected_recipient"), "expires_at": expiry,
            "resource_hash": sha256_hex(self.0.as_str()),
        }
    }
}

/// Returns a payment request as an approver sees it. Without a purchase, that is `request` itself.
pub fn with_purchase(request: Value, purchase: Value) -> Json {
    if !purchase.is_object() {
        return to_json(&request);
    }
    ObjectWriter::default()
        .put("purchase", &purchase)
        .copy(request, &|_, _| true)
        .finish()
}
