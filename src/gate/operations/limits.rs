//! Decides whether an agent may use a skill, with the MakerChecker server's rules, in its order and
//! its words.

use std::cell::OnceCell;

use crate::decimal::Decimal;
use crate::error::{Denial, Result, excerpt};
use crate::gate::events::DenialCode;
use crate::gate::state::State;
use crate::gate::state::registry::{RoleRow, SkillRow};
use crate::gate::state::sessions::Session;
use crate::gate::state::totals::{Account, FORGOTTEN_TOTAL, contribution};
use crate::host::Millis;
use crate::json::{CanonicalJson, Document, Number, Value, name_of};
use crate::makerchecker::wire::SkillStatus;
use crate::policy::limits::{Quota, SkillLimits, key_case, split_skill_ref};
use crate::policy::paths::{Links, leads_within};
use crate::policy::{AgentStatus, RiskTier};

impl DenialCode {
    pub(super) fn because(self, reason: String) -> Denial<DenialCode> {
        Denial {
            code: self,
            reason,
            approval_id: None,
            rule_id: None,
        }
    }
}

/// One call that is being decided. Nothing here changes the state.
pub struct Check<'a> {
    pub state: &'a State,
    pub session: &'a Session,
    pub agent: &'a str,
    pub skill_ref: &'a str,
    pub input_text: Option<&'a CanonicalJson>,
    /// The symbolic links that paths in the input pass through.
    pub links: &'a Links,
    /// The input is parsed only if a limit or an approval looks at it.
    pub parsed_input: OnceCell<Document<'a>>,
    pub now: Millis,
}

const FAIL_CLOSED: &str = "— denied (fail closed)";
/// How much of an argument a reason quotes.
const QUOTED_CHARS: usize = 1_000;

