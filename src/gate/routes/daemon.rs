//! The SBO3L daemon's routes, under `/v1/`, with its statuses and its words.

use std::rc::Rc;

use super::Connection;
use super::errors::refusal;
use super::repeated_key::find_repeated_key;
use super::request::{bearer_token, is_json_type};
use super::toll::Fare;
use super::visit::{Dialect, Origin, Visit};
use crate::calendar::iso;
use crate::error::{Error, Result};
use crate::gate::operations::payments::{PaymentProblem, Submission};
use crate::gate::operations::{Gate, OperationError, STORE_ADVICE};
use crate::gate::payments::{FROZEN_CODE, PolicyFault};
use crate::gate::users::Caller;
use crate::http::Method::{Get, Head, Post};
use crate::http::{Request, Response};
use crate::json::{Document, Hazard, ObjectWriter, Value, name_of, to_json};
use crate::keeperhub::{HeldBy, PAYMENT_PENDING};
use crate::limits::{PAYMENT_REQUEST_BYTES, REQUEST_DEPTH};
use crate::makerchecker::wire::ApprovalStatus;
use crate::object;
use crate::sbo3l::client::Payer;
use crate::sbo3l::jwt::{looks_like_jwt, verified_subject};
use crate::sbo3l::wire::{PaymentRequestResponse, ProblemDetail};
use crate::sbo3l::x402::Description;

#[inline(never)]
fn problem(status: u16, code: &str, title: &str, detail: &str) -> Error {
    refusal(status, to_json(&ProblemDetail::new(status, code, title, detail)))
}

/// The members of a problem document, for one that has more.
fn problem_members(status: u16, code: &str, title: &str, detail: &str) -> ObjectWriter {
    let (standard, mut body) =
        (to_json(&ProblemDetail::new(status, code, title, detail)), ObjectWriter::default());
    body.copy(standard.parse().unwrap_or_default().root(), &|_, _| true);
    body
}

fn invalid_token() -> Error {
    problem(401, "auth.invalid_token", "Invalid authorization token", "bearer or JWT validation failed")
}

