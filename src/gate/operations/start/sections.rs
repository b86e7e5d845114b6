//! The three sections of the options that go on the chain: the policy, the payments and the users.
//! Each is first compared with the chain, so that a start can be refused before it writes anything.

use std::rc::Rc;

use super::in_force::no_payments;
use super::ownership::Impact;
use crate::crypto::hex;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::config::Config;
use crate::gate::directory::Directory;
use crate::gate::events::{Event, ListedKeys, PaymentPolicyLoaded, PolicyApplied, UsersConfigured};
use crate::gate::journal::Tx;
use crate::gate::operations::departed_users::DepartedUsers;
use crate::gate::operations::policy::{add_policy_changes, differences, refuse_unknown_names};
use crate::gate::operations::{Gate, OperationResult};
use crate::gate::payments::PaymentRulebook;
use crate::gate::state::State;
use crate::gate::state::configured::Section;
use crate::gate::state::registry::Registry;
use crate::gate::users::Users;
use crate::host::Host;
use crate::json::CanonicalJson;
use crate::policy::plan::{PolicyChange, Scope};
use crate::policy::{ApprovalRule, Policy, SkillPolicy};

pub fn check_names(registry: &Registry, policy: &Policy, changes: &[PolicyChange]) -> Result<()> {
    refuse_unknown_names(registry, policy, changes).map_err(|invalid| {
        Error::invalid(ErrorCode::InvalidPolicy, "policy", &invalid.under("policy"))
    })
}

/// Returns the impact of a section that differs from the one in force.
fn change_to(state: &State, section: &Section) -> Result<Impact> {
    Ok(if state.was_ever_applied(section)? {
        Impact::Reverts
    } else {
        Impact::Changes
    })
}

/// Returns the changes that a policy which is already in force still needs. Store formats 1 and 2
/// did not record that it keeps a skill's values on the chain.
fn unrecorded_keeps(registry: &Registry, policy: &Policy) -> Vec<PolicyChange> {
    let is_unrecorded = |(name, wanted): (&String, &Option<SkillPolicy>)| {
        let known = registry
            .skills
            .get(name)
            .filter(|skill| skill.is_keep_unsure);
        let known = known.map(|skill| skill.keep);
        wanted.as_ref().zip(known).is_some_and(|(wanted, known)| {
            wanted.keep != known && wanted.keep.of_earlier_format() == known
        })
    };
    if !policy.skills.iter().any(is_unrecorded) {
        return Vec::new();
    }
    differences(registry, policy, Scope::Since(policy)).unwrap_or_default()
}

pub struct PolicySection<'a> {
    pub impact: Impact,
    policy: &'a Policy,
    text: &'a CanonicalJson,
    /// The error is kept for later, since "this is another config's store" is the better answer.
    changes: Result<Vec<PolicyChange>>,
}

impl<'a> PolicySection<'a> {
    /// Only what differs from the last `policy` option is applied, so that changes made at run time stand.
    pub fn compare(state: &State, config: &'a Config) -> Result<Option<Self>> {
        let Some((policy, text)) = &config.policy else {
            return Ok(None);
        };
        let last = state.configured_policy()?;
        if last.as_ref() == Some(text) {
            return Ok(Some(Self {
                impact: Impact::Same,
                policy,
                text,
                changes: Ok(unrecorded_keeps(&state.registry, policy)),
            }));
        }
        let earlier = last
            .map(|last| Policy::read_stored(last.parse().root()))
            .transpose()
            .map_err(|invalid| {
                Error::new(
                    ErrorCode::StoreCorrupt,
                    format!("the store's last policy cannot be read at {invalid}"),
                )
            })?;
        let changes = differences(
            &state.registry,
            policy,
            Scope::Since(&earlier.unwrap_or_default()),
        )
        .map_err(|invalid| Error::not_enforceable(&invalid.under("policy")));
        // An administrator may have gone back to this policy already, with `policy apply`.
        let is_in_force = changes.as_ref().is_ok_and(Vec::is_empty);
        let impact = if is_in_force {
            Impact::Changes
        } else {
            change_to(state, &Section::Policy(text))?
        };
        Ok(Some(Self {
            impact,
            policy,
            text,
            changes,
        }))
    }

    pub fn apply(self, tx: &mut Tx, host: &dyn Host) -> OperationResult<()> {
        let changes = self.changes?;
        check_names(&tx.state.registry, self.policy, &changes)?;
        if self.impact != Impact::Same || !changes.is_empty() {
            add_policy_changes(tx, host, self.policy, &changes)?;
            tx.create(Event::PolicyApplied(PolicyApplied {
                policy: self.text.clone(),
            }))?;
        }
        Ok(())
    }
}

