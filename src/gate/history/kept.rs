//! What a prune keeps. A call, an approval or a payment is kept whole or not at all, and no event
//! of a session is kept without the events that open, close and erase it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::error::Result;
use crate::gate::events::{Event, Header};
use crate::gate::journal::{StoredEvent, Tx};

/// The ids of the sessions, calls and approvals that stay, and the request hashes of the payments.
/// It grows with what is live, and not with what is pruned.
#[derive(Default)]
pub struct Kept(RefCell<BTreeSet<String>>);

impl Kept {
    /// Whether this pruned event stays. If so, all that it is a part of stays too. A later event
    /// can keep an earlier one, so the answer is final only once every event has been asked about.
    pub fn keeps(&self, tx: &Tx, stored: &StoredEvent) -> Result<bool> {
        stored.with_header(|header| {
            let event = stored.read()?;
            let wholes = wholes_of(header, &event);
            let stays = wholes.iter().any(|id| self.0.borrow().contains(*id))
                || tx.history_needs(header, &event, tx.chain().origin.pruned_through)?
                || tx.state.needs_event(header, &event, tx.now)?;
            if stays {
                let ids = wholes.into_iter().chain(event.session_id());
                self.0.borrow_mut().extend(ids.map(String::from));
            }
            Ok(stays)
        })
    }
}

/// Returns what would be incomplete without this event. The use of an approval is a part of both
/// the approval and the call or payment, so those stay or go together.
fn wholes_of<'a>(header: &Header<'a>, event: &'a Event) -> Vec<&'a str> {
    let (own, approval_id) = match event {
        Event::SessionOpened(_) | Event::SessionClosed(_) | Event::SessionErased(_) => {
            (Some(header.entity_id), None)
        }
        Event::CheckAllowed(it) => (Some(&*it.check_id), it.approval_id.as_deref()),
        Event::CheckResumed(it) => (Some(&*it.check_id), it.approval_id.as_deref()),
        Event::CheckPaused(it) => (Some(&*it.check_id), None),
        Event::CheckReleased(it) => (it.check_id.as_deref(), it.approval_id.as_deref()),
        Event::ResultRecorded(it) => (Some(&*it.check_id), it.approval_id.as_deref()),
        Event::PaymentDecided(it) => (None, it.approval_id.as_deref()),
        _ if event.entity_type() == "approval" => (None, Some(header.entity_id)),
        _ => (None, None),
    };
    let ids = [own, approval_id, event.request_hash()];
    ids.into_iter().flatten().collect()
}
