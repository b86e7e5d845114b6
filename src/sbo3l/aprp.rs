//! The Agent Payment Request Protocol: what a valid request is, and what identifies a payment.

use url::{Position, Url};

pub use super::shape::InvalidShape;
use super::shape::Shape::{self, Choice, Either, Null, Object, One, Text};
use super::shape::{ANY, TextForm, WRONG_TYPE};
use super::wire::{
    AprpIntent, AprpMethod, AprpPaymentProtocol, AprpResultKind, AprpRiskClass, PaymentRequest,
};
use crate::calendar::iso;
use crate::crypto::{is_lower_hex, sha256_hex};
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Host, Millis};
use crate::ids::{is_ulid, ulid};
use crate::json::{Hazard, Json, ObjectWriter, Value};
use crate::object;

const DEFAULT_VALIDITY_MS: Millis = 5 * 60_000;
/// The most characters in an amount or a time. The daemon bounds neither an amount nor a time's
/// fraction, but a gate must, since even a denied request goes on the chain.
pub const NUMBER_CHARS: usize = 1_024;

/// Returns whether `text` holds only letters, digits and `punctuation`, and does not start with
/// punctuation.
fn is_name(text: &str, is_letter: fn(&u8) -> bool, punctuation: &[u8]) -> bool {
    let fits = |(place, byte): (usize, u8)| {
        is_letter(&byte) || byte.is_ascii_digit() || (place > 0 && punctuation.contains(&byte))
    };
    text.bytes().enumerate().all(fits)
}

fn is_slug(text: &str) -> bool {
    is_name(text, u8::is_ascii_lowercase, b"_-")
}

pub fn is_agent_id(text: &str) -> bool {
    (3..=64).contains(&text.len()) && is_slug(text)
}

pub fn is_chain(text: &str) -> bool {
    (2..=32).contains(&text.len()) && is_slug(text)
}

pub fn is_token(text: &str) -> bool {
    (2..=16).contains(&text.len()) && is_name(text, u8::is_ascii_uppercase, b"")
}

fn is_amount(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    is_digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && is_digits(fraction)
        && fraction.len() <= 18
}

