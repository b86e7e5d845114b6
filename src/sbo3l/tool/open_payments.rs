//! The payments that one tool has begun and whose end only it can know, so that a repeat recovers a payment
//! instead of making it again.
//!
//! A payment is here while a call works on it. It stays if the server's answer never came, if its caller left
//! before the answer, or if the tool's own trigger may have started the workflow. No server can see any of that.
//! Approvals, rejections and a gate's own unknown outcomes are the gate's to remember.

use std::rc::Rc;

use super::envelope::{ErrorEnvelope, IN_FLIGHT};
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Abort, Millis};
use crate::keeperhub::{EqualPayment, HeldBy, PAYMENT_PENDING, Stage, UnfinishedPayment};

/// The most payments that a tool remembers. At this limit it begins no new one, since forgetting a
/// payment could let it be made twice.
const MOST_PAYMENTS: usize = 10_000;

#[derive(Clone)]
pub struct OpenPayment {
    pub unfinished: UnfinishedPayment,
    /// The hash that equal payments share, or `None` for a request that lacks the fields for it.
    pub identity: Option<String>,
    /// The key under which the server repeats its answer. It is empty until the first submission.
    pub idempotency_key: String,
    /// Whether the user chose the key, in which case other processes may know it too.
    pub is_key_chosen: bool,
    pub begun_at: Millis,
    /// Until when a call is taken to be working on the payment. It is a time and not a flag, since
    /// a Worker can cancel a task without warning.
    pub busy_until: Option<Millis>,
    /// The abort signal of the call that is working on the payment.
    pub abort: Option<Rc<dyn Abort>>,
    /// Whether this tool has posted the payment to KeeperHub, and the workflow may have started.
    pub may_have_run: bool,
    /// The execution's reference, once this tool's trigger has succeeded.
    pub execution_ref: Option<String>,
    /// Whether a submission went unanswered, so that the server may still act on it at any time.
    pub has_lost_submission: bool,
}

impl OpenPayment {
    fn is_busy(&self, now: Millis) -> bool {
        self.busy_until.is_some_and(|until| now < until)
    }

    /// Returns whether the server knows all that this tool knows, and so can judge an equal payment
    /// itself.
    fn is_left_to_server(&self, tool_executes: bool) -> bool {
        let is_going_well = self.unfinished.stage == Stage::FirstAttempt
            && !self.has_lost_submission
            && self
                .abort
                .as_ref()
                .is_none_or(|abort| abort.reason().is_none());
        is_going_well && !tool_executes
    }
}

/// What a call may do about its request.
pub enum NextMove {
    Begin,
    Repeat(Box<OpenPayment>),
    /// The call waits until the first attempt of this request, or of an equal one, has ended.
    Wait {
        until: Millis,
    },
}

/// The tool's open payments, in the order in which they began.
#[derive(Default)]
pub struct OpenPayments(Vec<OpenPayment>);

impl OpenPayments {
    fn get(&self, request_hash: &str) -> Option<&OpenPayment> {
        self.0
            .iter()
            .find(|payment| payment.unfinished.request_hash == request_hash)
    }

    pub fn turn(
        &self,
        request_hash: &str,
        identity: Option<&str>,
        tool_executes: bool,
        now: Millis,
    ) -> Result<NextMove, ErrorEnvelope> {
        // A repeat may never have been decided, so an equal payment holds it back too. Only an
        // earlier payment can do so, or two of them would hold each other back for good.
        let mut earlier = self
            .0
            .iter()
            .take_while(|payment| payment.unfinished.request_hash != request_hash);
        let equal = earlier.find(|payment| {
            identity.is_some()
                && payment.identity.as_deref() == identity
                && !payment.is_left_to_server(tool_executes)
        });
        if let (Some(same), None) = (self.get(request_hash), equal) {
            return match same.unfinished.equal_payment(now) {
                EqualPayment::Waits { until } => Ok(NextMove::Wait { until }),
                EqualPayment::Refused if same.is_busy(now) => {
                    let detail = "the same request is being repeated; wait for its answer";
                    Err(ErrorEnvelope::new(IN_FLIGHT, Some(409), detail))
                }
                EqualPayment::Refused => Ok(NextMove::Repeat(Box::new(same.clone()))),
            };
        }
        match equal.map(|equal| &equal.unfinished) {
            Some(equal) => match equal.equal_payment(now) {
                EqualPayment::Waits { until } => Ok(NextMove::Wait { until }),
                EqualPayment::Refused => Err(ErrorEnvelope::new(
                    PAYMENT_PENDING,
                    Some(409),
                    &equal.pending_advice(HeldBy::Tool),
                )),
            },
            None if self.0.len() >= MOST_PAYMENTS => {
                let detail =
                    "this tool has 10,000 unfinished payments; repeat or settle some of them first";
                Err(ErrorEnvelope::new("too_many_unfinished", None, detail))
            }
            None => Ok(NextMove::Begin),
        }
    }

    pub fn keep(&mut self, payment: OpenPayment) {
        let request_hash = &payment.unfinished.request_hash;
        if let Some(kept) = self
            .0
            .iter_mut()
            .find(|kept| kept.unfinished.request_hash == *request_hash)
        {
            *kept = payment;
            return;
        }
        self.0.push(payment);
    }

    pub fn forget(&mut self, request_hash: &str) {
        self.0
            .retain(|kept| kept.unfinished.request_hash != request_hash);
    }

    pub fn settle(&mut self, request_hash: &str, now: Millis) -> Result<()> {
        let problem = match self.get(request_hash) {
            None => "this tool has no unfinished payment with that request_hash",
            Some(payment) if payment.is_busy(now) => {
                "a call is still working on that payment; wait for its answer"
            }
            Some(_) => {
                self.forget(request_hash);
                return Ok(());
            }
        };
        Err(Error::new(ErrorCode::InvalidArgument, problem))
    }
}
