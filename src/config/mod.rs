//! The command's config file.
//!
//! The keys that are options of a gate are only passed on from here: the gate checks them when it opens.

mod hook;
mod mcp;
mod retention;
#[cfg(test)]
pub(crate) mod schemas;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use tsify::Tsify;

pub use self::hook::HookSection;
pub use self::mcp::McpSettings;
pub use self::retention::RetentionSettings;
use crate::json::{Invalid, Nulls, Path, Value};
use crate::variables::first_variable;

/// Returns the origin of a URL by the WHATWG rules, which the host's parser knows.
pub type OriginOf<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ConfigFile {
    /// The JSON Schema that editors use. It has no other effect.
    #[serde(rename = "$schema")]
    #[cfg_attr(test, schemars(with = "String"))]
    schema: IgnoredAny,
    /// The name that a database knows this config by, which is its path by default. Configs with
    /// the same name may change each other's policy, payments and users.
    #[cfg_attr(test, schemars(length(min = 1)))]
    name: Option<String>,
    /// The tool policy, or the name of its file.
    #[cfg_attr(test, schemars(schema_with = "schemas::policy_or_file"))]
    policy: IgnoredAny,
    /// The SBO3L payment policy, or the name of its file.
    #[cfg_attr(test, schemars(schema_with = "schemas::payments_or_file"))]
    payments: IgnoredAny,
    /// Who decides a payment that requires a person.
    #[cfg_attr(test, schemars(schema_with = "schemas::approval_without_threshold"))]
    payment_approval: IgnoredAny,
    /// The KeeperHub workflow that runs each allowed payment. The webhook key comes from
    /// GOVERNED_TOOLS_KEEPERHUB_TOKEN.
    #[cfg_attr(test, schemars(schema_with = "schemas::keeperhub"))]
    keeperhub: IgnoredAny,
    /// Who may call the gate.
    #[cfg_attr(test, schemars(schema_with = "schemas::users", extend("minItems" = 1)))]
    users: IgnoredAny,
    /// The public key that verifies the JWTs of paying agents, as SPKI PEM or 64 hex digits.
    #[cfg_attr(test, schemars(with = "String", length(min = 1)))]
    jwt_public_key: IgnoredAny,
    /// Where the arguments and results of skills that name no `keep` go. The default is private.
    /// `input` also covers sessions' labels.
    #[cfg_attr(test, schemars(with = "crate::policy::KeepPolicy"))]
    keep: IgnoredAny,
    /// Where the arguments of a denied call go. The default is private, which can be erased.
    #[cfg_attr(test, schemars(with = "crate::policy::DeniedInput"))]
    denied_input: IgnoredAny,
    /// Who is told of requests for approval, denials and the like.
    #[cfg_attr(test, schemars(schema_with = "schemas::notify"))]
    notify: IgnoredAny,
    /// Where people reach the console, for the links in notifications.
    #[cfg_attr(test, schemars(with = "String", pattern("^https?://")))]
    public_url: IgnoredAny,
    /// What each user may send to governed-tools serve. Past it the answer is 429.
    #[cfg_attr(test, schemars(with = "crate::gate::RateLimit"))]
    rate_limit: IgnoredAny,
    /// How many bytes of chain to keep with --memory before checks are refused.
    #[cfg_attr(test, schemars(with = "u64", range(max = 2_u64 << 30)))]
    #[cfg_attr(test, schemars(extend("default" = crate::limits::MEMORY_CHAIN_BYTES)))]
    memory_limit: IgnoredAny,
    /// Where the audit chain is kept: a SQLite file, relative to this file's folder, or a
    /// postgres:// URL with no password. GOVERNED_TOOLS_DATABASE_URL takes precedence.
    #[cfg_attr(test, schemars(length(min = 1)))]
    database: Option<String>,
    /// The file that holds an Ed25519 private key as PKCS#8 PEM. GOVERNED_TOOLS_SIGNING_KEY takes
    /// precedence.
    #[cfg_attr(test, schemars(length(min = 1)))]
    signing_key_file: Option<String>,
    /// With this, governed-tools serve archives the chain each week, closes idle sessions and
    /// prunes old chains.
    retention: Option<RetentionSettings>,
    /// Settings for governed-tools serve.
    serve: ServeSettings,
    /// Settings for governed-tools mcp, and for /mcp of governed-tools serve.
    // It is read only where it is used, so a mistake in it stops `serve` only if it has `servers`.
    #[cfg_attr(test, schemars(with = "McpSettings"))]
    mcp: IgnoredAny,
    /// Settings for governed-tools hook.
    #[cfg_attr(test, schemars(with = "HookSection"))]
    hook: IgnoredAny,
}

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ServeSettings {
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub host: String,
    /// The port to listen on. With 0, a free port is chosen.
    #[serde(deserialize_with = "at_most::<_, MAX_PORT>")]
    #[cfg_attr(test, schemars(range(max = MAX_PORT)))]
    pub port: u32,
    /// Web pages that may call the gate, such as https://app.example.com.
    #[cfg_attr(test, schemars(inner(pattern("^https?://[^/*]+$"))))]
    pub allowed_origins: Vec<String>,
}