pub fn is_address(text: &str) -> bool {
    text.strip_prefix("0x").is_some_and(|digits| {
        digits.len() == 40 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

const URL: Shape = Text(0, 2048, TextForm::Url);
pub(super) const TIME: Shape = Text(0, NUMBER_CHARS, TextForm::DateTime);
const AMOUNT: Shape = Text(
    0,
    NUMBER_CHARS,
    TextForm::Pattern(r"^(0|[1-9][0-9]*)(\.[0-9]{1,18})?$", is_amount),
);
const ADDRESS: Shape = Text(0, ANY, TextForm::Pattern("^0x[a-fA-F0-9]{40}$", is_address));
pub(super) const HASH: Shape = Text(
    0,
    ANY,
    TextForm::Pattern("^[a-f0-9]{64}$", |text| is_lower_hex(text, 64)),
);

#[rustfmt::skip]
const DESTINATIONS: &[Shape] = &[
    Object(3, &[
        ("type", Choice(&["x402_endpoint"])),
        ("url", URL),
        ("method", Choice(AprpMethod::NAMES)),
        ("expected_recipient", Either("anyOf", &[ADDRESS, Null])),
    ]),
    Object(2, &[("type", Choice(&["eoa", "smart_account"])), ("address", ADDRESS)]),
    Object(3, &[("type", Choice(&["erc20_transfer"])), ("token_address", ADDRESS), ("recipient", ADDRESS)]),
];

#[rustfmt::skip]
const X402_PAYLOAD: Shape = Object(8, &[
    ("version", One),
    ("challenge_url", URL),
    ("method", Choice(AprpMethod::NAMES)),
    ("amount", AMOUNT),
    ("asset", Text(2, 32, TextForm::Any)),
    ("chain", Text(2, 32, TextForm::Any)),
    ("recipient", ADDRESS),
    ("expires_at", TIME),
    ("resource_hash", Either("anyOf", &[HASH, Null])),
    ("provider_signature", Either("anyOf", &[Text(0, 256, TextForm::Any), Null])),
]);

const EXPECTED_RESULT: Shape = Object(
    1,
    &[
        ("kind", Choice(AprpResultKind::NAMES)),
        ("sha256", HASH),
        ("content_type", Text(0, 128, TextForm::Any)),
    ],
);

#[rustfmt::skip]
const REQUEST: Shape = Object(12, &[
    ("agent_id", Text(3, 64, TextForm::Pattern("^[a-z0-9][a-z0-9_-]{2,63}$", is_slug))),
    ("task_id", Text(1, 64, TextForm::Pattern("^[A-Za-z0-9][A-Za-z0-9._:-]{0,63}$", |text| {
        is_name(text, u8::is_ascii_alphabetic, b"._:-")
    }))),
    ("intent", Choice(AprpIntent::NAMES)),
    ("amount", Object(2, &[("value", AMOUNT), ("currency", Choice(&["USD"]))])),
    ("token", Text(2, 16, TextForm::Pattern("^[A-Z0-9]{2,16}$", is_token))),
    ("destination", Either("oneOf", DESTINATIONS)),
    ("payment_protocol", Choice(AprpPaymentProtocol::NAMES)),
    ("chain", Text(2, 32, TextForm::Pattern("^[a-z0-9][a-z0-9_-]{1,31}$", is_chain))),
    ("provider_url", URL),
    ("expiry", TIME),
    ("nonce", Text(0, ANY, TextForm::Pattern("^[0-7][0-9A-HJKMNP-TV-Z]{25}$", is_ulid))),
    ("risk_class", Choice(AprpRiskClass::NAMES)),
    ("x402_payload", Either("anyOf", &[X402_PAYLOAD, Null])),
    ("expected_result", Either("anyOf", &[EXPECTED_RESULT, Null])),
]);

/// Reads a request, or finds the first mistake that the daemon would.
pub fn read(request: Value) -> Result<PaymentRequest, InvalidShape> {
    REQUEST.check(request)?;
    let not_typed = |value, problem: &str| {
        let mut invalid = InvalidShape::about(WRONG_TYPE, value, problem);
        invalid.title = "APRP type round-trip failed";
        invalid
    };
    let expiry = request.get("expiry");
    if !matches!(expiry.text().as_bytes().get(10), Some(b'T' | b't' | b' ')) {
        return Err(
            not_typed(expiry, "must have a T between the date and the time").under("expiry"),
        );
    }
    serde_json::from_str(request.raw())
        .map_err(|error| not_typed(request, &format!("cannot be read: {error}")))
}

/// Adds a nonce and an expiry where `fields` has none, and validates the result.
pub fn complete(fields: Value, host: &dyn Host) -> Result<Json> {
    let now = host.now();
    let mut request = ObjectWriter::default();
    request.copy(fields, &|_, _| true);
    if fields.get("expiry").is_missing() {
        request.put("expiry", &iso(now + DEFAULT_VALIDITY_MS));
    }
    if fields.get("nonce").is_missing() {
        request.put("nonce", &ulid(host, now)?);
    }
    let request = request.finish();
    let invalid = |detail: &str| {
        Error::new(
            ErrorCode::InvalidPaymentRequest,
            format!("invalid payment request: {detail}"),
        )
    };
    if let Some((hazard, path)) = fields.first_hazard(Hazard::UNHASHABLE) {
        return Err(invalid(&format!("it holds {hazard} at {path}")).at(path));
    }
    let checked = read(
        request
            .parse()
            .map_err(|error| invalid(&error.to_string()))?
            .root(),
    );
    match checked {
        Ok(_) => Ok(request),
        Err(wrong) => Err(invalid(&wrong.detail())
            .with_details(object! { "reason": wrong.code })
            .at(wrong.path)),
    }
}

/// Returns the address that receives the money, or a missing value if the destination names none.
pub fn recipient(request: Value) -> Value {
    let destination = request.get("destination");
    let named = ["expected_recipient", "address", "recipient"].map(|name| destination.get(name));
    named
        .into_iter()
        .find(|address| !address.is_nullish())
        .unwrap_or(Value::MISSING)
}

fn identity(agent: &str, task: &str, amount: &str, payee: &str) -> String {
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    // A default port, a dot segment or a fragment changes nothing of what a server is asked for.
    let url = Url::parse(payee).ok();
    let payee = url
        .as_ref()
        .map_or(payee, |url| &url[..Position::AfterQuery]);
    [
        agent,
        task,
        whole,
        fraction.trim_end_matches('0'),
        &payee.to_ascii_lowercase(),
    ]
    .join(" ")
}

impl PaymentRequest {
    /// Returns a text that is the same for two requests that would pay the same thing, however each
    /// spells it. This is how a model's retry with a fresh nonce is recognised.
    pub fn identity(&self) -> String {
        let payee = self
            .destination
            .url()
            .or(self.destination.recipient())
            .unwrap_or("");
        self.identity_with_payee(payee)
    }

    pub fn identity_with_payee(&self, payee: &str) -> String {
        identity(&self.agent_id, &self.task_id, &self.amount.value, payee)
    }
}

/// Returns the hash of `PaymentRequest::identity`, for a request that nobody has validated.
pub fn payment_identity(request: Value) -> Option<String> {
    let text = |path| request.at(path).as_str();
    let payee = text("destination.url").unwrap_or_else(|| recipient(request).text());
    Some(sha256_hex(&identity(
        &text("agent_id")?,
        &text("task_id")?,
        &text("amount.value")?,
        &payee,
    )))
}
