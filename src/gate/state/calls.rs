//! Calls: each check, and what its records say became of it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::lists::List;
use super::rule_use::Effect;
use super::sessions::{Invocations, Session, insert_sorted, place_of};
use super::totals::{Account, contribution};
use crate::error::Result;
use crate::gate::events::{CheckAllowed, CheckDenied, CheckPaused, CheckReleased, CheckResumed, DenialCode, Header, ResultRecorded, RuleCharge};
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::host::Millis;
use crate::json::{CanonicalJson, Value};
use crate::makerchecker::wire::{CallOutcome, CheckDecision};

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    /// Of the check.
    pub id: Rc<str>,
    pub at: Millis,
    pub session_seq: u64,
    /// Nothing for a denied call, which may name a skill of any length.
    pub allowed_skill: Option<Rc<str>>,
    /// Of an allowed call in a shared session, where the keys of other agents must not record it.
    pub agent_to_record: Option<Rc<str>>,
    pub outcome: CallOutcome,
    pub first_record_id: Option<Rc<str>>,
    pub records: u32,
}

/// The seq of the check that an idempotency key was allowed with.
#[derive(Clone, Serialize, Deserialize)]
struct CheckKey(u64);

row_kinds! { Call: Call, CheckKey: CheckKey }

impl State {
    pub fn call(&self, check_id: &str) -> Result<Option<Rc<Call>>> {
        Ok(self.rows.get::<Call>(place_of(check_id))?.filter(|call| &*call.id == check_id))
    }

    pub fn call_with_key(&self, check_key_sha256: &str) -> Result<Option<Rc<Call>>> {
        let used = self.rows.get::<CheckKey>(Place::named(&[check_key_sha256]))?;
        used.map(|used| self.rows.require(Place::at(used.0))).transpose()
    }

    /// The part of an allow that later decisions depend on. The caller keeps the changed `session`.
    pub fn count_allow(
        &self,
        session: &mut Session,
        [agent_name, skill_ref]: [&str; 2],
        input: Option<&CanonicalJson>,
        charges: &[RuleCharge],
        at: Millis,
    ) -> Result<()> {
        let known = self.registry.agents.get(agent_name).zip(self.registry.skills.get(skill_ref));
        let (agent, skill) =
            known.ok_or_else(|| unreadable_state("has an allow for an unknown agent or skill"))?;

        insert_sorted(&mut session.acted_roles, &agent.info.role_id);
        let invocations = self.invocations(session, &skill.info.id)?;
        self.rows.put(session.invocations_place(&skill.info.id), Invocations(invocations + 1));
        if invocations == 0 {
            Rc::make_mut(&mut session.ran).push(skill_ref.into());
        }

        let limits = self.registry.limits(agent, skill_ref).filter(|limits| !limits.quotas.is_empty());
        let input = limits.and(input).map(CanonicalJson::parse);
        for quota in limits.iter().flat_map(|limits| limits.charged_quotas()) {
            let amount = contribution(quota, input.as_ref().map_or(Value::MISSING, |input| input.root()))
                .ok_or_else(|| unreadable_state("has an allow without the amount that its quota counts"))?;
            self.charge_quota(Account::of_quota(agent_name, skill_ref, quota), session.seq, amount, at)?;
        }
        charges.iter().try_for_each(|charge| self.charge_rule(charge, session.seq, at))
    }

    pub(super) fn allow_call(&self, header: &Header, check: CheckAllowed) -> Result<()> {
        let (agent_name, skill_ref) = (check.agent_name.as_str(), check.skill_ref.as_str());
        let mut session: Session = self.rows.copy(place_of(&check.session_id))?;
        let skills_before = session.ran.len();
        self.count_allow(
            &mut session,
            [agent_name, skill_ref],
            check.input.as_ref(),
            &check.charges,
            header.at,
        )?;
        check.charges.iter().try_for_each(|charge| self.rank_total(header, session.seq, charge))?;
        check.observed.iter().try_for_each(|id| self.count_effect(id, Effect::Observed))?;
        session.allowed += 1;
        if session.allowed == 1 {
            self.add_to(List::SessionsWithDecision(CheckDecision::Allowed), session.seq)?;
        }
        if session.ran.len() > skills_before {
            self.add_to(List::SessionsWithSkill(skill_ref), session.seq)?;
        }
        self.list_under_rules(header.seq, &check.observed, check.approval_id.as_deref())?;
        if let Some(approval_id) = &check.approval_id {
            self.use_approval(approval_id)?;
            self.note_call_of_approval(approval_id, header.seq)?;
        }
        if let Some(call_ref) = &check.call_ref {
            self.add_to(List::CallsWithRef(call_ref), header.seq)?;
        }
        if let Some(key) = &check.check_key_sha256 {
            self.rows.put(Place::named(&[key]), CheckKey(header.seq));
        }
        self.count_decision(header.at, CheckDecision::Allowed)?;
        self.add_call(header, session, [agent_name, skill_ref], CallOutcome::Unrecorded)
    }

