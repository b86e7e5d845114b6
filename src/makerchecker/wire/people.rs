//! A gate's users, their keys, and its freeze.

use serde::{Deserialize, Deserializer, Serialize};
use tsify::Tsify;

use crate::calendar::Timestamp;

#[derive(Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum UserSource {
    Config,
    RunTime,
}

#[derive(Serialize, Tsify)]
pub struct UserSummary {
    pub email: String,
    pub admin: bool,
    pub approver: bool,
    pub auditor: bool,
    /// Whether the user may check and pay as agents.
    pub caller: bool,
    pub agents: Option<Vec<String>>,
    pub source: UserSource,
    /// Those that are not revoked, expired ones included.
    pub keys: Vec<KeySummary>,
}

#[derive(Clone, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct KeySummary {
    pub key_id: String,
    /// Null for a key from the config.
    #[tsify(type = "string | null")]
    pub issued_at: Option<Timestamp>,
    /// An administrator's email, or `"config"`.
    pub issued_by: String,
    #[tsify(type = "string | null")]
    pub expires_at: Option<Timestamp>,
    /// Left out unless it is true. It stays true if the clock is set back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct IssuedKey {
    pub key_id: String,
    /// Shown this once. The gate keeps only its hash.
    pub api_key: String,
}

/// A right that is left out stays as it is.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct UserChanges {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admin: Option<bool>,
    /// The only agents that the user may act as. Null lifts that bound.
    #[serde(
        default,
        deserialize_with = "given",
        skip_serializing_if = "Option::is_none"
    )]
    #[tsify(type = "string[] | null")]
    pub agents: Option<Option<Vec<String>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auditor: Option<bool>,
    /// May check and pay as agents. Default: true, but false for an approver who is no administrator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<bool>,
}

/// Tells a null from a member that is missing.
fn given<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<Vec<String>>>, D::Error> {
    crate::json::given(deserializer).map(Some)
}

#[derive(Clone, Serialize, Deserialize, Tsify)]
pub struct Freeze {
    pub at: String,
    pub by: String,
    /// Null if `redact` hid it.
    pub reason: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct GateStatus {
    /// Null while calls and payments are being decided.
    pub frozen: Option<Freeze>,
}