const MAX_PORT: u32 = 65_535;

impl Default for ServeSettings {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 8740,
            allowed_origins: Vec::new(),
        }
    }
}

/// Decodes a whole number, with an error that gives this range and not the type's.
fn at_most<'de, D: Deserializer<'de>, const MAX: u32>(deserializer: D) -> Result<u32, D::Error> {
    let number = u32::deserialize(deserializer)
        .ok()
        .filter(|number| *number <= MAX);
    number.ok_or_else(|| de::Error::custom(format_args!("must be a whole number from 0 to {MAX}")))
}

/// What a config says to the command itself. File names are as written.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct CommandSettings {
    pub name: Option<String>,
    pub database: Option<String>,
    pub signing_key_file: Option<String>,
    pub retention: Option<RetentionSettings>,
    #[tsify(type = "Required<ServeSettings>")]
    pub serve: ServeSettings,
    /// Whether anybody has a key or a JWT with which to call the gate over HTTP.
    pub has_callers: bool,
}

impl CommandSettings {
    pub fn read(config: Value, origin_of: OriginOf) -> Result<Self, Invalid> {
        refuse_secrets(config)?;
        refuse_empty_keys(config)?;
        let ConfigFile {
            name,
            database,
            signing_key_file,
            retention,
            serve,
            ..
        } = config.decode(Nulls::Absent)?;
        for keys in [
            &["name"][..],
            &["database"],
            &["signingKeyFile"],
            &["policy"],
            &["payments"],
            &["keeperhub", "webhookUrl"],
            &["publicUrl"],
            &["retention", "archiveTo"],
            &["serve", "host"],
        ] {
            let text = keys
                .iter()
                .fold(config, |parent, key| parent.get(key))
                .as_str();
            if let Some(problem) = text.as_deref().and_then(problem_of_name) {
                return Err(Invalid::at(Path::of(keys), problem));
            }
        }
        let is_file = database.as_deref() != Some(":memory:");
        Invalid::unless(
            is_file,
            "database",
            "must be a file; to keep nothing, use --memory",
        )?;
        for (index, origin) in serve.allowed_origins.iter().enumerate() {
            if let Some(problem) = problem_of_origin(origin, origin_of) {
                return Err(Invalid::at(
                    Path::of(&["serve", "allowedOrigins"]).then(index),
                    problem,
                ));
            }
        }
        let has_callers = !config.get("jwtPublicKey").is_missing()
            || config
                .get("users")
                .items()
                .any(|user| !user.get("apiKeySha256").is_missing());
        Ok(Self {
            name,
            database,
            signing_key_file,
            retention,
            serve,
            has_callers,
        })
    }
}

fn refuse_secrets(config: Value) -> Result<(), Invalid> {
    let refuse = |parent: Value, key: &str, instead: &str| {
        let problem = format!("a secret does not belong in this file; {instead}");
        Invalid::unless(parent.get(key).is_missing(), key, &problem)
    };
    refuse(
        config,
        "signingKey",
        "use signingKeyFile, or set GOVERNED_TOOLS_SIGNING_KEY",
    )?;
    refuse(
        config.get("keeperhub"),
        "token",
        "set GOVERNED_TOOLS_KEEPERHUB_TOKEN",
    )
    .map_err(|invalid| invalid.under("keeperhub"))?;
    config
        .get("users")
        .items()
        .enumerate()
        .try_for_each(|(index, user)| {
            refuse(user, "apiKey", "give the key's SHA-256 as apiKeySha256")
                .map_err(|invalid| invalid.under(index).under("users"))
        })
}

/// A key with nothing after it is null in YAML, which must not read as "no rule".
fn refuse_empty_keys(config: Value) -> Result<(), Invalid> {
    config.members().try_for_each(|(key, value)| {
        let may_be_empty = key.is("mcp") || key.is("$schema");
        let problem = "has no value; give it one, or remove the key";
        Invalid::unless(may_be_empty || !value.is_nullish(), &key.text(), problem)
    })
}

/// Returns what is wrong with the name of a file, a host or a URL. No shell reads the config, so
/// nothing is expanded.
fn problem_of_name(name: &str) -> Option<String> {
    if name.is_empty() {
        return Some("must not be empty".into());
    }
    let home = (name.starts_with("~/") || name.starts_with("~\\")).then_some("~");
    let variable = home.or_else(|| first_variable(name))?;
    Some(format!(
        "holds the variable {variable}, which is not expanded here; write its value instead"
    ))
}

/// Browsers send an origin in exactly one form, so any other would silently never match.
fn problem_of_origin(origin: &str, origin_of: OriginOf) -> Option<String> {
    const FORM: &str =
        "must be an origin such as https://app.example.com, with no path, wildcard or final slash";
    problem_of_name(origin)
        .or_else(|| (origin_of(origin).as_deref() != Some(origin)).then(|| FORM.into()))
}
