//! The SBO3L daemon's routes, under `/v1/`, with its statuses and its words.

mod direct;
mod problems;

use std::ops::RangeInclusive;
use std::rc::Rc;

use self::problems::{Problem, describe, invalid_token};
use super::Connection;
use super::errors::refusal;
use super::repeated_key::find_repeated_key;
use super::request::{bearer_token, is_json_type};
use super::toll::Fare;
use super::visit::{Channel, Dialect, Visit};
use crate::crypto::is_lower_hex;
use crate::error::{Error, Result};
use crate::gate::operations::payments::{Arrival, Submission, WhenGone};
use crate::gate::operations::{Gate, OperationError, STORE_ADVICE};
use crate::gate::users::Caller;
use crate::http::{Request, Response};
use crate::json::{Document, Hazard, Json, Value, to_json};
use crate::limits::{PAYMENT_REQUEST_BYTES, REQUEST_DEPTH};
use crate::object;
use crate::sbo3l::attempt::{ApprovalNews, PaymentAttempt};
use crate::sbo3l::client::Payer;
use crate::sbo3l::jwt::{looks_like_jwt, verified_subject};
use crate::sbo3l::wire::PaymentRequestResponse;
use crate::sbo3l::x402::Description;

const KEY_LENGTHS: RangeInclusive<usize> = 16..=64;

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        refusal(problem.status, problem.document)
    }
}

fn problem(status: u16, code: &str, title: &str, detail: &str) -> Error {
    problems::problem(status, code, title, detail).into()
}

impl Gate {
    pub(super) async fn daemon_status(self: &Rc<Self>) -> Response {
        let Ok(status) = self.payment_status().await else {
            return Response::json(503, object! { "status": "unhealthy" });
        };
        let body = object! {
            "status": "ok", "version": env!("CARGO_PKG_VERSION"), "audit_chain_head": status.last_decision_hash,
            "audit_chain_length": status.decisions, "uptime_seconds": status.uptime_seconds,
        };
        Response::json(200, body)
    }

    pub(super) async fn submit_payment(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Response> {
        let caller = match known {
            Some(caller) => caller.clone(),
            None => self.authenticate_payer(request).await?,
        };
        let visit = Visit::new(self, &caller, Channel::of(known), Dialect::Payments)?;
        let body = visit
            .read_body(request, connection, PAYMENT_REQUEST_BYTES, Fare::Outcome)
            .await?;
        let document = match parse_payment(request, &body) {
            Ok(document) => document,
            Err(refusal) => return Ok(refusal),
        };
        let key = idempotency_key(request)?;
        visit.count_payment(document.root(), body.len()).await?;
        let payer = payer(request)?;
        if payer == Payer::Caller && self.forgets_by_default() {
            return Err(problem(
                500,
                "policy.config_error",
                "The gate names no store",
                STORE_ADVICE,
            ));
        }
        let purchase = purchase(request, document.root())?;
        let attempt = PaymentAttempt {
            payer,
            purchase: purchase.as_ref(),
            purchase_id: purchase_id(request)?,
            ..PaymentAttempt::new(document.root().raw(), key)
        };
        let Ok(arrival) = Submission::read(document.root(), attempt) else {
            return Ok(unreadable(&"it has no canonical form"));
        };
        let when_gone = || connection.when_gone();
        let (answer, approval) = self
            .answer_payment(&caller, arrival, key.unwrap_or(""), &when_gone)
            .await?;
        Ok(approval.add_to(match answer {
            Ok(answer) => Response::json(200, answer),
            Err(problem) => Response::json(problem.status, problem.document),
        }))
    }

    /// Runs the payment, and puts its result into the daemon's response or problem document.
    async fn answer_payment(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        arrival: Arrival,
        key: &str,
        when_gone: WhenGone<'_>,
    ) -> Result<(Result<Json, Problem>, ApprovalNews)> {
        let (paid, approval) = self.pay(caller, arrival, when_gone).await?;
        let answer = match paid {
            Ok(answer) => Ok(to_json(&PaymentRequestResponse::new(
                answer.receipt,
                answer.rule_id,
            ))),
            Err(refused) => Err(describe(refused, &approval, caller, key)),
        };
        Ok((answer, approval))
    }

    async fn authenticate_payer(self: &Rc<Self>, request: &Request) -> Result<Rc<Caller>> {
        if request.headers.get("authorization").is_none() {
            let detail =
                "missing Authorization header; send a user's key or a JWT as a bearer token";
            return Err(problem(
                401,
                "auth.required",
                "Authorization required",
                detail,
            ));
        }
        let token = bearer_token(request).unwrap_or("");
        let Some(key) = self.config().jwt_key.filter(|_| looks_like_jwt(token)) else {
            return self
                .caller_with_key(token)
                .await
                .map_err(|refused| match *refused {
                    OperationError::Fault(fault) => fault,
                    _ => invalid_token().into(),
                });
        };
        let agent = verified_subject(token, &key, self.journal.now()?).ok_or_else(invalid_token)?;
        Ok(Rc::new(Caller::of_jwt(&agent)))
    }
}

fn unreadable(why: &dyn std::fmt::Display) -> Response {
    Response::text(
        400,
        &format!("Failed to parse the request body as JSON: {why}"),
    )
}

/// Parses the body as the daemon does: text after the value is ignored, and a refusal is plain
/// text.
fn parse_payment<'b>(request: &Request, body: &'b [u8]) -> Result<Document<'b>, Response> {
    if !is_json_type(request) {
        return Err(Response::text(
            415,
            "Expected request with `Content-Type: application/json`",
        ));
    } else if body.len() > PAYMENT_REQUEST_BYTES {
        return Err(Response::text(413, "the request body is over 2 MiB"));
    }
    let text = std::str::from_utf8(body).map_err(|_| unreadable(&"it is not UTF-8"))?;
    let (document, _) =
        Document::parse_prefix(text, REQUEST_DEPTH).map_err(|error| unreadable(&error))?;
    if let Some(path) = find_repeated_key(document.root()) {
        return Err(unreadable(&format_args!("it has the key {path} twice")));
    }
    match document.root().first_hazard(Hazard::UNHASHABLE) {
        Some((hazard, path)) => Err(unreadable(&format_args!("it holds {hazard} at {path}"))),
        None => Ok(document),
    }
}