pub struct PaymentsSection {
    pub impact: Impact,
    /// The option to name in a refusal: `paymentApproval` if that has the greater impact, and
    /// otherwise `payments`.
    pub key: &'static str,
    /// `None` keeps the policy that is in force.
    policy: Option<Rc<PaymentRulebook>>,
    approval: ApprovalRule,
}

impl PaymentsSection {
    /// `replaced` is the config that a reload replaces. What that had and this one lacks goes back to its
    /// default, so that taking `payments` out of a running gate's config stops every payment.
    pub fn compare(
        state: &State,
        config: &Config,
        replaced: Option<&Config>,
    ) -> Result<Option<Self>> {
        let policy = match &config.payments {
            None if replaced.is_some_and(|replaced| replaced.payments.is_some()) => {
                Some(no_payments()?)
            }
            given => given.clone(),
        };
        let lost_approval = replaced.and_then(|replaced| replaced.payment_approval.as_ref());
        let approval = config
            .payment_approval
            .clone()
            .or(lost_approval.map(|_| ApprovalRule::default()));
        if policy.is_none() && approval.is_none() {
            return Ok(None);
        }
        let terms = state.payment_terms()?;
        let approval = approval
            .or(terms.as_ref().map(|terms| terms.approval.clone()))
            .unwrap_or_default();
        let hash = policy.as_ref().map(|policy| &policy.hash);
        let (impact, key) = match terms {
            Some(terms) => {
                // Each is judged by itself, since a config that leaves one out is paired with the store's.
                let of_policy = match hash.filter(|hash| **hash != terms.policy_hash) {
                    Some(hash) => change_to(state, &Section::Payments(hash))?,
                    None => Impact::Same,
                };
                let of_approval = if approval == terms.approval {
                    Impact::Same
                } else {
                    change_to(state, &Section::PaymentApproval(&approval))?
                };
                if of_approval > of_policy {
                    (of_approval, "paymentApproval")
                } else {
                    (of_policy, "payments")
                }
            }
            None if hash.is_none() => (Impact::Changes, "paymentApproval"),
            None => (Impact::Changes, "payments"),
        };
        Ok(Some(Self {
            impact,
            key,
            policy,
            approval,
        }))
    }

    pub fn apply(self, tx: &mut Tx, gate: &Gate) -> Result<()> {
        if self.impact != Impact::Same {
            let policy = self
                .policy
                .map_or_else(|| gate.payment_policy_in_force(tx), Ok)?;
            tx.create(Event::PaymentPolicyLoaded(PaymentPolicyLoaded {
                approval: Some(self.approval),
                policy: policy.normal_form.clone(),
                policy_hash: policy.hash.clone(),
            }))?;
        }
        Ok(())
    }
}

pub struct UsersSection<'a> {
    pub impact: Impact,
    users: &'a Users,
}

impl<'a> UsersSection<'a> {
    pub fn compare(state: &State, config: &'a Config) -> Result<Option<Self>> {
        if !config.has_users {
            return Ok(None);
        }
        let users = &config.users;
        let impact = match state.roster()? {
            None if users.in_order().next().is_none() => Impact::Same,
            None => Impact::Changes,
            Some(roster) if roster.users != users.roster() => Impact::Changes,
            Some(_) => compare_keys(state, users)?,
        };
        let section = Section::Users {
            users: &users.roster(),
            key_hashes: &users.key_hashes(),
        };
        let impact = match impact {
            Impact::Changes => change_to(state, &section)?,
            other => other,
        };
        Ok(Some(Self { impact, users }))
    }

    /// Returns those who were listed before, and are users no more.
    pub fn apply(self, tx: &mut Tx, host: &dyn Host) -> Result<DepartedUsers> {
        if self.impact == Impact::Same {
            return Ok(DepartedUsers::default());
        }
        let earlier = tx.state.roster()?;
        let mut salt = [0; 16];
        host.fill_random(&mut salt)?;
        let keys = ListedKeys {
            salt: hex(&salt),
            sha256: self.users.key_hashes(),
        };
        tx.create(Event::UsersConfigured(UsersConfigured {
            keys: Some(keys),
            users: self.users.roster(),
        }))?;
        let directory = Directory {
            configured: self.users,
            tx,
        };
        let mut emails = Vec::new();
        for user in earlier.iter().flat_map(|roster| &roster.users) {
            if directory.identity(&user.email)?.is_none() {
                emails.push(user.email.clone());
            }
        }
        Ok(DepartedUsers::as_of(tx, &emails))
    }
}

/// Compares only the keys, for users whom the chain already lists with the same rights.
fn compare_keys(state: &State, users: &Users) -> Result<Impact> {
    for user in users.in_order() {
        let listed_user = state.listed_user(&user.identity.email)?;
        if listed_user.is_none_or(|listed_user| listed_user.key_sha256 != user.key_sha256) {
            return Ok(Impact::Changes);
        }
    }
    Ok(Impact::Same)
}