impl<'a> Check<'a> {
    pub fn input(&self) -> Value<'_> {
        self.input_text.map_or(Value::MISSING, |text| {
            self.parsed_input.get_or_init(|| text.parse()).root()
        })
    }

    /// Returns the agent's role and the skill if the role is granted the skill and the call is
    /// within the role's limits. Otherwise the inner error is the denial.
    pub fn permitted(&self) -> Result<Result<(&'a RoleRow, &'a SkillRow), Denial<DenialCode>>> {
        let (role, skill) = match self.granted() {
            Ok(granted) => granted,
            Err(denial) => return Ok(Err(denial)),
        };
        let Some(limits) = role.limits.skills.get(self.skill_ref) else {
            return Ok(Ok((role, skill)));
        };
        let invocations = self.state.invocations(self.session, &skill.info.id)?;
        let mut verdict = self
            .within_invocations(limits, invocations)
            .and_then(|()| self.within_amount(limits))
            .and_then(|()| self.within_lists(limits));
        for quota in &limits.quotas {
            let account = Account::of_quota(self.agent, self.skill_ref, quota);
            let used = self
                .state
                .total(account, quota.window, self.session.seq, self.now)?;
            verdict = verdict.and_then(|()| self.within_quota(limits, quota, &used));
            if self
                .state
                .may_have_forgotten_total(quota.window, self.now)?
            {
                let key = &quota.key;
                verdict = verdict.and(Err(self.deny(
                    DenialCode::LimitQuota,
                    format_args!("quota \"{key}\" cannot be checked: {FORGOTTEN_TOTAL}"),
                )));
            }
        }
        let verdict = verdict.and_then(|()| {
            limits
                .fields()
                .try_for_each(|field| self.unambiguous(field))
        });
        Ok(verdict.map(|()| (role, skill)))
    }

    /// Denies a call from which the tool might read another value for `field` than the one that was checked.
    pub fn unambiguous(&self, field: &str) -> Result<(), Denial<DenialCode>> {
        if !key_case::is_ambiguous(self.input(), field) {
            return Ok(());
        }
        let problem =
            "the input has another key that a tool could take for it; send that one spelling alone";
        Err(self.deny(
            DenialCode::AmbiguousKey,
            format_args!("is checked on \"{field}\", but {problem}"),
        ))
    }

    pub fn deny(&self, code: DenialCode, problem: std::fmt::Arguments) -> Denial<DenialCode> {
        code.because(format!("skill \"{}\" {problem}", self.skill_ref))
    }

    fn granted(&self) -> Result<(&'a RoleRow, &'a SkillRow), Denial<DenialCode>> {
        use DenialCode::*;
        let registry = &self.state.registry;
        let name = self.agent;
        let agent = registry
            .agents
            .get(name)
            .ok_or_else(|| AgentNotFound.because(format!("agent \"{name}\" does not exist")))?;
        if agent.info.status != AgentStatus::Active {
            return Err(AgentNotActive.because(format!(
                "agent \"{name}\" is {}",
                name_of(&agent.info.status)
            )));
        }
        let skill = registry
            .skills
            .get(self.skill_ref)
            .ok_or_else(|| self.unknown_skill())?;
        if skill.info.status == SkillStatus::Deprecated {
            return Err(self.deny(SkillDeprecated, format_args!("is deprecated")));
        }
        let role = registry
            .roles
            .get(&agent.info.role_id)
            .filter(|role| role.grant_of(self.skill_ref).is_some());
        let role = role.ok_or_else(|| {
            self.deny(
                SkillNotGranted,
                format_args!("is not granted to the role of agent \"{name}\""),
            )
        })?;
        if skill.info.risk_tier == RiskTier::High && skill.approval.is_none() {
            let advice = "run it in a governed flow with a preceding approval gate";
            return Err(self.deny(
                HighRiskRequiresGate,
                format_args!("is high-risk and cannot run through the proxy; {advice}"),
            ));
        }
        self.separate_duties(role)?;
        Ok((role, skill))
    }

    fn unknown_skill(&self) -> Denial<DenialCode> {
        if has_exact_version(self.skill_ref) {
            return self.deny(DenialCode::SkillNotFound, format_args!("does not exist"));
        }
        let reason = format!(
            "\"{}\" is not a valid skill reference (use name@version, e.g. pay@1)",
            self.skill_ref
        );
        DenialCode::SkillNotFound.because(reason)
    }

    fn separate_duties(&self, role: &RoleRow) -> Result<(), Denial<DenialCode>> {
        for constraint in self
            .state
            .registry
            .constraints_of(role)
            .filter(|constraint| constraint.revoked_at.is_none())
        {
            let other = constraint.other_role(&role.info.id);
            if self.session.acted_roles.iter().any(|acted| acted == other) {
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

    fn within_invocations(
        &self,
        limits: &SkillLimits,
        made: u64,
    ) -> Result<(), Denial<DenialCode>> {
        match limits.max_invocations_per_run.filter(|&max| made >= max) {
            Some(max) => Err(self.deny(
                DenialCode::LimitInvocations,
                format_args!("has reached its invocation limit ({max}) in this scope"),
            )),
            None => Ok(()),
        }
    }

    fn within_amount(&self, limits: &SkillLimits) -> Result<(), Denial<DenialCode>> {
        let Some(max) = limits.max_amount_per_invocation else {
            return Ok(());
        };
        let field = limits.amount_field();
        Err(match self.input().get(field).as_f64() {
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

    fn within_lists(&self, limits: &SkillLimits) -> Result<(), Denial<DenialCode>> {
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
                .input()
                .get(field)
                .as_str()
                .ok_or_else(|| unreadable(LimitAllowlistUnreadable, "an allowlist", field))?;
            if !list.values.iter().any(|listed| *listed == value) {
                let value = excerpt(&value, QUOTED_CHARS);
                return Err(self.deny(
                    LimitAllowlist,
                    format_args!(
                        "value \"{value}\" for \"{field}\" is not on the allowlist — denied"
                    ),
                ));
            }
        }
        if let Some(scope) = &limits.path_scope {
            let field = &scope.field;
            let prefix = &scope.prefix;
            let path = self
                .input()
                .get(field)
                .as_str()
                .filter(|path| !path.is_empty());
            let path =
                path.ok_or_else(|| unreadable(LimitPathUnreadable, "a path scope", field))?;
            let way = match scope.admits(&path) {
                true if leads_within(&path, prefix, self.links) => return Ok(()),
                true => "passes through a symbolic link, and may end",
                false => "is",
            };
            let path = excerpt(&path, QUOTED_CHARS);
            return Err(self.deny(
                LimitPath,
                format_args!(
                    "path \"{path}\" for \"{field}\" {way} outside the allowed prefix \"{prefix}\" — denied"
                ),
            ));
        }
        Ok(())
    }

    /// Returns what the call adds to the total under `key`. Every quota with that key adds to it.
    fn added_to(&self, limits: &SkillLimits, key: &str) -> Result<Decimal, Denial<DenialCode>> {
        let mut sharing = limits.charged_quotas().filter(|quota| quota.key == key);
        sharing.try_fold(Decimal::default(), |sum, quota| match contribution(quota, self.input()) {
            None => {
                let field = quota.field.as_deref().unwrap_or("");
                Err(self.deny(
                    DenialCode::LimitQuotaUnreadable,
                    format_args!("has quota \"{key}\" on \"{field}\" but the input field is missing or non-numeric {FAIL_CLOSED}"),
                ))
            }
            Some(amount) if amount < 0.0 => Err(self.deny(
                DenialCode::LimitQuota,
                format_args!("quota \"{key}\" contribution {} is negative {FAIL_CLOSED}", Number(amount)),
            )),
            Some(amount) => Ok(sum.plus(&Decimal::of(amount))),
        })
    }

    fn within_quota(
        &self,
        limits: &SkillLimits,
        quota: &Quota,
        used: &Decimal,
    ) -> Result<(), Denial<DenialCode>> {
        let Quota {
            key, max, window, ..
        } = quota;
        let added = self.added_to(limits, key)?;
        if !used.plus(&added).exceeds(&Decimal::of(*max)) {
            return Ok(());
        }
        let [used, added, max] = [used.to_f64(), added.to_f64(), *max].map(Number);
        Err(self.deny(
            DenialCode::LimitQuota,
            format_args!(
                "quota \"{key}\" ({}) would exceed its limit: used {used} + {added} > {max}",
                name_of(window)
            ),
        ))
    }
}

/// Returns whether the version's digits survive being read as a double, as the server reads them.
pub fn has_exact_version(skill_ref: &str) -> bool {
    split_skill_ref(skill_ref).is_some_and(|(_, digits)| {
        digits
            .parse()
            .is_ok_and(|version| Number(version).to_string() == digits)
    })
}
