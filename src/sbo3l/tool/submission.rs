//! The payment tool's side of the loop in `govern::pursuit`. Its claim is the idempotency key.

use super::call::PaymentCall;
use super::{ErrorEnvelope, Submitter};
use crate::govern::{Answer, Pursuer};
use crate::sbo3l::client::DecidedAnswer;

pub struct ToolSubmission<'a> {
    pub call: &'a PaymentCall<'a>,
    pub submitter: &'a dyn Submitter,
    pub key: &'a str,
    /// The error of an earlier attempt of this call, which the server may have decided all the
    /// same.
    pub lost: Option<ErrorEnvelope>,
}

impl Pursuer for ToolSubmission<'_> {
    /// Any of the three decisions counts as a grant, since each is an answer for the model.
    type Grant = DecidedAnswer;
    type Error = ErrorEnvelope;

    async fn attempt(&mut self) -> Result<Answer<DecidedAnswer, ErrorEnvelope>, ErrorEnvelope> {
        let failure = match self
            .submitter
            .submit(self.call.request.raw(), self.key)
            .await
        {
            Ok(decided) => return Ok(Answer::Granted(decided)),
            Err(failure) => failure,
        };
        let error = ErrorEnvelope::from(failure.error);
        self.call.is_held_by_gate.set(failure.is_held_by_gate);
        if error.leaves_outcome_unknown() && !failure.is_held_by_gate {
            self.call
                .publish(&|payment| payment.has_lost_submission = true);
        }
        if error.is_worth_retrying() {
            self.lost = Some(error.clone());
            return Ok(Answer::Lost(error));
        }
        // A 401 or a 429 on the repeat says nothing about the lost attempt, so that attempt's error
        // is returned instead.
        let says_nothing = !error.is_verdict() && !error.leaves_outcome_unknown();
        Err(self.lost.take().filter(|_| says_nothing).unwrap_or(error))
    }
}
