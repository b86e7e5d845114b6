//! What the events so far add up to. Only `apply` changes it, and a replay calls that in the same
//! way as a new event does.

pub mod actions;
pub mod approvals;
mod budgets;
pub mod calls;
mod chains;
pub mod clock;
pub mod configured;
mod departures;
pub mod erasures;
pub mod executions;
mod forgotten;
pub mod lists;
pub mod migration;
pub mod notifications;
pub mod payments;
pub mod people;
mod policy_hash;
pub mod registry;
mod registry_changes;
mod rule_totals;
pub mod rule_use;
pub mod sessions;
pub mod totals;

use std::cell::{Cell, RefCell};

use self::registry::Registry;
use self::registry_changes::RegistryChange;
use self::sessions::Session;
use super::events::{Event, Header};
use super::rows::{Direction, Place, Rows, unreadable_state};
use crate::error::Result;
use crate::host::Millis;

#[derive(Default)]
pub struct State {
    pub rows: Rows,
    /// The registry as of the last operation that ended. The one under way does not see its own
    /// changes here.
    pub registry: Registry,
    is_registry_behind: Cell<bool>,
    has_urgent_news: Cell<bool>,
    has_no_new_erasure: Cell<bool>,
    /// No key expires before this time. It may be too early, as the default is, but is never too
    /// late.
    no_key_expires_before: Cell<Millis>,
    to_forget: RefCell<Vec<Forget>>,
}

/// What must be removed from the store's row of the event with this seq.
#[derive(Clone, Copy)]
pub enum Forget {
    PrivateData(u64),
    ApprovalInput(u64),
    /// An event that a rollover carries over is sealed afresh, with the new chain's key.
    OldSeal(u64),
    WholeEvent(u64),
}

impl Forget {
    pub fn seq(self) -> u64 {
        let (Self::PrivateData(seq)
        | Self::ApprovalInput(seq)
        | Self::OldSeal(seq)
        | Self::WholeEvent(seq)) = self;
        seq
    }
}

impl State {
    pub fn apply(&self, header: &Header, event: Event) -> Result<()> {
        // This changes no row, so the snapshot that a rollover names is also the state after it.
        if matches!(&event, Event::Genesis(genesis) if genesis.previous.is_some()) {
            return Ok(());
        }
        let steps = departures::steps_of(&event);
        self.note_time(header)?;
        self.change_rows(header, event)?;
        self.sweep(header, steps)
    }

