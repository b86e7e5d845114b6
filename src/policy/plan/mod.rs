//! The changes that bring a registry to a policy.
//!
//! They are ordered so that stopping half-way leaves the stricter state: conflicts come before
//! agents and grants, and are lifted last.

mod change;
mod names;
mod rules;
mod server;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Serialize;

pub use self::change::{Ids, PolicyAction, PolicyChange, PolicySubject};
pub use self::names::require_known_names;
pub use self::rules::rules_change;
use super::limits_change::LimitList;
use super::rules::Rulebook;
use super::{AgentStatus, ApprovalRule, KeepPolicy, KeptIn, Policy, RiskTier, SkillPolicy};
use crate::json::{Invalid, Json, Path, name_of, to_json};
use crate::object;

/// A registry, by name.
#[derive(Default)]
pub struct KnownRegistry {
    pub skills: BTreeMap<String, KnownSkill>,
    pub roles: BTreeMap<String, KnownRole>,
    pub agents: BTreeMap<String, KnownAgent>,
    /// The conflicts that are not revoked.
    pub conflicts: Vec<KnownConflict>,
    pub rules: Rc<Rulebook>,
}

pub struct KnownSkill {
    pub id: String,
    pub risk_tier: RiskTier,
    pub approval: Option<ApprovalRule>,
    pub keep: KeepPolicy,
    /// Whether a half that `keep` lacks may have been given as `chain`, which store formats 1 and 2
    /// did not record.
    pub is_keep_unsure: bool,
}

pub struct KnownRole {
    pub id: String,
    pub limits: Json,
    /// The id of each unrevoked grant, by skill reference.
    pub grants: BTreeMap<String, String>,
}

pub struct KnownAgent {
    pub id: String,
    pub role: String,
    pub status: AgentStatus,
    /// Whether it was retired only because a policy left it out, in which case a policy may bring
    /// it back.
    pub pruned: bool,
}

pub struct KnownConflict {
    pub id: String,
    pub roles: [String; 2],
    pub description: String,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Add,
    /// The plan also removes what the policy leaves out.
    Prune,
    /// The plan changes only what differs from this earlier policy, so that changes made at run
    /// time stand.
    Since(&'a Policy),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Gate,
    Server,
}

/// Fails, before anything is changed, on the first rule or change that the target cannot enforce.
pub fn plan(
    current: &KnownRegistry,
    wanted: &Policy,
    scope: Scope,
    target: Target,
) -> Result<Vec<PolicyChange>, Invalid> {
    if target == Target::Server {
        server::refuse_gate_features(wanted)?;
    }
    let mut planner = Planner {
        current,
        wanted,
        scope,
        target,
        changes: Vec::new(),
    };
    planner.skills()?;
    planner.roles()?;
    planner.new_conflicts();
    planner.lost_grants();
    planner.agents();
    planner.new_grants();
    planner.lost_conflicts();
    planner.rules();
    Ok(planner.changes)
}

struct Planner<'a> {
    current: &'a KnownRegistry,
    wanted: &'a Policy,
    scope: Scope<'a>,
    target: Target,
    changes: Vec<PolicyChange>,
}

