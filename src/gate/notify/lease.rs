//! Taking turns at a subscription's queue.
//!
//! A gate leases what is waiting with an event, posts it, and ends the lease with another event that
//! says how far it got. While a lease runs no other gate sends. Failed attempts are repeated under the same
//! lease and write nothing, and each lease that runs out is followed by one twice as long. So a receiver that
//! is down costs the chain little, and a gate that dies is replaced.

use std::cell::Cell;
use std::rc::Rc;

use super::Subscription;
use super::head::HeadNotice;
use crate::calendar::{HOUR, Timestamp};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{DeliveryStep, Event, NotificationType};
use crate::gate::journal::Tx;
use crate::gate::state::notifications::Cursor;
use crate::host::Millis;
use crate::http::Response;

const FIRST_LEASE_MS: Millis = 30_000;
const LONGEST_LEASE_MS: Millis = HOUR;
/// Denials that come within this long of a message about denials are summed up in the next one.
const QUIET_MS: Millis = 60_000;

pub struct DeliveryLease {
    pub subscription: Rc<Subscription>,
    seq: u64,
    /// The lease covers the queue's entries after `from`, up to and including `through`.
    pub from: u64,
    pub through: u64,
    pub done: Cell<u64>,
    pub until: Millis,
    /// What a lease of `chain.head` is to send.
    pub head: Option<HeadNotice>,
}

impl Subscription {
    fn step(&self, through: u64, until: Option<Millis>) -> DeliveryStep {
        DeliveryStep {
            through,
            kind: self.kind,
            until: until.map(Timestamp),
        }
    }

    /// Puts a new subscription on the chain. Its receiver hears only of what happens afterwards.
    pub(in crate::gate) fn begin(&self, tx: &mut Tx) -> Result<()> {
        if tx.state.cursor(&self.id)?.is_some() {
            return Ok(());
        }
        tx.add(
            &self.id,
            Event::Subscribed(self.step(tx.state.queue_length(self.kind)?, None)),
        )
    }

    pub(in crate::gate) fn undelivered(&self, tx: &Tx) -> Result<u64> {
        let Some(cursor) = tx.state.cursor(&self.id)? else {
            return Ok(0);
        };
        let length = tx.state.queue_length(self.kind)?.max(cursor.claimed);
        Ok(length.saturating_sub(cursor.done))
    }

    /// Returns how many notifications there have been, with those that wait. A head always waits.
    fn length(&self, tx: &Tx, cursor: &Cursor) -> Result<u64> {
        match self.kind {
            NotificationType::ChainHead => Ok(cursor.done + 1),
            kind => tx.state.queue_length(kind),
        }
    }

    /// Returns the cursor if notifications are waiting and this gate may lease them. A lease that
    /// ends further ahead than any lease can was made before the clock was set back, so it is
    /// ignored.
    pub(in crate::gate) fn cursor_if_due(&self, tx: &Tx) -> Result<Option<Cursor>> {
        let Some(cursor) = tx.state.cursor(&self.id)? else {
            return Ok(None);
        };
        let is_free = !(1..=2 * LONGEST_LEASE_MS).contains(&(cursor.until - tx.now));
        let is_due =
            cursor.done < self.length(tx, &cursor)? && is_free && tx.now >= self.not_before.get();
        Ok(is_due.then_some(cursor))
    }

    /// Fails unless the receiver accepted the notification. On a failure it notes how long the
    /// receiver wants to be left alone.
    pub(in crate::gate) fn take_answer(&self, answer: &Response, now: Millis) -> Result<()> {
        if answer.is_success() {
            return Ok(());
        }
        let pause =
            Millis::from(answer.seconds_header("retry-after").unwrap_or(0)).min(LONGEST_LEASE_MS);
        let (not_before, advice) = match answer.status {
            410 => (
                Millis::MAX,
                ", so this gate sends it nothing until it is reloaded or restarted",
            ),
            _ => (now + pause, ""),
        };
        self.not_before.set(not_before);
        let problem = format!("the receiver answered {}{advice}", answer.status);
        Err(Error::new(ErrorCode::CallbackFailed, problem))
    }

    pub(in crate::gate) fn lease(
        self: &Rc<Self>,
        tx: &mut Tx,
        cursor: &Cursor,
    ) -> Result<DeliveryLease> {
        // An unfinished lease is made again as it was, so that a sum of denials keeps its id and its count.
        let through = if cursor.claimed > cursor.done {
            cursor.claimed
        } else {
            self.length(tx, cursor)?
        };
        let lapses = cursor.lapses + u32::from(cursor.claim_seq > 0);
        let until = tx.now + LONGEST_LEASE_MS.min(FIRST_LEASE_MS << lapses.min(16));
        let id = tx.next_id()?;
        let claimed = Event::DeliveryClaimed(self.step(through, Some(until)));
        tx.add_with_id(&id, &self.id, claimed)?;
        let head = (self.kind == NotificationType::ChainHead).then(|| HeadNotice::new(tx, id));
        let seq = tx.chain().tip.seq;
        let from = cursor.done;
        Ok(DeliveryLease {
            subscription: self.clone(),
            seq,
            from,
            through,
            done: from.into(),
            until,
            head: head.transpose()?,
        })
    }
}

impl DeliveryLease {
    /// Ends the lease and records how far it got, unless another lease has taken its place.
    pub(in crate::gate) fn release(&self, tx: &mut Tx) -> Result<()> {
        let subscription = &self.subscription;
        let done = self.done.get();
        if tx
            .state
            .cursor(&subscription.id)?
            .is_none_or(|cursor| cursor.claim_seq != self.seq)
        {
            return Ok(());
        }
        let quiet_until = match &self.head {
            Some(head) => Some(head.at + HOUR),
            None => {
                (subscription.kind == NotificationType::CallDenied).then_some(tx.now + QUIET_MS)
            }
        };
        let step = subscription.step(done, quiet_until.filter(|_| done > self.from));
        tx.add(&subscription.id, Event::DeliveryReleased(step))
    }
}
