//! Puts an event's two parts together again, for those who may see its session.

use super::{ERASED, KEPT_HASH, PRIVATE_HASH};
use crate::gate::journal::StoredEvent;
use crate::json::{Json, ObjectWriter, Value, to_json};

/// What a private row keeps for the gate's own use.
const GATES_OWN: [&str; 3] = ["perLabels", "secret", "subjectSalt"];
/// The MakerChecker server's denials have none of these. A list of calls shows them.
const DENIED_ARGUMENTS: [&str; 3] = ["input", "links", "meta"];

impl StoredEvent {
    /// Returns the payload as it would be if the private values were on the chain.
    pub(in crate::gate::journal) fn for_reader(&self) -> Json {
        let kept = self.kept();
        if !kept.is_object() || self.shown().get(PRIVATE_HASH).is_missing() {
            return to_json(&self.shown());
        }
        let is_denial = self
            .root()
            .get("event_type")
            .text()
            .starts_with("enforcement.");
        ObjectWriter::default()
            .copy(self.shown(), &|name, _| {
                kept.get(name).is_missing() && name != PRIVATE_HASH && name != KEPT_HASH
            })
            .copy(kept, &|name, _| {
                !(GATES_OWN.contains(&name) || (is_denial && DENIED_ARGUMENTS.contains(&name)))
            })
            .put_some("charges", self.private_charges())
            .finish()
    }

    /// Returns an allow's charges if its reader gets the arguments from which their amounts come. A
    /// row with `keptSha256` may hold amounts that `redact` hid.
    fn private_charges(&self) -> Option<Value<'_>> {
        let input = self.kept().get("input");
        let is_input_shown =
            !input.is_missing() && !input.is(ERASED) && self.shown().get(KEPT_HASH).is_missing();
        let charges = self.private()?.at("payload.charges");
        (is_input_shown && !charges.is_missing()).then_some(charges)
    }
}
