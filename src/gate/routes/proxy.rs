//! Sessions, checks and records.

use super::errors::{invalid_body, refusal_saying};
use super::request::{ApiRequest, ResponseFuture, member, reply};
use super::visit::RecordPortion;
use crate::error::{Denial, Result};
use crate::gate::operations::OperationError;
use crate::gate::operations::checks::Supposed;
use crate::gate::operations::checks::{CheckRequest, is_claim};
use crate::gate::operations::erase::EraseTarget;
use crate::gate::operations::explain::ExplainRequest;
use crate::gate::operations::session_reads::has_record;
use crate::gate::operations::sessions::Parties;
use crate::govern::{CheckAnswer, Unstorable};
use crate::http::Response;
use crate::json::{CanonicalJson, Hazard, Invalid, Json, Nulls, ObjectWriter, Value, to_json};
use crate::limits::{ANSWER_BYTES, PAGE_BYTES};
use crate::makerchecker::routes::bodies::{EraseBody, ExplainInput};
use crate::makerchecker::wire::{ClaimInput, Erased, ProxyCheckResult, ProxySessionDetail};

pub fn open(request: &ApiRequest) -> Result<ResponseFuture> {
    require_exact_context(request)?;
    let (gate, caller, _) = request.parts();
    let input = request.decode(Nulls::Refused)?;
    reply(201, async move {
        Ok(to_json(&gate.open_session(&caller, input).await?))
    })
}

pub fn close(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, id) = request.parts();
    reply(200, async move {
        Ok(member("session", &gate.close_session(&caller, id).await?))
    })
}

pub fn detail(request: &ApiRequest) -> Result<ResponseFuture> {
    if let Some(check_id) = request.query_text("checkId") {
        return request.show(move |tx, id| Ok(member("recorded", &has_record(tx, id, &check_id)?)));
    }
    let (gate, caller, id) = request.parts();
    let visit = request.visit.clone();
    Ok(Box::pin(async move {
        // Most sessions are short, and need not wait for room for the longest.
        let detail = match gate.session_detail(&caller, id.clone(), PAGE_BYTES).await {
            Err(error) if matches!(*error, OperationError::SessionTooLong) => {
                visit.expect_answer(ANSWER_BYTES).await?;
                gate.session_detail(&caller, id, ANSWER_BYTES).await
            }
            detail => detail,
        };
        Ok(Response::json(200, detail_text(detail?)))
    }))
}

/// The text is allocated once. One that grew as it was written would take three times its size.
fn detail_text(
    ProxySessionDetail {
        session,
        actions,
        audit_events,
    }: ProxySessionDetail,
) -> Json {
    let session = to_json(&session);
    let actions = to_json(&actions);
    let mut parts = vec![
        "{\"session\":",
        session.as_str(),
        ",\"actions\":",
        actions.as_str(),
        ",\"auditEvents\":[",
    ];
    parts.extend(
        audit_events
            .iter()
            .flat_map(|event| [",", event.as_str()])
            .skip(1),
    );
    parts.push("]}");
    Json::from_valid(parts.concat())
}

pub fn erase(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let EraseBody {
        session_id,
        subject,
        reason,
    } = request.decode(Nulls::Refused)?;
    request.require_short("reason")?;
    let target = match (session_id, subject) {
        (Some(id), None) => EraseTarget::Session(id),
        (None, Some(subject)) => EraseTarget::Subject(subject),
        _ => {
            return Err(refusal_saying(
                400,
                "give either sessionId or subject, to say what to erase",
            ));
        }
    };
    reply(200, async move {
        let counts = gate.erase(&caller, target, reason).await?;
        Ok(to_json(&Erased {
            ok: true,
            sessions: counts.sessions,
            events_on_chain: Some(counts.events_on_chain).filter(|count| *count > 0),
        }))
    })
}

/// Refuses a context with a number that has more digits than a double holds. A context is kept in
/// canonical form, so a rule would read the number rounded.
fn require_exact_context(request: &ApiRequest) -> Result<()> {
    let Some((hazard, path)) = request
        .body
        .get("context")
        .first_hazard(&[Hazard::InexactNumber])
    else {
        return Ok(());
    };
    Err(invalid_body(Invalid::at(
        path.under("context"),
        format!("is {hazard}; send it as a string"),
    )))
}