    pub(super) fn deny_call(&self, header: &Header, check: CheckDenied) -> Result<()> {
        let mut session: Session = self.rows.copy(place_of(&check.session_id))?;
        let is_waiting = check.code == DenialCode::ApprovalRequired;
        if !is_waiting {
            session.denied += 1;
            self.add_to(List::SessionsWithDecision(CheckDecision::Denied), session.seq)?;
            self.count_decision(header.at, CheckDecision::Denied)?;
            check.observed.iter().try_for_each(|id| self.count_effect(id, Effect::Observed))?;
        }
        if let (DenialCode::RuleDenied | DenialCode::RuleUnreadable | DenialCode::AmbiguousKey, Some(id)) =
            (check.code, &check.rule_id)
        {
            self.count_effect(id, Effect::Denied)?;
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
        let outcome = if is_waiting { CallOutcome::Asked } else { CallOutcome::Denied };
        self.add_call(header, session, [&check.agent_name, &check.skill_ref], outcome)
    }

    /// Lists a call under each of these rules, and under each that asked for its approval.
    fn list_under_rules(&self, seq: u64, rule_ids: &[String], approval_id: Option<&str>) -> Result<()> {
        let approval = approval_id.map_or(Ok(None), |id| self.approval(id))?;
        let asking =
            approval.iter().flat_map(|approval| &approval.quorums).flat_map(|quorum| &quorum.rule_id);
        // A rule that asked may since have been set to observe.
        let mut all = rule_ids.iter().chain(asking.filter(|id| !rule_ids.contains(id)));
        all.try_for_each(|id| self.add_to(List::CallsOfRule(id), seq))
    }

    fn add_call(
        &self,
        header: &Header,
        mut session: Session,
        [agent, skill_ref]: [&str; 2],
        outcome: CallOutcome,
    ) -> Result<()> {
        // A name that the registry does not know is the caller's text, of any size.
        if self.registry.agents.contains_key(agent) && insert_sorted(&mut session.agents, agent) {
            self.add_to(List::SessionsWithAgent(agent), session.seq)?;
        }
        let lists = [
            List::Calls,
            List::CallsOfAgent(agent),
            List::CallsOfSkill(skill_ref),
            List::CallsWithOutcome(outcome),
        ];
        lists
            .into_iter()
            .chain(session.members().map(List::CallsOfUser))
            .try_for_each(|list| self.add_to(list, header.seq))?;
        let call = Call {
            id: header.id.into(),
            at: header.at,
            session_seq: session.seq,
            allowed_skill: (outcome == CallOutcome::Unrecorded).then(|| skill_ref.into()),
            agent_to_record: (outcome == CallOutcome::Unrecorded && !session.shared_with.is_empty())
                .then(|| agent.into()),
            outcome,
            first_record_id: None,
            records: 0,
        };
        self.rows.put(Place::at(header.seq), call);
        self.rows.put(Place::at(session.seq), session);
        self.note_time_of_call(header)
    }

    pub(super) fn release_call(&self, _: &Header, _: &CheckReleased) -> Result<()> {
        Ok(())
    }

    pub(super) fn pause_call(&self, _: &CheckPaused) -> Result<()> {
        Ok(())
    }

    pub(super) fn resume_call(&self, _: &CheckResumed) -> Result<()> {
        Ok(())
    }

    pub(super) fn record_call(&self, header: &Header, record: &ResultRecorded) -> Result<()> {
        let place = place_of(&record.check_id);
        let mut call: Call = self.rows.copy(place)?;
        if call.records == 0 {
            call.outcome = if record.is_failure() { CallOutcome::Failed } else { CallOutcome::Succeeded };
            call.first_record_id = Some(header.id.into());
            self.remove_from(List::CallsWithOutcome(CallOutcome::Unrecorded), place.item)?;
            self.add_to(List::CallsWithOutcome(call.outcome), place.item)?;
        }
        call.records += 1;
        self.rows.put(place, call);
        Ok(())
    }
}
