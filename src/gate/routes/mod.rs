//! HTTP on top of the operations. A route translates, and decides nothing.

mod approvals;
mod daemon;
mod errors;
mod export;
mod feed;
mod gateway;
mod handlers;
mod metrics;
mod payments;
mod people;
mod proxy;
mod reads;
mod refusal_log;
mod registry;
mod registry_reads;
mod repeated_key;
mod request;
mod toll;
mod visit;

use std::borrow::Cow;
use std::rc::Rc;

pub use self::visit::Visit;

use self::errors::{malformed, refusal, refusal_saying};
use self::handlers::{
    ApiHandler, Handler, MatchedRoute, handler_of, is_api_path, is_payment_path, is_server_only,
    matching_route, method_at,
};
use self::request::{
    ApiRequest, bearer_token, parse_body, refuse_repeated_key, refuse_unknown_filter,
};
use self::toll::{Fare, Toll};
use self::visit::{Channel, Dialect, RecordPortion};
use super::journal::Export;
use super::operations::Gate;
use super::users::Caller;
use crate::error::{Error, ErrorCode, ErrorKind, ErrorResponse, Fault, Result};
use crate::host::LocalFuture;
use crate::http::Method::{Get, Head, Post};
use crate::http::{Request, Response};
use crate::ids::is_uuid;
use crate::json::{name_of, to_json};
use crate::limits::REQUEST_BYTES;
use crate::makerchecker::Route;
use crate::makerchecker::wire::Health;
use crate::object;
use crate::sbo3l::wire::ProblemDetail;

pub enum Served {
    Answer(Response),
    /// A 200 whose body is streamed.
    Bundle(Box<Export>),
}

impl Served {
    /// Returns the error for a [`Connection`] whose body broke off. That is the caller's doing, so
    /// nothing is logged.
    pub fn unreadable_body() -> Error {
        refusal_saying(400, "the request's body could not be read")
    }
}

/// The way by which a request came.
pub trait Connection {
    /// Reads at most `max_bytes` of the body. It is called once at most, and never before the
    /// caller's key is accepted.
    fn read_body(&self, max_bytes: usize) -> LocalFuture<'_, Result<Cow<'_, [u8]>>>;

    /// Returns a future that ends if the caller hangs up, or `None` if the connection cannot tell.
    fn when_gone(&self) -> Option<LocalFuture<'static, ()>> {
        None
    }

    /// Returns a future that ends once the answer has left or the caller has hung up, or `None` if
    /// the connection cannot tell.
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

impl Gate {
    /// Answers a request from outside, which must carry a key. A fault's cause goes to the log only.
    pub async fn serve(self: &Rc<Self>, request: &Request, connection: &dyn Connection) -> Served {
        let served = self.route(None, request, connection).await;
        match served.unwrap_or_else(|fault| Served::Answer(self.answer_to_fault(request, &fault))) {
            Served::Answer(response) => Served::Answer(self.for_outside(request, response)),
            bundle => bundle,
        }
    }

    /// Adds what HTTP's standards ask of an answer.
    fn for_outside(&self, request: &Request, mut response: Response) -> Response {
        if response.status == 401 {
            response.headers.add("www-authenticate", "Bearer");
            self.log_refused_key();
        }
        if request.method == Head {
            response.body.clear();
        }
        response
    }

    fn answer_to_error(&self, request: &Request, error: Error) -> Response {
        let response = answer_to_refusal(error).map(as_a_gate);
        self.for_outside(
            request,
            response.unwrap_or_else(|fault| self.answer_to_fault(request, &fault)),
        )
    }

