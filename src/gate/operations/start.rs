//! Starting and closing. A start writes only what differs from the last one.

use std::rc::Rc;

use super::policy::{add_policy_changes, differences};
use super::{Gate, OperationError, Outcome, Phase};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::config::Warning;
use crate::gate::events::{Event, PaymentPolicyLoaded, PolicyApplied, UsersConfigured};
use crate::gate::journal::{Access, Progress, Tx};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::at_once;
use crate::json::{Invalid, Path};
use crate::policy::Policy;
use crate::policy::plan::Scope;

/// How many differences a warning names.
const DIFFERENCES_SHOWN: usize = 10;

impl Gate {
    /// Opens the store, if there is one, and reports the warnings.
    pub async fn open(self: &Rc<Self>, pace: Pace, progress: Progress<'_>) -> Result<()> {
        if self.journal.has_store() {
            self.journal.open(pace, progress).await?;
            self.start(pace).await?;
            let system = Rc::new(Caller::system());
            let found = self.operate(&system, Access::Read, pace, |gate, tx| Ok(gate.policy_warning(tx)?));
            let warning = found.await.map_err(OperationError::into_fault)?;
            self.warnings.borrow_mut().extend(warning);
        }
        self.warnings().iter().for_each(|warning| self.host.warn(&warning.message));
        Ok(())
    }

    pub fn has_remote_store(&self) -> bool {
        self.journal.has_remote_store()
    }

    /// Lets the operations under way end, and signs the store's head. Exports still work afterwards.
    pub async fn close(self: &Rc<Self>, pace: Pace) -> Result<()> {
        self.start_in_memory()?;
        if self.phase.replace(Phase::Closed) == Phase::Closed {
            return Ok(());
        }
        self.approval_changes.notify();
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
        let started = self.operate(&Rc::new(Caller::system()), Access::Write, pace, |gate, tx| {
            gate.note_options(tx)?;
            Ok(tx.now)
        });
        self.started_at.set(started.await.map_err(OperationError::into_fault)?);
        self.phase.set(Phase::Open);
        Ok(())
    }

    fn note_options(&self, tx: &mut Tx) -> Outcome<()> {
        let (config, is_new) = (&self.config, tx.chain().tip.seq == 0);
        if is_new {
            tx.begin_chain()?;
        }
        // A gate that lists no users leaves those of the other gates on its store alone.
        let users = config.users.roster();
        if is_new || (!users.is_empty() && tx.state.roster()?.is_none_or(|last| last.users != users)) {
            tx.create(Event::UsersConfigured(UsersConfigured { users }))?;
        }
        let payments = &config.payments;
        if config.has_payments && tx.state.payment_policy_hash()?.is_none_or(|last| last.0 != payments.hash) {
            let (policy, policy_hash) = (payments.normal_form.clone(), payments.hash.clone());
            tx.create(Event::PaymentPolicyLoaded(PaymentPolicyLoaded { policy, policy_hash }))?;
        }
        let Some((policy, text)) = &config.policy else { return Ok(()) };
        let last = tx.state.configured_policy()?;
        if last.as_ref() == Some(text) {
            return Ok(());
        }
        if self.has_superseded_policy(tx)? {
            // Once an administrator has gone back to it on purpose, it is the chain's policy again.
            let registry = &tx.state.registry;
            let is_in_force = differences(registry, policy, Scope::Prune).is_ok_and(|left| left.is_empty());
            if registry.was_changed_at_run_time && is_in_force {
                tx.create(Event::PolicyApplied(PolicyApplied { policy: text.clone() }))?;
            }
            return Ok(());
        }
        let earlier = last.map(|last| Policy::read(last.parse().root())).transpose().map_err(|invalid| {
            Error::new(
                ErrorCode::StoreCorrupt,
                format!("the store's last policy cannot be read at {invalid}"),
            )
        })?;
        let changes = differences(&tx.state.registry, policy, Scope::Since(&earlier.unwrap_or_default()));
        let changes = changes.map_err(|invalid| {
            let invalid = invalid.under("policy");
            Error::new(ErrorCode::PolicyNotEnforceable, format!("cannot apply {invalid}")).about(&invalid)
        })?;
        add_policy_changes(tx, &*self.host, policy, &changes)?;
        tx.create(Event::PolicyApplied(PolicyApplied { policy: text.clone() }))?;
        Ok(())
    }

    /// In a rolling deploy, replicas with the old config start after ones with the new.
    fn has_superseded_policy(&self, tx: &Tx) -> Result<bool> {
        match &self.config.policy {
            Some((_, text)) if self.has_remote_store() => tx.state.is_superseded(text),
            _ => Ok(false),
        }
    }

    fn policy_warning(&self, tx: &Tx) -> Result<Option<Warning>> {
        if !self.has_superseded_policy(tx)? {
            return Ok(self.run_time_changes(tx));
        }
        let problem = "a later policy has superseded this one, so it was skipped; \
            to go back to it, run \"governed-tools policy apply --prune\"";
        Ok(Some(Warning::advice(&Invalid::at(Path::of(&["policy"]), problem))))
    }

    /// A restart leaves run-time changes standing, so the `policy` option may not be what is enforced.
    fn run_time_changes(&self, tx: &Tx) -> Option<Warning> {
        let registry = &tx.state.registry;
        let (policy, _) = self.config.policy.as_ref().filter(|_| registry.was_changed_at_run_time)?;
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
