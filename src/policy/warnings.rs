//! What a valid policy says that its author probably did not mean, and that errs towards denying.

use super::Policy;
use super::limits::SkillLimits;
use super::rules::warn_of_idle_rules;
use crate::json::{Invalid, Path};
use crate::variables::first_variable;

impl Policy {
    /// Returns the policy's warnings. Each has the path of the value that it is about. None stops
    /// the policy from loading.
    pub fn warnings(&self) -> Vec<Invalid> {
        let mut warnings = Vec::new();
        for (name, role) in self.roles.iter() {
            for (skill, limits) in role.read_limits().unwrap_or_default().skills.iter() {
                warn_of_limits(
                    limits,
                    &Path::of(&["roles", name, "limits", "skills", skill]),
                    &mut warnings,
                );
            }
        }
        warn_of_idle_rules(self, &mut warnings);
        warnings
    }
}

fn warn_of_limits(limits: &SkillLimits, path: &Path, warnings: &mut Vec<Invalid>) {
    let at = |key: &str| path.clone().then(key);
    if let Some(field) = &limits.amount_field {
        warnings.extend(dotted_field(at("amountField"), field));
    }
    if let Some(allowlist) = &limits.allowlist {
        warnings.extend(dotted_field(
            at("allowlist").then("field"),
            &allowlist.field,
        ));
        for (index, value) in allowlist
            .values
            .iter()
            .enumerate()
            .filter(|(_, value)| value.contains('*'))
        {
            let problem = format!(
                "an allowlist has no wildcards, so \"{value}\" allows only that exact text"
            );
            warnings.push(Invalid::at(
                at("allowlist").then("values").then(index),
                problem,
            ));
        }
    }
    if let Some(scope) = &limits.path_scope {
        warnings.extend(dotted_field(at("pathScope").then("field"), &scope.field));
        if let Some(variable) = first_variable(&scope.prefix) {
            let problem = format!(
                "{variable} is not expanded, so it is part of a folder's name; write the path out"
            );
            warnings.push(Invalid::at(at("pathScope").then("prefix"), problem));
        }
    }
    for (index, quota) in limits.quotas.iter().enumerate() {
        let path = at("quotas").then(index).then("field");
        warnings.extend(
            quota
                .field
                .as_ref()
                .and_then(|field| dotted_field(path, field)),
        );
    }
}

fn dotted_field(path: Path, field: &str) -> Option<Invalid> {
    let problem =
        || format!("a dot does not descend, so this reads a top-level key named \"{field}\"");
    field.contains('.').then(|| Invalid::at(path, problem()))
}

#[cfg(test)]
mod tests {
    use crate::policy::testing::policy;

    fn warnings_of(skill: &str, limits: &str) -> Vec<String> {
        let text = format!(
            r#"{{"skills": {{"a@1": {skill}}}, "roles": {{"r": {{"grants": ["a@1"], "limits": {{"skills": {{"a@1": {limits}}}}}}}}}}}"#
        );
        policy(&text)
            .warnings()
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn every_dotted_field_is_named() {
        let warnings = warnings_of(
            "null",
            r#"{"amountField": "a.b", "allowlist": {"field": "a.b", "values": ["x"]},
                "pathScope": {"field": "a.b", "prefix": "/"},
                "quotas": [{"key": "k.1", "max": 1, "window": "day"}, {"key": "k", "field": "a.b", "max": 1, "window": "day"}]}"#,
        );
        let places = [
            "$.roles.r.limits.skills.a@1.amountField",
            "$.roles.r.limits.skills.a@1.allowlist.field",
            "$.roles.r.limits.skills.a@1.pathScope.field",
            "$.roles.r.limits.skills.a@1.quotas[1].field",
        ];
        assert_eq!(warnings.len(), places.len());
        for (warning, place) in warnings.iter().zip(places) {
            assert!(
                warning.starts_with(&format!("{place}: a dot does not descend")),
                "{warning}"
            );
        }
    }

    #[test]
    fn a_wildcard_and_a_variable_are_named() {
        let warnings = warnings_of(
            "null",
            r#"{"allowlist": {"field": "to", "values": ["a@example.com", "*@example.com"]},
                "pathScope": {"field": "path", "prefix": "/home/${USER}/docs"}}"#,
        );
        assert_eq!(warnings.len(), 2);
        assert!(warnings[0].contains("allowlist.values[1]: an allowlist has no wildcards"));
        assert!(warnings[1].contains("pathScope.prefix: ${USER} is not expanded"));
    }
}
