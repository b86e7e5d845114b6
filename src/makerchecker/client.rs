//! The MakerChecker client, over any transport.

use std::cell::Cell;

use super::gate_members::GateMembers;
use super::routes::OnLoss;
use super::wire::RunStatus;
use super::{Claim, Route, ServerKind};
use crate::error::{Error, ErrorCode, Result, strange_answer};
use crate::host::{Backoff, Deadline, LocalFuture};
use crate::http::{
    CallOptions, Exchange, JSON_TYPE, RepeatRule, Request, Response, Sender, path_segment,
};
use crate::json::{Document, Json, Nulls, ObjectWriter};
use crate::{limits, object};

pub struct Client {
    pub sender: Sender,
    authorization: Option<String>,
    server: Cell<ServerKind>,
    gate_members: GateMembers,
}

pub struct ApiCall<'a> {
    pub route: Route,
    pub id: &'a str,
    pub body: Option<String>,
    pub query: Vec<(String, String)>,
    pub options: CallOptions,
    /// Turns off retries, for callers that retry by their own schedule.
    pub single_attempt: bool,
    /// The claim of a check. With one, the check can safely be repeated at a gate.
    pub claim: Option<&'a Claim>,
}

impl<'a> ApiCall<'a> {
    pub fn new(route: Route, id: &'a str) -> Self {
        Self {
            route,
            id,
            body: None,
            query: Vec::new(),
            options: CallOptions::default(),
            single_attempt: false,
            claim: None,
        }
    }

    pub fn with_body(self, body: Json) -> Self {
        Self {
            body: Some(body.into_string()),
            ..self
        }
    }
}

impl Client {
    /// `authorization` is the header's whole value.
    pub fn new(sender: Sender, authorization: Option<String>) -> Self {
        Self {
            sender,
            authorization,
            server: Cell::default(),
            gate_members: GateMembers::default(),
        }
    }

    pub fn server(&self) -> ServerKind {
        self.server.get()
    }

    /// Resolves to the text of a successful answer.
    pub fn call<'a>(&'a self, call: ApiCall<'a>) -> LocalFuture<'a, Result<String>> {
        Box::pin(self.exchange(call))
    }

    /// Works like `call`, but parses the answer, for the core to read it.
    pub async fn read<'a>(&'a self, call: ApiCall<'a>) -> Result<Document<'static>> {
        parse_answer(self.call(call).await?)
    }

    async fn exchange(&self, mut call: ApiCall<'_>) -> Result<String> {
        let spec = call.route.spec();
        let mut request = Request::new(spec.method, fill_path(spec.path, call.id)?);
        if let Some(authorization) = &self.authorization {
            request.headers.add("authorization", authorization);
        }
        if call.body.is_some() {
            request.headers.add("content-type", JSON_TYPE);
        }
        request.body = call.body.take();
        request.is_long = call.route == Route::GateErase;
        request.query = std::mem::take(&mut call.query);
        // A MakerChecker server has no use for a claim, and its CORS rules may refuse the header.
        if let Some(claim) = call.claim.filter(|_| self.server() != ServerKind::Other) {
            request.headers.add("idempotency-key", claim.id());
        }
        let repeat = match spec.on_loss {
            _ if call.single_attempt => RepeatRule::Never,
            _ if call.claim.is_some() && self.server() == ServerKind::Gate => {
                RepeatRule::EvenAfterSilence
            }
            OnLoss::GiveUp => RepeatRule::WhenRefused,
            _ => RepeatRule::Safe,
        };

        let may_have_gate_members = matches!(call.route, Route::Check | Route::Record);
        if may_have_gate_members {
            self.gate_members
                .drop_if_known_refused(call.id, &mut request);
        }
        let mut exchange = self.send(&request, repeat, &call).await?;
        if may_have_gate_members
            && self.server() != ServerKind::Gate
            && self
                .gate_members
                .drop_if_refused(call.id, &mut request, &exchange.response)
        {
            exchange = self.send(&request, repeat, &call).await?;
        }
        if call.route == Route::OpenSession {
            require_session_options(&request, &exchange.response)?;
        }
        if call.route.strict_fields().is_some()
            && exchange.response.status == 404
            && !exchange.response.is_from_gate()
        {
            let message = format!(
                "{} {} needs a gate from this version of governed-tools; baseUrl leads to a MakerChecker server or something else",
                spec.method.name(),
                request.path
            );
            return Err(Error::new(ErrorCode::GateRequired, message));
        }
        let answer = match (
            exchange
                .lost_attempt
                .filter(|_| exchange.response.status == 409),
            spec.on_loss,
        ) {
            (Some(loss), OnLoss::RepeatUnlessConflict) => return Err(loss),
            (Some(_), OnLoss::RepeatThenRead(route, member)) => {
                let current = self
                    .read(ApiCall {
                        options: call.options,
                        ..ApiCall::new(route, call.id)
                    })
                    .await?;
                ObjectWriter::default()
                    .put(member, &current.root().get(member))
                    .finish()
            }
            (Some(_), OnLoss::RepeatThenEcho(member)) => ObjectWriter::default()
                .put(member, &object! { "id": call.id })
                .finish(),
            _ => return Ok(exchange.response.success()?.body),
        };
        Ok(answer.into_string())
    }

