//! Puts an event's two parts together again, for those who may see its session.

use super::{KEPT_HASH, PRIVATE_HASH};
use crate::gate::journal::StoredEvent;
use crate::json::{Json, ObjectWriter, to_json};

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
            .finish()
    }
}
