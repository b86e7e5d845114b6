//! The rules for a payment that may have been made, and whose caller has not been told so.
//!
//! The payment tool keeps these in memory and the gate keeps them in its store. Both ask the same two
//! questions: may it be sent again, and what becomes of an equal payment with another nonce?

use serde::{Deserialize, Serialize};

use super::{FailedAttempt, KeeperHubReason};
use crate::host::Millis;

/// How long a payment may be sent again. KeeperHub frees the idempotency key of a request that died
/// after 10 minutes, although the workflow may have started. The spare minute covers the request's
/// time in transit and a small difference between clocks.
pub const RESEND_WINDOW_MS: Millis = 9 * 60_000;
/// A time that is behind by no more than this is taken to come from another machine's clock, and
/// not from a clock that was set back.
const CLOCK_DIFFERENCE_MS: Millis = 30_000;

pub const PAYMENT_PENDING: &str = "keeperhub.payment_pending";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Nothing has gone wrong so far.
    FirstAttempt,
    OutcomeUnknown,
    /// The payment was made, but its caller had stopped waiting and has not come back for the
    /// answer.
    AnswerUncollected,
}

/// What becomes of a request with a new nonce for the same agent, task, amount and destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EqualPayment {
    /// The request waits, since it may be either a second purchase or a caller's retry. The end of
    /// the first attempt will tell.
    Waits {
        until: Millis,
    },
    Refused,
}

/// Who remembers the payment, which decides how an operator settles it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeldBy {
    Gate,
    Tool,
}

impl HeldBy {
    pub fn how_to_settle(self, request_hash: &str) -> String {
        let command = match self {
            Self::Gate => format!("governed-tools payments settle {request_hash}"),
            Self::Tool => format!("the payment tool's settlePayment(\"{request_hash}\")"),
        };
        format!("an operator must look for it in KeeperHub, and settle it with {command}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnfinishedPayment {
    pub request_hash: String,
    pub nonce: String,
    pub stage: Stage,
    /// A process can die without warning, so a first attempt that has not reported by this time
    /// counts as lost.
    first_attempt_ends_at: Millis,
    /// This is `None` until the payment is about to be sent.
    window: Option<ResendWindow>,
}

/// Where and until when KeeperHub is sure to recognise the payment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResendWindow {
    /// The hash of the webhook's URL, or `None` if it was not recorded. It matters because an
    /// idempotency key counts for one workflow only.
    webhook_sha256: Option<String>,
    opened_at: Millis,
    latest_time: Millis,
    is_closed: bool,
}

impl UnfinishedPayment {
    pub fn new(request_hash: String, nonce: String, first_attempt_ends_at: Millis) -> Self {
        Self {
            request_hash,
            nonce,
            stage: Stage::FirstAttempt,
            first_attempt_ends_at,
            window: None,
        }
    }

    /// Opens the resend window. Only the first call counts: a resend neither moves the payment to
    /// another webhook nor gives it more time.
    pub fn first_sent(&mut self, webhook_sha256: Option<&str>, at: Millis) {
        self.window.get_or_insert_with(|| ResendWindow {
            webhook_sha256: webhook_sha256.map(String::from),
            opened_at: at,
            latest_time: at,
            is_closed: false,
        });
    }

    /// Closes the window for good once it is over. A clock that was set back closes it too, since
    /// nobody can then tell how much time has passed.
    pub fn note_time(&mut self, now: Millis) {
        if let Some(window) = &mut self.window {
            window.is_closed |= now - window.opened_at > RESEND_WINDOW_MS
                || window.latest_time - now > CLOCK_DIFFERENCE_MS;
            window.latest_time = window.latest_time.max(now);
        }
    }

    pub fn close_window(&mut self) {
        if let Some(window) = &mut self.window {
            window.is_closed = true;
        }
    }

    pub fn is_window_closed(&self) -> bool {
        self.window.as_ref().is_some_and(|window| window.is_closed)
    }

    /// Fails unless an attempt at this webhook at `now` is sure not to pay a second time. Returns
    /// how much longer that holds.
    pub(super) fn check_send(
        &mut self,
        webhook_sha256: &str,
        now: Millis,
    ) -> Result<Millis, FailedAttempt> {
        self.note_time(now);
        let Some(window) = &self.window else {
            return Ok(RESEND_WINDOW_MS);
        };
        match window.webhook_sha256.as_deref() {
            _ if window.is_closed => Err(FailedAttempt::too_late()),
            Some(first) if first == webhook_sha256 => {
                Ok(window.opened_at + RESEND_WINDOW_MS - window.latest_time)
            }
            Some(_) => Err(FailedAttempt::not_sent(
                KeeperHubReason::WebhookChanged,
                "it first went to another webhookUrl, and this workflow would not recognise it",
            )),
            None => Err(FailedAttempt::not_sent(
                KeeperHubReason::WebhookChanged,
                "the release that first sent it did not record its webhookUrl",
            )),
        }
    }