    async fn send(
        &self,
        request: &Request,
        repeat: RepeatRule,
        call: &ApiCall<'_>,
    ) -> Result<Exchange> {
        let exchange = self.sender.send(request, repeat, &call.options).await?;
        self.server
            .set(self.server().after(call.route, &exchange.response));
        if let Some((claim, loss)) = call.claim.zip(exchange.lost_attempt.as_ref()) {
            claim.note_failure(loss);
        }
        Ok(exchange)
    }

    /// Polls until the run has ended, in whatever way. `on_update` gets each answer that differs
    /// from the one before.
    pub async fn wait_for_run(
        &self,
        id: &str,
        options: CallOptions,
        on_update: &dyn Fn(&str) -> LocalFuture<'static, Result<()>>,
    ) -> Result<String> {
        let host = &*self.sender.host;
        let polling = async {
            // Polling slows down, because each poll counts against the server's limit of 100 requests a minute.
            let mut backoff = Backoff::new(100, 5_000);
            let mut last = String::new();
            loop {
                let answer = self.call(ApiCall::new(Route::GetRun, id)).await?;
                if answer != last {
                    on_update(&answer).await?;
                    last = answer;
                }
                let status = parse_answer(last.clone())?
                    .root()
                    .at("run.status")
                    .decode::<RunStatus>(Nulls::Refused);
                if status
                    .map_err(|_| strange_answer("a run with a status", &last))?
                    .is_final()
                {
                    return Ok(last);
                }
                Deadline::default().sleep(host, backoff.pause_ms()).await?;
            }
        };
        let waited = Deadline::new(host, options.timeout_ms, options.abort)
            .limit(host, Box::pin(polling))
            .await;
        waited.map_err(|error| match error.code() {
            Some(ErrorCode::Timeout) => {
                let message = format!(
                    "run {id} has not ended in time; it goes on, and runs.wait can follow it again"
                );
                Error::new(ErrorCode::Timeout, message).with_details(object! { "runId": id })
            }
            _ => error,
        })?
    }
}

/// Fails if the server did not honour a session option that only a gate has. Any other server
/// refuses these options or ignores them, and a session that silently lacked its context or its
/// earlier limits would be governed less strictly than its caller thinks.
fn require_session_options(request: &Request, response: &Response) -> Result<()> {
    let read = |text| Document::parse(text, limits::BUNDLE_DEPTH).unwrap_or_default();
    let asked = read(request.body.as_deref().unwrap_or(""));
    let answer = read(response.body.as_str());
    for (option, confirmation) in [
        ("context", "session.context"),
        ("reuse", "reused"),
        ("sharedWith", "session.shared_with"),
        ("subject", "session.subject"),
        ("onBehalfOf", "session.on_behalf_of"),
    ] {
        let value = asked.root().get(option);
        let is_unknown = match response.is_success() {
            true => answer.root().at(confirmation).is_missing(),
            false => response.status == 400 && !response.is_from_gate(),
        };
        if !value.is_missing() && value.as_bool() != Some(false) && is_unknown {
            let message = format!(
                "openSession's {option} needs a gate from this version of governed-tools; baseUrl leads to a MakerChecker server or something else"
            );
            return Err(Error::new(ErrorCode::GateRequired, message));
        }
    }
    Ok(())
}

fn fill_path(template: &str, id: &str) -> Result<String> {
    let Some((before, after)) = template.split_once(':') else {
        return Ok(template.into());
    };
    let mut path = String::with_capacity(template.len() + id.len());
    path.push_str(before);
    path_segment(&mut path, id)?;
    path.push_str(after);
    Ok(path)
}

fn parse_answer(text: String) -> Result<Document<'static>> {
    Document::parse(text, limits::BUNDLE_DEPTH).map_err(|error| {
        Error::new(
            ErrorCode::ProtocolError,
            format!("the server's answer is not JSON ({error}); check baseUrl"),
        )
    })
}
