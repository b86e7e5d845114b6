//! Calls that have been allowed and have no outcome yet. A denied call has no row.

mod charges;
mod claims;
mod leaving;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use self::charges::{Charged, Usage};
pub use self::claims::{ClaimTag, Claimed};
use super::State;
use super::actions::Fingerprint;
use super::rule_use::CountedEffect;
use super::sessions::{Session, insert_sorted, place_of};
use crate::error::Result;
use crate::gate::action::{Action, Phase, Subject};
use crate::gate::events::{
    CheckAllowed, CheckDenied, CheckPaused, CheckReleased, DenialCode, Header, ResultRecorded,
};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::host::Millis;

/// An action under its check's id.
pub type Call = Action<Checked>;

/// Every allowed call has this row, so it leaves out whatever it does not have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checked {
    /// The id of the check's event.
    pub id: Rc<str>,
    pub at: Millis,
    pub session_seq: u64,
    pub skill_ref: Rc<str>,
    /// The agent of a call in a shared session, where the keys of other agents must not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_to_record: Option<Rc<str>>,
    /// The seq of the approval that its grant used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_seq: Option<u64>,
    /// What a repeat must equal. A call that has neither a claim nor a `callRef` cannot be
    /// repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_call_ref: bool,
    /// The claim that holds the grant. A pause ends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    claim: Option<ClaimTag>,
    /// When the call was last resumed. A resumption replaces the charges with its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_at: Option<Millis>,
    /// What a release gives back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    charges: Vec<Charged>,
}

row_kinds! { Call: CallAction }

/// A session's calls are one group of rows, so that they are found when it closes.
fn place_of_call(session_seq: u64, seq: u64) -> Place {
    Place {
        group: session_seq.into(),
        item: seq,
    }
}

impl Call {
    pub(super) fn place(&self) -> Place {
        place_of_call(self.session_seq, self.seq)
    }

    /// Whether a caller that knows only its `callRef` may yet look for it, by the check's event.
    pub(super) fn needs_its_check(&self) -> bool {
        self.has_call_ref && self.phase != Phase::Released
    }

    /// Returns the fingerprint by which a check with the same `callRef` finds this call while it is
    /// paused.
    fn paused_as(&self) -> Option<Fingerprint> {
        self.fingerprint
            .filter(|_| self.phase == Phase::Paused && self.has_call_ref)
    }
}

impl State {
    /// Returns `None` unless the session has this call, and the call is unfinished.
    pub fn call(&self, session_id: &str, check_id: &str) -> Result<Option<Rc<Call>>> {
        let place = place_of_call(place_of(session_id).item, place_of(check_id).item);
        Ok(self
            .rows
            .get::<Call>(place)?
            .filter(|call| &*call.id == check_id))
    }

    /// Whether any call of this session has a row.
    pub(super) fn has_calls(&self, session_id: &str) -> Result<bool> {
        let first = place_of_call(place_of(session_id).item, 0);
        Ok(self.rows.seek::<Call>(first, Direction::Up)?.is_some())
    }

    pub fn paused_call(
        &self,
        session: &Session,
        fingerprint: Fingerprint,
    ) -> Result<Option<Rc<Call>>> {
        self.newest_equal_action(fingerprint)?
            .map(|seq| self.rows.require(place_of_call(session.seq, seq)))
            .transpose()
    }

    /// Charges a first allow or a resumption, and writes the changed `session`.
    fn charge(
        &self,
        header: &Header,
        check: &CheckAllowed,
        mut session: Session,
    ) -> Result<Vec<Charged>> {
        let charges = self.count_allow(
            &mut session,
            [&check.agent_name, &check.skill_ref],
            check.input.as_ref(),
            &check.charges,
            header.at,
        )?;
        for charge in &check.charges {
            self.rank_total(header, session.seq, charge)?;
        }
        self.rows.put(Place::at(session.seq), session);
        Ok(charges)
    }

    fn count_observed(&self, rule_ids: &[String]) -> Result<()> {
        rule_ids
            .iter()
            .try_for_each(|id| self.count_effect(id, CountedEffect::Observed))
    }

    pub(super) fn allow_call(&self, header: &Header, check: CheckAllowed) -> Result<()> {
        let mut session: Session = self.rows.copy(place_of(&check.session_id))?;
        session.allowed += 1;
        insert_sorted(&mut session.agents, &check.agent_name);
        let is_shared = !session.shared_with.is_empty();
        let charges = self.charge(header, &check, session)?;
        self.count_observed(&check.observed)?;
        if let Some(approval_id) = &check.approval_id {
            self.use_approval(approval_id, header.seq)?;
        }
        let call = Action {
            seq: header.seq,
            subject: Subject::Tool,
            phase: Phase::Granted,
            details: Checked {
                id: header.id.into(),
                at: header.at,
                session_seq: place_of(&check.session_id).item,
                skill_ref: check.skill_ref.into(),
                agent_to_record: is_shared.then(|| check.agent_name.into()),
                approval_seq: check.approval_id.as_deref().map(|id| place_of(id).item),
                fingerprint: check.fingerprint.as_deref().and_then(Fingerprint::from_hex),
                has_call_ref: check.call_ref.is_some(),
                claim: self.grant_claim(check.claim_tag.as_deref(), header.seq)?,
                resumed_at: None,
                charges,
            },
        };
        self.rows.put(call.place(), call);
        Ok(())
    }

