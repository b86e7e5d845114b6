//! The config's `mcp` section, which says how the tools of MCP servers are governed.

mod template;

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use self::template::{Template, TemplatePiece};
use super::at_most;
use crate::json::{Invalid, Nulls, Path, Value};
use crate::policy::limits::{SKILL_REF_FORM, filled, split_skill_ref};
use crate::variables::is_variable_name;

/// The longest delay that a timer takes.
const MAX_WAIT_MS: u32 = i32::MAX as u32;
const NEEDS_A_TOOL: &str = "must map at least one tool to a skill, such as read_file: read-file@1";
const OWN_VARIABLE: &str = "must not pass on a GOVERNED_TOOLS_ variable";
/// The gateway writes these headers itself, and those that begin with `Mcp-`.
const TRANSPORT_HEADERS: [&str; 7] = [
    "accept",
    "connection",
    "content-length",
    "content-type",
    "host",
    "last-event-id",
    "transfer-encoding",
];

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(extend("anyOf" = [{ "required": ["tools"] }, { "required": ["servers"] }])))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct McpSettings {
    /// The agent that the calls are checked as.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub agent: String,
    /// Each tool's skill, when you run governed-tools mcp -- COMMAND. Any other tool is hidden and
    /// denied.
    #[serde(default)]
    #[tsify(type = "Record<string, string>")]
    #[cfg_attr(test, schemars(schema_with = "super::schemas::skill_of_each_tool"))]
    pub tools: BTreeMap<String, String>,
    /// The servers behind governed-tools mcp, and behind /mcp of governed-tools serve.
    #[serde(default)]
    #[tsify(type = "Record<string, McpServerSettings>")]
    #[cfg_attr(test, schemars(schema_with = "super::schemas::mcp_servers"))]
    pub servers: BTreeMap<String, McpServerSettings>,
    /// How long a call waits for a person.
    #[serde(default, deserialize_with = "at_most::<_, MAX_WAIT_MS>")]
    #[cfg_attr(test, schemars(range(max = MAX_WAIT_MS)))]
    pub approval_wait_ms: u32,
    /// For each server, the words of its `command` or else its `url`, each split at its variables.
    #[serde(skip_deserializing)]
    #[cfg_attr(test, schemars(skip))]
    pub templates: BTreeMap<String, Vec<Template>>,
}

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(extend(
    "oneOf" = [{ "required": ["command"] }, { "required": ["url"] }],
    "dependencies" = { "env": ["command"], "tokenEnv": ["url"], "headersEnv": ["url"] },
)))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct McpServerSettings {
    /// The program and its arguments. It runs in this file's folder, without a shell. ${NAME} stands for
    /// an environment variable.
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub command: Option<Vec<String>>,
    /// The environment variables that the program gets beside PATH.
    pub env: Option<Vec<String>>,
    /// The address of a Streamable HTTP server. ${NAME} stands for an environment variable.
    pub url: Option<String>,
    /// The environment variable that holds the bearer token for url.
    pub token_env: Option<String>,
    /// Further headers for url, each with the environment variable that holds its value.
    #[serde(default)]
    #[tsify(type = "Record<string, string>")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
    pub headers_env: BTreeMap<String, String>,
    /// The text that is put before the name of each of this server's tools.
    #[serde(default)]
    pub prefix: String,
    /// Each tool's skill, by the server's own name for the tool. Any other tool is hidden and denied.
    #[tsify(type = "Record<string, string>")]
    #[cfg_attr(test, schemars(schema_with = "super::schemas::skill_of_each_tool"))]
    pub tools: BTreeMap<String, String>,
}

fn is_own_variable(name: &str) -> bool {
    name.to_ascii_uppercase().starts_with("GOVERNED_TOOLS_")
}

fn template_of(text: &str, path: Path) -> Result<Template, Invalid> {
    let is_own = |piece: &TemplatePiece| matches!(piece, TemplatePiece::Variable { name, .. } if is_own_variable(name));
    match template::parse(text) {
        Ok(pieces) if pieces.iter().any(is_own) => Err(Invalid::at(path, OWN_VARIABLE)),
        parsed => parsed.map_err(|problem| Invalid::at(path, problem)),
    }
}

fn require_skills(tools: &BTreeMap<String, String>) -> Result<(), Invalid> {
    Invalid::unless(!tools.is_empty(), "tools", NEEDS_A_TOOL)?;
    match tools
        .iter()
        .find(|(_, skill)| split_skill_ref(skill).is_none())
    {
        Some((tool, _)) => Err(Invalid::at(Path::of(&["tools", tool]), SKILL_REF_FORM)),
        None => Ok(()),
    }
}

