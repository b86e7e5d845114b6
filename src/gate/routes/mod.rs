//! HTTP on top of the operations. A route translates, and decides nothing.

mod approvals;
mod daemon;
mod errors;
mod metrics;
mod payments;
mod people;
mod proxy;
mod reads;
mod registry;
mod repeated_key;
mod request;
mod toll;
mod visit;

use std::borrow::Cow;
use std::rc::Rc;

pub use self::visit::Visit;

use self::errors::{malformed, refusal, refusal_saying};
use self::request::{ApiRequest, Reply, bearer_token, member, parse_body, refuse_repeated_key};
use self::toll::{Fare, Toll};
use self::visit::{Dialect, Keep, Origin};
use super::journal::Export;
use super::operations::{Gate, registry_views as views, require_reader};
use super::store::Pace;
use super::users::Caller;
use crate::error::{Error, ErrorCode, ErrorKind, ErrorResponse, Fault, Result};
use crate::host::LocalFuture;
use crate::http::Method::{self, Delete, Get, Head, Patch, Post};
use crate::http::{Request, Response};
use crate::ids::is_uuid;
use crate::json::{name_of, to_json};
use crate::limits::REQUEST_BYTES;
use crate::makerchecker::wire::Health;
use crate::object;
use crate::sbo3l::wire::ProblemDetail;

pub enum Served {
    Answer(Response),
    /// A 200 whose body is streamed.
    Bundle(Export),
}

impl Served {
    /// For a [`Connection`] whose body broke off. It is the caller's doing, so nothing is logged.
    pub fn unreadable_body() -> Error {
        refusal_saying(400, "the request's body could not be read")
    }
}

/// The way by which a request came.
pub trait Connection {
    /// Gives at most `max_bytes` of the body. It is called once at most, and never before the caller's
    /// key is accepted.
    fn read_body(&self, max_bytes: usize) -> LocalFuture<'_, Result<Cow<'_, [u8]>>>;

    /// Ends if the caller hangs up. Nothing where that cannot be told.
    fn when_gone(&self) -> Option<LocalFuture<'static, ()>> {
        None
    }

    /// Ends once the answer has left or the caller has hung up. Nothing where that cannot be told.
    fn when_sent(&self) -> Option<LocalFuture<'static, ()>> {
        None
    }
}

/// A body that is already in memory.
impl Connection for &[u8] {
    fn read_body(&self, _: usize) -> LocalFuture<'_, Result<Cow<'_, [u8]>>> {
        Box::pin(std::future::ready(Ok(Cow::Borrowed(*self))))
    }
}

type Handler = fn(&ApiRequest) -> Result<Reply>;

const CHECK_ROUTE: &str = "proxy/sessions/:/check";
const EXPORT_PATH: &str = "gate/export";
const SERVER_ONLY: [&str; 4] = ["flows", "runs", "triggers", "webhook-endpoints"];

