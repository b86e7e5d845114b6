//! The events that a gate writes as it starts: only what differs from the last start.

use super::config::Config;
use super::event::EventType;
use super::journal::Tx;
use super::policy::stage_policy;
use crate::error::{Error, ErrorCode, Result};
use crate::json::{Json, Value};
use crate::object;
use crate::policy::Policy;
use crate::policy::plan::Scope;

pub fn record_start(tx: &mut Tx, config: &Config) -> Result<()> {
    let last = &tx.state.configured;
    if tx.is_first() {
        tx.begin_chain()?;
    }
    let users = object! { "users": config.users.roster() };
    if !is_same(last.users.as_ref(), &users) {
        tx.add(EventType::UsersConfigured, users)?;
    }
    if config.has_payments && last.payment_policy_hash.as_ref() != Some(&config.payments.hash) {
        let payload = object! { "policy": config.payments.normal_form, "policyHash": config.payments.hash };
        tx.add(EventType::PaymentPolicyLoaded, payload)?;
    }
    let Some((policy, text)) = config.policy.as_ref().filter(|(_, text)| last.policy.as_ref() != Some(text))
    else {
        return Ok(());
    };
    let earlier = last
        .policy
        .as_ref()
        .and_then(|text| Policy::read(text.parse().ok()?.root()).ok())
        .unwrap_or_default();
    stage_policy(tx, policy, Scope::Since(&earlier), false)?.map_err(|invalid| {
        let invalid = invalid.under("policy");
        Error::new(ErrorCode::PolicyNotEnforceable, format!("cannot apply {invalid}")).about(&invalid)
    })?;
    tx.add(EventType::PolicyApplied, object! { "policy": text }).map(drop)
}

fn is_same(recorded: Option<&Json>, current: &Json) -> bool {
    let recorded = recorded.and_then(|text| text.parse().ok());
    let recorded = recorded.as_ref().map_or(Value::MISSING, |document| document.root());
    current.parse().is_ok_and(|current| current.root().same_as(recorded))
}
