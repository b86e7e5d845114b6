//! Tells which events hold values that no erasure can reach.

use super::places::may_quote_input;
use super::{LABELS, REASON_OFF_CHAIN};
use crate::gate::events::Event;
use crate::json::Value;

const VALUES: [&str; 6] = [
    "answers",
    "error",
    "input",
    "inputAsSent",
    "links",
    "output",
];

/// Returns whether the chain shows a value of this event that `keep: private` would hold back.
pub fn shows_values(event_type: &str, shown: Value) -> bool {
    let is_shown = |name: &&str| !shown.get(name).is_nullish();
    if VALUES.iter().chain(&LABELS).any(is_shown) {
        return true;
    }
    if !is_shown(&"reason") || shown.get("reason").is(REASON_OFF_CHAIN) {
        return false;
    }
    let event = Event::read(event_type, shown).and_then(Result::ok);
    event.is_some_and(|event| event.tool_call().is_some() && may_quote_input(&event))
}
