//! The payment policy and its approval rule that are in force: those that the chain names, whichever
//! gate put them there.

use std::rc::Rc;

use crate::error::{Error, ErrorCode, Result};
use crate::gate::journal::Tx;
use crate::gate::operations::Gate;
use crate::gate::payments::PaymentRulebook;
use crate::json::Document;
use crate::limits::BUNDLE_DEPTH;
use crate::policy::ApprovalRule;
use crate::sbo3l::policy::PaymentPolicy;

fn read_rulebook(text: &str) -> Result<Rc<PaymentRulebook>> {
    let unreadable = |problem: String| {
        Error::new(
            ErrorCode::StoreCorrupt,
            format!("the store's payment policy cannot be read: {problem}"),
        )
    };
    let document =
        Document::parse(text, BUNDLE_DEPTH).map_err(|error| unreadable(error.to_string()))?;
    PaymentRulebook::read(document.root())
        .map(Rc::new)
        .map_err(|invalid| unreadable(invalid.to_string()))
}

/// Returns the policy that denies every payment.
pub(super) fn no_payments() -> Result<Rc<PaymentRulebook>> {
    read_rulebook(PaymentPolicy::NONE)
}

impl Gate {
    /// Returns the payment policy that the chain names. Until a start gives the store one, every
    /// payment is denied.
    pub(in crate::gate) fn payment_policy_in_force(&self, tx: &Tx) -> Result<Rc<PaymentRulebook>> {
        let Some(terms) = tx.state.payment_terms()? else {
            return no_payments();
        };
        let is_in_force = |policy: &Rc<PaymentRulebook>| policy.hash == terms.policy_hash;
        if let Some(policy) = self.payment_policy.borrow().clone().filter(is_in_force) {
            return Ok(policy);
        }
        let policy = match self.config().payments.clone().filter(is_in_force) {
            Some(own) => own,
            None => read_rulebook(tx.state.payment_policy_text()?.0.as_str())?,
        };
        self.payment_policy.replace(Some(policy.clone()));
        Ok(policy)
    }

    /// Returns `None` until a start gives the store a policy. A request that a store of format 1 or 2
    /// holds then keeps the rule under which it was made.
    pub(in crate::gate) fn payment_approval_in_force(
        &self,
        tx: &Tx,
    ) -> Result<Option<ApprovalRule>> {
        Ok(tx
            .state
            .payment_terms()?
            .map(|terms| terms.approval.clone()))
    }
}
