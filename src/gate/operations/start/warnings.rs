//! What a gate tells its operator as it starts: where the options are not what is in force.

use crate::error::Result;
use crate::gate::config::{Config, Warning};
use crate::gate::directory::Directory;
use crate::gate::journal::Tx;
use crate::gate::operations::policy::{differences, stopped_by_hand};
use crate::gate::operations::{prune, rollover};
use crate::json::Invalid;
use crate::policy::plan::Scope;

/// How many differences a warning names.
const DIFFERENCES_SHOWN: usize = 10;

pub fn warnings(config: &Config, tx: &Tx) -> Result<Vec<Warning>> {
    let directory = Directory {
        configured: &config.users,
        tx,
    };
    let mut advice = Vec::from_iter(run_time_changes(config, tx));
    advice.extend(payments_left_out(config, tx)?);
    advice.extend(directory.overruled()?);
    advice.extend(frozen_by_itself(tx)?);
    advice.extend(unfinished_work(tx));
    let mut warnings = config.warnings(&directory.everyone()?);
    warnings.extend(advice.iter().map(Warning::advice));
    Ok(warnings)
}

fn unfinished_work(tx: &Tx) -> Option<Invalid> {
    let origin = &tx.chain().origin;
    let rollover = origin
        .has_unfinished_rollover()
        .then_some(rollover::UNFINISHED);
    let problem = rollover.or(origin.is_dropping.then_some(prune::UNFINISHED))?;
    Some(Invalid::field("store", problem))
}

/// No person made this freeze, so each start says why it stands.
fn frozen_by_itself(tx: &Tx) -> Result<Option<Invalid>> {
    let freeze = tx.state.freeze()?.filter(|freeze| freeze.is_for_restore());
    let reason = freeze.as_ref().and_then(|freeze| freeze.reason.as_ref());
    Ok(reason.map(|reason| Invalid::field("store", &format!("the gate is frozen, as {reason}"))))
}

/// Whoever takes `payments` out of a server's config and restarts it may believe that nothing is paid.
fn payments_left_out(config: &Config, tx: &Tx) -> Result<Option<Invalid>> {
    if config.payments.is_some()
        || !config
            .command
            .as_ref()
            .is_some_and(|command| command.is_serve)
    {
        return Ok(None);
    }
    let none = super::in_force::no_payments()?;
    let pays = tx
        .state
        .payment_terms()?
        .is_some_and(|terms| terms.policy_hash != none.hash);
    let problem = "is left out, so the database's payment policy stays in force; \
        to stop payments, give a policy with emergency.freeze_all";
    Ok(pays.then(|| Invalid::field("payments", problem)))
}

/// A restart leaves run-time changes standing, so the `policy` option may not be what is enforced.
fn run_time_changes(config: &Config, tx: &Tx) -> Option<Invalid> {
    let registry = &tx.state.registry;
    let (policy, _) = config
        .policy
        .as_ref()
        .filter(|_| registry.was_changed_at_run_time)?;
    let changes = differences(registry, policy, Scope::Prune).ok()?;
    let mut steps: Vec<String> = changes.into_iter().map(|change| change.summary).collect();
    steps.extend(stopped_by_hand(registry, policy));
    if steps.len() > DIFFERENCES_SHOWN {
        let more = steps.drain(DIFFERENCES_SHOWN..).count();
        steps.push(format!("and {more} more"));
    }
    let problem = format!(
        "changes made at run time differ from this policy, and stay in force; to match it again: {}",
        steps.join(", ")
    );
    (!steps.is_empty()).then(|| Invalid::field("policy", &problem))
}
