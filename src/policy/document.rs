//! A policy as one document: skills, roles, agents and conflicts.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::limits::{RoleLimits, SKILL_REF_FORM, filled, not_negative, parse_skill_ref};
use super::rules::{self, Rule, Rulebook};
use crate::calendar::DAY;
use crate::json::{Invalid, Json, Nulls, Path, Value, suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum AgentStatus {
    Active,
    Suspended,
    Retired,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RiskTier {
    #[default]
    Low,
    Medium,
    High,
}

#[derive(Default, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The JSON Schema that editors use. It has no other effect.
    #[serde(rename = "$schema")]
    pub schema: String,
    /// What agents can be granted, by a reference such as `pay@1`. Null, which YAML gives for a
    /// name with nothing after it, is a skill with the defaults.
    #[tsify(type = "Record<string, SkillPolicy | null>")]
    #[cfg_attr(test, schemars(extend("propertyNames" = { "pattern": super::limits::SKILL_REF_PATTERN })))]
    pub skills: BTreeMap<String, Option<SkillPolicy>>,
    #[tsify(type = "Record<string, RolePolicy>")]
    #[cfg_attr(test, schemars(extend("propertyNames" = { "minLength": 1 })))]
    pub roles: BTreeMap<String, RolePolicy>,
    #[tsify(type = "Record<string, AgentPolicy>")]
    #[cfg_attr(test, schemars(extend("propertyNames" = { "minLength": 1 })))]
    pub agents: BTreeMap<String, AgentPolicy>,
    /// Pairs of roles that may not both act in one session.
    pub conflicts: Vec<Conflict>,
    /// Which calls of a granted skill are denied or need a person, by their arguments and what came before.
    #[tsify(type = "Rule[]")]
    #[cfg_attr(test, schemars(length(max = crate::limits::POLICY_RULES)))]
    pub rules: Vec<Rc<Rule>>,
    /// Lists and other constants, which rules read as `values.name`.
    #[tsify(optional, type = "Record<string, unknown>")]
    #[cfg_attr(
        test,
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub values: Option<Json>,
}

#[derive(Clone, Default, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SkillPolicy {
    pub description: String,
    /// A high-risk skill is denied unless it has an approval rule. A published skill's tier cannot change.
    pub risk_tier: RiskTier,
    /// The rule that makes a call wait for a person.
    #[tsify(optional)]
    pub approval: Option<ApprovalRule>,
    /// Where a call's arguments and result are kept. The default is the gate's `keep`.
    pub keep: super::KeepPolicy,
}

#[derive(Default, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct RolePolicy {
    pub description: String,
    /// Skills declared in this policy, such as `pay@1`. Any other is denied.
    #[cfg_attr(test, schemars(inner(pattern(super::limits::SKILL_REF_PATTERN))))]
    pub grants: Vec<String>,
    #[tsify(optional, type = "RoleLimits")]
    #[cfg_attr(test, schemars(with = "Option<RoleLimits>"))]
    pub limits: Option<Json>,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AgentPolicy {
    /// A role declared in this policy.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub role: String,
    #[serde(default)]
    pub description: String,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Conflict {
    /// The two roles that conflict.
    #[cfg_attr(test, schemars(length(equal = 2), inner(length(min = 1)), extend("uniqueItems" = true)))]
    pub roles: Vec<String>,
    #[serde(default)]
    pub description: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalRule {
    /// How many different people must approve.
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub min_approvals: u32,
    /// Only these approvers may decide. List at least `minApprovals`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub approver_emails: Option<Vec<String>>,
    /// Whether the person who asked is barred from deciding.
    pub forbid_requester: bool,
    /// How long there is to decide and to use the approval, in milliseconds.
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub expires_in_ms: u64,
    /// With this, approval is needed only when the amount is above the threshold, negative or
    /// unreadable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub above: Option<ApprovalThreshold>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ApprovalThreshold {
    /// The top-level argument that holds the amount. For a nested one, use a rule.
    #[cfg_attr(test, schemars(length(min = 1), pattern("^[^.]*$")))]
    pub field: String,
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub value: f64,
}

impl Default for ApprovalRule {
    fn default() -> Self {
        Self {
            min_approvals: 1,
            approver_emails: None,
            forbid_requester: true,
            expires_in_ms: DAY as u64,
            above: None,
        }
    }
}

impl ApprovalRule {
    pub fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless(self.min_approvals > 0, "minApprovals", "must be at least 1")?;
        Invalid::unless(self.expires_in_ms > 0, "expiresInMs", "must be at least 1")?;
        let enough = self
            .approver_emails
            .as_ref()
            .is_none_or(|emails| emails.len() >= self.min_approvals as usize);
        Invalid::unless(
            enough,
            "approverEmails",
            "must list at least minApprovals people",
        )?;
        let Some(above) = &self.above else {
            return Ok(());
        };
        let threshold =
            filled("field", Some(&above.field)).and(not_negative("value", Some(above.value)));
        threshold.map_err(|invalid| invalid.under("above"))
    }

    /// Returns whether this call needs approval. An amount that is unreadable or negative needs
    /// approval too. So does every call under a stored field with a dot, which may mean a nested
    /// amount.
    pub fn applies_to(&self, input: Value) -> bool {
        self.above.as_ref().is_none_or(|above| {
            let amount = input
                .get(&above.field)
                .as_f64()
                .filter(|_| !above.field.contains('.'));
            !amount.is_some_and(|amount| (0.0..=above.value).contains(&amount))
        })
    }
}

impl ApprovalThreshold {
    /// Refuses a field with a dot. A caller could send a small amount under the dotted key, beside
    /// the nested one that the tool reads.
    fn refuse_dot(&self) -> Result<(), Invalid> {
        let Self { field, value } = self;
        let problem = format!(
            "must be a top-level key with no dot; for a nested amount, use a rule with \"effect: ask\" and \
             \"when: args.{field} > {value}\" in place of this approval"
        );
        Invalid::unless(!field.contains('.'), "field", &problem)
    }
}

pub(super) fn undeclared<'a>(
    path: Path,
    kind: &str,
    name: &str,
    declared: impl Iterator<Item = &'a String>,
) -> Invalid {
    let declared: Vec<&str> = declared.map(String::as_str).collect();
    Invalid::at(
        path,
        format!(
            "{kind} \"{name}\" is not declared; {}",
            suggestion(name, &declared)
        ),
    )
}

