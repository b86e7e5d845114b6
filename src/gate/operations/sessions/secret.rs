//! A session's secret, which salts each hash of its calls' arguments. It lives only in the private
//! row of the session's first event, so once that is erased no such hash confirms a guess.

use std::rc::Rc;

use crate::error::Result;
use crate::gate::journal::{Lookup, Tx};
use crate::gate::state::approvals::{ApprovalRow, Covered};
use crate::gate::state::sessions::Session;

pub struct SessionSecret {
    pub text: String,
    /// Whether an earlier store format opened the session, which may then have approvals whose
    /// digests have no salt.
    is_stand_in: bool,
}

impl SessionSecret {
    pub fn of(tx: &Tx, session: &Session) -> Result<Self> {
        let opening = tx.event(session.seq)?;
        opening.require("id", &session.id)?;
        let own = opening.kept().get("secret").as_str().map(String::from);
        let is_stand_in = own.is_none();
        let session_id = &*session.id;
        Ok(Self {
            text: own.map_or_else(|| tx.lookup(Lookup::Secret { session_id }), Ok)?,
            is_stand_in,
        })
    }

    /// Returns the approval that a request for this call must heed, if there is one.
    pub fn latest_approval(&self, tx: &Tx, covered: &Covered) -> Result<Option<Rc<ApprovalRow>>> {
        let salted = tx.state.latest_approval_in(covered, &self.text)?;
        let both = salted
            .into_iter()
            .chain(self.unsalted_approval(tx, covered)?);
        Ok(both.max_by_key(|approval| approval.seq))
    }

    /// Returns the digest for a new request. One that takes the place of a request with no salt
    /// has that request's digest, or it would not end it.
    pub fn digest(&self, tx: &Tx, covered: &Covered) -> Result<Option<String>> {
        let replaced = self.unsalted_approval(tx, covered)?;
        Ok(replaced.is_none().then(|| covered.digest(&self.text)))
    }

    fn unsalted_approval(&self, tx: &Tx, covered: &Covered) -> Result<Option<Rc<ApprovalRow>>> {
        if self.is_stand_in {
            tx.state.latest_approval(covered)
        } else {
            Ok(None)
        }
    }
}