/// Under `/api/`; a `:` stands for an id. The busiest come first.
const ROUTES: &[(Method, &str, Handler)] = &[
    (Post, "proxy/sessions/:/check", proxy::check),
    (Post, "proxy/sessions/:/record", proxy::record),
    (Post, "proxy/sessions", proxy::open),
    (Post, "proxy/sessions/:/close", proxy::close),
    (Get, "proxy/sessions/:", proxy::detail),
    (Get, "approvals", approvals::inbox),
    (Get, "approvals/:", approvals::get),
    (Post, "approvals/:/decision", approvals::decide),
    (Get, "gate/approvals/:", approvals::get),
    (Get, "gate/approvals/:/review", approvals::review),
    (Get, "gate/inbox", reads::inbox),
    (Post, "gate/approvals/:/withdraw", approvals::withdraw),
    (Get, "skills", |request| request.show(|tx, _| Ok(member("skills", &views::skills(tx))))),
    (Get, "skills/:", |request| request.show(|tx, id| Ok(to_json(&views::skill(tx, id)?)))),
    (Post, "skills", registry::publish_skill),
    (Post, "skills/:/deprecate", registry::deprecate_skill),
    (Patch, "skills/:", registry::edit_skill),
    (Get, "roles", |request| request.show(|tx, _| Ok(member("roles", &views::roles(tx))))),
    (Get, "roles/:", |request| request.show(|tx, id| Ok(to_json(&views::role(tx, id)?)))),
    (Post, "roles", registry::create_role),
    (Delete, "roles/:", registry::delete_role),
    (Get, "agents", |request| request.show(|tx, _| Ok(member("agents", &views::agents(tx))))),
    (Get, "agents/:", |request| request.show(|tx, id| Ok(to_json(&views::agent(tx, id)?)))),
    (Post, "agents", registry::create_agent),
    (Patch, "agents/:", registry::update_agent),
    (Post, "agents/:/status", registry::set_agent_status),
    (Post, "grants", registry::create_grant),
    (Post, "grants/:/revoke", registry::revoke_grant),
    (Post, "sod-constraints", registry::create_constraint),
    (Post, "sod-constraints/:/revoke", registry::revoke_constraint),
    (Get, "reports/access-review", |request| request.show(|tx, _| Ok(to_json(&views::access_review(tx)?)))),
    (Get, "audit/verify", reads::verify),
    (Get, "gate/me", reads::me),
    (Get, "gate/status", people::status),
    (Post, "gate/freeze", |request| people::set_frozen(request, true)),
    (Post, "gate/unfreeze", |request| people::set_frozen(request, false)),
    (Get, "gate/users", people::list),
    (Post, "gate/users", people::create),
    (Post, "gate/users/update", people::update),
    (Post, "gate/users/remove", people::remove),
    (Post, "gate/users/issue-key", people::issue_key),
    (Post, "gate/users/revoke-key", people::revoke_key),
    (Get, "gate/sessions", reads::sessions),
    (Get, "gate/sessions/:/events", reads::session_events),
    (Post, "gate/explain", proxy::explain),
    (Post, "gate/erase", proxy::erase),
    (Get, "gate/approvals", reads::approvals),
    (Get, "gate/calls", reads::calls),
    (Get, "gate/payments", payments::list),
    (Get, "gate/payments/:/events", payments::events),
    (Get, "gate/payment-policy", payments::policy),
    (Post, "gate/payments/:/settle", payments::settle),
    (Get, "gate/budgets", payments::budgets),
    (Get, "gate/stats", reads::stats),
    (Get, "gate/quotas", reads::quotas),
    (Get, "gate/rule-counts", reads::rule_counts),
    (Get, "gate/rule-totals", reads::rule_totals),
    (Get, "gate/policy", |request| request.show(|tx, _| Ok(member("policy", &views::policy(tx))))),
    (Post, "gate/policy", registry::apply_policy),
    (Get, "openapi.json", reads::openapi),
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
    /// Answers a request from outside, which must carry a key. A fault's cause goes to the log only.
    pub async fn serve(self: &Rc<Self>, request: &Request, connection: &dyn Connection) -> Served {
        let served = self.route(None, request, connection).await;
        match served.unwrap_or_else(|fault| Served::Answer(self.answer_to_fault(request, &fault))) {
            Served::Answer(response) => Served::Answer(for_outside(request, response)),
            bundle => bundle,
        }
    }

    /// For a request that the host reads and answers itself, as it does at `/mcp`. Once this has given a
    /// visit, a body of at most `max_bytes` may be read, and `finish_upload` comes next.
    pub async fn begin_upload(
        self: &Rc<Self>,
        request: &Request,
        max_bytes: usize,
    ) -> Result<Visit, Response> {
        let visit = async {
            self.require_open()?;
            let visit =
                Visit::new(self, &self.current_caller(None, request).await?, Origin::Http, Dialect::Api)?;
            visit.expect_body(request, max_bytes, Fare::Counted).await.map(|()| visit)
        };
        visit.await.map_err(|error| self.answer_to_error(request, error))
    }

    pub fn finish_upload(&self, request: &Request, visit: &Visit, bytes: usize) -> Result<(), Response> {
        visit.received_body(bytes, Fare::Counted).map_err(|error| self.answer_to_error(request, error))
    }

    fn answer_to_error(&self, request: &Request, error: Error) -> Response {
        for_outside(
            request,
            answer_to_refusal(error).unwrap_or_else(|fault| self.answer_to_fault(request, &fault)),
        )
    }

    fn answer_to_fault(&self, request: &Request, fault: &Error) -> Response {
        let (status, message) = match fault.code() {
            Some(ErrorCode::GateFull) => (507, "the gate's memory is full"),
            Some(ErrorCode::GateClosed) => (503, "the gate is shutting down"),
            _ => (500, "internal error"),
        };
        if status != 503 {
            let code = fault.code().map(|code| name_of(&code)).unwrap_or_else(|| "error".into());
            if !self.journal.monitor.tell_of_fault(&request.path, &code, &fault.to_string()) {
                self.host.warn(&format!("the gate refused a request: {fault} ({code})"));
            }
        }
        let body = match is_payment_path(&request.path) {
            true => {
                to_json(&ProblemDetail::new(status, "audit.write_failed", "audit append failed", message))
            }
            false => object! { "error": message },
        };
        Response::json(status, body)
    }

    /// The whole chain, or one session of it.
    pub async fn export_bundle(self: &Rc<Self>, session_id: Option<&str>, pace: Pace) -> Result<Export> {
        match session_id {
            Some(id) => Ok(self.export_session(id, pace).await?),
            None => self.export(pace).await,
        }
    }

    /// `known` is a caller in process, who needs no key. Only the gate's own faults are errors.
    pub(super) async fn route(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Served> {
        self.require_open()?;
        let served = match request.path.strip_prefix("/api/") {
            Some(path) => self.route_api(known, request, path, connection).await,
            None if is_payment_path(&request.path) => {
                Box::pin(self.route_daemon(known, request, connection)).await.map(Served::Answer)
            }
            None if request.path == "/metrics" && matches!(request.method, Get | Head) => {
                let metrics = async {
                    let caller = self.authenticate(known, request).await?;
                    Visit::new(self, &caller, Origin::of(known), Dialect::Api)?.count(0)?;
                    self.metrics(&caller).await
                };
                Box::pin(metrics).await.map(Served::Answer)
            }
            None => self.health(request).await.map(Served::Answer),
        };
        served.or_else(|error| answer_to_refusal(error).map(Served::Answer))
    }

    async fn route_api(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        path: &str,
        connection: &dyn Connection,
    ) -> Result<Served> {
        if request.method == Get && path == EXPORT_PATH {
            return Box::pin(self.route_export(known, request, connection)).await.map(Served::Bundle);
        }
        let caller = self.authenticate(known, request).await?;
        let mut candidates = ROUTES.iter().filter(|(method, ..)| *method == request.method);
        let Some((id, pattern, handler)) =
            candidates.find_map(|(_, pattern, handler)| Some((fit(pattern, path)?, *pattern, handler)))
        else {
            let is_server_only = SERVER_ONLY.contains(&path.split('/').next().unwrap_or(""));
            let message = "flows, runs, triggers and webhooks need a MakerChecker server";
            return Err(if is_server_only { refusal_saying(501, message) } else { no_route(request) });
        };
        let mut toll = Toll::of(request, pattern);
        if toll.fare == Fare::Stop {
            self.refresh(&caller).await?;
            toll.fare = if caller.is_admin() { Fare::Stop } else { Fare::Counted };
        }
        let visit = Rc::new(Visit::new(self, &caller, Origin::of(known), Dialect::Api)?);
        let body = visit.read_body(request, connection, REQUEST_BYTES, toll.fare).await?;
        // A session's busy routes leave the caller wholly to their operation, and so save a turn.
        if !(request.method == Post && path.starts_with("proxy/")) {
            self.refresh(&caller).await?;
        }
        let reply = async {
            // A parsed body can take many times its size, so none is held during a wait.
            let check_id = || Ok(parse_body(request, &body)?.root().get("checkId").text().into_owned());
            let keep = match toll.fare {
                Fare::Outcome => visit.count_record(&check_id, body.len()).await?,
                _ => Keep::Whole,
            };
            visit.begin(toll).await?;
            let document = parse_body(request, &body)?;
            let root = document.root();
            // A payment goes by its request's hash.
            if !id.is_empty() && !is_uuid(id) && !path.starts_with("gate/payments/") {
                return Err(malformed(400, "FST_ERR_VALIDATION", "params/id must be a UUID in lower case"));
            }
            // A call that ran must not lose its record, and one that its caller refuses runs nothing.
            let is_refused_call = pattern == CHECK_ROUTE && root.get("refusal").as_str().is_some();
            if toll.fare != Fare::Outcome && !is_refused_call {
                refuse_repeated_key(root)?;
            }
            handler(&ApiRequest {
                gate: self,
                caller: &caller,
                http: request,
                id,
                body: root,
                visit: &visit,
                keep,
            })
        };
        let reply = match reply.await {
            Ok(reply) => reply,
            // A revoked key that reaches no operation would otherwise go on using up its user's rate.
            Err(refusal) => return Err(self.refresh(&caller).await.map_or_else(Error::from, |()| refusal)),
        };
        drop(body);
        let response = reply.await?;
        visit.hold_answer(response.body.len(), connection);
        Ok(Served::Answer(response))
    }

    async fn route_export(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Export> {
        let caller = self.current_caller(known, request).await?;
        let visit = Visit::new(self, &caller, Origin::of(known), Dialect::Api)?;
        visit.count(0)?;
        require_reader(&caller)?;
        // An empty or misspelt `sessionId` must not give the whole chain to someone who is owed one session.
        let session_id = match request.query.as_slice() {
            [] => None,
            [(name, id)] if name == "sessionId" => Some(id.as_str()),
            _ => return Err(refusal_saying(400, "the only filter of an export is sessionId")),
        };
        visit.begin(Toll::PAGE).await?;
        let export = self.export_bundle(session_id, Pace::Yielding).await?;
        // About a page of it is in memory at a time.
        visit.hold_answer(Toll::PAGE.answer_bytes, connection);
        Ok(export)
    }

    async fn health(self: &Rc<Self>, request: &Request) -> Result<Response> {
        match (request.method, request.path.as_str()) {
            (Get | Head, "/healthz") => {}
            (Get | Head, "/readyz") if self.is_ready().await => {}
            (Get | Head, "/readyz") => return Err(refusal(503, object! { "status": "db_unreachable" })),
            _ => return Err(no_route(request)),
        }
        Ok(Response::json(200, to_json(&Health { status: "ok".into(), schema_version: 1 })))
    }

    /// For a route that has no body, and decides by the caller's rights itself.
    async fn current_caller(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
    ) -> Result<Rc<Caller>> {
        let caller = self.authenticate(known, request).await?;
        self.refresh(&caller).await?;
        Ok(caller)
    }

    /// The caller's rights may be out of date: see `caller_with_key`.
    async fn authenticate(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
    ) -> Result<Rc<Caller>> {
        if let Some(caller) = known {
            return Ok(caller.clone());
        }
        let key = bearer_token(request)
            .ok_or_else(|| refusal_saying(401, "missing API key (authorization: Bearer mk_...)"))?;
        Ok(Box::pin(self.caller_with_key(key)).await?)
    }
}

/// Gives the error back if it is a fault of the gate's own.
fn answer_to_refusal(error: Error) -> Result<Response> {
    match *error.0 {
        ErrorKind::Api(ErrorResponse { status, body, retry_after_ms }) => {
            let mut response = Response { status, headers: Default::default(), body };
            if let Some(wait_ms) = retry_after_ms {
                response.headers.add("retry-after", &wait_ms.div_ceil(1_000).to_string());
            }
            Ok(response)
        }
        ErrorKind::Fault(Fault { code: code @ ErrorCode::EventArchived, message, .. }) => {
            Ok(Response::json(410, object! { "error": message, "code": code }))
        }
        _ => Err(error),
    }
}

/// Adds what HTTP's standards ask of an answer.
fn for_outside(request: &Request, mut response: Response) -> Response {
    if response.status == 401 {
        response.headers.add("www-authenticate", "Bearer");
    }
    if request.method == Head {
        response.body.clear();
    }
    response
}

fn no_route(request: &Request) -> Error {
    let message = format!("Route {}:{} not found", request.method.name(), request.path);
    refusal(404, object! { "message": message, "error": "Not Found", "statusCode": 404 })
}
