//! Where the arguments and results of a skill's calls are kept.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

/// From the most open to the most private.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Tsify,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum KeptIn {
    /// On the audit chain, for good and in every export.
    #[default]
    Chain,
    /// In the store only: shown to those who may see the session, never exported, and erasable.
    Private,
    /// Nowhere: only a salted hash is stored.
    Hash,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Keep {
    /// A call's arguments, and the reasons and errors that may quote them.
    pub input: KeptIn,
    /// A call's result or error.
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
