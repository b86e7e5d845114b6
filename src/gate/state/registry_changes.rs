//! How events change the registry. Each such event is also kept as a row, and a gate that opens a
//! checkpoint reads those rows to build its registry again.

mod policy;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::registry::{AgentRow, GrantRow, Registry, Restore, RoleRow, SkillRow};
use crate::calendar::iso;
use crate::gate::events::{
    AgentCreated, AgentUpdated, ConstraintCreated, Event, GrantCreated, Header, Limits,
    RoleCreated, SkillPublished,
};
use crate::gate::rows::row_kinds;
use crate::host::Millis;
use crate::json::{CanonicalJson, Json};
use crate::makerchecker::wire::{Agent, Grant, Role, Skill, SkillStatus, SodConstraint};
use crate::object;
use crate::policy::{AgentStatus, KeepPolicy};

#[derive(Clone, Serialize, Deserialize)]
pub struct RegistryChange {
    seq: u64,
    at: Millis,
    id: String,
    /// The user's email, unless the gate made the change as it started.
    by: Option<String>,
    event: TaggedEvent,
}
row_kinds! { RegistryChange: RegistryChange }

#[derive(Clone)]
struct TaggedEvent(Event);

#[derive(Serialize, Deserialize)]
struct Tagged {
    event_type: String,
    payload: Option<CanonicalJson>,
}

impl Serialize for TaggedEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Tagged {
            event_type: self.0.event_type().into(),
            payload: self.0.payload(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TaggedEvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Tagged {
            event_type,
            payload,
        } = Tagged::deserialize(deserializer)?;
        let event =
            payload.and_then(|payload| Event::read(&event_type, payload.parse().root())?.ok());
        event
            .map(Self)
            .ok_or_else(|| D::Error::custom("is not an event"))
    }
}

impl RegistryChange {
    pub(super) fn new(header: &Header, event: Event) -> Self {
        let by = Some(header.actor_name)
            .filter(|name| !name.is_empty())
            .map(String::from);
        // A policy's event is about no single entity, and its grants take their ids from its own.
        let id = if matches!(event, Event::PolicyChanged(_)) {
            header.id
        } else {
            header.entity_id
        };
        Self {
            seq: header.seq,
            at: header.at,
            id: id.into(),
            by,
            event: TaggedEvent(event),
        }
    }
}

/// When a change was made, and by whom.
struct Stamp<'a> {
    seq: u64,
    at: String,
    by: &'a Option<String>,
}

impl SkillRow {
    /// Only store formats 1 and 2 set a `keep` outside `policy.changed`.
    fn doubt_keep(&mut self) {
        self.keep = self.keep.of_earlier_format();
        self.is_keep_unsure = true;
    }

    fn set_keep(&mut self, keep: KeepPolicy, stamp: &Stamp) {
        self.is_keep_unsure = false;
        self.earlier_keeps
            .push((stamp.seq, std::mem::replace(&mut self.keep, keep)));
    }
}

impl RoleRow {
    fn set_limits(&mut self, limits: &Limits) {
        self.info.limits = limits.text.clone();
        self.limits = limits.enforced.clone();
    }
}

impl AgentRow {
    fn set_status(&mut self, status: AgentStatus, by_policy: bool, stamp: &Stamp) {
        self.info.status = status;
        self.info.updated_at.clone_from(&stamp.at);
        self.pruned = status == AgentStatus::Retired && by_policy;
    }
}

impl Registry {
    /// Returns `None` if the event names something that does not exist.
    pub(super) fn apply(&mut self, change: &RegistryChange) -> Option<()> {
        let id = change.id.as_str();
        let stamp = &Stamp {
            seq: change.seq,
            at: iso(change.at),
            by: &change.by,
        };
        self.last_seq = change.seq;
        self.hash.take();
        self.was_changed_at_run_time |= change.by.is_some();
        match &change.event.0 {
            Event::Genesis(genesis) => {
                self.began_at = change.at;
                self.store_id.clone_from(&genesis.instance_id);
            }
            Event::StoreRestored(restored) => {
                self.last_restore = Restore {
                    count: restored.restores,
                    seq: change.seq,
                }
            }
            Event::PolicyChanged(changed) => self.change_policy(id, changed, stamp)?,
            Event::RulesChanged(change) => self.rulebook = self.rulebook.changed(change).into(),
            Event::TotalsKeyed(keyed) => self.totals_secret.clone_from(&keyed.secret),
            Event::SkillPublished(skill) => {
                self.publish_skill(id, skill.clone(), stamp);
                self.skill_mut(id)?.doubt_keep();
            }
            Event::SkillApprovalChanged(rule) => {
                self.skill_mut(id)?.approval = rule.approval.clone()
            }
            Event::SkillKeepChanged(changed) => {
                let skill = self.skill_mut(id)?;
                skill.set_keep(changed.keep, stamp);
                skill.doubt_keep();
            }
            Event::SkillDeprecated(_) => self.skill_mut(id)?.info.status = SkillStatus::Deprecated,
            Event::RoleCreated(role) => self.create_role(id, role.clone(), stamp),
            Event::RoleLimitsChanged(changed) => {
                self.roles.get_mut(id)?.set_limits(&changed.limits)
            }
            Event::GrantCreated(grant) => self.create_grant(id, grant.clone(), stamp)?,
            Event::GrantRevoked(_) => self.revoke_grant(id, stamp)?,
            Event::ConstraintCreated(constraint) => {
                self.create_constraint(id, constraint.clone(), stamp)?
            }
            Event::ConstraintRevoked(_) => {
                self.constraints.get_mut(id)?.revoked_at = Some(stamp.at.clone())
            }
            Event::AgentCreated(agent) => self.create_agent(id, agent.clone(), stamp),
            Event::AgentStatusChanged(status) => {
                self.agent_mut(id)?
                    .set_status(status.to, status.by_policy, stamp)
            }
            Event::AgentUpdated(update) => update_agent(self.agent_mut(id)?, update.clone(), stamp),
            _ => return None,
        }
        Some(())
    }