    pub fn equal_payment(&self, now: Millis) -> EqualPayment {
        match self.stage {
            Stage::FirstAttempt if now < self.first_attempt_ends_at => EqualPayment::Waits {
                until: self.first_attempt_ends_at,
            },
            _ => EqualPayment::Refused,
        }
    }

    /// Returns the detail of `PAYMENT_PENDING`, for the caller whose equal payment is refused.
    pub fn pending_advice(&self, held_by: HeldBy) -> String {
        let Self {
            nonce,
            request_hash,
            ..
        } = self;
        let made = if self.stage == Stage::AnswerUncollected {
            "has already"
        } else {
            "may already have"
        };
        format!(
            "a payment of the same amount to the same destination, for the same agent and task, {made} been made. \
             Repeat that request unchanged, with nonce {nonce} (request_hash {request_hash}), instead of sending \
             a new one. If that does not end it, {}",
            held_by.how_to_settle(request_hash)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Millis = 1_000_000_000;
    const MINUTE: Millis = 60_000;

    fn sent_to(webhook: Option<&str>) -> UnfinishedPayment {
        let mut payment = UnfinishedPayment::new("hash".into(), "nonce".into(), START + 8_000);
        payment.first_sent(webhook, START);
        payment
    }

    fn obstacle(
        payment: &mut UnfinishedPayment,
        webhook: &str,
        now: Millis,
    ) -> Option<KeeperHubReason> {
        payment
            .check_send(webhook, now)
            .err()
            .map(|failed| failed.reason)
    }

    #[test]
    fn it_is_resent_for_exactly_nine_minutes() {
        let mut payment = sent_to(Some("a"));
        assert_eq!(obstacle(&mut payment, "a", START + 9 * MINUTE), None);
        assert_eq!(
            obstacle(&mut payment, "a", START + 9 * MINUTE + 1),
            Some(KeeperHubReason::ReceiptTooOld)
        );
    }

    #[test]
    fn a_resend_neither_moves_it_nor_gives_it_more_time() {
        let mut payment = sent_to(Some("a"));
        payment.first_sent(Some("b"), START + 8 * MINUTE);
        assert_eq!(
            obstacle(&mut payment, "b", START + 8 * MINUTE),
            Some(KeeperHubReason::WebhookChanged)
        );
        assert_eq!(obstacle(&mut payment, "a", START + 8 * MINUTE), None);
        assert_eq!(
            obstacle(&mut payment, "a", START + 10 * MINUTE),
            Some(KeeperHubReason::ReceiptTooOld)
        );
    }

    #[test]
    fn it_is_never_resent_if_its_webhook_is_not_known() {
        assert_eq!(
            obstacle(&mut sent_to(None), "a", START),
            Some(KeeperHubReason::WebhookChanged)
        );
    }

    #[test]
    fn a_clock_that_is_set_back_does_not_reopen_the_window() {
        for times in [
            [11 * MINUTE, 9 * MINUTE],
            [9 * MINUTE + 1, 9 * MINUTE],
            [5 * MINUTE, MINUTE],
            [-MINUTE, 0],
        ] {
            let mut payment = sent_to(Some("a"));
            payment.note_time(START + times[0]);
            assert_eq!(
                obstacle(&mut payment, "a", START + times[1]),
                Some(KeeperHubReason::ReceiptTooOld)
            );
        }
    }

    #[test]
    fn another_machines_clock_may_be_a_little_behind() {
        assert_eq!(
            obstacle(&mut sent_to(Some("a")), "a", START - CLOCK_DIFFERENCE_MS),
            None
        );
    }

    #[test]
    fn an_equal_payment_waits_only_for_a_first_attempt_that_can_still_end_well() {
        let mut payment = sent_to(Some("a"));
        assert_eq!(
            payment.equal_payment(START + 7_999),
            EqualPayment::Waits {
                until: START + 8_000
            }
        );
        assert_eq!(payment.equal_payment(START + 8_000), EqualPayment::Refused);
        for stage in [Stage::OutcomeUnknown, Stage::AnswerUncollected] {
            payment.stage = stage;
            assert_eq!(payment.equal_payment(START), EqualPayment::Refused);
            assert_eq!(
                payment.equal_payment(START + 1_000_000 * MINUTE),
                EqualPayment::Refused
            );
        }
    }
}
