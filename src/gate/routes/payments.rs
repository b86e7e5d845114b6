//! Reading and settling payments, their policy, and the use of budgets.

use super::request::{ApiRequest, ResponseFuture, member, reply};
use crate::error::Result;
use crate::json::{Nulls, to_json};
use crate::makerchecker::routes::queries::PaymentQuery;

pub fn list(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let paging = request.paging()?;
    let PaymentQuery {
        agent,
        outcome,
        detailed,
        ..
    } = request.query()?;
    let is_detailed = detailed.as_deref() == Some("true");
    reply(200, async move {
        let page = gate.payment_list(&caller, agent, outcome, is_detailed, paging);
        Ok(to_json(&page.await?))
    })
}

pub fn events(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, request_hash) = request.parts();
    let paging = request.paging()?;
    reply(200, async move {
        Ok(to_json(
            &gate.payment_events(&caller, &request_hash, paging).await?,
        ))
    })
}

pub fn policy(request: &ApiRequest) -> Result<ResponseFuture> {
    let gate = request.gate.clone();
    request.show(move |tx, _| Ok(member("policy", &gate.payment_policy_shown(tx)?)))
}

pub fn settle(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, request_hash) = request.parts();
    let settlement = request.decode(Nulls::Absent)?;
    request.require_short("reason")?;
    reply(200, async move {
        gate.settle_payment(&caller, request_hash, settlement)
            .await
            .map(|()| member("ok", &true))
    })
}

pub fn budgets(request: &ApiRequest) -> Result<ResponseFuture> {
    let gate = request.gate.clone();
    let paging = request.paging()?;
    request.show(move |tx, _| Ok(to_json(&gate.budgets(tx, paging)?)))
}
