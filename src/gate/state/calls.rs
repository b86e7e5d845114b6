//! Calls: each check, and what has become of it.

mod charges;
mod claims;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use self::charges::{Charged, Usage};
use self::claims::ClaimRow;
pub use self::claims::{ClaimTag, Claimed};
use super::State;
use super::actions::Fingerprint;
use super::lists::List;
use super::rule_use::CountedEffect;
use super::sessions::{Session, insert_sorted, place_of};
use crate::error::Result;
use crate::gate::action::{Action, End, Phase, Subject};
use crate::gate::events::{
    CheckAllowed, CheckDenied, CheckPaused, CheckReleased, DenialCode, Header, ResultRecorded,
};
use crate::gate::rows::{Place, row_kinds};
use crate::host::Millis;
use crate::makerchecker::wire::{CallOutcome, CheckDecision};

/// An action under its check's id.
pub type Call = Action<Checked>;

/// Every call has this row, so it leaves out whatever it does not have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checked {
    /// The id of the check's event.
    pub id: Rc<str>,
    pub at: Millis,
    pub session_seq: u64,
    /// This is `None` for a denied call, which may name a skill of any length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_skill: Option<Rc<str>>,
    /// The agent of an allowed call in a shared session, where the keys of other agents must not
    /// record it.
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
    /// This grows with each pause, which ends the claim that held the grant.
    round: u32,
    /// When the call was last resumed. A resumption replaces the charges with its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_at: Option<Millis>,
    /// What a release gives back. It is emptied once the call has its outcome.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    charges: Vec<Charged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_record_id: Option<Rc<str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_failed: bool,
    pub records: u32,
}

row_kinds! { Call: CallAction }

impl Checked {
    fn of(header: &Header, session: &Session) -> Self {
        Self {
            id: header.id.into(),
            at: header.at,
            session_seq: session.seq,
            allowed_skill: None,
            agent_to_record: None,
            approval_seq: None,
            fingerprint: None,
            has_call_ref: false,
            round: 0,
            resumed_at: None,
            charges: Vec::new(),
            first_record_id: None,
            has_failed: false,
            records: 0,
        }
    }
}

impl Call {
    pub fn outcome(&self) -> CallOutcome {
        match self.phase {
            Phase::Done if self.has_failed => CallOutcome::Failed,
            Phase::Done => CallOutcome::Succeeded,
            Phase::Paused => CallOutcome::Paused,
            Phase::Released => CallOutcome::Released,
            Phase::Ended(End::Held) => CallOutcome::Asked,
            Phase::Ended(_) => CallOutcome::Denied,
            _ => CallOutcome::Unrecorded,
        }
    }

    /// Returns the check's seq while the call is unfinished and has a `callRef`. A caller that
    /// knows only that name finds the call by the check's event.
    pub(super) fn needed_events(&self) -> Vec<u64> {
        let is_unfinished = matches!(self.phase, Phase::Granted | Phase::Paused | Phase::Resumed);
        if is_unfinished && self.has_call_ref {
            vec![self.seq]
        } else {
            Vec::new()
        }
    }

    /// Returns the fingerprint by which a check with the same `callRef` finds this call while it is
    /// paused.
    fn paused_as(&self) -> Option<Fingerprint> {
        self.fingerprint
            .filter(|_| self.phase == Phase::Paused && self.has_call_ref)
    }
}

impl State {
    pub fn call(&self, check_id: &str) -> Result<Option<Rc<Call>>> {
        Ok(self
            .rows
            .get::<Call>(place_of(check_id))?
            .filter(|call| &*call.id == check_id))
    }

    pub fn paused_call(&self, fingerprint: Fingerprint) -> Result<Option<Rc<Call>>> {
        self.newest_equal_action(fingerprint)?
            .map(|seq| self.rows.require(Place::at(seq)))
            .transpose()
    }

