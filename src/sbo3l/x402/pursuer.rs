//! An x402 payment's side of the loop in `govern::pursuit`. The gate finds the approval of an equal payment,
//! so nothing about approvals outlives the fetch.

use std::rc::Rc;

use super::answer::{Heard, NEEDS_APPROVAL};
use super::order::Order;
use super::{Authorizer, Buyer};
use crate::error::Result;
use crate::govern::{Answer, Pursuer};
use crate::host::{Abort, Backoff, LocalFuture, Timer, either};
use crate::http::CallOptions;
use crate::sbo3l::attempt::PaymentAttempt;
use crate::sbo3l::client::{Payer, PaymentClient, PaymentError, TIMEOUT_MESSAGE};

pub struct X402Pursuer<'a> {
    pub authorizer: &'a Authorizer,
    pub client: &'a PaymentClient,
    pub buyer: &'a dyn Buyer,
    pub abort: Option<Rc<dyn Abort>>,
    pub purchase_id: &'a str,
    pub new_order: &'a dyn Fn() -> Result<Order>,
    pub order: Order,
    /// Whether the order may have an allow that this fetch has not been given.
    pub is_in_doubt: bool,
    pub waiting_for: Option<String>,
    pub approval_changed: Option<LocalFuture<'static, ()>>,
    pub backoff: Backoff,
}

impl X402Pursuer<'_> {
    async fn submit(&mut self) -> Result<Heard> {
        // Listening starts before the submission, so that a vote during it is not missed.
        self.approval_changed = self.client.transport.approval_changed();
        self.order.was_sent = true;
        let attempt = PaymentAttempt {
            payer: Payer::Caller,
            purchase: self.order.purchase.as_ref(),
            purchase_id: Some(self.purchase_id),
            ..PaymentAttempt::new(self.order.request.as_str(), Some(&self.order.claim))
        };
        let options = CallOptions {
            timeout_ms: None,
            abort: self.abort.clone(),
        };
        let heard = Heard::of(
            self.client
                .submit(attempt, self.buyer.authorization(), options)
                .await,
        );
        self.is_in_doubt = matches!(
            heard,
            Ok(Heard::HeldBack(_) | Heard::Outage(_) | Heard::Failed(_))
        );
        heard
    }
}

/// Returns false after a timeout, which has used up the caller's time, and after a 429, which asks
/// for a longer pause.
fn is_worth_repeating(outage: &PaymentError) -> bool {
    match outage {
        PaymentError::Transport { message, .. } => message != TIMEOUT_MESSAGE,
        PaymentError::Problem { document, .. } => {
            document
                .parse()
                .unwrap_or_default()
                .root()
                .get("status")
                .raw()
                != "429"
        }
        PaymentError::Other(_) => false,
    }
}

impl Pursuer for X402Pursuer<'_> {
    type Grant = ();
    type Error = PaymentError;

    async fn attempt(&mut self) -> Result<Answer<(), PaymentError>, PaymentError> {
        let asked = |approval_id, denial| Answer::Asked {
            approval_id,
            reason: NEEDS_APPROVAL.into(),
            denial,
        };
        loop {
            let is_repeat = self.order.was_sent;
            match (self.submit().await?, self.waiting_for.clone()) {
                (Heard::Allow, _) if !is_repeat || self.client.host.now() <= self.order.expiry => {
                    return Ok(Answer::Granted(()));
                }
                (Heard::Allow, _) => self.order = (self.new_order)()?,
                (Heard::Spent(_), _) if is_repeat => self.order = (self.new_order)()?,
                (
                    Heard::Pending {
                        approval_id,
                        denial,
                    },
                    _,
                ) => return Ok(asked(approval_id, denial)),
                // A wait of hours should outlast a restart of the gate.
                (Heard::Outage(error), Some(approval_id)) => return Ok(asked(approval_id, error)),
                (Heard::Outage(error), None) if is_worth_repeating(&error) => {
                    return Ok(Answer::Lost(error));
                }
                (
                    Heard::Denied(error)
                    | Heard::HeldBack(error)
                    | Heard::Spent(error)
                    | Heard::Outage(error)
                    | Heard::Failed(error),
                    _,
                ) => {
                    return Err(error);
                }
            }
        }
    }

    async fn announce(&self, approval_id: &str, reason: &str) -> Result<()> {
        let tell = || {
            self.buyer.announce(
                approval_id,
                reason,
                self.order.as_approvers_see_it().as_str(),
            )
        };
        self.authorizer
            .announcements
            .once(&*self.client.host, approval_id, tell)
            .await
    }

    /// Pauses before the next attempt. A payer may not be able to read approvals, so it polls by
    /// repeating its request, which writes no event.
    async fn wait(&mut self, approval_id: &str) -> Result<bool> {
        self.waiting_for = Some(approval_id.into());
        let pause = self
            .client
            .host
            .sleep(self.backoff.pause_ms(), Timer::Needed);
        either(self.approval_changed.take(), Some(pause)).await;
        Ok(true)
    }
}
