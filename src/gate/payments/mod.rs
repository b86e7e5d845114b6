//! The SBO3L daemon's routes.

mod budgets;
mod context;
mod decide;
mod desk;
mod execute;
pub mod expression;
mod rulebook;

use std::rc::Rc;

pub use budgets::usage;
pub use desk::Desk;
pub use rulebook::Rulebook;

use self::decide::{Next, Submission};
use super::Gate;
use super::routes::is_json_type;
use super::users::Caller;
use crate::error::{Error, ErrorResponse, Result};
use crate::http::{Method, Request, Response};
use crate::json::{Document, Hazard, Value, to_json};
use crate::limits::{PAYMENT_REQUEST_BYTES, REQUEST_DEPTH};
use crate::object;
use crate::sbo3l::jwt::{looks_like_jwt, verified_subject};
use crate::sbo3l::wire::ProblemDetail;

impl From<ProblemDetail> for Error {
    #[inline(never)]
    fn from(problem: ProblemDetail) -> Self {
        Self::Api(Box::new(ErrorResponse {
            status: problem.status,
            body: to_json(&problem).into_string(),
            retry_after_ms: None,
        }))
    }
}

fn problem(status: u16, code: &str, title: &str, detail: &str) -> Error {
    ProblemDetail::new(status, code, title, detail).into()
}

pub async fn route(
    gate: &Rc<Gate>,
    known: Option<&Rc<Caller>>,
    request: &Request,
    body: &[u8],
) -> Result<Response> {
    let wrong_method = |allowed| Ok(Response::text(405, "").with_header("allow", allowed));
    match (request.path.as_str(), request.method) {
        ("/v1/payment-requests", Method::Post) => match read_request(request, body) {
            Ok(document) => submit(gate, known, request, document.root()).await,
            Err(refusal) => Ok(refusal),
        },
        ("/v1/health", Method::Get) => Ok(Response::text(200, "ok")),
        ("/v1/healthz", Method::Get) => {
            Ok(status(gate).unwrap_or_else(|_| Response::json(503, object! { "status": "unhealthy" })))
        }
        ("/v1/payment-requests", _) => wrong_method("POST"),
        ("/v1/health" | "/v1/healthz", _) => wrong_method("GET"),
        _ => Ok(Response::text(404, "")),
    }
}

/// Counts payment decisions only, as the daemon does. It needs no key, so it says nothing of the rest.
fn status(gate: &Gate) -> Result<Response> {
    let (now, state) = (gate.now()?, gate.state()?);
    let last = (state.payments.decisions > 0)
        .then(|| gate.journal.event(state.payments.last_decision_seq))
        .transpose()?;
    Ok(Response::json(
        200,
        object! {
            "status": "ok", "version": env!("CARGO_PKG_VERSION"), "audit_chain_head": last.as_ref().map(|event| event.root().get("hash")),
            "audit_chain_length": state.payments.decisions, "uptime_seconds": (now - gate.started_at.get()).max(0) as u64 / 1000,
        },
    ))
}

/// Like the daemon, ignores text after the value, and refuses in plain text.
fn read_request<'b>(request: &Request, body: &'b [u8]) -> Result<Document<'b>, Response> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Response::text(400, &format!("Failed to parse the request body as JSON: {why}"))
    };
    if !is_json_type(request) {
        return Err(Response::text(415, "Expected request with `Content-Type: application/json`"));
    } else if body.len() > PAYMENT_REQUEST_BYTES {
        return Err(Response::text(413, "the request body is over 2 MiB"));
    }
    let text = std::str::from_utf8(body).map_err(|_| unreadable(&"it is not UTF-8"))?;
    let (document, _) = Document::parse_prefix(text, REQUEST_DEPTH).map_err(|error| unreadable(&error))?;
    match document.root().first_hazard(Hazard::UNHASHABLE) {
        Some((hazard, path)) => Err(unreadable(&format_args!("it holds {hazard} at {path}"))),
        None => Ok(document),
    }
}

fn authenticate(gate: &Gate, request: &Request) -> Result<Rc<Caller>> {
    let detail = "missing Authorization header; send a user's key or a JWT as a bearer token";
    let header = request
        .headers
        .get("authorization")
        .ok_or_else(|| problem(401, "auth.required", "Authorization required", detail))?;
    let token = header.strip_prefix("Bearer ").or(header.strip_prefix("bearer ")).unwrap_or("").trim_ascii();
    let caller = match gate.config.jwt_key.as_ref().filter(|_| looks_like_jwt(token)) {
        Some(key) => verified_subject(token, key, gate.now()?).map(|agent| Rc::new(Caller::of_jwt(&agent))),
        None => gate.config.users.by_key(token),
    };
    caller.ok_or_else(|| {
        problem(401, "auth.invalid_token", "Invalid authorization token", "bearer or JWT validation failed")
    })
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

async fn submit(
    gate: &Rc<Gate>,
    known: Option<&Rc<Caller>>,
    http: &Request,
    request: Value<'_>,
) -> Result<Response> {
    let caller = known.cloned().map_or_else(|| authenticate(gate, http), Ok)?;
    // A request that names no agent fails validation, which says more.
    if request.get("agent_id").as_str().is_some_and(|agent| !caller.may_act_as(&agent)) {
        let (title, detail) = match caller.is_jwt {
            true => (
                "JWT subject does not match APRP agent_id",
                "the JWT `sub` claim must equal the APRP `agent_id`",
            ),
            false => ("Key does not match APRP agent_id", "this key may not act as the APRP `agent_id`"),
        };
        return Err(problem(401, "auth.agent_id_mismatch", title, detail));
    }
    let submission = Submission::new(gate, request, idempotency_key(http)?);
    match gate.write(&caller, |tx| submission.stage(tx))? {
        Next::Answer(response) => Ok(response),
        Next::Refuse(problem) => {
            submission.hold_key()?;
            Err(problem)
        }
        Next::Trigger(trigger) => execute::run(gate.clone(), caller, *trigger).await,
    }
}