    /// Charges a first allow or a resumption. The caller keeps the changed `session`.
    fn charge(
        &self,
        header: &Header,
        check: &CheckAllowed,
        session: &mut Session,
    ) -> Result<Vec<Charged>> {
        let charges = self.count_allow(
            session,
            [&check.agent_name, &check.skill_ref],
            check.input.as_ref(),
            &check.charges,
            header.at,
        )?;
        for charge in &check.charges {
            self.rank_total(header, session.seq, charge)?;
        }
        Ok(charges)
    }

    pub(super) fn allow_call(&self, header: &Header, check: CheckAllowed) -> Result<()> {
        let agent_name = check.agent_name.as_str();
        let skill_ref = check.skill_ref.as_str();
        let mut session: Session = self.rows.copy(place_of(&check.session_id))?;
        let skills_before = session.ran.len();
        let charges = self.charge(header, &check, &mut session)?;
        check
            .observed
            .iter()
            .try_for_each(|id| self.count_effect(id, CountedEffect::Observed))?;
        session.allowed += 1;
        if session.allowed == 1 {
            self.add_to(
                List::SessionsWithDecision(CheckDecision::Allowed),
                session.seq,
            )?;
        }
        if session.ran.len() > skills_before {
            self.add_to(List::SessionsWithSkill(skill_ref), session.seq)?;
        }
        self.list_under_rules(header.seq, &check.observed, check.approval_id.as_deref())?;
        if let Some(approval_id) = &check.approval_id {
            self.use_approval(approval_id)?;
            self.note_call_of_approval(approval_id, header.seq)?;
        }
        if let Some(tag) = &check.claim_tag {
            self.put_claim(
                tag,
                ClaimRow {
                    call_seq: Some(header.seq),
                    round: 0,
                },
            )?;
        }
        let granted = Checked {
            allowed_skill: Some(skill_ref.into()),
            agent_to_record: (!session.shared_with.is_empty()).then(|| agent_name.into()),
            approval_seq: check.approval_id.as_deref().map(|id| place_of(id).item),
            fingerprint: check.fingerprint.as_deref().and_then(Fingerprint::from_hex),
            has_call_ref: check.call_ref.is_some(),
            charges,
            ..Checked::of(header, &session)
        };
        self.add_call(header, session, agent_name, Phase::Granted, granted)
    }

    pub(super) fn deny_call(&self, header: &Header, check: CheckDenied) -> Result<()> {
        let mut session: Session = self.rows.copy(place_of(&check.session_id))?;
        let is_waiting = check.code == DenialCode::ApprovalRequired;
        if !is_waiting {
            session.denied += 1;
            self.add_to(
                List::SessionsWithDecision(CheckDecision::Denied),
                session.seq,
            )?;
            check
                .observed
                .iter()
                .try_for_each(|id| self.count_effect(id, CountedEffect::Observed))?;
        }
        if let (
            DenialCode::RuleDenied | DenialCode::RuleUnreadable | DenialCode::AmbiguousKey,
            Some(id),
        ) = (check.code, &check.rule_id)
        {
            self.count_effect(id, CountedEffect::Denied)?;
        }
        if self.registry.skills.contains_key(&check.skill_ref) {
            self.add_to(List::SessionsWithSkill(&check.skill_ref), session.seq)?;
        }
        if let (DenialCode::ApprovalExpired | DenialCode::ApprovalWithdrawn, Some(id)) =
            (check.code, &check.approval_id)
        {
            self.note_end_reported(id)?;
        }
        if let Some(id) = &check.unused_approval_id {
            self.note_call_of_approval(id, header.seq)?;
        }
        let mut rule_ids = check.observed;
        rule_ids.extend(check.rule_id.filter(|_| check.approval_id.is_none()));
        self.list_under_rules(header.seq, &rule_ids, check.approval_id.as_deref())?;
        let phase = Phase::Ended(if is_waiting { End::Held } else { End::Denied });
        let denied = Checked::of(header, &session);
        self.add_call(header, session, &check.agent_name, phase, denied)
    }

