//! One set of routes, for `gate.fetch` and for clients in process.

mod approvals;
mod call;
mod console;
mod proxy;
mod registry_changes;
mod registry_reads;

use std::rc::Rc;

pub use approvals::stage_request;
pub use call::is_json_type;

use self::call::{Call, domain, refusal};
use super::users::Caller;
use super::{Export, Gate, payments};
use crate::error::{Error, ErrorCode, Result};
use crate::http::Method::{self, Delete, Get, Patch, Post};
use crate::http::{Request, Response};
use crate::json::to_json;
use crate::limits::{PAYMENT_REQUEST_BYTES, REQUEST_BYTES};
use crate::makerchecker::wire::Health;
use crate::object;
use crate::sbo3l::wire::ProblemDetail;

pub enum Served {
    Answer(Response),
    /// A 200 whose body is streamed.
    Bundle(Export),
}

type Handler = fn(&Call) -> Result<Response>;

const EXPORT_PATH: &str = "/api/gate/export";
const SERVER_ONLY: [&str; 5] = ["flows", "runs", "triggers", "webhook-endpoints", "openapi.json"];

/// Under `/api/`; a `:` stands for an id. The busiest come first.
const ROUTES: &[(Method, &str, Handler)] = &[
    (Post, "proxy/sessions/:/check", proxy::check),
    (Post, "proxy/sessions/:/record", proxy::record),
    (Post, "proxy/sessions", proxy::open),
    (Post, "proxy/sessions/:/close", proxy::close),
    (Get, "proxy/sessions/:", proxy::detail),
    (Get, "approvals", approvals::list),
    (Get, "approvals/:", approvals::get),
    (Post, "approvals/:/decision", approvals::decide),
    (Get, "skills", registry_reads::skills),
    (Get, "skills/:", registry_reads::skill),
    (Post, "skills", registry_changes::publish_skill),
    (Post, "skills/:/deprecate", registry_changes::deprecate_skill),
    (Patch, "skills/:", registry_changes::edit_skill),
    (Get, "roles", registry_reads::roles),
    (Get, "roles/:", registry_reads::role),
    (Post, "roles", registry_changes::create_role),
    (Delete, "roles/:", registry_changes::delete_role),
    (Get, "agents", registry_reads::agents),
    (Get, "agents/:", registry_reads::agent),
    (Post, "agents", registry_changes::create_agent),
    (Patch, "agents/:", registry_changes::update_agent),
    (Post, "agents/:/status", registry_changes::set_agent_status),
    (Post, "grants", registry_changes::create_grant),
    (Post, "grants/:/revoke", registry_changes::revoke_grant),
    (Post, "sod-constraints", registry_changes::create_constraint),
    (Post, "sod-constraints/:/revoke", registry_changes::revoke_constraint),
    (Get, "reports/access-review", registry_reads::access_review),
    (Get, "audit/verify", |call| Ok(Response::json(200, to_json(&call.gate.journal.verify()?)))),
    (Get, "gate/me", |call| Ok(Response::json(200, to_json(&call.caller.identity)))),
    (Get, "gate/sessions", console::sessions),
    (Get, "gate/sessions/:/events", console::session_events),
    (Get, "gate/payments", console::payments),
    (Get, "gate/stats", console::stats),
    (Get, "gate/quotas", console::quotas),
    (Get, "gate/budgets", console::budgets),
    (Get, "gate/policy", registry_reads::policy),
    (Post, "gate/policy", registry_changes::apply_policy),
];

/// The id in `path`, or an empty one where `pattern` has none.
fn fit<'p>(pattern: &str, path: &'p str) -> Option<&'p str> {
    let Some((before, after)) = pattern.split_once(':') else { return (pattern == path).then_some("") };
    path.strip_prefix(before)?.strip_suffix(after).filter(|id| !id.is_empty() && !id.contains('/'))
}

fn is_payment_path(path: &str) -> bool {
    path.starts_with("/v1/")
}

