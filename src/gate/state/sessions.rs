//! Sessions, with what their limits and conflicts of duty depend on.

use super::registry::AgentRow;
use crate::calendar::iso;
use crate::gate::event::Fact;
use crate::gate::exact::Exact;
use crate::ids::seq_of_event_id;
use crate::makerchecker::wire::{ProxySession, SessionStatus};
use crate::table::Table;

/// A record nearly always follows its check closely, and then needs no read of the store.
const RECENT_CHECKS: usize = 256;

pub struct Session {
    pub info: ProxySession,
    /// The ids of the roles that have had a check allowed.
    pub acted_roles: Table<()>,
    /// Allowed checks by skill; 0 for one that was only denied.
    pub invocations: Table<u64>,
    pub quota_totals: Table<Exact>,
    pub agents: Table<()>,
    pub allowed: u64,
    pub denied: u64,
}

impl Session {
    pub fn owner_id(&self) -> &str {
        self.info.created_by_user_id.as_deref().unwrap_or("")
    }
}

#[derive(Default)]
struct RecentCheck {
    id: String,
    session_id: String,
    skill_ref: String,
}

#[derive(Default)]
pub struct Sessions {
    pub by_id: Table<Session>,
    recent: Vec<RecentCheck>,
}

impl Sessions {
    pub(super) fn open(&mut self, fact: &Fact) {
        let info = ProxySession {
            id: fact.entity_id.into(),
            label: fact.text("label"),
            external_ref: fact.optional("externalRef"),
            status: SessionStatus::Open,
            created_by_user_id: Some(fact.actor_id.into()),
            created_at: iso(fact.at),
            closed_at: None,
        };
        let (acted_roles, invocations, quota_totals, agents) = Default::default();
        self.by_id.put(
            fact.entity_id,
            Session { info, acted_roles, invocations, quota_totals, agents, allowed: 0, denied: 0 },
        );
    }

    pub(super) fn close(&mut self, fact: &Fact) {
        if let Some(session) = self.by_id.get_mut(fact.entity_id) {
            (session.info.status, session.info.closed_at) = (SessionStatus::Closed, Some(iso(fact.at)));
        }
    }

    pub(super) fn allow(&mut self, fact: &Fact, agent: &AgentRow, skill_ref: &str) -> Option<&mut Session> {
        self.recent.resize_with(RECENT_CHECKS, RecentCheck::default);
        let recent = self.recent.get_mut(fact.seq as usize % RECENT_CHECKS)?;
        fact.id.clone_into(&mut recent.id);
        fact.entity_id.clone_into(&mut recent.session_id);
        skill_ref.clone_into(&mut recent.skill_ref);

        let session = self.by_id.get_mut(fact.entity_id)?;
        session.acted_roles.put(&agent.info.role_id, ());
        session.agents.put(&agent.info.name, ());
        session.invocations.update(skill_ref, |count| *count += 1);
        session.allowed += 1;
        Some(session)
    }

    pub(super) fn deny(&mut self, id: &str, agent: Option<&str>, skill_ref: Option<&str>, is_waiting: bool) {
        let Some(session) = self.by_id.get_mut(id) else { return };
        if let Some(agent) = agent {
            session.agents.put(agent, ());
        }
        if let Some(skill_ref) = skill_ref {
            session.invocations.update(skill_ref, |_| {});
        }
        session.denied += u64::from(!is_waiting);
    }

    /// The skill of a check that was allowed lately in this session.
    pub fn recent_check(&self, session_id: &str, check_id: &str) -> Option<&str> {
        let recent = self.recent.get(seq_of_event_id(check_id)? as usize % RECENT_CHECKS)?;
        (recent.id == check_id && recent.session_id == session_id).then_some(&recent.skill_ref)
    }
}