    /// Lists a call under each of these rules, and under each that asked for its approval.
    fn list_under_rules(
        &self,
        seq: u64,
        rule_ids: &[String],
        approval_id: Option<&str>,
    ) -> Result<()> {
        let approval = approval_id.map_or(Ok(None), |id| self.approval(id))?;
        let asking = approval
            .iter()
            .flat_map(|approval| &approval.quorums)
            .flat_map(|quorum| &quorum.rule_id);
        // A rule that asked may since have been set to observe.
        let mut all = rule_ids
            .iter()
            .chain(asking.filter(|id| !rule_ids.contains(id)));
        all.try_for_each(|id| self.add_to(List::CallsOfRule(id), seq))
    }

    fn add_call(
        &self,
        header: &Header,
        mut session: Session,
        agent: &str,
        phase: Phase,
        details: Checked,
    ) -> Result<()> {
        let call = Action {
            seq: header.seq,
            subject: Subject::Tool,
            phase,
            details,
        };
        // A name that the registry does not know is the caller's text, of any size.
        if self.registry.agents.contains_key(agent) && insert_sorted(&mut session.agents, agent) {
            self.add_to(List::SessionsWithAgent(agent), session.seq)?;
        }
        self.rows.put(Place::at(header.seq), call);
        self.rows.put(Place::at(session.seq), session);
        self.note_time_of_call(header)
    }

    pub(super) fn release_call(&self, _: &Header, released: &CheckReleased) -> Result<()> {
        let Some(check_id) = &released.check_id else {
            return self.put_claim(
                &released.claim_tag,
                ClaimRow {
                    call_seq: None,
                    round: 0,
                },
            );
        };
        released
            .approval_id
            .iter()
            .try_for_each(|id| self.reopen_approval(id))?;
        self.change_call(check_id, |call| {
            call.phase = Phase::Released;
            self.refund_call(call)
        })
    }

    pub(super) fn pause_call(&self, paused: &CheckPaused) -> Result<()> {
        self.change_call(&paused.check_id, |call| {
            call.phase = Phase::Paused;
            call.round += 1;
            Ok(())
        })
    }

    pub(super) fn resume_call(&self, header: &Header, resumed: &CheckAllowed) -> Result<()> {
        self.change_call(&resumed.check_id, |call| {
            call.phase = Phase::Resumed;
            // The tool acts now. If it stayed charged to the day of its first check, many days'
            // calls could act on one.
            self.refund_call(call)?;
            call.resumed_at = Some(header.at);
            call.charges =
                self.change_session_of(call, |session| self.charge(header, resumed, session))?;
            if let Some(approval_id) = &resumed.approval_id {
                self.use_approval(approval_id)?;
                self.note_call_of_approval(approval_id, call.seq)?;
                call.approval_seq = Some(place_of(approval_id).item);
            }
            let claim = ClaimRow {
                call_seq: Some(call.seq),
                round: call.round,
            };
            resumed
                .claim_tag
                .as_ref()
                .map_or(Ok(()), |tag| self.put_claim(tag, claim))
        })
    }

    pub(super) fn record_call(&self, header: &Header, record: &ResultRecorded) -> Result<()> {
        self.change_call(&record.check_id, |call| {
            // A record shows that the tool ran, whatever its caller said before.
            if call.phase == Phase::Released {
                self.charge_call_again(call, header.at)?;
                call.approval_seq
                    .map_or(Ok(()), |seq| self.use_approval_again(seq, call.seq))?;
            }
            if call.phase != Phase::Done {
                call.phase = Phase::Done;
                call.has_failed = record.is_failure();
                call.first_record_id = Some(header.id.into());
                call.fingerprint = None;
                call.charges = Vec::new();
            }
            call.records += 1;
            Ok(())
        })
    }

    /// Changes a call's row, and keeps the index of equal actions in step with it.
    fn change_call(
        &self,
        check_id: &str,
        change: impl FnOnce(&mut Call) -> Result<()>,
    ) -> Result<()> {
        let mut call: Call = self.rows.copy(place_of(check_id))?;
        if let Some(fingerprint) = call.paused_as() {
            self.unindex_equal(fingerprint, call.seq);
        }
        change(&mut call)?;
        if let Some(fingerprint) = call.paused_as() {
            self.index_equal(fingerprint, call.seq);
        }
        self.rows.put(Place::at(call.seq), call);
        Ok(())
    }
}
