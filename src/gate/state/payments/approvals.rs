//! What the approval of one payment means for equal ones: which of them its rejection binds, and
//! which may take it up. Each fingerprint here leads to one approval, the latest.

use std::rc::Rc;

use crate::error::Result;
use crate::gate::events::PurchaseHashes;
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::actions::Fingerprint;
use crate::gate::state::approvals::{ApprovalRow, PAYMENT_REJECTION_MS};
use crate::host::Millis;

impl ApprovalRow {
    /// Returns the seq of the decision that asked for a payment's approval. That decision directly
    /// follows the request.
    pub fn asking_decision_seq(&self) -> u64 {
        self.seq + 1
    }
}

/// A rejection binds an equal payment, unless both say what they buy and the two purchases differ.
/// What is hidden from approvers plays no part, so a new token or header is no way round.
enum Rejected<'a> {
    /// A payment that did not say what it buys.
    Payment,
    AnyPurchase,
    Purchase(&'a str),
}

impl Rejected<'_> {
    fn of(self, payment: &str) -> Fingerprint {
        match self {
            Self::Payment => Fingerprint::of(&["rejected", payment]),
            Self::AnyPurchase => Fingerprint::of(&["rejected purchases", payment]),
            Self::Purchase(purchase) => Fingerprint::of(&["rejected purchase", payment, purchase]),
        }
    }
}

/// An approval is shared only among one user's payments, since who asked decides who may vote.
fn shared(user_id: &str, purchase: &PurchaseHashes) -> Fingerprint {
    Fingerprint::of(&["purchase", user_id, &purchase.covered])
}

impl State {
    /// Returns the latest rejection that binds this payment, if one stands.
    pub fn rejection_of_equal_payment(
        &self,
        payment: Fingerprint,
        purchase: Option<&PurchaseHashes>,
        now: Millis,
    ) -> Result<Option<Rc<ApprovalRow>>> {
        let payment = payment.to_hex();
        let mut fingerprints = vec![Rejected::Payment.of(&payment)];
        match purchase.and_then(|purchase| purchase.shown.as_ref()) {
            Some(shown) => fingerprints.extend([
                Rejected::Payment.of(&shown.payment_with_query),
                Rejected::Purchase(&shown.purchase).of(&payment),
            ]),
            None => fingerprints.push(Rejected::AnyPurchase.of(&payment)),
        }
        let mut approvals = Vec::new();
        for fingerprint in fingerprints {
            approvals.extend(self.approval_at(fingerprint)?);
        }
        let rejected_at = |approval: &Rc<ApprovalRow>| approval.rejection().map(|vote| vote.at);
        Ok(approvals
            .into_iter()
            .filter(|approval| {
                rejected_at(approval).is_some_and(|at| now < at + PAYMENT_REJECTION_MS)
            })
            .max_by_key(rejected_at))
    }

    /// Returns the approval that this user last asked for about this purchase, unless it was
    /// rejected.
    pub fn approval_of_purchase(
        &self,
        user_id: &str,
        purchase: &PurchaseHashes,
    ) -> Result<Option<Rc<ApprovalRow>>> {
        let approval = self.approval_at(shared(user_id, purchase))?;
        Ok(approval.filter(|approval| approval.rejection().is_none()))
    }

    pub(super) fn share_approval(&self, id: &str, of: &PurchaseHashes) -> Result<()> {
        self.approval(id)?.map_or(Ok(()), |approval| {
            self.index_approval(shared(&approval.requester_id, of), approval.seq)
        })
    }

    /// Lets the rejection of the payment with this seq bind equal ones.
    pub(in crate::gate::state) fn reject_payment(&self, seq: u64) -> Result<()> {
        let row = self.payment(seq)?;
        let Some(approval) = self.approval_of_payment(&row)? else {
            return Ok(());
        };
        let Some(payment) = approval.payment_fingerprint.map(Fingerprint::to_hex) else {
            return Ok(());
        };
        let fingerprints = match &row.shown_purchase {
            Some(shown) => vec![
                Rejected::Purchase(&shown.purchase).of(&payment),
                Rejected::AnyPurchase.of(&payment),
                Rejected::AnyPurchase.of(&shown.payment_with_query),
            ],
            None => vec![Rejected::Payment.of(&payment)],
        };
        fingerprints
            .into_iter()
            .try_for_each(|fingerprint| self.index_approval(fingerprint, approval.seq))
    }

    fn approval_at(&self, fingerprint: Fingerprint) -> Result<Option<Rc<ApprovalRow>>> {
        self.newest_equal_action(fingerprint)?
            .map(|seq| self.rows.require(Place::at(seq)))
            .transpose()
    }

    fn index_approval(&self, fingerprint: Fingerprint, seq: u64) -> Result<()> {
        if let Some(earlier) = self.newest_equal_action(fingerprint)? {
            self.unindex_equal(fingerprint, earlier);
        }
        self.index_equal(fingerprint, seq);
        let mut approval: ApprovalRow = self.rows.copy(Place::at(seq))?;
        if !approval.also_found_by.contains(&fingerprint) {
            approval.also_found_by.push(fingerprint);
        }
        self.rows.put(Place::at(seq), approval);
        Ok(())
    }
}
