//! Sessions, checks and records.

use serde::Deserialize;

use super::errors::{invalid_body, refusal_saying};
use super::request::{ApiRequest, Reply, member, reply};
use crate::error::{Denial, Result};
use crate::gate::operations::checks::CheckRequest;
use crate::gate::operations::explain::ExplainRequest;
use crate::govern::Decision;
use crate::http::Response;
use crate::json::{CanonicalJson, Hazard, Invalid, Json, Nulls, to_json};
use crate::makerchecker::wire::ProxyCheckResult;

pub fn open(request: &ApiRequest) -> Result<Reply> {
    require_exact_context(request)?;
    let ((gate, caller, _), input) = (request.parts(), request.decode(Nulls::Refused)?);
    reply(201, async move { Ok(to_json(&gate.open_session(&caller, input).await?)) })
}

pub fn close(request: &ApiRequest) -> Result<Reply> {
    let (gate, caller, id) = request.parts();
    reply(200, async move { Ok(member("session", &gate.close_session(&caller, id).await?)) })
}

pub fn detail(request: &ApiRequest) -> Result<Reply> {
    let (gate, caller, id) = request.parts();
    reply(200, async move { Ok(to_json(&gate.session_detail(&caller, id).await?)) })
}

pub fn erase(request: &ApiRequest) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Body {
        session_id: String,
        reason: String,
    }
    let ((gate, caller, _), Body { session_id, reason }) = (request.parts(), request.decode(Nulls::Refused)?);
    reply(200, async move { gate.erase(&caller, session_id, reason).await.map(|()| member("ok", &true)) })
}

/// A context is kept in canonical form, so a rule would read such a number as its neighbour.
fn require_exact_context(request: &ApiRequest) -> Result<()> {
    let Some((hazard, path)) = request.body.get("context").first_hazard(&[Hazard::InexactNumber]) else {
        return Ok(());
    };
    Err(invalid_body(Invalid::at(path.under("context"), format!("is {hazard}; send it as a string"))))
}

pub fn explain(request: &ApiRequest) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Body {
        agent_name: String,
        skill_ref: String,
        input: Option<CanonicalJson>,
        session_id: Option<String>,
        context: Option<Json>,
    }
    require_exact_context(request)?;
    let Body { agent_name, skill_ref, input, session_id, context } = request.decode(Nulls::Refused)?;
    let check = CheckRequest { agent_name, skill_ref, input, ..CheckRequest::default() }
        .with_input_as_sent(request.body.get("input"));
    let call =
        ExplainRequest { check, session_id, context: context.as_ref().and_then(CanonicalJson::encode) };
    let gate = request.gate.clone();
    request.show(move |tx, _| Ok(to_json(&gate.explain(tx, &call)?)))
}

pub fn check(request: &ApiRequest) -> Result<Reply> {
    let key = request.http.headers.get("idempotency-key").filter(|key| !key.is_empty());
    if key.is_some_and(|key| !key.is_ascii() || !(16..=64).contains(&key.len())) {
        return Err(refusal_saying(400, "Idempotency-Key must have 16 to 64 ASCII characters"));
    }
    let check = CheckRequest { idempotency_key: key.map(String::from), ..request.decode(Nulls::Refused)? };
    let check = check.with_input_as_sent(request.body.get("input"));
    let decided = request.gate.check(request.caller, request.id.into(), check);
    Ok(Box::pin(async move {
        Ok(match decided.await? {
            Decision::Allowed { check_id } => {
                Response::json(200, to_json(&ProxyCheckResult::Allowed { allowed: true, check_id }))
            }
            Decision::Denied(Denial { code, reason, approval_id, rule_id }) => {
                let denied = ProxyCheckResult::Denied { allowed: false, code, reason, approval_id, rule_id };
                Response::json(200, to_json(&denied)).with_header(Response::CHECK_IDEMPOTENCY_HEADER, "1")
            }
        })
    }))
}

pub fn record(request: &ApiRequest) -> Result<Reply> {
    let recorded = request.gate.record(request.caller, request.id.into(), request.decode(Nulls::Absent)?);
    reply(200, async move { recorded.await.map(|()| member("ok", &true)) })
}