impl Gate {
    pub(super) async fn route_daemon(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Response> {
        let wrong_method = |allowed| Ok(Response::text(405, "").with_header("allow", allowed));
        match (request.path.as_str(), request.method) {
            ("/v1/payment-requests", Post) => self.submit_payment(known, request, connection).await,
            ("/v1/health", Get | Head) => Ok(Response::text(200, "ok")),
            ("/v1/healthz", Get | Head) => Ok(self.daemon_status().await),
            ("/v1/payment-requests", _) => wrong_method("POST"),
            ("/v1/health" | "/v1/healthz", _) => wrong_method("GET,HEAD"),
            _ => Ok(Response::text(404, "")),
        }
    }

    async fn daemon_status(self: &Rc<Self>) -> Response {
        let Ok(status) = self.payment_status().await else {
            return Response::json(503, object! { "status": "unhealthy" });
        };
        let body = object! {
            "status": "ok", "version": env!("CARGO_PKG_VERSION"), "audit_chain_head": status.last_decision_hash,
            "audit_chain_length": status.decisions, "uptime_seconds": status.uptime_seconds,
        };
        Response::json(200, body)
    }

    async fn submit_payment(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Response> {
        let caller = match known {
            Some(caller) => caller.clone(),
            None => self.authenticate_payer(request).await?,
        };
        let visit = Visit::new(self, &caller, Origin::of(known), Dialect::Payments)?;
        let body = visit.read_body(request, connection, PAYMENT_REQUEST_BYTES, Fare::Outcome).await?;
        let document = match parse_payment(request, &body) {
            Ok(document) => document,
            Err(refusal) => return Ok(refusal),
        };
        let key = idempotency_key(request)?;
        visit.count_payment(document.root(), body.len()).await?;
        let payer = payer(request)?;
        if payer == Payer::Caller && self.forgets_by_default() {
            return Err(problem(500, "policy.config_error", "The gate names no store", STORE_ADVICE));
        }
        let purchase = purchase(request, document.root())?;
        let Some(submission) = Submission::new(document, key, payer, purchase) else {
            return Ok(unreadable(&"it has no canonical form"));
        };
        let paid = self.pay(&caller, &submission, &|| connection.when_gone()).await?;
        let answer = paid.map_err(|refused| describe(refused, &caller, &submission, key.unwrap_or("")))?;
        let response =
            Response::json(200, to_json(&PaymentRequestResponse::new(answer.receipt, answer.rule_id)));
        let Some(approval_id) = answer.approval_id else { return Ok(response) };
        let response = response.with_header(Response::APPROVAL_HEADER, &approval_id);
        Ok(match submission.approval_status.get() {
            Some(status) => response.with_header(Response::APPROVAL_STATUS_HEADER, &name_of(&status)),
            None => response,
        })
    }

    async fn authenticate_payer(self: &Rc<Self>, request: &Request) -> Result<Rc<Caller>> {
        if request.headers.get("authorization").is_none() {
            let detail = "missing Authorization header; send a user's key or a JWT as a bearer token";
            return Err(problem(401, "auth.required", "Authorization required", detail));
        }
        let token = bearer_token(request).unwrap_or("");
        let Some(key) = self.config().jwt_key.filter(|_| looks_like_jwt(token)) else {
            return self.caller_with_key(token).await.map_err(|refused| match *refused {
                OperationError::Fault(fault) => fault,
                _ => invalid_token(),
            });
        };
        let agent = verified_subject(token, &key, self.journal.now()?).ok_or_else(invalid_token)?;
        Ok(Rc::new(Caller::of_jwt(&agent)))
    }
}

fn unreadable(why: &dyn std::fmt::Display) -> Response {
    Response::text(400, &format!("Failed to parse the request body as JSON: {why}"))
}

/// Like the daemon, ignores text after the value, and refuses in plain text.
fn parse_payment(request: &Request, body: &[u8]) -> Result<Document<'static>, Response> {
    if !is_json_type(request) {
        return Err(Response::text(415, "Expected request with `Content-Type: application/json`"));
    } else if body.len() > PAYMENT_REQUEST_BYTES {
        return Err(Response::text(413, "the request body is over 2 MiB"));
    }
    let text = std::str::from_utf8(body).map_err(|_| unreadable(&"it is not UTF-8"))?;
    let (document, _) = Document::parse_prefix(text, REQUEST_DEPTH).map_err(|error| unreadable(&error))?;
    if let Some(path) = find_repeated_key(document.root()) {
        return Err(unreadable(&format_args!("it has the key {path} twice")));
    }
    match document.root().first_hazard(Hazard::UNHASHABLE) {
        Some((hazard, path)) => Err(unreadable(&format_args!("it holds {hazard} at {path}"))),
        None => Ok(document.into_owned()),
    }
}

/// A misspelt value is refused, since its sender would pay and so would the workflow.
fn payer(request: &Request) -> Result<Payer> {
    match request.headers.get(Request::PAYER_HEADER) {
        None => Ok(Payer::Workflow),
        Some("caller") => Ok(Payer::Caller),
        Some(_) => Err(problem(400, "protocol.payer_invalid", "X-Payer is not valid", "expected caller")),
    }
}

/// An approver must not be shown another purchase than the one whose hash goes on the chain.
fn purchase(request: &Request, payment: Value) -> Result<Option<Description>> {
    let invalid = || {
        let detail = "expected a JSON object in base64url, whose SHA-256 is x402_payload.resource_hash";
        problem(400, "protocol.purchase_invalid", "X-Purchase is not valid", detail)
    };
    let header = request.headers.get(Request::PURCHASE_HEADER);
    header.map(|header| Description::from_header(header, payment).ok_or_else(invalid)).transpose()
}

fn idempotency_key(request: &Request) -> Result<Option<&str>> {
    let Some(key) = request.headers.get("idempotency-key").filter(|key| !key.is_empty()) else {
        return Ok(None);
    };
    let (title, detail) = match key.len() {
        _ if !key.is_ascii() => ("Idempotency-Key is not ASCII", "expected ASCII characters".into()),
        16..=64 => return Ok(Some(key)),
        length => ("Idempotency-Key length out of range", format!("expected 16..=64 chars, got {length}")),
    };
    Err(problem(400, "protocol.idempotency_key_invalid", title, &detail))
}

fn describe(refused: PaymentProblem, caller: &Caller, submission: &Submission, key: &str) -> Error {
    use PaymentProblem::*;
    let about_key = |code, title, detail: &str| problem(409, code, title, &format!("key={key} {detail}"));
    let about_repeat = |status, code, title, detail: &str, approval: Option<ApprovalStatus>| {
        let mut body = problem_members(status, code, title, detail);
        refusal(status, body.put_some("approval_status", approval).finish())
    };
    match refused {
        NotCallersAgent if caller.is_jwt => problem(
            401,
            "auth.agent_id_mismatch",
            "JWT subject does not match APRP agent_id",
            "the JWT `sub` claim must equal the APRP `agent_id`",
        ),
        NotCallersAgent => problem(
            401,
            "auth.agent_id_mismatch",
            "Key does not match APRP agent_id",
            "this key may not act as the APRP `agent_id`",
        ),
        KeyRefused => invalid_token(),
        Auditor => problem(403, "auth.forbidden", "Forbidden", "an auditor only reads"),
        Frozen => problem(
            409,
            FROZEN_CODE,
            "Gate frozen",
            "this request was allowed earlier, and that allow is held back while the gate is frozen or its policy halts this agent or denies this payee",
        ),
        Malformed(mistake) => problem(400, mistake.code, mistake.title, &mistake.detail()),
        Expired { late_seconds, now } => {
            let (expiry, now) = (submission.field("expiry"), iso(now));
            let detail = format!(
                "request.expiry {expiry} is {late_seconds}s in the past (now={now}, skew tolerance=60s)"
            );
            problem(400, "protocol.aprp_expired", "APRP expired", &detail)
        }
        NonceReplay => {
            let (agent, nonce) = (&submission.agent, &submission.nonce);
            let detail = format!("agent_id={agent}, nonce={nonce} — replay rejected");
            // Otherwise the document is the daemon's, which knows no withdrawal.
            let withdrawn = submission.approval_status.get().filter(|it| *it == ApprovalStatus::Withdrawn);
            about_repeat(409, "protocol.nonce_replay", "Nonce has already been used", &detail, withdrawn)
        }
        KeyConflict => about_key(
            "protocol.idempotency_conflict",
            "Idempotency-Key conflict",
            "was used previously with a different canonical request body",
        ),
        KeyInFlight => about_key(
            "protocol.idempotency_in_flight",
            "Idempotency-Key in flight",
            "is still being processed",
        ),
        KeyRefusedRecently => about_key(
            "protocol.idempotency_in_flight",
            "Idempotency-Key in flight (failed within grace window)",
            "failed in last 60s; retries are blocked during the grace window",
        ),
        Archived => {
            let detail =
                "the answer to this request is from before a rollover, and is in that chain's bundle";
            about_repeat(410, "event_archived", "Answer archived", detail, submission.approval_status.get())
        }
        Pending(equal) => {
            problem(409, PAYMENT_PENDING, "Payment pending", &equal.pending_advice(HeldBy::Gate))
        }
        Policy(fault) => {
            let title = match fault {
                PolicyFault::BrokenRule(_) => "policy engine error",
                PolicyFault::NotADecimal(_) => "budget configuration error",
                PolicyFault::AmountTooLarge(_) => "audit append failed",
            };
            problem(500, fault.code(), title, fault.detail())
        }
        Trigger { failure, holds_equal_payments } => {
            let title = if failure.is_outcome_unknown {
                "Payment outcome unknown"
            } else {
                "KeeperHub refused the payment"
            };
            let advice = failure.advice(HeldBy::Gate, &submission.hash);
            let mut body = problem_members(failure.status(), failure.code(), title, &advice);
            body.put("request_hash", &submission.hash).put("holds_equal_payments", &holds_equal_payments);
            refusal(failure.status(), body.finish())
        }
        CallerGone => {
            problem(408, "transport.caller_gone", "Caller gone", "the caller hung up before an answer")
        }
    }
}
