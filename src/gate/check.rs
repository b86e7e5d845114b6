//! Whether an agent may use a skill: the server's rules, in its order and its words.

use serde::Serialize;

use super::event::EventType;
use super::state::State;
use super::state::approvals::request_key;
use super::state::quotas::contribution;
use super::state::registry::{RoleRow, SkillRow};
use super::state::sessions::Session;
use crate::host::Millis;
use crate::json::{Number, Value, name_of};
use crate::makerchecker::wire::{ApprovalStatus, SkillStatus};
use crate::policy::ApprovalRule;
use crate::policy::limits::{Quota, SkillLimits, split_skill_ref};
use crate::policy::{AgentStatus, RiskTier};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DenialCode {
    AgentNotFound,
    AgentNotActive,
    SkillNotFound,
    SkillDeprecated,
    SkillNotGranted,
    HighRiskRequiresGate,
    SodViolation,
    LimitInvocations,
    LimitAmountUnreadable,
    LimitAmount,
    LimitAllowlistUnreadable,
    LimitAllowlist,
    LimitPathUnreadable,
    LimitPath,
    LimitQuotaUnreadable,
    LimitQuota,
    ApprovalRequired,
    ApprovalRejected,
    ApprovalExpired,
}

impl DenialCode {
    pub fn event_type(self) -> EventType {
        match name_of(&self) {
            _ if self == Self::SodViolation => EventType::SodViolation,
            name if name.starts_with("limit_") => EventType::LimitViolation,
            _ => EventType::Blocked,
        }
    }

    fn because(self, reason: String) -> Denied {
        Denied { code: self, reason, approval_id: None }
    }
}

pub struct Denied {
    pub code: DenialCode,
    pub reason: String,
    pub approval_id: Option<String>,
}

pub enum Verdict<'s> {
    Allow {
        approval_id: Option<&'s str>,
    },
    Deny(Denied),
    /// Everything else passes, and nobody has been asked yet.
    Ask(&'s ApprovalRule),
}

pub struct Check<'a> {
    pub session: &'a Session,
    pub agent: &'a str,
    pub skill_ref: &'a str,
    pub input: Value<'a>,
    pub now: Millis,
}

const FAIL_CLOSED: &str = "— denied (fail closed)";

