//! The payment policy and its approval rule that are in force.

use std::rc::Rc;

use crate::error::Result;
use crate::gate::journal::Tx;
use crate::gate::operations::Gate;
use crate::gate::payments::Rulebook;
use crate::policy::ApprovalRule;

impl Gate {
    pub(in crate::gate) fn payment_policy_in_force(&self, _tx: &Tx) -> Result<Rc<Rulebook>> {
        Ok(self.config().payments.clone())
    }

    pub(in crate::gate) fn payment_approval_in_force(&self, _tx: &Tx) -> Result<Option<ApprovalRule>> {
        Ok(Some(self.config().payment_approval.clone()))
    }
}
