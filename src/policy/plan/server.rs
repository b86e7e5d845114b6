//! The parts of a policy that only a gate can enforce.

use crate::json::{Invalid, Path};
use crate::policy::Policy;
use crate::policy::paths::is_windows_prefix;

/// Fails on the first such part, since a MakerChecker server would refuse it or ignore it.
pub(super) fn refuse_gate_features(policy: &Policy) -> Result<(), Invalid> {
    let refuse = |path: &[&str], problem| {
        Err(Invalid::at(
            Path::of(path),
            ["a MakerChecker server ", problem].concat(),
        ))
    };
    if !policy.rules.is_empty() {
        return refuse(&["rules"], "cannot enforce rules; use a gate");
    }
    if !policy.rulebook().values().is_empty() {
        return refuse(&["values"], "has no rules, so it has no values; use a gate");
    }
    for (name, skill) in policy.skills.iter() {
        if skill.as_ref().is_some_and(|skill| skill.approval.is_some()) {
            let problem =
                "cannot hold a tool call for approval; use a flow with flowTool, or a gate";
            return refuse(&["skills", name, "approval"], problem);
        }
        if skill.as_ref().is_some_and(|skill| !skill.keep.is_empty()) {
            return refuse(
                &["skills", name, "keep"],
                "puts every call on its chain; use a gate",
            );
        }
    }
    for (name, role) in policy.roles.iter() {
        for (skill, limits) in role.read_limits()?.skills.iter() {
            if limits
                .path_scope
                .as_ref()
                .is_some_and(|scope| is_windows_prefix(&scope.prefix))
            {
                let path = [
                    "roles",
                    name,
                    "limits",
                    "skills",
                    skill,
                    "pathScope",
                    "prefix",
                ];
                return refuse(&path, "cannot enforce a Windows prefix; use a gate");
            }
        }
    }
    Ok(())
}