    fn skill_mut(&mut self, id: &str) -> Option<&mut SkillRow> {
        self.skills.get_mut(self.names.get(id)?)
    }

    fn agent_mut(&mut self, id: &str) -> Option<&mut AgentRow> {
        self.agents.get_mut(self.names.get(id)?)
    }

    fn publish_skill(&mut self, id: &str, skill: SkillPublished, stamp: &Stamp) {
        let reference = format!("{}@{}", skill.name, skill.version);
        let info = Skill {
            id: id.into(),
            name: skill.name,
            version: skill.version,
            description: skill.description,
            risk_tier: skill.risk_tier,
            status: SkillStatus::Published,
            created_at: stamp.at.clone(),
            input_schema: Some(skill.input_schema.unwrap_or_else(Json::empty_object)),
            output_schema: Some(skill.output_schema.unwrap_or_else(Json::empty_object)),
            implementation: Some(
                skill
                    .implementation
                    .unwrap_or_else(|| object! { "type": "local" }),
            ),
        };
        self.names.insert(id.to_owned(), reference.clone());
        self.skills.insert(
            reference.clone(),
            SkillRow {
                info,
                reference,
                approval: skill.approval,
                keep: skill.keep,
                is_keep_unsure: false,
                earlier_keeps: Vec::new(),
            },
        );
    }

    fn create_role(&mut self, id: &str, role: RoleCreated, stamp: &Stamp) {
        let RoleCreated {
            name,
            description,
            limits,
        } = role;
        self.role_ids.insert(name.clone(), id.into());
        let info = Role {
            id: id.into(),
            name,
            description,
            limits: limits.text,
            created_at: stamp.at.clone(),
            active_grant_count: None,
        };
        self.roles.insert(
            id.to_owned(),
            RoleRow {
                info,
                limits: limits.enforced,
                held: Default::default(),
                grant_ids: Vec::default(),
                constraint_ids: Vec::default(),
            },
        );
    }

    fn create_grant(&mut self, id: &str, grant: GrantCreated, stamp: &Stamp) -> Option<()> {
        let GrantCreated {
            role_id,
            skill_id,
            skill: skill_ref,
        } = grant;
        let role = self.roles.get_mut(&role_id)?;
        role.held.insert(skill_ref.clone(), Some(id.to_owned()));
        role.grant_ids.push(id.to_owned());
        let info = Grant {
            id: id.to_owned(),
            role_id,
            skill_id,
            created_at: stamp.at.clone(),
            revoked_at: None,
        };
        self.grants.insert(
            id.to_owned(),
            GrantRow {
                info,
                skill_ref,
                granted_by: stamp.by.clone(),
                revoked_by: None,
            },
        );
        Some(())
    }

    fn revoke_grant(&mut self, id: &str, stamp: &Stamp) -> Option<()> {
        let grant = self.grants.get_mut(id)?;
        grant.info.revoked_at = Some(stamp.at.clone());
        grant.revoked_by.clone_from(stamp.by);
        self.roles
            .get_mut(&grant.info.role_id)?
            .held
            .insert(grant.skill_ref.clone(), None);
        Some(())
    }

    fn create_constraint(
        &mut self,
        id: &str,
        constraint: ConstraintCreated,
        stamp: &Stamp,
    ) -> Option<()> {
        let ConstraintCreated {
            role_a_id,
            role_b_id,
            description,
        } = constraint;
        for role_id in [&role_a_id, &role_b_id] {
            self.roles.get_mut(role_id)?.constraint_ids.push(id.into());
        }
        let scope = "flow_run".into();
        let row = SodConstraint {
            id: id.into(),
            role_a_id,
            role_b_id,
            scope,
            description,
            created_at: stamp.at.clone(),
            revoked_at: None,
        };
        self.constraints.insert(id.to_owned(), row);
        Some(())
    }

    fn create_agent(&mut self, id: &str, agent: AgentCreated, stamp: &Stamp) {
        let info = Agent {
            id: id.to_owned(),
            name: agent.name.clone(),
            description: agent.description.unwrap_or_default(),
            status: AgentStatus::Active,
            model_config: agent.model_config.unwrap_or_else(Json::empty_object),
            role_id: agent.role_id.clone(),
            role: None,
            created_at: stamp.at.clone(),
            updated_at: stamp.at.clone(),
        };
        self.agents.insert(
            agent.name.clone(),
            AgentRow {
                info,
                pruned: false,
                roles: vec![(stamp.seq, agent.role_id)],
            },
        );
        self.names.insert(id.to_owned(), agent.name);
    }
}

fn update_agent(agent: &mut AgentRow, update: AgentUpdated, stamp: &Stamp) {
    agent.info.updated_at.clone_from(&stamp.at);
    if let Some(description) = update.changes.description {
        agent.info.description = description;
    }
    if let Some(model_config) = update.model_config {
        agent.info.model_config = model_config;
    }
    if let Some(role_id) = update.changes.role_id {
        agent.roles.push((stamp.seq, role_id.clone()));
        agent.info.role_id = role_id;
    }
}
