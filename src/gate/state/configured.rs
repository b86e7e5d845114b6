//! What gates have noted of their options as they started, so that a restart notes only what differs.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use crate::error::Result;
use crate::gate::events::{Header, PaymentPolicyLoaded, PolicyApplied, UsersConfigured};
use crate::gate::rows::{Place, row_kinds};
use crate::json::CanonicalJson;
use crate::makerchecker::wire::GateIdentity;

/// The users of the last gate to start that listed any.
#[derive(Clone, Serialize, Deserialize)]
pub struct Roster {
    pub seq: u64,
    pub users: Vec<GateIdentity>,
}

impl Roster {
    pub fn find(&self, email: &str) -> Option<&GateIdentity> {
        self.users.iter().find(|user| user.email.eq_ignore_ascii_case(email))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PaymentPolicyHash(pub String);

/// Marks, by its text, a `policy` option that was once applied.
#[derive(Clone, Serialize, Deserialize)]
struct KnownPolicy(bool);

row_kinds! { KnownPolicy: KnownPolicy }
row_kinds! { Roster: Roster, PolicyApplied: AppliedPolicy, PaymentPolicyHash: PaymentPolicyHash }

impl State {
    pub fn roster(&self) -> Result<Option<Rc<Roster>>> {
        self.rows.get(Place::ONLY)
    }

    /// The last `policy` option, whatever has been changed at run time since.
    pub fn configured_policy(&self) -> Result<Option<CanonicalJson>> {
        Ok(self.rows.get::<PolicyApplied>(Place::ONLY)?.map(|applied| applied.policy.clone()))
    }

    /// Whether this `policy` option was applied, and another after it.
    pub fn is_superseded(&self, policy: &CanonicalJson) -> Result<bool> {
        let is_known = self.rows.get::<KnownPolicy>(Place::named(&[policy.as_str()]))?.is_some();
        Ok(is_known && self.configured_policy()?.as_ref() != Some(policy))
    }

    pub fn payment_policy_hash(&self) -> Result<Option<Rc<PaymentPolicyHash>>> {
        self.rows.get(Place::ONLY)
    }

    pub(super) fn configure_users(&self, header: &Header, configured: UsersConfigured) -> Result<()> {
        if !configured.users.is_empty() {
            self.rows.put(Place::ONLY, Roster { seq: header.seq, users: configured.users });
            self.revise_users(header);
        }
        Ok(())
    }

    pub(super) fn note_policy(&self, applied: PolicyApplied) -> Result<()> {
        self.rows.put(Place::named(&[applied.policy.as_str()]), KnownPolicy(true));
        self.rows.put(Place::ONLY, applied);
        Ok(())
    }

    pub(super) fn note_payment_policy(&self, loaded: PaymentPolicyLoaded) -> Result<()> {
        self.rows.put(Place::ONLY, PaymentPolicyHash(loaded.policy_hash));
        Ok(())
    }
}
