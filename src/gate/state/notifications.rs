//! A queue of events for each type of notification, and each subscription's place in its queue.

use serde::{Deserialize, Serialize};

use super::State;
use super::clock::Tempo;
use super::departures::Departure;
use crate::calendar::DAY;
use crate::error::Result;
use crate::gate::events::{DeliveryStep, DenialCode, Event, Header, NotificationType};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;

/// A notification that no receiver has taken for this long is given up.
pub const GIVE_UP_MS: Millis = 3 * DAY;

/// Item `n` of a queue is the seq of its `n`th event, and item 0 is its length. A type has a queue
/// only from its first subscription on, so a gate that tells nobody keeps no such rows.
#[derive(Clone, Default, Serialize, Deserialize)]
struct QueueItem(u64);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    kind: Option<NotificationType>,
    /// How many of the queue's events are delivered, given up, or older than the subscription.
    pub done: u64,
    /// How far the last lease reached.
    pub claimed: u64,
    /// The seq of the lease that has not been released, or 0 if there is none.
    pub claim_seq: u64,
    /// How many leases in a row have run out.
    pub lapses: u32,
    pub until: Millis,
}

row_kinds! { QueueItem: QueuedNotification, Cursor: NotificationCursor }

fn in_queue(kind: NotificationType, item: u64) -> Place {
    Place {
        group: kind as u128,
        item,
    }
}

/// All cursors are in one group, so that they can be listed.
fn cursor_place(subscription_id: &str) -> Place {
    Place::at(Place::named(&[subscription_id]).item)
}

fn type_of(event: &Event) -> Option<NotificationType> {
    Some(match event {
        Event::ApprovalRequested(_) => NotificationType::ApprovalRequested,
        Event::ApprovalResolved(_) | Event::ApprovalWithdrawn(_) | Event::ApprovalExpired(_) => {
            NotificationType::ApprovalResolved
        }
        Event::PaymentOutcomeUnknown(_) => NotificationType::PaymentOutcomeUnknown,
        Event::GateFrozen(_) => NotificationType::GateFrozen,
        _ if event.as_denial()?.code != DenialCode::ApprovalRequired => {
            NotificationType::CallDenied
        }
        _ => return None,
    })
}

impl State {
    /// Whether a receiver, of any gate on the store, has yet to hear of this event.
    pub(super) fn is_still_to_deliver(
        &self,
        header: &Header,
        event: &Event,
        now: Millis,
    ) -> Result<bool> {
        let Some(kind) = type_of(event).filter(|_| now < header.at + GIVE_UP_MS) else {
            return Ok(false);
        };
        let mut from = 0;
        while let Some((item, cursor)) = self.rows.seek::<Cursor>(Place::at(from), Direction::Up)? {
            let next = self
                .rows
                .seek::<QueueItem>(in_queue(kind, cursor.done + 1), Direction::Up)?;
            if cursor.kind == Some(kind) && next.is_some_and(|(_, next)| next.0 <= header.seq) {
                return Ok(true);
            }
            let Some(after) = item.checked_add(1) else {
                break;
            };
            from = after;
        }
        Ok(false)
    }

    pub fn queue_length(&self, kind: NotificationType) -> Result<u64> {
        Ok(self.rows.copy_or_default::<QueueItem>(in_queue(kind, 0))?.0)
    }

    /// Returns the seq of the queue's event with this number, counted from 1. Returns `None` once
    /// it is so old that every receiver has given it up.
    pub fn queued_seq(&self, kind: NotificationType, number: u64) -> Result<Option<u64>> {
        let item = self.rows.get::<QueueItem>(in_queue(kind, number))?;
        Ok(item.map(|item| item.0))
    }

    pub(super) fn put_notification(&self, place: Place, seq: u64) -> Result<()> {
        self.rows.put(place, QueueItem(seq));
        // Item 0 is the queue's length, which stays.
        if place.item > 0 {
            let due = self.moment_after(Tempo::Long, GIVE_UP_MS)?;
            self.schedule(due, Departure::Notification(place))?;
        }
        Ok(())
    }

    pub(super) fn drop_notification(&self, place: Place) {
        self.rows.remove::<QueueItem>(place);
    }

    pub fn cursor(&self, subscription_id: &str) -> Result<Option<Cursor>> {
        Ok(self
            .rows
            .get::<Cursor>(cursor_place(subscription_id))?
            .as_deref()
            .cloned())
    }

    /// Whether something has been queued, since the last time this was asked, that should go out at
    /// once.
    pub fn take_urgent_news(&self) -> bool {
        self.has_urgent_news.take()
    }

    /// Call this before the event is applied, since it reads an approval's status from before the
    /// event.
    pub(super) fn queue_notification(&self, header: &Header, event: &Event) -> Result<()> {
        let Some(kind) = type_of(event) else {
            return Ok(());
        };
        if kind == NotificationType::ApprovalResolved
            && self
                .approval(header.entity_id)?
                .is_none_or(|row| !row.is_pending())
        {
            return Ok(());
        }
        if let Some(length) = self.rows.get::<QueueItem>(in_queue(kind, 0))? {
            self.rows.put(in_queue(kind, 0), QueueItem(length.0 + 1));
            self.put_notification(in_queue(kind, length.0 + 1), header.seq)?;
            self.has_urgent_news
                .update(|has| has || kind != NotificationType::CallDenied);
        }
        Ok(())
    }

    pub(super) fn subscribe(&self, header: &Header, step: &DeliveryStep) -> Result<()> {
        self.rows
            .put(in_queue(step.kind, 0), QueueItem(step.through));
        self.move_cursor(header, step, false)
    }

    pub(super) fn move_cursor(
        &self,
        header: &Header,
        step: &DeliveryStep,
        is_lease: bool,
    ) -> Result<()> {
        let before = self.cursor(header.entity_id)?.unwrap_or_default();
        let until = step.until.map_or(0, |until| until.0);
        let cursor = if is_lease {
            let lapses = before.lapses + u32::from(before.claim_seq > 0);
            Cursor {
                claimed: step.through,
                claim_seq: header.seq,
                lapses,
                until,
                ..before
            }
        } else {
            Cursor {
                done: step.through,
                claim_seq: 0,
                lapses: 0,
                until,
                ..before
            }
        };
        self.rows.put(
            cursor_place(header.entity_id),
            Cursor {
                kind: Some(step.kind),
                ..cursor
            },
        );
        Ok(())
    }
}