impl Planner<'_> {
    /// Returns whether the plan should bring something about. `said_by` tests whether a policy says
    /// it.
    fn is_news(&self, said_by: &dyn Fn(&Policy) -> bool) -> bool {
        !matches!(self.scope, Scope::Since(earlier) if said_by(earlier))
    }

    /// Returns whether the plan should undo something that the registry holds.
    fn is_withdrawn(&self, said_by: &dyn Fn(&Policy) -> bool) -> bool {
        !said_by(self.wanted)
            && match self.scope {
                Scope::Add => false,
                Scope::Prune => true,
                Scope::Since(earlier) => said_by(earlier),
            }
    }

    fn add(&mut self, action: PolicyAction, id: &str, names: [&str; 4]) {
        let [agent, role, skill, other] = names;
        let summary = match action {
            PolicyAction::PublishSkill => ["publish skill ", skill, "", ""],
            PolicyAction::SetApproval => ["change the approval rule of ", skill, "", ""],
            PolicyAction::SetKeep => ["change what is kept of ", skill, "", ""],
            PolicyAction::CreateRole => ["create role ", role, "", ""],
            PolicyAction::SetLimits => ["change the limits of role ", role, "", ""],
            PolicyAction::AddConflict => ["add a conflict between ", role, " and ", other],
            PolicyAction::RevokeGrant => ["revoke ", skill, " from ", role],
            PolicyAction::RetireAgent => ["retire agent ", agent, "", ""],
            PolicyAction::CreateAgent => ["create agent ", agent, " in role ", role],
            PolicyAction::MoveAgent => ["move agent ", agent, " to role ", role],
            PolicyAction::RestoreAgent => ["restore agent ", agent, "", ""],
            PolicyAction::Grant => ["grant ", skill, " to ", role],
            PolicyAction::RemoveConflict => ["remove the conflict between ", role, " and ", other],
            // Changes to rules and values write their own summaries.
            _ => [""; 4],
        };
        let [agent, role, skill, other_role] =
            names.map(|name| (!name.is_empty()).then(|| name.into()));
        let subject = PolicySubject {
            agent,
            role,
            skill,
            other_role,
            ..PolicySubject::default()
        };
        let conflict_description = String::new();
        self.changes.push(PolicyChange {
            action,
            subject,
            summary: summary.concat(),
            removes: None,
            before: None,
            after: None,
            id: id.into(),
            conflict_description,
            keep: KeepPolicy::default(),
        });
    }

    /// Notes what the change that was added last replaces, and with what.
    fn note_difference(&mut self, before: &impl Serialize, after: &impl Serialize) {
        if let Some(change) = self.changes.last_mut() {
            change.before = Some(to_json(before));
            change.after = Some(to_json(after));
        }
    }

    fn skills(&mut self) -> Result<(), Invalid> {
        for name in self.wanted.skills.keys() {
            let SkillPolicy {
                risk_tier,
                approval,
                ..
            } = self.wanted.skill(name).unwrap_or_default();
            let Some(known) = self.current.skills.get(name) else {
                self.add(PolicyAction::PublishSkill, "", ["", "", name, ""]);
                continue;
            };
            if known.risk_tier != risk_tier {
                let tier = name_of(&known.risk_tier);
                let problem = format!(
                    "the skill is published as {tier} and cannot change; declare a new version"
                );
                return Err(Invalid::at(
                    Path::of(&["skills", name, "riskTier"]),
                    problem,
                ));
            }
            let says_so = |policy: &Policy| {
                policy
                    .skill(name)
                    .is_some_and(|skill| skill.approval == approval)
            };
            let has_rule = |policy: &Policy| {
                policy
                    .skill(name)
                    .is_some_and(|skill| skill.approval.is_some())
            };
            let follows_policy = if approval.is_some() {
                self.is_news(&says_so)
            } else {
                self.is_withdrawn(&has_rule)
            };
            if known.approval != approval && follows_policy {
                self.add(PolicyAction::SetApproval, &known.id, ["", "", name, ""]);
                self.note_difference(&known.approval, &approval);
            }
            let keep = KeepPolicy {
                input: self.kept_in(name, known, &|keep| keep.input),
                output: self.kept_in(name, known, &|keep| keep.output),
            };
            if known.keep != keep {
                self.add(PolicyAction::SetKeep, &known.id, ["", "", name, ""]);
                self.note_difference(&known.keep, &keep);
                if let Some(change) = self.changes.last_mut() {
                    let is_lifted = |was: Option<KeptIn>, now: Option<KeptIn>| {
                        was > Some(KeptIn::Chain) && now <= Some(KeptIn::Chain)
                    };
                    let lifts = is_lifted(known.keep.input, keep.input)
                        || is_lifted(known.keep.output, keep.output);
                    change.removes = lifts.then_some(true);
                    change.keep = keep;
                }
            }
        }
        Ok(())
    }

    /// Returns where one half of a skill's `keep`, its input or its output, goes. Like an approval
    /// rule, a half that the policy leaves out is lifted only with a removal.
    fn kept_in(
        &self,
        skill: &str,
        known: &KnownSkill,
        half: &dyn Fn(KeepPolicy) -> Option<KeptIn>,
    ) -> Option<KeptIn> {
        let said_by = |policy: &Policy| half(policy.skill(skill)?.keep);
        let is_unsure = known.is_keep_unsure;
        let known = half(known.keep);
        let wanted = said_by(self.wanted);
        let follows_policy = match wanted {
            // A value that goes on the chain stays there, so ending that needs no `prune`.
            None if known == Some(KeptIn::Chain) => {
                self.is_news(&|policy| said_by(policy).is_none())
            }
            None => self.is_withdrawn(&|policy| said_by(policy).is_some()),
            Some(KeptIn::Chain) if known.is_none() && is_unsure => true,
            Some(_) => self.is_news(&|policy| said_by(policy) == wanted),
        };
        if follows_policy { wanted } else { known }
    }

    fn roles(&mut self) -> Result<(), Invalid> {
        for (name, role) in self.wanted.roles.iter() {
            let Some(known) = self.current.roles.get(name) else {
                self.add(PolicyAction::CreateRole, "", ["", name, "", ""]);
                continue;
            };
            let held = LimitList::of(&known.limits);
            let Some(limits) = self.new_limits(name, &held, &LimitList::of(&role.limits())) else {
                continue;
            };
            if self.target == Target::Server {
                let problem = "a MakerChecker server cannot change a role's limits; declare the role under a new name";
                return Err(Invalid::at(Path::of(&["roles", name, "limits"]), problem));
            }
            self.add(PolicyAction::SetLimits, &known.id, ["", name, "", ""]);
            self.note_difference(&known.limits, &limits.to_json());
            if let Some(change) = self.changes.last_mut() {
                change.removes = limits.lacks_any_of(&held).then_some(true);
            }
        }
        Ok(())
    }

    fn new_limits(&self, role: &str, held: &LimitList, wanted: &LimitList) -> Option<LimitList> {
        match self.scope {
            Scope::Add => held.changed(wanted, &|name| wanted.get(name).is_some()),
            Scope::Prune => held.changed(wanted, &|_| true),
            Scope::Since(earlier) => {
                let earlier = earlier
                    .roles
                    .get(role)
                    .map(|role| LimitList::of(&role.limits()))
                    .unwrap_or_default();
                held.changed(wanted, &|name| wanted.get(name) != earlier.get(name))
            }
        }
    }

    fn new_conflicts(&mut self) {
        let pair = |a: &str, b: &str| object! { "a": a.min(b), "b": a.max(b) }.into_string();
        let mut held = BTreeSet::new();
        for KnownConflict { roles: [a, b], .. } in &self.current.conflicts {
            held.insert(pair(a, b));
        }
        for conflict in &self.wanted.conflicts {
            let [a, b] = conflict.roles.as_slice() else {
                continue;
            };
            if !held.contains(&pair(a, b)) && self.is_news(&|policy| policy.separates(a, b)) {
                held.insert(pair(a, b));
                self.add(PolicyAction::AddConflict, "", ["", a, "", b]);
                if let Some(change) = self.changes.last_mut() {
                    change
                        .conflict_description
                        .clone_from(&conflict.description);
                }
            }
        }
    }

    fn lost_conflicts(&mut self) {
        for KnownConflict {
            id, roles: [a, b], ..
        } in &self.current.conflicts
        {
            if self.is_withdrawn(&|policy| policy.separates(a, b)) {
                self.add(PolicyAction::RemoveConflict, id, ["", a, "", b]);
            }
        }
    }

    fn lost_grants(&mut self) {
        for (role, known) in self.current.roles.iter() {
            for (skill, id) in known.grants.iter() {
                if self.is_withdrawn(&|policy| policy.grants(role, skill)) {
                    self.add(PolicyAction::RevokeGrant, id, ["", role, skill, ""]);
                }
            }
        }
    }

    fn new_grants(&mut self) {
        for (name, role) in self.wanted.roles.iter() {
            let mut planned = BTreeSet::new();
            for skill in &role.grants {
                let held = self
                    .current
                    .roles
                    .get(name)
                    .is_some_and(|known| known.grants.contains_key(skill));
                if !held
                    && !planned.contains(skill)
                    && self.is_news(&|policy| policy.grants(name, skill))
                {
                    planned.insert(skill.to_owned());
                    self.add(PolicyAction::Grant, "", ["", name, skill, ""]);
                }
            }
        }
    }

    fn agents(&mut self) {
        for (name, known) in self.current.agents.iter() {
            if known.status == AgentStatus::Active
                && self.is_withdrawn(&|policy| policy.agents.contains_key(name))
            {
                self.add(PolicyAction::RetireAgent, &known.id, [name, "", "", ""]);
            }
        }
        for (name, agent) in self.wanted.agents.iter() {
            let Some(known) = self.current.agents.get(name) else {
                self.add(PolicyAction::CreateAgent, "", [name, &agent.role, "", ""]);
                continue;
            };
            let says_so = |policy: &Policy| {
                policy
                    .agents
                    .get(name)
                    .is_some_and(|earlier| earlier.role == agent.role)
            };
            if known.role != agent.role && self.is_news(&says_so) {
                self.add(
                    PolicyAction::MoveAgent,
                    &known.id,
                    [name, &agent.role, "", ""],
                );
                self.note_difference(&known.role, &agent.role);
            }
            if known.pruned && self.is_news(&|policy| policy.agents.contains_key(name)) {
                self.add(PolicyAction::RestoreAgent, &known.id, [name, "", "", ""]);
            }
        }
    }
}
