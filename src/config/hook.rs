//! The config's `hook` section, which says how a coding agent's own tools are governed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::{McpSettings, at_most};
use crate::json::{Invalid, Nulls, Path, Value};
use crate::object;

/// The longest wait is a day, because the host's timeout must be longer and still fit a timer.
const MAX_WAIT_MS: u32 = 86_400_000;

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HookSection {
    /// The agent that the calls are checked as.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub agent: String,
    /// Each tool's skill, by the host's name for the tool.
    #[tsify(type = "Record<string, string>")]
    #[cfg_attr(test, schemars(schema_with = "super::schemas::skill_of_each_tool"))]
    pub tools: BTreeMap<String, String>,
    /// What happens to any other tool. With pass, it is neither checked nor recorded.
    #[serde(default)]
    pub unmapped: Unmapped,
    /// How long a call waits for a person.
    #[serde(default, deserialize_with = "at_most::<_, MAX_WAIT_MS>")]
    #[cfg_attr(test, schemars(range(max = MAX_WAIT_MS)))]
    pub approval_wait_ms: u32,
}

#[derive(Default, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Unmapped {
    #[default]
    Deny,
    Pass,
}

impl HookSection {
    /// Reads the section. It also returns the agent and its tools as an `mcp` section, whose rules
    /// they follow.
    pub fn read(section: Value) -> Result<(Self, McpSettings), Invalid> {
        if section.is_nullish() {
            let problem =
                "is required; \"governed-tools init FOLDER --coding-agent PROJECT\" writes one";
            return Err(Invalid::at(Path::root(), problem));
        }
        let settings: Self = section.decode(Nulls::Refused)?;
        let names = object! { "agent": settings.agent, "tools": settings.tools };
        Ok((
            settings,
            McpSettings::read(names.parse().unwrap_or_default().root())?,
        ))
    }
}
