//! The options that the latest start or reload has put on the chain. They bind every gate on the
//! store.

mod applied;
mod payments;
mod users;

use std::rc::Rc;

pub use self::applied::Section;
pub use self::users::ListedUser;
use super::State;
use crate::error::Result;
use crate::gate::events::{Owner, PolicyApplied};
use crate::gate::rows::{Place, row_kinds};
use crate::json::CanonicalJson;

row_kinds! { PolicyApplied: AppliedPolicy, Owner: Owner }

impl State {
    /// Returns the last `policy` option, without the changes made at run time since.
    pub fn configured_policy(&self) -> Result<Option<CanonicalJson>> {
        Ok(self
            .rows
            .get::<PolicyApplied>(Place::ONLY)?
            .map(|applied| applied.policy.clone()))
    }

    /// Returns `None` until a start sets up the store. Formats 1 and 2 did not record who did.
    pub fn owner(&self) -> Result<Option<Rc<Owner>>> {
        self.rows.get(Place::ONLY)
    }

    pub(super) fn note_policy(&self, applied: PolicyApplied) -> Result<()> {
        self.note_applied(&Section::Policy(&applied.policy), None);
        self.rows.put(Place::ONLY, applied);
        Ok(())
    }

    pub(super) fn note_owner(&self, owner: Owner) -> Result<()> {
        self.rows.put(Place::ONLY, owner);
        Ok(())
    }
}
