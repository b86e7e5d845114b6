//! Listing and settling payments, and the use of budgets.

use super::request::{ApiRequest, Reply, member, reply};
use crate::error::Result;
use crate::json::{Json, Nulls, to_json};
use crate::makerchecker::wire::Page;

pub fn list(request: &ApiRequest) -> Result<Reply> {
    let ((gate, caller, _), paging) = (request.parts(), request.paging()?);
    let (agent, outcome) = (request.query_text("agent"), request.query("outcome"));
    reply(200, async move {
        Ok(to_json(&match outcome {
            Ok(outcome) => gate.payment_list(&caller, agent, outcome, paging).await?,
            // No payment has an outcome that does not exist.
            Err(_) => Page::<Json> { items: Vec::new(), next: None },
        }))
    })
}

pub fn settle(request: &ApiRequest) -> Result<Reply> {
    let ((gate, caller, request_hash), settlement) = (request.parts(), request.decode(Nulls::Absent)?);
    reply(200, async move {
        gate.settle_payment(&caller, request_hash, settlement).await.map(|()| member("ok", &true))
    })
}

pub fn budgets(request: &ApiRequest) -> Result<Reply> {
    let (gate, paging) = (request.gate.clone(), request.paging()?);
    request.show(move |tx, _| Ok(to_json(&gate.budgets(tx, paging)?)))
}
