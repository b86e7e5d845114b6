//! `proxy.check`, for a caller that runs and records the tool itself.

use std::rc::Rc;

use super::remote::read_decision;
use super::{CheckAnswer, Outbox, Proxy};
use crate::error::Result;
use crate::host::Deadline;
use crate::makerchecker::{ApiCall, Claim, Client};

/// Sends one check under a claim of its own, and resolves to the server's whole answer. As for a governed tool,
/// a grant that the caller may never hear of is released, through `proxy`.
pub async fn check_by_hand(
    client: &Client,
    proxy: &Rc<dyn Proxy>,
    outbox: &Rc<Outbox>,
    call: ApiCall<'_>,
) -> Result<String> {
    let session_id = call.id;
    let deadline = Deadline::new(
        &*outbox.host,
        call.options.timeout_ms,
        call.options.abort.clone(),
    );
    deadline.check_abort()?;
    outbox.send_notices(session_id, &deadline).await?;
    let claim = Claim::new(&*outbox.host)?;
    let answer = client
        .call(ApiCall {
            claim: Some(&claim),
            ..call
        })
        .await;
    let answer = answer.inspect_err(|error| claim.note_failure(error));
    let is_allow =
        |answer: &String| matches!(read_decision(answer), Ok(CheckAnswer::Allowed { .. }));
    if claim.is_in_doubt() && !answer.as_ref().is_ok_and(is_allow) {
        outbox.abandon(proxy, session_id, claim);
    }
    answer
}
