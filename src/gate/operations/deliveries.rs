//! Delivering each subscription's queue, in order and at least once, under a [`DeliveryLease`].

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Gate, OperationResult};
use crate::error::Result;
use crate::gate::events::NotificationType;
use crate::gate::journal::Access;
use crate::gate::notify::{DeliveryLease, Sources, Subscription};
use crate::gate::state::notifications::GIVE_UP_MS;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::{Backoff, Broadcast, Millis, Timer, either};
use crate::json::{Json, name_of};

/// How often a gate looks for denials, for lapsed leases and for what other gates have added.
const LOOK_MS: u32 = 1_000;
/// Standard Webhooks advises 15 to 30 seconds.
const ATTEMPT_MS: u32 = 15_000;
const FIRST_PAUSE_MS: u32 = 1_000;
const LONGEST_PAUSE_MS: u32 = 60_000;

#[derive(Default)]
pub struct Deliveries {
    leases: RefCell<Vec<Rc<DeliveryLease>>>,
    should_look: Cell<bool>,
    wake: Broadcast,
    reloaded: Broadcast,
    closed: Broadcast,
}

impl Deliveries {
    pub fn look_soon(&self) {
        self.should_look.set(true);
        self.wake.notify();
    }
}

impl Gate {
    /// Starts delivering to the configured receivers, until the options are reloaded or the gate is
    /// closed. Its waits keep neither the process nor the gate alive.
    pub(super) fn start_deliveries(self: &Rc<Self>) {
        self.deliveries.reloaded.notify();
        self.deliveries.look_soon();
        if self.config().subscriptions.is_empty() {
            return;
        }
        let weak = Rc::downgrade(self);
        let host = self.host.clone();
        let reloads = self.reloads.get();
        self.host.spawn(Box::pin(async move {
            let mut pause = host.next_turn();
            loop {
                pause.await;
                let Some(gate) = weak.upgrade().filter(|gate| gate.still_runs(reloads)) else {
                    return;
                };
                gate.deliveries.should_look.set(false);
                // A store that fails is reported by the calls that it refuses. The next look tries again.
                _ = gate.lease_what_is_due(reloads).await;
                pause = if gate.deliveries.should_look.get() {
                    host.next_turn()
                } else {
                    either(
                        Some(host.sleep(LOOK_MS, Timer::Idle)),
                        Some(gate.deliveries.wake.next(&*host)),
                    )
                };
            }
        }));
    }

    /// Aborts the requests under way, and lets any other gate go on at once from where this one got to.
    pub(super) async fn stop_deliveries(self: &Rc<Self>, pace: Pace) {
        self.deliveries.closed.notify();
        self.deliveries.wake.notify();
        for lease in self.deliveries.leases.take() {
            self.release_delivery(lease, pace).await;
        }
    }

    fn still_runs(&self, reloads: u32) -> bool {
        self.reloads.get() == reloads && self.require_not_closed().is_ok()
    }

    async fn lease_what_is_due(self: &Rc<Self>, reloads: u32) -> OperationResult<()> {
        // A read comes first, since most looks find nothing and a read takes no lock.
        for access in [Access::Read, Access::Write] {
            let found = self.operate(
                &Caller::system(),
                access,
                Pace::Yielding,
                move |gate, tx| {
                    let mut found = Vec::new();
                    for subscription in gate
                        .config()
                        .subscriptions
                        .iter()
                        .filter(|_| gate.still_runs(reloads))
                    {
                        if let Some(cursor) = subscription.cursor_if_due(tx)? {
                            let lease =
                                (access == Access::Write).then(|| subscription.lease(tx, &cursor));
                            found.push(lease.transpose()?.map(Rc::new));
                        }
                    }
                    Ok(found)
                },
            );
            let found = found.await?;
            if found.is_empty() {
                break;
            }
            for lease in found.into_iter().flatten() {
                self.deliveries.leases.borrow_mut().push(lease.clone());
                let closed = self.deliveries.closed.next(&*self.host);
                self.host.spawn(either(
                    Some(closed),
                    Some(Box::pin(self.clone().deliver(lease, reloads))),
                ));
            }
        }
        Ok(())
    }