/// A misspelt value is refused. If it fell back to the default, both its sender and the workflow
/// would pay.
fn payer(request: &Request) -> Result<Payer> {
    match request.headers.get(Request::PAYER_HEADER) {
        None => Ok(Payer::Workflow),
        Some("caller") => Ok(Payer::Caller),
        Some(_) => Err(problem(
            400,
            "protocol.payer_invalid",
            "X-Payer is not valid",
            "expected caller",
        )),
    }
}

/// Reads the `X-Purchase` header. An approver must be shown only the purchase whose hash goes on
/// the chain.
fn purchase(request: &Request, payment: Value) -> Result<Option<Description>> {
    let invalid = || {
        let detail =
            "expected a JSON object in base64url, whose SHA-256 is x402_payload.resource_hash";
        problem(
            400,
            "protocol.purchase_invalid",
            "X-Purchase is not valid",
            detail,
        )
    };
    let header = request.headers.get(Request::PURCHASE_HEADER);
    header
        .map(|header| Description::from_header(header, payment).ok_or_else(invalid))
        .transpose()
}

fn purchase_id(request: &Request) -> Result<Option<&str>> {
    match request.headers.get(Request::PURCHASE_ID_HEADER) {
        Some(id) if !is_lower_hex(id, 64) => Err(problem(
            400,
            "protocol.purchase_invalid",
            "X-Purchase-Id is not valid",
            "expected 64 hex digits",
        )),
        id => Ok(id),
    }
}

fn idempotency_key(request: &Request) -> Result<Option<&str>> {
    let Some(key) = request
        .headers
        .get("idempotency-key")
        .map(str::trim_ascii)
        .filter(|key| !key.is_empty())
    else {
        return Ok(None);
    };
    let (title, detail) = match key.len() {
        _ if !key.is_ascii() => (
            "Idempotency-Key is not ASCII",
            "expected ASCII characters".into(),
        ),
        length if KEY_LENGTHS.contains(&length) => return Ok(Some(key)),
        length => (
            "Idempotency-Key length out of range",
            format!("expected 16..=64 chars, got {length}"),
        ),
    };
    Err(problem(
        400,
        "protocol.idempotency_key_invalid",
        title,
        &detail,
    ))
}
