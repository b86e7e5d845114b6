//! A role's `limits`, and the form of skill references.

pub mod key_case;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::paths;
use crate::json::{Invalid, Nulls, Path, Value};

/// The server keeps versions in a 32-bit column.
pub const MAX_SKILL_VERSION: u32 = i32::MAX as u32;
pub const SKILL_REF_FORM: &str =
    "must be a skill reference such as pay@1 (lower-case letters, digits and hyphens)";
/// What `split_skill_ref` accepts, for the JSON Schemas.
#[cfg(test)]
pub const SKILL_REF_PATTERN: &str = "^[a-z0-9][a-z0-9-]*@[1-9][0-9]*$";

pub fn is_skill_name(name: &str) -> bool {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !name.is_empty() && !name.starts_with('-') && name.bytes().all(allowed)
}

/// Splits a reference into its name and its version's digits, or returns `None` if it is malformed.
pub fn split_skill_ref(reference: &str) -> Option<(&str, &str)> {
    let (name, digits) = reference.split_once('@')?;
    let is_version = !digits.is_empty()
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_skill_name(name) && is_version).then_some((name, digits))
}

pub fn parse_skill_ref(reference: &str) -> Option<(&str, u32)> {
    let (name, digits) = split_skill_ref(reference)?;
    Some((
        name,
        digits
            .parse()
            .ok()
            .filter(|&version| version <= MAX_SKILL_VERSION)?,
    ))
}