impl Gate {
    /// A reader of a body need not go on once it has more bytes than this.
    pub fn body_limit(path: &str) -> usize {
        if is_payment_path(path) { PAYMENT_REQUEST_BYTES } else { REQUEST_BYTES }
    }

    /// Answers a request from outside, which must carry a key. A fault's cause goes to the log only.
    pub async fn serve(self: &Rc<Self>, request: &Request, body: &[u8]) -> Served {
        self.route(None, request, body).await.unwrap_or_else(|fault| {
            let (status, message) = match fault.code() {
                Some(ErrorCode::GateFull) => (507, "the gate's memory is full"),
                Some(ErrorCode::GateClosed) => (503, "the gate is shutting down"),
                _ => (500, "internal error"),
            };
            if status != 503 {
                self.host.warn(&format!("the gate refused a request: {fault}"));
            }
            let body = match is_payment_path(&request.path) {
                true => {
                    to_json(&ProblemDetail::new(status, "audit.write_failed", "audit append failed", message))
                }
                false => object! { "error": message },
            };
            Served::Answer(Response::json(status, body))
        })
    }

    /// `known` is a caller in process, who needs no key. Only the gate's own faults are errors.
    pub(super) async fn route(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        body: &[u8],
    ) -> Result<Served> {
        self.require_open()?;
        let served = match is_payment_path(&request.path) {
            true => Box::pin(payments::route(self, known, request, body)).await.map(Served::Answer),
            false => self.route_api(known, request, body),
        };
        match served {
            Err(Error::Api(refusal)) => Ok(Served::Answer(Response {
                status: refusal.status,
                headers: Default::default(),
                body: refusal.body,
            })),
            served => served,
        }
    }

    fn route_api(&self, known: Option<&Rc<Caller>>, request: &Request, body: &[u8]) -> Result<Served> {
        let Some(path) = request.path.strip_prefix("/api/") else {
            return self.health(request).map(Served::Answer);
        };
        let caller = known.cloned().map_or_else(|| self.authenticate(request), Ok)?;
        let mut candidates = ROUTES.iter().filter(|(method, ..)| *method == request.method);
        if let Some((id, handler)) =
            candidates.find_map(|(_, pattern, handler)| Some((fit(pattern, path)?, handler)))
        {
            let document = call::read_body(request, body)?;
            return handler(&Call::new(self, &caller, request, id, document.as_ref())?).map(Served::Answer);
        }
        if request.method == Get && request.path == EXPORT_PATH {
            Call::new(self, &caller, request, "", None)?.require_admin()?;
            return self.export().map(Served::Bundle);
        }
        if SERVER_ONLY.contains(&path.split('/').next().unwrap_or("")) {
            return Err(domain(
                501,
                "flows, runs, triggers, webhooks and the OpenAPI document need a MakerChecker server",
            ));
        }
        Err(no_route(request))
    }

    fn health(&self, request: &Request) -> Result<Response> {
        match (request.method, request.path.as_str()) {
            (Get, "/healthz") => {}
            (Get, "/readyz") if self.state().is_ok() => {}
            (Get, "/readyz") => return Err(refusal(503, object! { "status": "db_unreachable" })),
            _ => return Err(no_route(request)),
        }
        Ok(Response::json(200, to_json(&Health { status: "ok".into(), schema_version: 1 })))
    }

    fn authenticate(&self, request: &Request) -> Result<Rc<Caller>> {
        let key = request.headers.get("authorization").and_then(|header| header.strip_prefix("Bearer "));
        let key = key.ok_or_else(|| domain(401, "missing API key (authorization: Bearer mk_...)"))?;
        self.config.users.by_key(key.trim_ascii()).ok_or_else(|| domain(401, "invalid or revoked API key"))
    }
}

fn no_route(request: &Request) -> Error {
    let message = format!("Route {}:{} not found", request.method.name(), request.path);
    refusal(404, object! { "message": message, "error": "Not Found", "statusCode": 404 })
}