pub fn explain(request: &ApiRequest) -> Result<ResponseFuture> {
    require_exact_context(request)?;
    let ExplainInput {
        agent_name,
        skill_ref,
        input,
        links,
        session_id,
        context,
        subject,
        on_behalf_of,
    } = request.decode(Nulls::Refused)?;
    let check = CheckRequest {
        agent_name,
        skill_ref,
        input,
        links,
        ..CheckRequest::default()
    }
    .with_input_as_sent(request.body.get("input"));
    let call = ExplainRequest {
        check,
        session_id,
        supposed: Supposed {
            context: context.as_ref().and_then(CanonicalJson::encode),
            parties: Parties {
                subject,
                on_behalf_of,
            },
        },
    };
    let gate = request.gate.clone();
    request.show(move |tx, _| Ok(to_json(&gate.explain(tx, &call)?)))
}

pub fn check(request: &ApiRequest) -> Result<ResponseFuture> {
    let key = request
        .http
        .headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty());
    if key.is_some_and(|key| !is_claim(key)) {
        return Err(refusal_saying(
            400,
            "Idempotency-Key must have 16 to 64 ASCII characters",
        ));
    }
    let check = CheckRequest {
        claim: key.map(String::from),
        ..request.decode(Nulls::Refused)?
    };
    let check = check.with_input_as_sent(request.body.get("input"));
    let decided = request.gate.check(request.caller, request.id.into(), check);
    Ok(Box::pin(async move {
        Ok(match decided.await? {
            CheckAnswer::Allowed { check_id, keep } => Response::json(
                200,
                to_json(&ProxyCheckResult::Allowed {
                    allowed: true,
                    check_id,
                    keep,
                }),
            ),
            CheckAnswer::Denied(Denial {
                code,
                reason,
                approval_id,
                rule_id,
            }) => {
                let denied = ProxyCheckResult::Denied {
                    allowed: false,
                    code,
                    reason,
                    approval_id,
                    rule_id,
                };
                Response::json(200, to_json(&denied))
                    .with_header(Response::CHECK_IDEMPOTENCY_HEADER, "1")
            }
        })
    }))
}

/// Returns the record with each long member replaced by a stand-in, like those that a client makes.
fn shortened(record: Value) -> Json {
    const LONGEST_KEPT: usize = 1_024;
    const REASON: &str = "its user's records were over 1 GiB past rateLimit.bytesPerMinute";
    let mut short = ObjectWriter::default();
    for (name, value) in record.members() {
        let name = name.text();
        let text = value.raw();
        if text.len() <= LONGEST_KEPT {
            short.put(&name, &value);
            continue;
        }
        let stand_in = Unstorable::of(text, REASON.into()).stand_in();
        // A record whose `answers` is not a list is refused.
        if name == "answers" {
            short.put(&name, &[stand_in].as_slice());
        } else {
            short.put(&name, &stand_in);
        }
    }
    short.finish()
}

pub fn record(request: &ApiRequest) -> Result<ResponseFuture> {
    let record = match request.portion {
        RecordPortion::Whole => request.decode(Nulls::Absent)?,
        RecordPortion::Outcome => shortened(request.body)
            .parse()
            .unwrap_or_default()
            .root()
            .decode(Nulls::Absent)
            .map_err(invalid_body)?,
    };
    let recorded = request
        .gate
        .record(request.caller, request.id.into(), record);
    reply(
        200,
        async move { recorded.await.map(|()| member("ok", &true)) },
    )
}

pub fn release(request: &ApiRequest) -> Result<ResponseFuture> {
    let ClaimInput { claim } = request.decode(Nulls::Refused)?;
    let released = request
        .gate
        .release(request.caller, request.id.into(), claim);
    reply(
        200,
        async move { released.await.map(|()| member("ok", &true)) },
    )
}

pub fn pause(request: &ApiRequest) -> Result<ResponseFuture> {
    let ClaimInput { claim } = request.decode(Nulls::Refused)?;
    let paused = request.gate.pause(request.caller, request.id.into(), claim);
    reply(
        200,
        async move { paused.await.map(|()| member("ok", &true)) },
    )
}
