//! Starting, reloading and closing. A start or a reload writes only what differs from the last one.

mod in_force;

use std::rc::Rc;

use super::policy::{add_policy_changes, differences, refuse_unknown_names};
use super::rollover::UNFINISHED;
use super::{Dialer, Gate, OperationError, Outcome, Phase, executor_for};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::config::{Config, Warning};
use crate::gate::directory::Directory;
use crate::gate::events::{Event, PaymentPolicyLoaded, PolicyApplied, UsersConfigured};
use crate::gate::journal::{Access, Progress, Tx};
use crate::gate::notify::Courier;
use crate::gate::state::registry::Registry;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::{LocalFuture, at_once};
use crate::json::{Invalid, Path, Value};
use crate::policy::Policy;
use crate::policy::plan::{PolicyChange, Scope};

/// How many differences a warning names.
const DIFFERENCES_SHOWN: usize = 10;
const OTHER_PAYMENT_POLICY: &str = "another gate started on this store with a different payment policy; \
    if it still runs, each of the two pays by its own policy, so give them the same one";

fn is_about_other_payment_policy(warning: &Warning) -> bool {
    warning.problem == OTHER_PAYMENT_POLICY
}

fn check_names(registry: &Registry, policy: &Policy, changes: &[PolicyChange]) -> Result<()> {
    refuse_unknown_names(registry, policy, changes)
        .map_err(|invalid| Error::invalid(ErrorCode::InvalidPolicy, "policy", &invalid.under("policy")))
}

impl Gate {
    /// Opens the store, if there is one, and reports the warnings.
    pub async fn open(self: &Rc<Self>, pace: Pace, progress: Progress<'_>) -> Result<()> {
        if self.journal.has_store() {
            self.journal.open(pace, progress).await?;
            self.start(pace).await?;
            return self.review_options(pace).await;
        }
        // A gate in memory starts on first use, which is too late to learn of a mistake.
        if let Some((policy, _)) = &self.config().policy {
            check_names(&Registry::default(), policy, &[])?;
        }
        self.warnings().iter().for_each(|warning| self.host.warn(&warning.message));
        Ok(())
    }

    /// Call it before `open`.
    pub fn set_short_lived(&self, is_short_lived: bool) {
        self.journal.is_short_lived.set(is_short_lived);
    }

    pub fn has_remote_store(&self) -> bool {
        self.journal.has_remote_store()
    }

