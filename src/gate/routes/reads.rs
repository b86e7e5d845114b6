//! The reads that only a gate has, and verifying the chain.

use super::errors::refusal_saying;
use super::no_route;
use super::request::{ApiRequest, ResponseFuture, member, reply};
use crate::error::Result;
use crate::gate::operations::inbox::draft_entry;
use crate::gate::operations::reads::{self, draft_approval};
use crate::gate::operations::{call_list, require_reader, rule_use};
use crate::json::{Json, to_json};
use crate::limits::PAGE_ENTRIES;
use crate::makerchecker::routes::queries;

pub fn me(request: &ApiRequest) -> Result<ResponseFuture> {
    reply(
        200,
        std::future::ready(Ok(to_json(&*request.caller.identity()))),
    )
}

pub fn openapi(request: &ApiRequest) -> Result<ResponseFuture> {
    let document = request
        .gate
        .host
        .openapi()
        .ok_or_else(|| no_route(request.http))?;
    reply(200, std::future::ready(Ok(Json::from_valid(document))))
}

pub fn verify(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    reply(
        200,
        async move { Ok(to_json(&gate.verify(&caller).await?)) },
    )
}

pub fn sessions(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let paging = request.paging()?;
    let query = request.query()?;
    reply(200, async move {
        Ok(to_json(&gate.sessions(&caller, query, paging).await?))
    })
}

pub fn session_events(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, id) = request.parts();
    let paging = request.paging()?;
    let queries::SessionEventQuery { call_id, .. } = request.query()?;
    reply(200, async move {
        Ok(to_json(
            &gate.session_events(&caller, id, call_id, paging).await?,
        ))
    })
}

pub fn approvals(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let paging = request.paging()?;
    let query = request.query()?;
    reply(200, async move {
        Ok(to_json(
            &gate
                .approvals(&caller, query, paging, draft_approval)
                .await?,
        ))
    })
}

pub fn inbox(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let paging = request.paging()?;
    let query = request.query()?;
    let queries::GetInboxQuery { watch, .. } = request.query()?;
    let watch = watch.unwrap_or_default();
    if watch.split(',').count() > PAGE_ENTRIES {
        return Err(refusal_saying(400, "watch takes at most 200 ids"));
    }
    reply(200, async move {
        let page = match paging.limit {
            Some(0) => None,
            _ => Some(to_json(
                &gate.approvals(&caller, query, paging, draft_entry).await?,
            )),
        };
        Ok(to_json(&gate.inbox(&caller, &watch, page).await?))
    })
}

pub fn calls(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let paging = request.paging()?;
    let query = request.query()?;
    reply(200, async move {
        Ok(to_json(&gate.calls(&caller, query, paging).await?))
    })
}

pub fn stats(request: &ApiRequest) -> Result<ResponseFuture> {
    require_reader(request.caller)?;
    request.show(|tx, _| Ok(member("hours", &call_list::last_day(tx)?)))
}

pub fn quotas(request: &ApiRequest) -> Result<ResponseFuture> {
    let paging = request.paging()?;
    request.show(move |tx, _| Ok(to_json(&reads::quotas(tx, paging)?)))
}

pub fn rule_counts(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(member("rules", &rule_use::rule_counts(tx)?)))
}

pub fn rule_totals(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let paging = request.paging()?;
    reply(200, async move {
        Ok(to_json(&gate.rule_totals(&caller, paging).await?))
    })
}