    fn answer_to_fault(&self, request: &Request, fault: &Error) -> Response {
        let (status, message) = match fault.code() {
            Some(ErrorCode::GateFull) => (507, "the gate's memory is full"),
            Some(ErrorCode::GateClosed) => (503, "the gate is shutting down"),
            _ => (500, "internal error"),
        };
        if status != 503 {
            let code = fault
                .code()
                .map(|code| name_of(&code))
                .unwrap_or_else(|| "error".into());
            if !self
                .journal
                .monitor
                .tell_of_fault(&request.path, &code, &fault.to_string())
            {
                self.host
                    .warn(&format!("the gate refused a request: {fault} ({code})"));
            }
        }
        let body = match is_payment_path(&request.path) {
            true => to_json(&ProblemDetail::new(
                status,
                "audit.write_failed",
                "audit append failed",
                message,
            )),
            false => object! { "error": message },
        };
        as_a_gate(Response::json(status, body))
    }

    /// Answers a request. `known` is a caller in this process, who needs no key. A refusal becomes
    /// a response, and only the gate's own faults are errors.
    pub(super) async fn route(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Served> {
        self.require_open()?;
        let served = match matching_route(request) {
            Some(matched) => self.handle(known, request, matched, connection).await,
            None => self
                .answer_to_stray(known, request)
                .await
                .map(Served::Answer),
        };
        Ok(
            match served.or_else(|error| answer_to_refusal(error).map(Served::Answer))? {
                Served::Answer(response) => Served::Answer(as_a_gate(response)),
                bundle => bundle,
            },
        )
    }

    /// The rarer routes are boxed, so that their state does not add to that of every check.
    async fn handle(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        matched: MatchedRoute<'_>,
        connection: &dyn Connection,
    ) -> Result<Served> {
        let response = match handler_of(matched.route) {
            Handler::Api(handler) => {
                self.route_api(known, request, matched, handler, connection)
                    .await?
            }
            Handler::Export => {
                return Box::pin(self.route_export(known, request, connection))
                    .await
                    .map(|export| Served::Bundle(export.into()));
            }
            Handler::Metrics => Box::pin(self.route_metrics(known, request)).await?,
            Handler::Readiness if !self.is_ready().await => {
                return Err(refusal(503, object! { "status": "db_unreachable" }));
            }
            Handler::Health | Handler::Readiness => Response::json(
                200,
                to_json(&Health {
                    status: "ok".into(),
                    schema_version: 1,
                }),
            ),
            Handler::Payment => Box::pin(self.submit_payment(known, request, connection)).await?,
            Handler::PaymentHealth => Response::text(200, "ok"),
            Handler::PaymentStatus => Box::pin(self.daemon_status()).await,
            Handler::ServerOnly => self.answer_to_stray(known, request).await?,
        };
        Ok(Served::Answer(response))
    }

    /// Answers a request that the gate has no route for, as the server that owns its path would.
    async fn answer_to_stray(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
    ) -> Result<Response> {
        if is_payment_path(&request.path) {
            return Ok(match method_at(&request.path) {
                Some(Get) => Response::text(405, "").with_header("allow", "GET,HEAD"),
                Some(method) => Response::text(405, "").with_header("allow", method.name()),
                None => Response::text(404, ""),
            });
        }
        if is_api_path(&request.path) {
            self.authenticate(known, request).await?;
            if is_server_only(&request.path) {
                return Err(refusal_saying(
                    501,
                    "flows, runs, triggers and webhooks need a MakerChecker server",
                ));
            }
        }
        Err(no_route(request))
    }

    async fn route_api(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        MatchedRoute { route, id }: MatchedRoute<'_>,
        handler: ApiHandler,
        connection: &dyn Connection,
    ) -> Result<Response> {
        let caller = self.authenticate(known, request).await?;
        let mut toll = Toll::of(request, route);
        if toll.fare == Fare::Stop {
            self.refresh(&caller).await?;
            toll.fare = if caller.is_admin() {
                Fare::Stop
            } else {
                Fare::Counted
            };
        }
        let visit = Rc::new(Visit::new(self, &caller, Channel::of(known), Dialect::Api)?);
        let body = visit
            .read_body(request, connection, REQUEST_BYTES, toll.fare)
            .await?;
        // The busy session routes skip this refresh and save a turn, since their operation checks
        // the caller anyway.
        if !(request.method == Post && request.path.starts_with("/api/proxy/")) {
            self.refresh(&caller).await?;
        }
        let reply = async {
            // A parsed body can take many times its size, so none is held during a wait.
            let check_id = || {
                Ok(parse_body(request, &body)?
                    .root()
                    .get("checkId")
                    .text()
                    .into_owned())
            };
            let portion = match toll.fare {
                Fare::Outcome => visit.count_record(id, &check_id, body.len()).await?,
                _ => RecordPortion::Whole,
            };
            visit.begin(toll).await?;
            let document = parse_body(request, &body)?;
            let root = document.root();
            // A payment's id is its request's hash, which is not a UUID.
            let names_payment =
                matches!(route, Route::GatePaymentEvents | Route::GateSettlePayment);
            if !id.is_empty() && !is_uuid(id) && !names_payment {
                return Err(malformed(
                    400,
                    "FST_ERR_VALIDATION",
                    "params/id must be a UUID in lower case",
                ));
            }
            // Two bodies may repeat a key: a record, since a call that ran must not lose it, and a
            // check that its caller refuses, since that runs nothing.
            let is_refused_call = route == Route::Check && root.get("refusal").as_str().is_some();
            if toll.fare != Fare::Outcome && !is_refused_call {
                refuse_repeated_key(root)?;
            }
            refuse_unknown_filter(request, route)?;
            handler(&ApiRequest {
                gate: self,
                caller: &caller,
                http: request,
                id,
                body: root,
                visit: &visit,
                portion,
            })
        };
        let reply = match reply.await {
            Ok(reply) => reply,
            // A revoked key that reaches no operation would otherwise go on using up its user's rate.
            Err(refusal) => {
                return Err(self
                    .refresh(&caller)
                    .await
                    .map_or_else(Error::from, |()| refusal));
            }
        };
        drop(body);
        let response = reply.await?;
        visit.hold_answer(response.body.len(), connection);
        Ok(response)
    }

    async fn route_metrics(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
    ) -> Result<Response> {
        let caller = self.authenticate(known, request).await?;
        Visit::new(self, &caller, Channel::of(known), Dialect::Api)?.count(0)?;
        self.metrics(&caller).await
    }

    /// Returns the caller with up-to-date rights, for a route that decides by those rights itself
    /// before any body is read.
    async fn current_caller(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
    ) -> Result<Rc<Caller>> {
        let caller = self.authenticate(known, request).await?;
        self.refresh(&caller).await?;
        Ok(caller)
    }

    /// Returns the caller, whose rights may be out of date: see `caller_with_key`.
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

/// Turns a refusal into its response. A fault of the gate's own stays an error.
fn answer_to_refusal(error: Error) -> Result<Response> {
    match *error.0 {
        ErrorKind::Api(ErrorResponse {
            status,
            body,
            retry_after_ms,
        }) => {
            let mut response = Response {
                status,
                headers: Default::default(),
                body,
            };
            if let Some(wait_ms) = retry_after_ms {
                response
                    .headers
                    .add("retry-after", &wait_ms.div_ceil(1_000).to_string());
            }
            Ok(response)
        }
        ErrorKind::Fault(Fault {
            code: code @ ErrorCode::EventArchived,
            message,
            ..
        }) => Ok(Response::json(
            410,
            object! { "error": message, "code": code },
        )),
        _ => Err(error),
    }
}

/// A client learns from this header alone that it may repeat a check, release a grant and send what only a gate takes.
fn as_a_gate(response: Response) -> Response {
    response.with_header(Response::GATE_HEADER, "1")
}

fn no_route(request: &Request) -> Error {
    let message = format!("Route {}:{} not found", request.method.name(), request.path);
    refusal(
        404,
        object! { "message": message, "error": "Not Found", "statusCode": 404 },
    )
}
