//! The notification `chain.head`. It has no queue: one is due whenever the last is an hour old, and
//! tells of the event that leases it.

use super::Subscription;
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::journal::Tx;
use crate::gate::signed_head::SignedHead;
use crate::host::Millis;
use crate::json::Json;
use crate::object;

pub struct HeadNotice {
    /// The id of the lease's event.
    pub id: String,
    pub at: Millis,
    head: SignedHead,
}

impl HeadNotice {
    /// Call this just after the event with this id has been added.
    pub(super) fn new(tx: &Tx, id: String) -> Result<Self> {
        Ok(Self {
            id,
            at: tx.now,
            head: SignedHead::of(tx.chain(), &tx.state.registry, &*tx.signing_key()?),
        })
    }

    pub(in crate::gate) fn message(&self, subscription: &Subscription) -> Json {
        object! { "type": subscription.kind, "timestamp": iso(self.at), "data": self.head }
    }
}
