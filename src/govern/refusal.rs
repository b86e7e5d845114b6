//! Why a call is denied whatever the policy says. Only the code that wraps the tool can see these
//! causes.

use serde::{Deserialize, Serialize};

use crate::json::{Canonicalizer, Value};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallerRefusal {
    /// The tool is mapped to no skill, so the check carries the tool's name in place of one.
    UnmappedTool,
    ToolChanged,
    RepeatedKey,
    /// The call carries a payment of its own, which no payment policy has seen.
    UngovernedPayment,
}

impl CallerRefusal {
    /// Refuses arguments that repeat a key in one object. JSON readers disagree on which of the two
    /// counts, so the tool might get a value that was not checked.
    pub(super) fn of_arguments(arguments: Value) -> Option<Self> {
        let mut canonicalizer = Canonicalizer::default();
        canonicalizer.write(arguments, &mut String::new()).ok()?;
        canonicalizer.saw_duplicate_key.then_some(Self::RepeatedKey)
    }

    pub fn reason(self, skill_ref: &str) -> String {
        match self {
            Self::UnmappedTool => ["tool \"", skill_ref, "\" is not mapped to a skill"].concat(),
            Self::ToolChanged => {
                "the tool is not as it was pinned; \"governed-tools mcp pin\" shows the difference"
                    .into()
            }
            Self::RepeatedKey => "the arguments have the same key twice in one object".into(),
            Self::UngovernedPayment => {
                "the call carries a payment in its _meta, which no payment policy has decided"
                    .into()
            }
        }
    }
}
