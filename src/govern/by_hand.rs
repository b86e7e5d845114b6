//! `proxy.check`, for a caller that runs and records the tool itself.

use std::rc::Rc;

use super::remote::read_decision;
use super::{CheckAnswer, Outbox, Proxy};
use crate::error::Result;
use crate::host::Deadline;
use crate::makerchecker::{ApiCall, Claim, Client};

/// Sends one check under a new claim, and resolves to the server's whole answer. If the server may
/// have made a grant that the caller never hears of, it is released through `proxy`, as it is for a
/// governed tool.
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
