//! Where the arguments and results of a skill's calls are kept.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

/// Where a value is kept. The choices go from the most open to the most private.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Tsify,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum KeptIn {
    /// The value stays on the audit chain for good, and is in every export.
    #[default]
    Chain,
    /// The value is kept in the store only. Those who may see the session can read it, it is never
    /// exported, and it can be erased.
    Private,
    /// The value is not kept. Only a salted hash of it is stored.
    Hash,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Keep {
    /// Where a call's arguments are kept, with the reasons and errors that may quote them.
    pub input: KeptIn,
    /// Where a call's result or error is kept.
    pub output: KeptIn,
}

impl Keep {
    pub const HASHES: Self = Self {
        input: KeptIn::Hash,
        output: KeptIn::Hash,
    };

    pub fn has_hash(self) -> bool {
        self.input == KeptIn::Hash || self.output == KeptIn::Hash
    }

    pub fn stricter(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            output: self.output.max(other.output),
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Where a denied call's arguments go, unless its skill's `keep` is stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DeniedInput {
    Chain,
    Private,
    None,
}
