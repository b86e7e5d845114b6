//! Starting, reloading and closing. A start or a reload writes only what differs from the last one.

mod in_force;
mod ownership;
mod restored;
mod sections;
mod warnings;

use std::rc::Rc;

use self::ownership::SetupRequest;
use self::sections::{PaymentsSection, PolicySection, UsersSection, check_names};
use super::departed_users::DepartedUsers;
use super::{Dialer, Gate, OperationError, OperationResult, RunState, executor_for};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::config::Config;
use crate::gate::events::Event;
use crate::gate::journal::{Access, HeadShelf, Progress, Tx};
use crate::gate::notify::Courier;
use crate::gate::state::registry::Registry;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::{LocalFuture, at_once};
use crate::json::Value;

/// Whether a start applied its options. A reload always does, since the driver ends what is overdue
/// first.
enum Setup {
    Done(DepartedUsers),
    /// Nothing was written. What is outdated must end first, or these options could revive it.
    NeedsExpiries,
}

impl Gate {
    /// Opens the store, if there is one, and reports the warnings.
    pub async fn open(self: &Rc<Self>, pace: Pace, progress: Progress<'_>) -> Result<()> {
        if self.journal.has_store() {
            self.journal.open(pace, progress).await?;
            let shelves = self.head_shelves.take();
            if !shelves.is_empty() {
                self.compare_with_saved_heads(shelves, pace).await?;
            }
            self.start(pace).await?;
            return self.review_options(pace).await;
        }
        // A gate in memory starts on first use, which is too late to learn of a mistake.
        if let Some((policy, _)) = &self.config().policy {
            check_names(&Registry::default(), policy, &[])?;
        }
        self.warnings()
            .iter()
            .for_each(|warning| self.host.warn(&warning.message));
        Ok(())
    }

    /// Call this before `open`.
    pub fn set_short_lived(&self, is_short_lived: bool) {
        self.journal.is_short_lived.set(is_short_lived);
    }

    /// Has the gate save its head in these places, and start frozen if it is behind one of them.
    /// Call this before `open`.
    pub fn save_heads_on(&self, shelves: Vec<Rc<dyn HeadShelf>>) {
        self.head_shelves.replace(shelves);
    }

    /// Whether a command that applies no config has opened the gate, perhaps on a backup.
    pub(super) fn is_visitor(&self) -> bool {
        let config = self.config();
        config.command.as_ref().is_some_and(|it| it.is_visitor)
    }

    pub fn has_remote_store(&self) -> bool {
        self.journal.has_remote_store()
    }

