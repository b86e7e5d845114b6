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
    /// The value is kept in the store only. Those who may see the session can read it, it is
    /// exported only with `reveal`, and it can be erased.
    Private,
    /// The value is not kept. Only a salted hash of it is stored.
    Hash,
}

/// What a skill or a gate says about where values are kept. A half that a skill leaves out follows
/// the gate's `keep`, and one that the gate leaves out is `private`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct KeepPolicy {
    /// Where a call's arguments are kept, with the reasons and errors that may quote them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional)]
    pub input: Option<KeptIn>,
    /// Where a call's result or error is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(optional)]
    pub output: Option<KeptIn>,
}

impl KeepPolicy {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes each half that is left out from `fallback`.
    pub fn or(self, fallback: Keep) -> Keep {
        Keep {
            input: self.input.unwrap_or(fallback.input),
            output: self.output.unwrap_or(fallback.output),
        }
    }

    /// Reads the `keep` of an event of store format 1 or 2. Those wrote `chain` for a half that the
    /// policy left out, so there it shows no choice.
    pub fn of_earlier_format(self) -> Self {
        let chosen = |half: Option<KeptIn>| half.filter(|place| *place != KeptIn::Chain);
        Self {
            input: chosen(self.input),
            output: chosen(self.output),
        }
    }
}

/// Where the values of one call are kept.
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
    pub const CHAIN: Self = Self {
        input: KeptIn::Chain,
        output: KeptIn::Chain,
    };
    pub const PRIVATE: Self = Self {
        input: KeptIn::Private,
        output: KeptIn::Private,
    };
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
