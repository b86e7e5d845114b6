//! A role's `limits`, and the form of skill references.

use serde::Deserialize;
use serde::Serialize;
use tsify::Tsify;

use crate::json::{Entries, Invalid, Nulls, Path, Value};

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

/// The name and the version's digits.
pub fn split_skill_ref(reference: &str) -> Option<(&str, &str)> {
    let (name, digits) = reference.split_once('@')?;
    let is_version =
        !digits.is_empty() && !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_skill_name(name) && is_version).then_some((name, digits))
}

pub fn parse_skill_ref(reference: &str) -> Option<(&str, u32)> {
    let (name, digits) = split_skill_ref(reference)?;
    Some((name, digits.parse().ok().filter(|&version| version <= MAX_SKILL_VERSION)?))
}

#[derive(Default, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RoleLimits {
    /// Limits on the skills that this role is granted.
    #[serde(default)]
    #[tsify(type = "Record<string, SkillLimits>")]
    #[cfg_attr(test, schemars(extend("propertyNames" = { "pattern": SKILL_REF_PATTERN })))]
    pub skills: Entries<SkillLimits>,
    /// For a MakerChecker server's flows. Tool calls ignore it.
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
    /// Calls in one session.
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
    /// The argument must be a path under this folder. Links are not resolved.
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
    Invalid::unless(number.is_none_or(|number| number >= 0.0), field, "must not be negative")
}

impl RoleLimits {
    pub fn read(value: Value) -> Result<Self, Invalid> {
        let limits: Self = value.decode(Nulls::Refused)?;
        for (reference, skill) in limits.skills.iter() {
            if split_skill_ref(reference).is_none() {
                return Err(Invalid::at(Path::of(&["skills", reference]), SKILL_REF_FORM));
            }
            skill.validate().map_err(|invalid| invalid.under(reference).under("skills"))?;
        }
        Ok(limits)
    }
}

impl SkillLimits {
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
            quota.validate().map_err(|invalid| invalid.under(index).under("quotas"))?;
        }
        Ok(())
    }
}

impl Allowlist {
    fn validate(&self) -> Result<(), Invalid> {
        filled("field", Some(&self.field))?;
        Invalid::unless(!self.values.is_empty(), "values", "must list at least one value")?;
        match self.values.iter().position(String::is_empty) {
            Some(index) => Err(Invalid::at(Path::of(&["values"]).then(index), "must not be empty")),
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
        // The server lets ".." stand directly after the first slash, where it does nothing.
        let climbs = self.prefix.split('/').skip(2).any(|segment| segment == "..");
        let breaks_line =
            self.prefix.chars().any(|letter| matches!(letter, '\n' | '\r' | '\u{2028}' | '\u{2029}'));
        let valid = self.prefix.starts_with('/') && !climbs && !breaks_line;
        Invalid::unless(
            valid,
            "prefix",
            "must start with \"/\", and hold no \"..\" segment and no line break",
        )
    }

    /// Compares text only: nothing is decoded, and links are not resolved.
    pub fn admits(&self, path: &str) -> bool {
        segments(path).zip(segments(&self.prefix)).is_some_and(|(path, prefix)| path.starts_with(&prefix))
    }
}

/// The normalised segments of an absolute path.
fn segments(path: &str) -> Option<Vec<&[u8]>> {
    let [b'/' | b'\\', rest @ ..] = path.as_bytes() else { return None };
    let mut kept = Vec::new();
    for segment in rest.split(|byte| matches!(byte, b'/' | b'\\')) {
        match segment {
            b"" | b"." => {}
            b".." => _ = kept.pop(),
            name => kept.push(name),
        }
    }
    Some(kept)
}