    /// Takes up other options as a restart would, while requests go on. If they are refused, the
    /// old ones stay. The store, the clock, `redact` and `memoryLimit` cannot be changed. A
    /// different signing key must be the one that the store has been rolled over to.
    pub fn reload(
        self: &Rc<Self>,
        options: Value,
        dial: Option<Dialer>,
        courier: Option<Courier>,
    ) -> Result<LocalFuture<'static, Result<()>>> {
        self.require_open()?;
        let (config, secrets) = Config::read(options, false, courier)?;
        let config = Rc::new(config);
        let executor = executor_for(&self.host, &secrets, dial)?;
        let key = secrets.signing_key.map(Rc::new);
        key.iter()
            .for_each(|key| self.journal.keys.offer(key.clone()));
        let gate = self.clone();
        let new = config.clone();
        let wanted = key.as_ref().map(|key| key.public());
        let noted = self.write(&Caller::system(), move |gate, tx| {
            let own_key = gate.public_key()?;
            if wanted.is_some_and(|wanted| wanted != own_key) {
                let message =
                    "signingKey is not the key that this gate signs with; only a rollover changes that";
                return Err(Error::new(ErrorCode::StoreKeyMismatch, message).into());
            }
            gate.apply_options(tx, &new, Some(&gate.config()))
        });
        Ok(Box::pin(async move {
            let noted = noted.await;
            key.iter().for_each(|key| gate.journal.keys.withdraw(key));
            let setup = noted.map_err(OperationError::into_fault)?;
            gate.journal.privacy.keep.set(config.keep);
            gate.journal.privacy.denied_input.set(config.denied_input);
            gate.config.replace(config);
            gate.executor.replace(executor);
            gate.reloads.set(gate.reloads.get().wrapping_add(1));
            gate.callers.take();
            gate.start_deliveries();
            if let Setup::Done(departed) = setup {
                gate.close_sessions_of(departed, Pace::Yielding).await?;
            }
            gate.review_options(Pace::Yielding).await
        }))
    }

    /// Reports what is doubtful in the options, and where changes made at run time overrule them.
    async fn review_options(self: &Rc<Self>, pace: Pace) -> Result<()> {
        let found = self.operate(&Caller::system(), Access::Read, pace, |gate, tx| {
            Ok(warnings::warnings(&gate.config(), tx)?)
        });
        let warnings = found.await.map_err(OperationError::into_fault)?;
        warnings
            .iter()
            .for_each(|warning| self.host.warn(&warning.message));
        self.warnings.replace(warnings);
        Ok(())
    }

    /// Lets the operations under way end, and signs the store's head. Exports still work afterwards.
    pub async fn close(self: &Rc<Self>, pace: Pace) -> Result<()> {
        self.start_in_memory()?;
        if self.run_state.replace(RunState::Closed) == RunState::Closed {
            return Ok(());
        }
        self.approval_changes.notify();
        self.journal.monitor.tell_of_refused_keys();
        self.stop_deliveries(pace).await;
        if self.journal.has_store() {
            self.journal.checkpoint(pace).await
        } else {
            Ok(())
        }
    }

    pub(super) fn start_in_memory(self: &Rc<Self>) -> Result<()> {
        if self.run_state.get() == RunState::Unstarted {
            at_once(Box::pin(self.start(Pace::Blocking)))
        } else {
            Ok(())
        }
    }

    async fn start(self: &Rc<Self>, pace: Pace) -> Result<()> {
        loop {
            let started = self.operate(&Caller::system(), Access::Write, pace, |gate, tx| {
                Ok((gate.apply_options(tx, &gate.config(), None)?, tx.now))
            });
            let (setup, now) = started.await.map_err(OperationError::into_fault)?;
            if let Setup::Done(departed) = setup {
                self.started_at.set(now);
                self.close_sessions_of(departed, pace).await?;
                break;
            }
            self.expire_overdue(pace).await?;
        }
        self.run_state.set(RunState::Open);
        self.start_deliveries();
        if !self.is_visitor() {
            self.finish_erasures_after(0);
        }
        Ok(())
    }

    /// Puts on the chain what differs in these options. `replaced` is the config that a reload
    /// replaces, and is `None` at a start.
    fn apply_options(
        &self,
        tx: &mut Tx,
        config: &Config,
        replaced: Option<&Config>,
    ) -> OperationResult<Setup> {
        if tx.chain().tip.seq == 0 {
            tx.begin_chain(Default::default(), None)?;
        }
        let command = config.command.as_ref();
        if command.is_some_and(|command| command.is_visitor) {
            return Ok(Setup::Done(DepartedUsers::default()));
        }
        let policy = PolicySection::compare(tx.state, config)?;
        let payments = PaymentsSection::compare(tx.state, config, replaced)?;
        let users = UsersSection::compare(tx.state, config)?;
        if self.journal.has_store() {
            let impacts = [
                policy.as_ref().map(|section| ("policy", section.impact)),
                payments
                    .as_ref()
                    .map(|section| (section.key, section.impact)),
                users.as_ref().map(|section| ("users", section.impact)),
            ];
            let request = SetupRequest {
                command,
                is_reload: replaced.is_some(),
                has_replicas: self.has_remote_store(),
                awaits_users: tx.state.awaits_users()?,
                impacts: &Vec::from_iter(impacts.into_iter().flatten()),
            };
            let new_owner = request
                .judge(tx.state.owner()?.as_deref())
                .map_err(Error::from)?;
            if replaced.is_none() && request.changes_anything() && self.has_overdue(tx)? {
                return Ok(Setup::NeedsExpiries);
            }
            if let Some(owner) = new_owner {
                tx.create(Event::OwnerChanged(owner))?;
            }
        }
        config
            .subscriptions
            .iter()
            .try_for_each(|subscription| subscription.begin(tx))?;
        let departed = match users {
            Some(users) => users.apply(tx, &*self.host)?,
            None => DepartedUsers::default(),
        };
        if let Some(payments) = payments {
            payments.apply(tx, self)?;
        }
        if let Some(policy) = policy {
            policy.apply(tx, &*self.host)?;
        }
        Ok(Setup::Done(departed))
    }
}
