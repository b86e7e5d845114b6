//! The config's `mcp` section, which says how the tools of an MCP server are governed.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::at_most;
use crate::json::{Entries, Invalid, Nulls, Path, Value};
use crate::policy::limits::{SKILL_REF_FORM, filled, split_skill_ref};

/// The longest delay that a timer takes.
const MAX_WAIT_MS: u32 = i32::MAX as u32;

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("required" = ["agent", "tools"])))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct McpSettings {
    /// The agent that the calls are checked as.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub agent: String,
    /// Each tool's skill. Any other tool is hidden and denied.
    #[serde(default)]
    #[tsify(type = "Record<string, string>")]
    #[cfg_attr(test, schemars(schema_with = "super::schemas::skill_of_each_tool"))]
    pub tools: Entries<String>,
    /// How long a call waits for a person.
    #[serde(default, deserialize_with = "at_most::<_, MAX_WAIT_MS>")]
    #[cfg_attr(test, schemars(range(max = MAX_WAIT_MS)))]
    pub approval_wait_ms: u32,
}

impl McpSettings {
    pub fn read(section: Value) -> Result<Self, Invalid> {
        if section.is_nullish() {
            let problem = "is required; \"governed-tools init -- COMMAND...\" drafts one";
            return Err(Invalid::at(Path::root(), problem));
        }
        let settings: Self = section.decode(Nulls::Refused)?;
        filled("agent", Some(&settings.agent))?;
        let problem = "must map at least one tool to a skill, such as read_file: read-file@1";
        Invalid::unless(settings.tools.iter().next().is_some(), "tools", problem)?;
        for (tool, skill) in settings.tools.iter() {
            if split_skill_ref(skill).is_none() {
                return Err(Invalid::at(Path::of(&["tools", tool]), SKILL_REF_FORM));
            }
        }
        Ok(settings)
    }

    /// The names here that `policy` lacks, each of which would deny every call that uses it.
    pub fn undeclared_in(&self, policy: Value) -> Vec<Invalid> {
        let undeclared = |keys: &[&str], list: &str, name: &str| {
            let problem = || format!("\"{name}\" is not declared in the policy's {list}");
            policy.get(list).get(name).is_missing().then(|| Invalid::at(Path::of(keys), problem()))
        };
        let skills =
            self.tools.iter().filter_map(|(tool, skill)| undeclared(&["tools", tool], "skills", skill));
        undeclared(&["agent"], "agents", &self.agent).into_iter().chain(skills).collect()
    }
}