    /// Takes up other options as a restart would, while requests go on. If they are refused, the old ones stay.
    /// The store, the clock, `redact` and `memoryLimit` are for the gate's life. Another signing key must be the
    /// one that the store has been rolled over to.
    pub fn reload(
        self: &Rc<Self>,
        options: Value,
        dial: Option<Dialer>,
        courier: Option<Courier>,
    ) -> Result<LocalFuture<'static, Result<()>>> {
        self.require_open()?;
        let (config, secrets) = Config::read(options, false, courier)?;
        let (config, executor) = (Rc::new(config), executor_for(&self.host, &secrets, dial)?);
        let key = secrets.signing_key.map(Rc::new);
        key.iter().for_each(|key| self.journal.keys.offer(key.clone()));
        let (gate, new, wanted) = (self.clone(), config.clone(), key.as_ref().map(|key| key.public()));
        let noted = self.write(&Caller::system(), move |gate, tx| {
            let own_key = gate.public_key()?;
            if wanted.is_some_and(|wanted| wanted != own_key) {
                let message =
                    "signingKey is not the key that this gate signs with; only a rollover changes that";
                return Err(Error::new(ErrorCode::StoreKeyMismatch, message).into());
            }
            gate.note_options(&new, tx)
        });
        Ok(Box::pin(async move {
            gate.reloads_under_way.update(|count| count + 1);
            let noted = noted.await;
            gate.reloads_under_way.update(|count| count - 1);
            key.iter().for_each(|key| gate.journal.keys.withdraw(key));
            noted.map_err(OperationError::into_fault)?;
            gate.journal.privacy.denied_input.set(config.denied_input);
            gate.config.replace(config);
            gate.executor.replace(executor);
            gate.reloads.set(gate.reloads.get().wrapping_add(1));
            gate.callers.take();
            gate.start_deliveries();
            gate.review_options(Pace::Yielding).await
        }))
    }

    /// Reports what is doubtful in the options, and where changes made at run time overrule them.
    async fn review_options(self: &Rc<Self>, pace: Pace) -> Result<()> {
        let found = self.operate(&Caller::system(), Access::Read, pace, |gate, tx| {
            let config = gate.config();
            let directory = Directory { configured: &config.users, tx };
            let mut warnings = config.warnings(&directory.everyone()?);
            warnings.extend(gate.policy_warning(&config, tx)?);
            warnings.extend(directory.overruled()?.iter().map(Warning::advice));
            let unfinished = tx.chain().origin.closed.as_ref().map(|_| Invalid::field("store", UNFINISHED));
            warnings.extend(unfinished.as_ref().map(Warning::advice));
            Ok(warnings)
        });
        let mut warnings = found.await.map_err(OperationError::into_fault)?;
        warnings.iter().for_each(|warning| self.host.warn(&warning.message));
        if self.reloads.get() == 0 {
            warnings.extend(self.warnings().into_iter().filter(is_about_other_payment_policy));
        }
        self.warnings.replace(warnings);
        Ok(())
    }

    /// Each gate pays by its own policy out of the same budgets. A gate cannot tell whether the one that
    /// started before it still runs, so the warning fits a restart too. It is given once.
    pub(super) fn notice_other_payment_policy(&self, tx: &Tx) -> Result<()> {
        if !self.journal.has_store() || self.reloads_under_way.get() > 0 {
            return Ok(());
        }
        let config = self.config();
        if config.has_payments
            && tx.state.unconfirmed_payment_policy()?.is_some_and(|last| last.0 != config.payments.hash)
            && !self.warnings.borrow().iter().any(is_about_other_payment_policy)
        {
            let warning = Warning::advice(&Invalid::at(Path::of(&["payments"]), OTHER_PAYMENT_POLICY));
            self.warnings.borrow_mut().push(warning.clone());
            self.host.warn(&warning.message);
        }
        Ok(())
    }

    /// Lets the operations under way end, and signs the store's head. Exports still work afterwards.
    pub async fn close(self: &Rc<Self>, pace: Pace) -> Result<()> {
        self.start_in_memory()?;
        if self.phase.replace(Phase::Closed) == Phase::Closed {
            return Ok(());
        }
        self.approval_changes.notify();
        self.stop_deliveries(pace).await;
        if self.journal.has_store() { self.journal.checkpoint(pace).await } else { Ok(()) }
    }

    pub(super) fn start_in_memory(self: &Rc<Self>) -> Result<()> {
        if self.phase.get() == Phase::Unstarted {
            at_once(Box::pin(self.start(Pace::Blocking)))
        } else {
            Ok(())
        }
    }

    async fn start(self: &Rc<Self>, pace: Pace) -> Result<()> {
        let started = self.operate(&Caller::system(), Access::Write, pace, |gate, tx| {
            gate.note_options(&gate.config(), tx)?;
            Ok(tx.now)
        });
        self.started_at.set(started.await.map_err(OperationError::into_fault)?);
        self.phase.set(Phase::Open);
        self.start_deliveries();
        Ok(())
    }

    fn note_options(&self, config: &Config, tx: &mut Tx) -> Outcome<()> {
        let is_new = tx.chain().tip.seq == 0;
        if is_new {
            tx.begin_chain(Default::default(), None)?;
        }
        // A gate that lists no users leaves those of the other gates on its store alone.
        let users = config.users.roster();
        let binds_others = !users.is_empty() && !self.is_visitor.get();
        if is_new || (binds_others && tx.state.roster()?.is_none_or(|last| last.users != users)) {
            tx.create(Event::UsersConfigured(UsersConfigured { keys: None, users }))?;
        }
        config.subscriptions.iter().try_for_each(|subscription| subscription.begin(tx))?;
        let payments = &config.payments;
        if config.has_payments && tx.state.unconfirmed_payment_policy()?.is_none_or(|last| last.0 != payments.hash) {
            let (policy, policy_hash) = (payments.normal_form.clone(), payments.hash.clone());
            tx.create(Event::PaymentPolicyLoaded(PaymentPolicyLoaded { approval: None, policy, policy_hash }))?;
        }
        let Some((policy, text)) = &config.policy else { return Ok(()) };
        let last = tx.state.configured_policy()?;
        if last.as_ref() == Some(text) {
            return Ok(check_names(&tx.state.registry, policy, &[])?);
        }
        if self.has_superseded_policy(config, tx)? {
            // Once an administrator has gone back to it on purpose, it is the chain's policy again.
            let registry = &tx.state.registry;
            let is_in_force = differences(registry, policy, Scope::Prune).is_ok_and(|left| left.is_empty());
            if registry.was_changed_at_run_time && is_in_force {
                tx.create(Event::PolicyApplied(PolicyApplied { policy: text.clone() }))?;
            }
            return Ok(());
        }
        let earlier =
            last.map(|last| Policy::read_stored(last.parse().root())).transpose().map_err(|invalid| {
                Error::new(
                    ErrorCode::StoreCorrupt,
                    format!("the store's last policy cannot be read at {invalid}"),
                )
            })?;
        let changes = differences(&tx.state.registry, policy, Scope::Since(&earlier.unwrap_or_default()));
        let changes = changes.map_err(|invalid| Error::not_enforceable(&invalid.under("policy")))?;
        check_names(&tx.state.registry, policy, &changes)?;
        add_policy_changes(tx, &*self.host, policy, &changes)?;
        tx.create(Event::PolicyApplied(PolicyApplied { policy: text.clone() }))?;
        Ok(())
    }

    /// In a rolling deploy, replicas with the old config start after ones with the new. A reload that changes
    /// the policy is meant, even if it undoes an edit.
    fn has_superseded_policy(&self, config: &Config, tx: &Tx) -> Result<bool> {
        match config.policy.as_ref().zip(self.config().policy.as_ref()) {
            Some(((_, text), (_, own))) if text == own && self.has_remote_store() => {
                Ok(tx.state.was_ever_applied(text)? && tx.state.configured_policy()?.as_ref() != Some(text))
            }
            _ => Ok(false),
        }
    }

    fn policy_warning(&self, config: &Config, tx: &Tx) -> Result<Option<Warning>> {
        if !self.has_superseded_policy(config, tx)? {
            return Ok(self.run_time_changes(config, tx));
        }
        let problem = "a later policy has superseded this one, so it was skipped; \
            to go back to it, run \"governed-tools policy apply --prune\"";
        Ok(Some(Warning {
            is_skipped: true,
            ..Warning::advice(&Invalid::at(Path::of(&["policy"]), problem))
        }))
    }

    /// A restart leaves run-time changes standing, so the `policy` option may not be what is enforced.
    fn run_time_changes(&self, config: &Config, tx: &Tx) -> Option<Warning> {
        let registry = &tx.state.registry;
        let (policy, _) = config.policy.as_ref().filter(|_| registry.was_changed_at_run_time)?;
        let changes = differences(registry, policy, Scope::Prune).ok()?;
        let mut steps: Vec<String> = changes.into_iter().map(|change| change.summary).collect();
        steps.extend(super::policy::stopped_by_hand(registry, policy));
        if steps.len() > DIFFERENCES_SHOWN {
            let more = steps.drain(DIFFERENCES_SHOWN..).count();
            steps.push(format!("and {more} more"));
        }
        let problem = format!(
            "changes made at run time differ from this policy, and stay in force; to match it again: {}",
            steps.join(", ")
        );
        (!steps.is_empty()).then(|| Warning::advice(&Invalid::at(Path::of(&["policy"]), problem)))
    }
}