    async fn deliver(self: Rc<Self>, lease: Rc<DeliveryLease>, reloads: u32) {
        // This returns how long the next attempt must wait, or `None` if the attempt could not end
        // before the lease does.
        let next_attempt = || {
            let now = self.journal.now().ok()?;
            let start = now.max(lease.subscription.not_before.get());
            (start < lease.until - Millis::from(ATTEMPT_MS)).then(|| (start - now) as u32)
        };
        let mut pauses = Backoff::new(FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
        let mut has_warned = false;
        while lease.done.get() < lease.through
            && self.still_runs(reloads)
            && next_attempt().is_some()
        {
            let Err(error) = self.deliver_next(&lease).await else {
                continue;
            };
            if !std::mem::replace(&mut has_warned, true) {
                self.warn_about(
                    &lease,
                    "will be sent again: ",
                    &error.into_fault().to_string(),
                );
            }
            // What was delivered goes on the chain before any pause, or a crash would repeat it.
            if lease.done.get() > lease.from || !self.still_runs(reloads) {
                break;
            }
            let Some(asked_ms) = next_attempt() else {
                break;
            };
            let pause = self
                .host
                .sleep(pauses.pause_ms().max(asked_ms), Timer::Idle);
            either(
                Some(pause),
                Some(self.deliveries.reloaded.next(&*self.host)),
            )
            .await;
        }
        if lease.done.get() > lease.from || !self.still_runs(reloads) {
            self.release_delivery(lease.clone(), Pace::Yielding).await;
            self.deliveries.look_soon();
        }
        self.deliveries
            .leases
            .borrow_mut()
            .retain(|held| !Rc::ptr_eq(held, &lease));
    }

    /// If this fails the lease runs out, and its notifications are sent again.
    async fn release_delivery(self: &Rc<Self>, lease: Rc<DeliveryLease>, pace: Pace) {
        _ = self
            .operate(&Caller::system(), Access::Write, pace, move |_, tx| {
                Ok(lease.release(tx)?)
            })
            .await;
    }

    async fn deliver_next(self: &Rc<Self>, lease: &DeliveryLease) -> OperationResult<()> {
        let subscription = &lease.subscription;
        if let Some(head) = &lease.head {
            self.post(subscription, &head.id, &head.message(subscription))
                .await?;
            lease.done.set(lease.through);
            return Ok(());
        }
        let kind = lease.subscription.kind;
        let done = lease.done.get();
        let number = if kind == NotificationType::CallDenied {
            lease.through
        } else {
            done + 1
        };
        let seq = self
            .read(&Caller::system(), move |_, tx| {
                Ok(tx.state.queued_seq(kind, number)?)
            })
            .await?;
        let oldest = self.journal.now()? - GIVE_UP_MS;
        let event = match seq {
            Some(seq) => self.journal.event_if_kept(seq).await?,
            None => None,
        };
        match event {
            Some(event) if event.occurred_at()? >= oldest => {
                let entity_id = event.text("entity_id");
                let approval = self
                    .read(&Caller::system(), move |_, tx| {
                        Ok(tx.find_approval(&entity_id)?)
                    })
                    .await?;
                let request = match &approval {
                    Some(approval) => self.journal.event_if_kept(approval.seq).await?,
                    None => None,
                };
                let approval = approval.as_deref();
                let request = request.as_ref();
                let body = subscription.message(&Sources {
                    event: &event,
                    count: number - done,
                    registry: &*self.journal.registry()?,
                    approval,
                    request,
                })?;
                self.post(subscription, &event.text("id"), &body).await?;
            }
            None if seq.is_some() => {
                self.warn_about(lease, "is given up: ", "a prune has dropped its event")
            }
            _ => self.warn_about(lease, "is given up: ", "it is over three days old"),
        }
        lease.done.set(number);
        Ok(())
    }

    async fn post(&self, subscription: &Subscription, event_id: &str, body: &Json) -> Result<()> {
        let id = ["msg_", event_id].concat();
        let answer = subscription
            .post(&*self.host, &id, body.as_str(), ATTEMPT_MS)
            .await?;
        subscription.take_answer(&answer, self.journal.now()?)
    }

    fn warn_about(&self, lease: &DeliveryLease, fate: &str, why: &str) {
        let Subscription { target, kind, .. } = &*lease.subscription;
        self.host.warn(&format!(
            "notify[{target}]: a notification of {} {fate}{why}",
            name_of(kind)
        ));
    }
}