impl Policy {
    /// Reads a policy that is to be applied. `plan::require_known_names` finds the mistakes that remain.
    pub fn read(value: Value) -> Result<Self, Invalid> {
        let policy = Self::read_stored(value)?;
        for (reference, skill) in policy.skills.iter() {
            let threshold = skill
                .as_ref()
                .and_then(|skill| skill.approval.as_ref()?.above.as_ref());
            threshold
                .map_or(Ok(()), ApprovalThreshold::refuse_dot)
                .map_err(|invalid| {
                    invalid
                        .under("above")
                        .under("approval")
                        .under(reference)
                        .under("skills")
                })?;
        }
        rules::refuse_idle_rules(&policy)?;
        rules::refuse_intricate_expressions(&policy)?;
        Ok(policy)
    }

    /// Reads a policy that a chain holds. What this accepts must never shrink, or a store would not open.
    pub fn read_stored(value: Value) -> Result<Self, Invalid> {
        let policy: Self = value.decode(Nulls::Refused)?;
        for (reference, skill) in policy.skills.iter() {
            if parse_skill_ref(reference).is_none() {
                return Err(Invalid::at(
                    Path::of(&["skills", reference]),
                    SKILL_REF_FORM,
                ));
            }
            if let Some(rule) = skill.as_ref().and_then(|skill| skill.approval.as_ref()) {
                rule.validate().map_err(|invalid| {
                    invalid.under("approval").under(reference).under("skills")
                })?;
            }
        }
        for (name, role) in policy.roles.iter() {
            policy
                .validate_role(name, role)
                .map_err(|invalid| invalid.under(name).under("roles"))?;
        }
        for (name, agent) in policy.agents.iter() {
            Invalid::unless(!name.is_empty(), "agents", "an agent needs a name")?;
            policy.require_role(&agent.role, &|| Path::of(&["agents", name, "role"]))?;
        }
        for (index, conflict) in policy.conflicts.iter().enumerate() {
            let path = || Path::of(&["conflicts"]).then(index).then("roles");
            if !matches!(conflict.roles.as_slice(), [a, b] if a != b) {
                return Err(Invalid::at(path(), "must name exactly two different roles"));
            }
            for (side, role) in conflict.roles.iter().enumerate() {
                policy.require_role(role, &|| path().then(side))?;
            }
        }
        rules::validate(&policy, value.get("values"))?;
        Ok(policy)
    }

    /// Returns this policy's own rules and values.
    pub fn rulebook(&self) -> Rulebook {
        Rulebook::of(&self.rules, self.values.as_ref())
    }

    fn require_role(&self, role: &str, path: &dyn Fn() -> Path) -> Result<(), Invalid> {
        self.roles
            .get(role)
            .map(drop)
            .ok_or_else(|| undeclared(path(), "role", role, self.roles.keys()))
    }

    fn validate_role(&self, name: &str, role: &RolePolicy) -> Result<(), Invalid> {
        if name.is_empty() {
            return Err(Invalid::at(Path::root(), "a role needs a name"));
        }
        if let Some((index, skill)) = role
            .grants
            .iter()
            .enumerate()
            .find(|(_, skill)| !self.skills.contains_key(*skill))
        {
            return Err(undeclared(
                Path::of(&["grants"]).then(index),
                "skill",
                skill,
                self.skills.keys(),
            ));
        }
        let limits = role
            .read_limits()
            .map_err(|invalid| invalid.under("limits"))?;
        let granted: Vec<&str> = role.grants.iter().map(String::as_str).collect();
        match limits
            .skills
            .keys()
            .find(|skill| !granted.contains(&skill.as_str()))
        {
            Some(skill) => Err(Invalid::at(
                Path::of(&["limits", "skills", skill]),
                format!(
                    "limits a skill that the role is not granted; {}",
                    suggestion(skill, &granted)
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn skill(&self, reference: &str) -> Option<SkillPolicy> {
        self.skills
            .get(reference)
            .map(|skill| skill.clone().unwrap_or_default())
    }

    pub fn grants(&self, role: &str, skill: &str) -> bool {
        self.roles
            .get(role)
            .is_some_and(|role| role.grants.iter().any(|granted| granted == skill))
    }

    pub fn separates(&self, a: &str, b: &str) -> bool {
        self.conflicts
            .iter()
            .any(|conflict| conflict.roles == [a, b] || conflict.roles == [b, a])
    }
}

impl RolePolicy {
    pub fn limits(&self) -> Json {
        self.limits.clone().unwrap_or_else(Json::empty_object)
    }

    /// Fails only for a role that has not passed `Policy::read`.
    pub(super) fn read_limits(&self) -> Result<RoleLimits, Invalid> {
        let Some(Ok(limits)) = self.limits.as_ref().map(Json::parse) else {
            return Ok(RoleLimits::default());
        };
        RoleLimits::read(limits.root())
    }
}