    fn change_rows(&self, header: &Header, event: Event) -> Result<()> {
        self.queue_notification(header, &event)?;
        match event {
            Event::CheckAllowed(check) => self.allow_call(header, check),
            Event::Blocked(check) | Event::SodViolation(check) | Event::LimitViolation(check) => {
                self.deny_call(header, &check)
            }
            Event::ResultRecorded(record) => self.record_call(header, &record),
            Event::CheckReleased(released) => self.release_call(header, &released),
            Event::CheckPaused(paused) => self.pause_call(header, &paused),
            Event::CheckResumed(resumed) => self.resume_call(header, &resumed),
            Event::SessionOpened(opened) => self.add_session(Session::opened(header, &opened)),
            Event::ErasureBegun(begun) => self.begin_erasure(header, begun),
            Event::ErasureFinished(_) => self.finish_erasure(header),
            Event::SessionClosed(_) => self.close_session(header),
            Event::ApprovalRequested(request) => self.request_approval(header, request),
            Event::ApprovalDecided(vote) => self.add_vote(header, vote),
            Event::ApprovalResolved(resolved) => self.resolve_approval(header, resolved.outcome),
            Event::VoteRefused(_) => self.note_refused_vote(header),
            Event::ApprovalWithdrawn(ended) => self.withdraw_approval(header, ended.needless),
            Event::ApprovalExpired(ended) => self.expire_approval(header, &ended),
            Event::PaymentDecided(decided) => self.decide_payment(header, decided),
            Event::PaymentFailed(failed) => self.fail_payment(header, &failed),
            Event::PaymentResumed(step) => self.resume_payment(header, &step),
            Event::PaymentRetried(step) => self.retry_payment(header, &step),
            Event::PaymentExecuted(executed) => self.execute_payment(header, &executed),
            Event::PaymentCollected(step) => self.collect_receipt(header, &step),
            Event::PaymentRefused(_) => self.refuse_payment(header),
            Event::PaymentOutcomeUnknown(_) => self.note_unknown_outcome(header),
            Event::PaymentResendExpired(_) => self.end_resending(header),
            Event::PaymentSettled(settled) => self.settle_payment(header, &settled),
            Event::UsersConfigured(configured) => self.configure_users(header, configured),
            Event::UserCreated(created) => self.create_user(header, &created),
            Event::UserUpdated(updated) => self.update_user(header, &updated),
            Event::UserRemoved(removed) => self.remove_user(header, &removed),
            Event::KeyIssued(issued) => self.issue_key(header, &issued),
            Event::KeyRevoked(revoked) => self.revoke_key(header, &revoked),
            Event::KeyExpired(expired) => self.expire_key(header, &expired),
            Event::GateFrozen(frozen) => self.begin_freeze(header, frozen),
            Event::GateUnfrozen(_) => self.end_freeze(),
            Event::Subscribed(step) => self.subscribe(header, &step),
            Event::DeliveryClaimed(step) => self.move_cursor(header, &step, true),
            Event::DeliveryReleased(step) => self.move_cursor(header, &step, false),
            Event::OwnerChanged(owner) => self.note_owner(owner),
            Event::PolicyApplied(applied) => self.note_policy(applied),
            Event::PaymentPolicyLoaded(loaded) => self.note_payment_policy(header.seq, loaded),
            Event::ChainArchived(archived) => self.note_archived(archived),
            Event::ChainPruned(pruned) => {
                self.note_pruned(&pruned)?;
                self.schedule_pruned_payments(pruned.through_seq)
            }
            Event::RetentionClaimed(claimed) => self.lease_retention(&claimed),
            Event::SessionErased(_) => self.erase_closed_session(header.entity_id),
            Event::StateSwept(_) | Event::ChainClosed(_) | Event::ChainDropped(_) => Ok(()),
            Event::Genesis(_)
            | Event::StoreRestored(_)
            | Event::PolicyChanged(_)
            | Event::RulesChanged(_)
            | Event::TotalsKeyed(_)
            | Event::RoleCreated(_)
            | Event::RoleLimitsChanged(_)
            | Event::SkillPublished(_)
            | Event::SkillApprovalChanged(_)
            | Event::SkillKeepChanged(_)
            | Event::SkillDeprecated(_)
            | Event::GrantCreated(_)
            | Event::GrantRevoked(_)
            | Event::ConstraintCreated(_)
            | Event::ConstraintRevoked(_)
            | Event::AgentCreated(_)
            | Event::AgentStatusChanged(_)
            | Event::AgentUpdated(_) => {
                self.rows
                    .put(Place::at(header.seq), RegistryChange::new(header, event));
                self.is_registry_behind.set(true);
                Ok(())
            }
        }
    }

    /// Whether a later decision or notification may read this event. A rollover keeps those, and no
    /// other.
    pub fn needs_event(&self, header: &Header, event: &Event, now: Millis) -> Result<bool> {
        if self.is_still_to_deliver(header, event, now)? {
            return Ok(true);
        }
        match event {
            // Once the session is closed, it still says who may send a call's late record.
            Event::SessionOpened(_) => Ok(
                self.session(header.entity_id)?.is_some() || self.has_calls(header.entity_id)?
            ),
            _ if event.entity_type() == "payment" => {
                self.is_needed_by_payment(event, header.at, now)
            }
            _ => self.is_needed_by_action(header, event, now),
        }
    }

    pub fn forget(&self, forget: Forget) {
        self.to_forget.borrow_mut().push(forget);
    }

    /// Returns how many rows wait to be forgotten. `keep_to_forget` goes back to such a count.
    pub fn count_to_forget(&self) -> usize {
        self.to_forget.borrow().len()
    }

    pub fn keep_to_forget(&mut self, count: usize) {
        self.to_forget.get_mut().truncate(count);
    }

    pub fn take_to_forget(&mut self) -> Vec<Forget> {
        self.to_forget.take()
    }

    /// Goes on from a checkpoint's rows. A registry that has changed since `seq` is built again.
    pub fn restart_from(&mut self, rows: Rows, seq: u64) {
        if self.registry.last_seq > seq {
            self.registry = Registry::default();
        }
        self.rows = rows;
        self.keep_to_forget(0);
        self.no_key_expires_before.take();
        self.has_no_new_erasure.take();
        self.is_registry_behind.set(true);
    }

    /// Applies the changes that the rows hold and the registry lacks. After a failure it can be
    /// called again, and goes on where it stopped.
    pub fn update_registry(&mut self) -> Result<()> {
        while self.is_registry_behind.get() {
            match self
                .rows
                .seek::<RegistryChange>(Place::at(self.registry.last_seq + 1), Direction::Up)?
            {
                Some((_, change)) => {
                    if self.registry.apply(&change).is_none() {
                        self.registry = Registry::default();
                        return Err(unreadable_state(
                            "has an event that changes what does not exist",
                        ));
                    }
                }
                None => self.is_registry_behind.set(false),
            }
        }
        Ok(())
    }
}
