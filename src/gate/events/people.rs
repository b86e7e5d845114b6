//! What administrators change at run time: users, their keys, and the freeze.

use serde::{Deserialize, Serialize};

use super::text_if_shown;
use crate::calendar::Timestamp;
use crate::makerchecker::wire::UserChanges;

/// A user is created with these rights, or is given them.
#[derive(Clone, Serialize, Deserialize)]
pub struct UserChanged {
    pub email: String,
    pub rights: UserChanges,
}

/// A user is removed, and their keys stop working.
#[derive(Clone, Serialize, Deserialize)]
pub struct UserRemoved {
    pub email: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyChanged {
    pub email: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    pub key_id: String,
    /// The key's hash never reaches the chain, since a weak key could be guessed from it.
    pub key_sha256: String,
}

/// The gate has seen the key's expiry time pass. A clock that is set back afterwards does not
/// revive the key.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyExpired {
    pub email: String,
    pub key_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FreezeChanged {
    #[serde(default, deserialize_with = "text_if_shown")]
    pub reason: Option<String>,
}