impl McpServerSettings {
    /// `offered` holds the names of the tools that the servers before this one offer.
    fn validate(&self, offered: &mut BTreeSet<String>) -> Result<(), Invalid> {
        let Self {
            command,
            env,
            url,
            token_env,
            headers_env,
            prefix,
            tools,
            ..
        } = self;
        Invalid::unless(
            command.is_some() != url.is_some(),
            "command",
            "or url is required, and not both",
        )?;
        let has_program = command
            .as_ref()
            .is_none_or(|words| words.first().is_some_and(|word| !word.is_empty()));
        Invalid::unless(has_program, "command", "must begin with a program")?;
        Invalid::unless(env.is_none() || command.is_some(), "env", "needs a command")?;
        Invalid::unless(
            token_env.is_none() || url.is_some(),
            "tokenEnv",
            "needs a url",
        )?;
        for (key, names) in [
            ("env", env.as_deref().unwrap_or_default()),
            ("tokenEnv", token_env.as_slice()),
        ] {
            Invalid::unless(
                !names.iter().any(|name| is_own_variable(name)),
                key,
                OWN_VARIABLE,
            )?;
        }
        Invalid::unless(
            headers_env.is_empty() || url.is_some(),
            "headersEnv",
            "needs a url",
        )?;
        self.validate_headers()
            .map_err(|invalid| invalid.under("headersEnv"))?;
        require_skills(tools)?;
        for (tool, _) in tools.iter() {
            let name = format!("{prefix}{tool}");
            if offered.contains(&name) {
                let problem = "is offered by another server too; give one of the two a prefix";
                return Err(Invalid::at(Path::of(&["tools", tool]), problem));
            }
            offered.insert(name.clone());
        }
        Ok(())
    }

    fn validate_headers(&self) -> Result<(), Invalid> {
        let mut sent = Vec::from_iter(
            self.token_env
                .as_ref()
                .map(|_| String::from("authorization")),
        );
        for (header, variable) in self.headers_env.iter() {
            let require = |holds, problem| Invalid::unless(holds, header, problem);
            let name = header.to_ascii_lowercase();
            let is_token =
                |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
            require(
                !name.is_empty() && name.bytes().all(is_token),
                "is not the name of a header",
            )?;
            let is_reserved =
                name.starts_with("mcp-") || TRANSPORT_HEADERS.contains(&name.as_str());
            require(!is_reserved, "is a header that the gateway sets itself")?;
            require(!sent.contains(&name), "is given twice, here or by tokenEnv")?;
            // The value is not quoted, since it may be the secret itself.
            require(
                is_variable_name(variable),
                "must be the name of the environment variable that holds it",
            )?;
            require(!is_own_variable(variable), OWN_VARIABLE)?;
            sent.push(name);
        }
        Ok(())
    }

    fn read_templates(&self) -> Result<Vec<Template>, Invalid> {
        if let Some(url) = &self.url {
            return Ok(vec![template_of(url, Path::of(&["url"]))?]);
        }
        let words = self.command.as_deref().unwrap_or_default();
        let read = |(index, word): (usize, &String)| match words
            .get(..index)
            .is_some_and(template::precedes_script)
        {
            true => Ok(vec![TemplatePiece::Text(word.clone())]),
            false => template_of(word, Path::of(&["command"]).then(index)),
        };
        words.iter().enumerate().map(read).collect()
    }
}

impl McpSettings {
    pub fn read(section: Value) -> Result<Self, Invalid> {
        if section.is_nullish() {
            let problem = "is required; \"governed-tools init -- COMMAND...\" drafts one";
            return Err(Invalid::at(Path::root(), problem));
        }
        let mut settings: Self = section.decode(Nulls::Refused)?;
        filled("agent", Some(&settings.agent))?;
        let has_servers = !section.get("servers").is_missing();
        Invalid::unless(
            has_servers != settings.servers.is_empty(),
            "servers",
            "must name at least one server",
        )?;
        if !has_servers || !section.get("tools").is_missing() {
            require_skills(&settings.tools)?;
        }
        let mut offered = BTreeSet::new();
        for (name, server) in settings.servers.iter() {
            let templates = server
                .validate(&mut offered)
                .and_then(|()| server.read_templates());
            let templates = templates.map_err(|invalid| invalid.under(name).under("servers"))?;
            settings.templates.insert(name.into(), templates);
        }
        Ok(settings)
    }

    /// Returns the names in this section that `policy` lacks. Each would deny every call that uses
    /// it.
    pub fn undeclared_in(&self, policy: Value) -> Vec<Invalid> {
        let mut found = Vec::new();
        let mut look_up = |keys: &[&str], list: &str, name: &str| {
            if policy.get(list).get(name).is_missing() {
                let problem = format!("\"{name}\" is not declared in the policy's {list}");
                found.push(Invalid::at(Path::of(keys), problem));
            }
        };
        look_up(&["agent"], "agents", &self.agent);
        self.tools
            .iter()
            .for_each(|(tool, skill)| look_up(&["tools", tool], "skills", skill));
        for (name, server) in self.servers.iter() {
            server.tools.iter().for_each(|(tool, skill)| {
                look_up(&["servers", name, "tools", tool], "skills", skill)
            });
        }
        found
    }
}
