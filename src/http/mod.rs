//! Requests and answers as plain values, and the rules for repeating a request.

mod endpoint;
mod retry;
mod retry_after;

pub use endpoint::{base_url, bearer, header_value, http_url, path_segment};
pub use retry::{CallOptions, DEFAULT_RETRIES, DEFAULT_TIMEOUT_MS, Exchange, RepeatRule, Sender};
pub use retry_after::retry_after_in_seconds;

use crate::error::{ErrorKind, ErrorResponse, Result};
use crate::host::LocalFuture;
use crate::json::Json;

pub const JSON_TYPE: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    Post,
    Patch,
    Delete,
    Other,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Post => "POST",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
            Self::Other => "OTHER",
        }
    }

    pub fn parse(name: &str) -> Self {
        let known = [Self::Get, Self::Head, Self::Post, Self::Patch, Self::Delete];
        known
            .into_iter()
            .find(|method| method.name() == name)
            .unwrap_or(Self::Other)
    }
}

/// A list of headers. Each name is sent in the case that it was given in, because the official SDKs
/// spell their headers differently.
#[derive(Clone, Default)]
pub struct Headers(pub Vec<(&'static str, String)>);

impl Headers {
    pub fn add(&mut self, name: &'static str, value: &str) {
        self.0.push((name, value.into()));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }
}

pub struct Request {
    pub method: Method,
    /// The transport appends this to its base URL.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: Headers,
    pub body: Option<String>,
    /// Whether the work grows with the data, so that only a timeout of the caller's own applies.
    pub is_long: bool,
}

impl Request {
    /// The request headers that the gate reads.
    pub const HEADERS: [&str; 8] = [
        "authorization",
        "content-type",
        "content-length",
        "transfer-encoding",
        "idempotency-key",
        Self::PAYER_HEADER,
        Self::PURCHASE_HEADER,
        Self::PURCHASE_ID_HEADER,
    ];
    /// With the value `caller`, a gate only decides a payment, and starts no workflow for it.
    pub const PAYER_HEADER: &str = "x-payer";
    /// This header says what an x402 payment buys, for approvers to read.
    pub const PURCHASE_HEADER: &str = "x-purchase";
    /// This header holds a hash that equal x402 purchases share. A gate finds their approval by it.
    pub const PURCHASE_ID_HEADER: &str = "x-purchase-id";

    pub fn new(method: Method, path: String) -> Self {
        Self {
            method,
            path,
            query: Vec::new(),
            headers: Headers::default(),
            body: None,
            is_long: false,
        }
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.query
            .iter()
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: String,
}

impl Response {
    pub const APPROVAL_HEADER: &str = "x-approval-id";
    /// When a payment request is repeated, this header says what has become of its approval.
    pub const APPROVAL_STATUS_HEADER: &str = "x-approval-status";
    /// This header says why a person rejected the approval, in percent-encoded UTF-8.
    pub const APPROVAL_REASON_HEADER: &str = "x-approval-reason";
    /// Every answer of a gate has this header, with the value `1`.
    pub const GATE_HEADER: &str = "governed-tools-gate";
    pub const POLL_HINT_HEADER: &str = "x-poll-interval-hint";
    /// Released clients repeat an approved check only if its denial had this header.
    pub const CHECK_IDEMPOTENCY_HEADER: &str = "x-check-idempotency";
    /// The response headers that the clients read.
    pub const HEADERS: [&str; 6] = [
        "retry-after",
        Self::APPROVAL_HEADER,
        Self::APPROVAL_STATUS_HEADER,
        Self::APPROVAL_REASON_HEADER,
        Self::GATE_HEADER,
        Self::POLL_HINT_HEADER,
    ];

    /// Makes a JSON answer. It sets no content type, since an answer without one is taken as JSON.
    pub fn json(status: u16, body: Json) -> Self {
        Self {
            status,
            headers: Headers::default(),
            body: body.into_string(),
        }
    }

    pub fn text(status: u16, body: &str) -> Self {
        let response = Self {
            status,
            headers: Headers::default(),
            body: body.into(),
        };
        response.with_header("content-type", "text/plain; charset=utf-8")
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.add(name, value);
        self
    }

    pub fn is_from_gate(&self) -> bool {
        self.headers.get(Self::GATE_HEADER).is_some()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Reads a header that counts seconds, and returns milliseconds. Returns `None` if the header
    /// is missing, negative or not a number.
    pub fn seconds_header(&self, name: &str) -> Option<u32> {
        let seconds = self.headers.get(name)?.trim_ascii().parse::<f64>().ok()?;
        (seconds >= 0.0).then_some((seconds * 1000.0) as u32)
    }

    pub fn success(self) -> Result<Self> {
        if self.is_success() {
            return Ok(self);
        }
        let retry_after_ms = self.seconds_header("retry-after");
        Err(ErrorKind::Api(ErrorResponse {
            status: self.status,
            body: self.body,
            retry_after_ms,
        })
        .into())
    }
}

/// Whether the transport may hand `fetch` a signal. The official MakerChecker SDK never does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SignalUse {
    Given,
    Withheld,
}

pub trait Transport {
    /// Resolves once the whole body is read. Dropping the future gives up on the request.
    fn send<'a>(
        &'a self,
        request: &'a Request,
        signal: SignalUse,
    ) -> LocalFuture<'a, Result<Response>>;

    /// Returns how long an attempt may take if the caller has chosen no timeout.
    fn default_timeout_ms(&self, _: &Request) -> Option<u32> {
        Some(DEFAULT_TIMEOUT_MS)
    }

    /// Returns a future that ends when an approval changes. Returns `None` unless the gate is in
    /// this process, since no other can tell.
    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        None
    }
}
