//! What a start or a reload puts on the chain of its options.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::{CanonicalJson, Json};
use crate::makerchecker::wire::GateIdentity;
use crate::policy::ApprovalRule;

#[derive(Clone, Serialize, Deserialize)]
pub struct UsersConfigured {
    /// The hashes of the users' keys. They never reach the chain, since a weak key could be guessed
    /// from its hash. Formats 1 and 2 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<ListedKeys>,
    pub users: Vec<GateIdentity>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ListedKeys {
    /// A random value that goes into the state, so that the state's hash gives no key away either.
    pub salt: String,
    /// The hash of each user's key, by their email in lower case.
    pub sha256: BTreeMap<String, String>,
}

/// The `policy` option as it was given. What it changed is in a `PolicyChanged` just before.
#[derive(Clone, Serialize, Deserialize)]
pub struct PolicyApplied {
    pub policy: CanonicalJson,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentPolicyLoaded {
    /// The `paymentApproval` option. Formats 1 and 2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRule>,
    pub policy: Json,
    pub policy_hash: String,
}

/// Who last set up the store. It is written only when that changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    /// The config's `name`, or else its path. It is `None` for a gate that was opened in code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// Whether `serve` has run from this config, so that another `serve` may follow it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub served: bool,
}
