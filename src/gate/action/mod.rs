//! One life cycle for every tool call and payment.
//!
//! An operation finds the [`Action`] that a request is about, gathers the [`Facts`], and asks
//! [`step`]. It writes one event for each [`Effect`], and puts the [`Reply`] into words.
//! `State::apply` moves the action on from those events, so a replay needs no facts.

mod step;
mod stored;
#[cfg(test)]
mod table;

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

pub use self::step::{
    Ballot, Claimant, Effect, Facts, Hold, Input, Misstep, Reply, Ruling, Sent, step,
};
pub use crate::makerchecker::wire::ApprovalSubject as Subject;

/// A tool call or a payment, as its row keeps it.
///
/// It is kept under the id by which callers know it. That is the approval's id while it waits for
/// people, and the check's or the payment's id once it is granted. `T` holds what only that part of
/// its life needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Action<T> {
    /// The seq of the event that made the row.
    pub seq: u64,
    pub subject: Subject,
    pub phase: Phase,
    pub details: T,
}

impl Action<()> {
    /// Returns an action that has no row, such as one for a request that is yet to be decided.
    pub fn bare(subject: Subject, phase: Phase) -> Self {
        Self {
            seq: 0,
            subject,
            phase,
            details: (),
        }
    }
}

impl<T> Deref for Action<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.details
    }
}

impl<T> DerefMut for Action<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.details
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Nothing has been decided yet. No row has this phase.
    New,
    /// People have been asked, and have not yet approved or rejected it.
    Asked,
    /// People have approved, and nothing has used the approval.
    Approved,
    /// It is charged, and its caller may run the tool or pay.
    Granted,
    /// The tool has stopped part of the way, and will be called again.
    Paused,
    /// A paused tool has been given its grant again.
    Resumed,
    /// The caller has said that it never used its grant, and the charges have come back.
    Released,
    /// The gate is making its first attempt to send the payment.
    Sending,
    /// The payment may or may not have been made.
    Unknown,
    /// The payment was made, and nobody has been given its receipt.
    Uncollected,
    /// The call has its outcome, or the payment's receipt has been given out.
    Done,
    Ended(End),
}

/// Why an action can lead to no grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The policy or a stop denied it.
    Denied,
    /// It was told to wait for people, and goes on under its approval's id.
    Held,
    /// Its approval has been used, and it goes on under the id of that grant.
    Used,
    /// An approver said no.
    Rejected,
    /// Its deadline passed or its session closed. Once a check has been told so, the next one asks afresh.
    Expired { is_told: bool },
    /// Its request was taken back. Once a check has been told so, the next one asks afresh.
    Withdrawn { is_told: bool },
    /// What people were asked, or who voted, is no longer what the call needs.
    Outdated,
    /// The payment was not made, and the charges have come back.
    Refused,
}

impl Phase {
    /// Returns whether a request to people can still lead to a grant.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Asked | Self::Approved)
    }

    /// Returns whether a new call with the same arguments must heed an action in this phase.
    pub fn binds_equal_calls(self) -> bool {
        use End::{Expired, Rejected, Withdrawn};
        self.is_open()
            || matches!(
                self,
                Self::Ended(Rejected | Expired { is_told: false } | Withdrawn { is_told: false })
            )
    }
}
