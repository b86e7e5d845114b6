//! Payments at a gate in the same process, which go to its operation with no request in between.

use super::KEY_LENGTHS;
use crate::error::Result;
use crate::gate::InProcess;
use crate::gate::operations::payments::Submission;
use crate::host::LocalFuture;
use crate::json::Document;
use crate::limits::REQUEST_DEPTH;
use crate::sbo3l::attempt::{LocalAnswer, LocalGate, PaymentAttempt};
use crate::sbo3l::client::Payer;

impl LocalGate for InProcess {
    fn submit(&self, attempt: PaymentAttempt) -> Option<LocalFuture<'_, Result<LocalAnswer>>> {
        let Self { gate, caller } = self;
        if !attempt.idempotency_key.is_none_or(is_plain_key)
            || (attempt.payer == Payer::Caller && gate.forgets_by_default())
        {
            return None;
        }
        // The text was written from a value in this process, so it has no key twice.
        let body = Document::parse(attempt.body, REQUEST_DEPTH).ok()?;
        let arrival = Submission::read(body.root(), attempt).ok()?;
        let key = attempt.idempotency_key.unwrap_or("").to_owned();
        Some(Box::pin(async move {
            gate.require_open()?;
            let (answer, approval) = gate.answer_payment(caller, arrival, &key, &|| None).await?;
            Ok(LocalAnswer {
                body: answer.map_err(|problem| problem.document),
                approval,
            })
        }))
    }
}

/// Any other key would be trimmed or refused on its way through a header.
fn is_plain_key(key: &str) -> bool {
    KEY_LENGTHS.contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
}