#[derive(Default, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RoleLimits {
    /// Limits on the skills that this role is granted.
    #[serde(default)]
    #[tsify(type = "Record<string, SkillLimits>")]
    #[cfg_attr(test, schemars(extend("propertyNames" = { "pattern": SKILL_REF_PATTERN })))]
    pub skills: BTreeMap<String, SkillLimits>,
    /// Limits on a MakerChecker server's flows. Tool calls ignore them.
    #[tsify(optional)]
    pub run: Option<RunLimits>,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunLimits {
    #[tsify(optional)]
    pub max_skill_invocations: Option<u64>,
    #[tsify(optional)]
    pub max_tokens: Option<u64>,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SkillLimits {
    /// The most calls in one session.
    #[tsify(optional)]
    pub max_invocations_per_run: Option<u64>,
    /// The largest amount in one call.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub max_amount_per_invocation: Option<f64>,
    /// The argument that holds the amount.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(length(min = 1), extend("default" = "amount")))]
    pub amount_field: Option<String>,
    /// The argument must be one of these values.
    #[tsify(optional)]
    pub allowlist: Option<Allowlist>,
    /// The argument must be a path under this folder, as it is written and where its links lead.
    #[tsify(optional)]
    pub path_scope: Option<PathScope>,
    #[serde(default)]
    pub quotas: Vec<Quota>,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Allowlist {
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub field: String,
    #[cfg_attr(test, schemars(length(min = 1), inner(length(min = 1))))]
    pub values: Vec<String>,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PathScope {
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub field: String,
    /// An absolute path.
    #[cfg_attr(test, schemars(pattern(r"^([A-Za-z]:)?[/\\]")))]
    pub prefix: String,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// The counter's name.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub key: String,
    /// The argument to add up. Without it, calls are counted.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub field: Option<String>,
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub max: f64,
    pub window: QuotaWindow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum QuotaWindow {
    Session,
    Day,
    Week,
    Month,
    Lifetime,
}

pub(crate) fn filled(field: &str, text: Option<&str>) -> Result<(), Invalid> {
    Invalid::unless(text != Some(""), field, "must not be empty")
}

pub(crate) fn not_negative(field: &str, number: Option<f64>) -> Result<(), Invalid> {
    Invalid::unless(
        number.is_none_or(|number| number >= 0.0),
        field,
        "must not be negative",
    )
}

impl RoleLimits {
    pub fn read(value: Value) -> Result<Self, Invalid> {
        let limits: Self = value.decode(Nulls::Refused)?;
        for (reference, skill) in limits.skills.iter() {
            if split_skill_ref(reference).is_none() {
                return Err(Invalid::at(
                    Path::of(&["skills", reference]),
                    SKILL_REF_FORM,
                ));
            }
            skill
                .validate()
                .map_err(|invalid| invalid.under(reference).under("skills"))?;
        }
        Ok(limits)
    }
}

impl SkillLimits {
    pub fn amount_field(&self) -> &str {
        self.amount_field.as_deref().unwrap_or("amount")
    }

    /// Returns the arguments that these limits read.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let amount = self.max_amount_per_invocation.map(|_| self.amount_field());
        let listed = self.allowlist.as_ref().map(|list| list.field.as_str());
        let path = self.path_scope.as_ref().map(|scope| scope.field.as_str());
        let counted = self
            .quotas
            .iter()
            .filter_map(|quota| quota.field.as_deref());
        [amount, listed, path].into_iter().flatten().chain(counted)
    }

    /// Returns the quotas that a call is charged for. Those that share a key share a total, so each
    /// field adds to it once.
    pub fn charged_quotas(&self) -> impl Iterator<Item = &Quota> {
        self.quotas
            .iter()
            .enumerate()
            .filter_map(|(position, quota)| {
                let mut earlier = self.quotas.iter().take(position);
                (!earlier.any(|other| other.key == quota.key && other.field == quota.field))
                    .then_some(quota)
            })
    }

    fn validate(&self) -> Result<(), Invalid> {
        not_negative("maxAmountPerInvocation", self.max_amount_per_invocation)?;
        filled("amountField", self.amount_field.as_deref())?;
        self.allowlist
            .iter()
            .try_for_each(Allowlist::validate)
            .map_err(|invalid| invalid.under("allowlist"))?;
        self.path_scope
            .iter()
            .try_for_each(PathScope::validate)
            .map_err(|invalid| invalid.under("pathScope"))?;
        for (index, quota) in self.quotas.iter().enumerate() {
            quota
                .validate()
                .map_err(|invalid| invalid.under(index).under("quotas"))?;
        }
        Ok(())
    }
}

impl Allowlist {
    fn validate(&self) -> Result<(), Invalid> {
        filled("field", Some(&self.field))?;
        Invalid::unless(
            !self.values.is_empty(),
            "values",
            "must list at least one value",
        )?;
        match self.values.iter().position(String::is_empty) {
            Some(index) => Err(Invalid::at(
                Path::of(&["values"]).then(index),
                "must not be empty",
            )),
            None => Ok(()),
        }
    }
}

impl Quota {
    fn validate(&self) -> Result<(), Invalid> {
        filled("key", Some(&self.key))?;
        filled("field", self.field.as_deref())?;
        not_negative("max", Some(self.max))
    }
}

impl PathScope {
    fn validate(&self) -> Result<(), Invalid> {
        filled("field", Some(&self.field))?;
        Invalid::unless(
            paths::is_valid_prefix(&self.prefix),
            "prefix",
            paths::PREFIX_FORM,
        )
    }

    /// Compares the path as it is written. Nothing is decoded.
    pub fn admits(&self, path: &str) -> bool {
        paths::is_within(path, &self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::{RoleLimits, parse_skill_ref};
    use crate::policy::testing::document;

    fn mistake_in(limits: &str) -> Option<String> {
        let text = format!(r#"{{"skills": {{"pay@1": {limits}}}}}"#);
        let invalid = RoleLimits::read(document(&text).root()).err()?;
        Some(invalid.path().to_string().replace("$.skills.pay@1.", ""))
    }

    #[test]
    fn a_skill_reference_has_one_spelling() {
        assert_eq!(
            parse_skill_ref("pay-2@2147483647"),
            Some(("pay-2", 2_147_483_647))
        );
        for wrong in [
            "pay",
            "pay@",
            "@1",
            "Pay@1",
            "-pay@1",
            "pay@0",
            "pay@01",
            "pay@+1",
            "pay@2147483648",
        ] {
            assert_eq!(parse_skill_ref(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_mistake_is_refused_by_its_path() {
        let mistakes = [
            (
                r#"{"maxAmountPerInvocation": -1}"#,
                "maxAmountPerInvocation",
            ),
            (
                r#"{"maxAmountPerInvocation": null}"#,
                "maxAmountPerInvocation",
            ),
            (r#"{"maxInvocationsPerRun": 1.5}"#, "maxInvocationsPerRun"),
            (r#"{"amountField": ""}"#, "amountField"),
            (
                r#"{"allowlist": {"field": "to", "values": []}}"#,
                "allowlist.values",
            ),
            (
                r#"{"allowlist": {"field": "to", "values": ["a", ""]}}"#,
                "allowlist.values[1]",
            ),
            (
                r#"{"pathScope": {"field": "path", "prefix": "docs"}}"#,
                "pathScope.prefix",
            ),
            (
                r#"{"quotas": [{"key": "usd", "max": 1, "window": "year"}]}"#,
                "quotas[0].window",
            ),
            (r#"{"quota": []}"#, "quota"),
        ];
        for (limits, path) in mistakes {
            assert_eq!(mistake_in(limits).as_deref(), Some(path));
        }
    }

    #[test]
    fn zero_is_a_limit() {
        let limits = r#"{"maxInvocationsPerRun": 0, "maxAmountPerInvocation": 0,
            "quotas": [{"key": "calls", "max": 0, "window": "session"}]}"#;
        assert_eq!(mistake_in(limits), None);
    }
}
