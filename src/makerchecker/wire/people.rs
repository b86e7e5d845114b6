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
    /// The user's keys that are not revoked, including expired ones.
    pub keys: Vec<KeySummary>,
}

#[derive(Clone, Serialize, Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct KeySummary {
    pub key_id: String,
    /// When the key was issued, or null for a key from the config.
    #[tsify(type = "string | null")]
    pub issued_at: Option<Timestamp>,
    /// The email of the administrator who issued the key, or `"config"`.
    pub issued_by: String,
    #[tsify(type = "string | null")]
    pub expires_at: Option<Timestamp>,
    /// Whether the key has expired. It is left out unless it is true, and it stays true if the
    /// clock is set back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct IssuedKey {
    pub key_id: String,
    /// The key itself. It is shown only this once, since the gate keeps only its hash.
    pub api_key: String,
}

/// Changes to a user's rights. A right that is left out stays as it is.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[serde(deny_unknown_fields)]
pub struct UserChanges {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admin: Option<bool>,
    /// The only agents that the user may act as. Null lets the user act as any agent.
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
    /// Whether the user may check and pay as agents. The default is true, except for an approver
    /// who is not an administrator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<bool>,
}

/// Reads `null` as `Some(None)`, so that it differs from a member that is missing.
fn given<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<Vec<String>>>, D::Error> {
    crate::json::given(deserializer).map(Some)
}

#[derive(Clone, Serialize, Deserialize, Tsify)]
pub struct Freeze {
    pub at: String,
    pub by: String,
    /// Why the gate was frozen, or null if `redact` hid the reason.
    pub reason: Option<String>,
}

#[derive(Serialize, Tsify)]
pub struct GateStatus {
    /// The freeze in force, or null while calls and payments are being decided.
    pub frozen: Option<Freeze>,
}
