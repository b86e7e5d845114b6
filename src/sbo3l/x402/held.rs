//! The requests that a person has, or whose answer was not heard. The next equal payment repeats one.

use std::cell::RefCell;

use super::answer::{Refusal, Setback, about_approval, refusal_for, refusal_in};
use super::purchase::{Description, with_purchase};
use crate::error::Result;
use crate::host::{Broadcast, Host, LocalFuture, Millis};
use crate::json::{Json, Value};
use crate::sbo3l::client::{Decided, PaymentError};

const MOST_HELD_REQUESTS: usize = 1_000;

/// A request, and the key under which a repeat gets the same decision.
pub struct Asking {
    /// The same for equal payments.
    pub identity: String,
    pub request: Json,
    pub purchase: Option<Description>,
    /// An allow that is recovered after this is not signed, since the policy may have changed long ago.
    pub expiry: Millis,
    pub idempotency_key: String,
    pub was_sent: bool,
    /// The last approval that it is known to have asked for.
    pub approval_id: Option<String>,
    /// The last approval that the user was told of.
    pub announced: Option<String>,
}

impl Asking {
    pub fn as_approvers_see_it(&self) -> Json {
        let purchase = self.purchase.as_ref().map(|purchase| purchase.0.parse()).unwrap_or_default();
        with_purchase(self.request.parse().unwrap_or_default().root(), purchase.root())
    }

    /// Nothing for an allow that may be signed. `Spent` means that a new request should take its place.
    pub fn hear(&mut self, submitted: Result<Decided, PaymentError>, now: Millis) -> Result<Option<Refusal>> {
        let is_repeat = std::mem::replace(&mut self.was_sent, true);
        let refusal = match submitted {
            Ok(mut decided) => {
                self.approval_id = decided.approval.id.take().or(self.approval_id.take());
                refusal_in(&decided, self.approval_id.as_deref())?
            }
            Err(error) => Some(refusal_for(error, self.approval_id.as_deref())),
        };
        let expired = || about_approval("expired", self.approval_id.as_deref(), Value::MISSING);
        Ok(match refusal {
            Some(Refusal { setback: Setback::Spent, error }) if !is_repeat => {
                Some(Refusal { setback: Setback::Ended, error })
            }
            None if !is_repeat || now <= self.expiry => None,
            None | Some(Refusal { setback: Setback::Spent, .. }) => {
                let setback = if self.approval_id.is_some() { Setback::Ended } else { Setback::Spent };
                Some(Refusal { setback, ..expired() })
            }
            refusal => refusal,
        })
    }
}

#[derive(Default)]
pub struct HeldRequests {
    /// Oldest first. A payment takes its request out of here, so two can never share one allow.
    requests: RefCell<Vec<Asking>>,
    /// The identity of each `Turn`.
    turns: RefCell<Vec<String>>,
    turn_ended: Broadcast,
}

/// Keeps equal payments waiting while one finds out what became of a request. They would otherwise start
/// afresh, and so get past a rejection.
pub struct Turn<'a> {
    held: &'a HeldRequests,
    identity: &'a str,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.held.turns.borrow_mut().retain(|identity| identity != self.identity);
        self.held.turn_ended.notify();
    }
}

impl HeldRequests {
    /// Nothing if no equal payment has a turn.
    pub fn wait_for_turn(&self, host: &dyn Host, identity: &str) -> Option<LocalFuture<'static, ()>> {
        self.turns.borrow().iter().any(|turn| turn == identity).then(|| self.turn_ended.next(host))
    }

    pub fn take<'a>(&'a self, identity: &'a str) -> Option<(Asking, Turn<'a>)> {
        let mut requests = self.requests.borrow_mut();
        let place = requests.iter().position(|asking| asking.identity == identity)?;
        self.turns.borrow_mut().push(identity.into());
        Some((requests.remove(place), Turn { held: self, identity }))
    }

    pub fn hold(&self, asking: Asking) {
        let mut requests = self.requests.borrow_mut();
        requests.push(asking);
        if requests.len() > MOST_HELD_REQUESTS {
            // An outage must not push out what people have decided.
            let place = requests.iter().position(|asking| asking.approval_id.is_none());
            requests.remove(place.unwrap_or(0));
        }
    }
}