    pub(super) fn deny_call(&self, header: &Header, check: &CheckDenied) -> Result<()> {
        use DenialCode::*;
        let mut session: Session = self.rows.copy(place_of(&check.session_id))?;
        if check.code != ApprovalRequired {
            session.denied += 1;
            self.count_observed(&check.observed)?;
        }
        // A name that the registry does not know is the caller's text, of any size.
        if self.registry.agents.contains_key(&check.agent_name) {
            insert_sorted(&mut session.agents, &check.agent_name);
        }
        self.rows.put(Place::at(session.seq), session);
        if let (RuleDenied | RuleUnreadable | AmbiguousKey, Some(id)) = (check.code, &check.rule_id)
        {
            self.count_effect(id, CountedEffect::Denied)?;
        }
        if let (ApprovalExpired | ApprovalWithdrawn, Some(id)) = (check.code, &check.approval_id) {
            self.note_end_reported(id)?;
        }
        if let Some(id) = &check.unused_approval_id {
            self.note_call_of_approval(id, header.seq)?;
        }
        Ok(())
    }

    pub(super) fn release_call(&self, header: &Header, released: &CheckReleased) -> Result<()> {
        let session_id = &released.session_id;
        let Some(check_id) = &released.check_id else {
            let tag = ClaimTag::read(&released.claim_tag)?;
            return self.end_claim(tag, place_of(session_id).item, header.seq);
        };
        if let Some(id) = &released.approval_id {
            self.reopen_approval(id)?;
        }
        self.change_call(session_id, check_id, |call| {
            call.phase = Phase::Released;
            self.let_go_of_approval(call)?;
            self.refund_call(call)
        })
    }

    pub(super) fn pause_call(&self, header: &Header, paused: &CheckPaused) -> Result<()> {
        self.change_call(&paused.session_id, &paused.check_id, |call| {
            call.phase = Phase::Paused;
            let claim = call.claim.take();
            claim.map_or(Ok(()), |tag| {
                self.end_claim(tag, call.session_seq, header.seq)
            })
        })
    }

    pub(super) fn resume_call(&self, header: &Header, resumed: &CheckAllowed) -> Result<()> {
        self.change_call(&resumed.session_id, &resumed.check_id, |call| {
            call.phase = Phase::Resumed;
            // The tool acts now. If it stayed charged to the day of its first check, many days'
            // calls could act on one.
            self.refund_call(call)?;
            call.resumed_at = Some(header.at);
            let session = self.rows.copy(Place::at(call.session_seq))?;
            call.charges = self.charge(header, resumed, session)?;
            if let Some(approval_id) = &resumed.approval_id {
                self.let_go_of_approval(call)?;
                self.use_approval(approval_id, call.seq)?;
                call.approval_seq = Some(place_of(approval_id).item);
            }
            call.claim = self.grant_claim(resumed.claim_tag.as_deref(), call.seq)?;
            Ok(())
        })
    }

    /// A record of a call that has left changes nothing.
    pub(super) fn record_call(&self, header: &Header, record: &ResultRecorded) -> Result<()> {
        let Some(call) = self.call(&record.session_id, &record.check_id)? else {
            return Ok(());
        };
        // A record shows that the tool ran, whatever its caller said before.
        if call.phase == Phase::Released {
            self.charge_call_again(&call, header.at)?;
        }
        if let Some(id) = &record.approval_id {
            self.use_approval(id, call.seq)?;
        }
        self.drop_call(&call, header.seq)
    }

    /// Changes a call's row, and keeps the index of equal actions in step with it.
    fn change_call(
        &self,
        session_id: &str,
        check_id: &str,
        change: impl FnOnce(&mut Call) -> Result<()>,
    ) -> Result<()> {
        let place = place_of_call(place_of(session_id).item, place_of(check_id).item);
        let mut call: Call = self.rows.copy(place)?;
        if let Some(fingerprint) = call.paused_as() {
            self.unindex_equal(fingerprint, call.seq);
        }
        change(&mut call)?;
        if let Some(fingerprint) = call.paused_as() {
            self.index_equal(fingerprint, call.seq);
        }
        self.rows.put(place, call);
        Ok(())
    }
}
