//! The payment policy and its approval rule, as the latest config gave them.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Section;
use crate::error::Result;
use crate::gate::events::PaymentPolicyLoaded;
use crate::gate::rows::{Place, row_kinds};
use crate::gate::state::State;
use crate::json::Json;
use crate::policy::ApprovalRule;

/// Every payment reads this row, so the policy's text is kept in another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PaymentTerms {
    /// The seq of the event that set them.
    pub seq: u64,
    pub policy_hash: String,
    pub approval: ApprovalRule,
}

/// The policy's normal form.
#[derive(Clone, Serialize, Deserialize)]
pub struct PaymentPolicyText(pub Json);

row_kinds! { PaymentTerms: PaymentTerms, PaymentPolicyText: PaymentPolicyText }

impl State {
    pub fn payment_terms(&self) -> Result<Option<Rc<PaymentTerms>>> {
        self.rows.get(Place::ONLY)
    }

    /// The row exists whenever `payment_terms` does.
    pub fn payment_policy_text(&self) -> Result<Rc<PaymentPolicyText>> {
        self.rows.require(Place::ONLY)
    }

    pub(in crate::gate::state) fn note_payment_policy(
        &self,
        seq: u64,
        loaded: PaymentPolicyLoaded,
    ) -> Result<()> {
        let PaymentPolicyLoaded {
            approval,
            policy,
            policy_hash,
        } = loaded;
        // A gate of format 1 or 2 recorded neither its approval rule, nor that a later config had
        // no payments at all, so its policy is not in force.
        let Some(approval) = approval else {
            return Ok(());
        };
        self.note_applied(&Section::Payments(&policy_hash), None);
        self.note_applied(&Section::PaymentApproval(&approval), None);
        self.rows.put(
            Place::ONLY,
            PaymentTerms {
                seq,
                policy_hash,
                approval,
            },
        );
        self.rows.put(Place::ONLY, PaymentPolicyText(policy));
        Ok(())
    }
}