impl Check<'_> {
    pub fn decide<'s>(&self, state: &'s State) -> Verdict<'s> {
        match self.permitted(state) {
            Err(denied) => Verdict::Deny(denied),
            Ok(skill) => match skill.approval.as_ref().filter(|rule| rule.applies_to(self.input)) {
                Some(rule) => self.approved(state, rule),
                None => Verdict::Allow { approval_id: None },
            },
        }
    }

    #[inline(never)]
    fn deny(&self, code: DenialCode, problem: std::fmt::Arguments) -> Denied {
        code.because(format!("skill \"{}\" {problem}", self.skill_ref))
    }

    fn permitted<'s>(&self, state: &'s State) -> Result<&'s SkillRow, Denied> {
        use DenialCode::*;
        let (registry, name) = (&state.registry, self.agent);
        let agent = registry
            .agents
            .get(name)
            .ok_or_else(|| AgentNotFound.because(format!("agent \"{name}\" does not exist")))?;
        if agent.info.status != AgentStatus::Active {
            return Err(
                AgentNotActive.because(format!("agent \"{name}\" is {}", name_of(&agent.info.status)))
            );
        }
        let skill = registry.skills.get(self.skill_ref).ok_or_else(|| self.unknown_skill())?;
        if skill.info.status == SkillStatus::Deprecated {
            return Err(self.deny(SkillDeprecated, format_args!("is deprecated")));
        }
        let role =
            registry.roles.get(&agent.info.role_id).filter(|role| role.grant_of(self.skill_ref).is_some());
        let role = role.ok_or_else(|| {
            self.deny(SkillNotGranted, format_args!("is not granted to the role of agent \"{name}\""))
        })?;
        if skill.info.risk_tier == RiskTier::High && skill.approval.is_none() {
            let advice = "run it in a governed flow with a preceding approval gate";
            return Err(self.deny(
                HighRiskRequiresGate,
                format_args!("is high-risk and cannot run through the proxy; {advice}"),
            ));
        }
        self.separate_duties(state, role)?;
        if let Some(limits) = role.limits.skills.get(self.skill_ref) {
            self.within_invocations(limits)?;
            self.within_amount(limits)?;
            self.within_lists(limits)?;
            limits.quotas.iter().try_for_each(|quota| self.within_quota(state, quota))?;
        }
        Ok(skill)
    }

    fn unknown_skill(&self) -> Denied {
        if has_exact_version(self.skill_ref) {
            return self.deny(DenialCode::SkillNotFound, format_args!("does not exist"));
        }
        let reason =
            format!("\"{}\" is not a valid skill reference (use name@version, e.g. pay@1)", self.skill_ref);
        DenialCode::SkillNotFound.because(reason)
    }

    fn separate_duties(&self, state: &State, role: &RoleRow) -> Result<(), Denied> {
        for constraint in
            state.registry.constraints_of(role).filter(|constraint| constraint.revoked_at.is_none())
        {
            let other = constraint.other_role(&role.info.id);
            if self.session.acted_roles.contains(other) {
                let mut reason = format!(
                    "segregation of duties: the role of agent \"{}\" conflicts with role {other} which already acted in this session",
                    self.agent
                );
                if !constraint.description.is_empty() {
                    reason.extend([" (", &constraint.description, ")"]);
                }
                return Err(DenialCode::SodViolation.because(reason));
            }
        }
        Ok(())
    }

    fn within_invocations(&self, limits: &SkillLimits) -> Result<(), Denied> {
        let made = || self.session.invocations.get(self.skill_ref).copied().unwrap_or(0);
        match limits.max_invocations_per_run.filter(|&max| made() >= max) {
            Some(max) => Err(self.deny(
                DenialCode::LimitInvocations,
                format_args!("has reached its invocation limit ({max}) in this scope"),
            )),
            None => Ok(()),
        }
    }

    fn within_amount(&self, limits: &SkillLimits) -> Result<(), Denied> {
        let Some(max) = limits.max_amount_per_invocation else { return Ok(()) };
        let field = limits.amount_field.as_deref().unwrap_or("amount");
        Err(match self.input.get(field).as_f64() {
            None => self.deny(
                DenialCode::LimitAmountUnreadable,
                format_args!(
                    "has an amount limit but input field \"{field}\" is missing or non-numeric {FAIL_CLOSED}"
                ),
            ),
            Some(amount) if amount < 0.0 => self.deny(
                DenialCode::LimitAmount,
                format_args!("amount {} is negative {FAIL_CLOSED}", Number(amount)),
            ),
            Some(amount) if amount > max => self.deny(
                DenialCode::LimitAmount,
                format_args!("amount {} exceeds the per-invocation limit of {}", Number(amount), Number(max)),
            ),
            Some(_) => return Ok(()),
        })
    }

    fn within_lists(&self, limits: &SkillLimits) -> Result<(), Denied> {
        use DenialCode::*;
        let unreadable = |code, limit: &str, field: &str| {
            self.deny(
                code,
                format_args!(
                    "has {limit} on \"{field}\" but the input field is missing or not a string {FAIL_CLOSED}"
                ),
            )
        };
        if let Some(list) = &limits.allowlist {
            let field = &list.field;
            let value = self
                .input
                .get(field)
                .as_str()
                .ok_or_else(|| unreadable(LimitAllowlistUnreadable, "an allowlist", field))?;
            if !list.values.iter().any(|listed| *listed == value) {
                return Err(self.deny(
                    LimitAllowlist,
                    format_args!("value \"{value}\" for \"{field}\" is not on the allowlist — denied"),
                ));
            }
        }
        if let Some(scope) = &limits.path_scope {
            let (field, prefix) = (&scope.field, &scope.prefix);
            let path = self.input.get(field).as_str().filter(|path| !path.is_empty());
            let path = path.ok_or_else(|| unreadable(LimitPathUnreadable, "a path scope", field))?;
            if !scope.admits(&path) {
                return Err(self.deny(
                    LimitPath,
                    format_args!(
                        "path \"{path}\" for \"{field}\" is outside the allowed prefix \"{prefix}\" — denied"
                    ),
                ));
            }
        }
        Ok(())
    }

    fn within_quota(&self, state: &State, quota: &Quota) -> Result<(), Denied> {
        let (key, field) = (&quota.key, quota.field.as_deref().unwrap_or(""));
        let used =
            state.quotas.used(Some(self.session), [self.agent, self.skill_ref, key], quota.window, self.now);
        Err(match contribution(quota, self.input) {
            None => self.deny(
                DenialCode::LimitQuotaUnreadable,
                format_args!("has quota \"{key}\" on \"{field}\" but the input field is missing or non-numeric {FAIL_CLOSED}"),
            ),
            Some(amount) if amount < 0.0 => self.deny(
                DenialCode::LimitQuota,
                format_args!("quota \"{key}\" contribution {} is negative {FAIL_CLOSED}", Number(amount)),
            ),
            Some(amount) if used + amount > quota.max => {
                let (window, used, amount, max) = (name_of(&quota.window), Number(used), Number(amount), Number(quota.max));
                self.deny(DenialCode::LimitQuota, format_args!("quota \"{key}\" ({window}) would exceed its limit: used {used} + {amount} > {max}"))
            }
            Some(_) => return Ok(()),
        })
    }

    fn approved<'s>(&self, state: &'s State, rule: &'s ApprovalRule) -> Verdict<'s> {
        let key = request_key(&self.session.info.id, self.agent, self.skill_ref, self.input);
        let Some(approval) = state.approvals.latest(&key) else { return Verdict::Ask(rule) };
        let code = match approval.status(self.now) {
            ApprovalStatus::Rejected => DenialCode::ApprovalRejected,
            // Votes that were gathered under another rule do not count under this one.
            _ if approval.rule != *rule => return Verdict::Ask(rule),
            ApprovalStatus::Approved => return Verdict::Allow { approval_id: Some(&approval.id) },
            ApprovalStatus::Pending => DenialCode::ApprovalRequired,
            ApprovalStatus::Expired if !approval.is_expiry_reported() => DenialCode::ApprovalExpired,
            ApprovalStatus::Expired | ApprovalStatus::Used => return Verdict::Ask(rule),
        };
        Verdict::Deny(self.held(code, &approval.id))
    }

    /// A denial that is about an approval.
    pub fn held(&self, code: DenialCode, approval_id: &str) -> Denied {
        let (news, advice) = match code {
            DenialCode::ApprovalRejected => ("was rejected", "these arguments cannot run in this session"),
            DenialCode::ApprovalExpired => ("expired unused", "call it again to ask again"),
            _ => ("is pending", "call it again with the same arguments once a person has approved"),
        };
        let denied =
            self.deny(code, format_args!("needs approval, and approval {approval_id} {news}; {advice}"));
        Denied { approval_id: Some(approval_id.into()), ..denied }
    }
}

/// Whether the version's digits survive being read as a double, as the server reads them.
pub fn has_exact_version(skill_ref: &str) -> bool {
    split_skill_ref(skill_ref)
        .is_some_and(|(_, digits)| digits.parse().is_ok_and(|version| Number(version).to_string() == digits))
}
