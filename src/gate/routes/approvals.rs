//! Reading an approval, voting on it, and withdrawing it.

use super::errors::refusal_saying;
use super::request::{ApiRequest, ResponseFuture, member, reply};
use crate::error::Result;
use crate::gate::operations::inbox::draft_review;
use crate::gate::operations::reads::draft_approval;
use crate::json::{Nulls, to_json};
use crate::makerchecker::routes::bodies::{DecideApprovalBody, WithdrawApprovalBody};
use crate::makerchecker::wire::ApprovalDecision;

pub fn inbox(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    reply(200, async move {
        Ok(member("approvals", &gate.oldest_pending(&caller).await?))
    })
}

pub fn get(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, id) = request.parts();
    reply(200, async move {
        Ok(member(
            "approval",
            &gate.approval(&caller, id, draft_approval).await?,
        ))
    })
}

pub fn review(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, id) = request.parts();
    reply(200, async move {
        Ok(to_json(&gate.approval(&caller, id, draft_review).await?))
    })
}

pub fn decide(request: &ApiRequest) -> Result<ResponseFuture> {
    // The MakerChecker server has its own message for this one mistake.
    if request.body.is_object()
        && request
            .body
            .get("decision")
            .decode::<ApprovalDecision>(Nulls::Refused)
            .is_err()
    {
        return Err(refusal_saying(
            400,
            "decision must be \"approved\" or \"rejected\"",
        ));
    }
    let (gate, caller, id) = request.parts();
    let DecideApprovalBody { decision, reason } = request.decode(Nulls::Absent)?;
    request.require_short("reason")?;
    reply(200, async move {
        gate.vote(&caller, id, decision, reason)
            .await
            .map(|()| member("ok", &true))
    })
}

pub fn withdraw(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, id) = request.parts();
    let reason = request
        .decode::<Option<WithdrawApprovalBody>>(Nulls::Absent)?
        .and_then(|body| body.reason);
    request.require_short("reason")?;
    reply(200, async move {
        gate.withdraw(&caller, id, reason)
            .await
            .map(|()| member("ok", &true))
    })
}
