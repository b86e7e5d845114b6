//! The options that the latest start or reload has put on the chain. They bind every gate on the store.

mod payments;
mod users;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use self::users::Listing;
use super::State;
use crate::error::Result;
use crate::gate::events::{Owner, PolicyApplied};
use crate::gate::rows::{Place, row_kinds};
use crate::json::CanonicalJson;

/// Marks, by its text, a `policy` option that was once applied.
#[derive(Clone, Serialize, Deserialize)]
struct KnownPolicy(bool);

row_kinds! { KnownPolicy: KnownPolicy, PolicyApplied: AppliedPolicy, Owner: Owner }

impl State {
    /// The last `policy` option, whatever has been changed at run time since.
    pub fn configured_policy(&self) -> Result<Option<CanonicalJson>> {
        Ok(self
            .rows
            .get::<PolicyApplied>(Place::ONLY)?
            .map(|applied| applied.policy.clone()))
    }

    pub fn was_ever_applied(&self, policy: &CanonicalJson) -> Result<bool> {
        Ok(self
            .rows
            .get::<KnownPolicy>(Place::named(&[policy.as_str()]))?
            .is_some())
    }

    /// Returns `None` until a start sets up the store. Formats 1 and 2 did not record who did.
    pub fn owner(&self) -> Result<Option<Rc<Owner>>> {
        self.rows.get(Place::ONLY)
    }

    pub(super) fn note_policy(&self, applied: PolicyApplied) -> Result<()> {
        self.rows
            .put(Place::named(&[applied.policy.as_str()]), KnownPolicy(true));
        self.rows.put(Place::ONLY, applied);
        Ok(())
    }

    pub(super) fn note_owner(&self, owner: Owner) -> Result<()> {
        self.rows.put(Place::ONLY, owner);
        Ok(())
    }
}
