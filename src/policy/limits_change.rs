//! Changing a role's limits skill by skill, so that a policy which is silent on one does not lift it.

use crate::json::{Json, ObjectWriter};
use crate::table::Table;

/// The text of each skill's limits by its reference, and of the other members (`run`) by name.
pub(super) fn entries_of(limits: &Json) -> Table<String> {
    let mut entries = Table::default();
    let Ok(limits) = limits.parse() else { return entries };
    for (name, value) in limits.root().get("skills").members().chain(limits.root().members()) {
        if !name.is("skills") {
            entries.put(&name.text(), value.raw().into());
        }
    }
    entries
}

/// `known`, with the entries that `follows_policy` picks made as in `wanted`. Nothing if that changes none.
pub(super) fn changed(
    known: &Json,
    wanted: &Json,
    follows_policy: &dyn Fn(&str, Option<&String>) -> bool,
) -> Option<Json> {
    let (known, wanted) = (entries_of(known), entries_of(wanted));
    let (mut limits, mut skills, mut differs) = (ObjectWriter::default(), ObjectWriter::default(), false);
    for (name, _) in known.by_key().chain(wanted.by_key().filter(|(name, _)| !known.contains(name))) {
        let entry = if follows_policy(name, wanted.get(name)) { wanted.get(name) } else { known.get(name) };
        differs |= entry != known.get(name);
        let holder = if name.contains('@') { &mut skills } else { &mut limits };
        holder.put_some(name, entry.cloned().map(Json::from_valid));
    }
    let skills = Some(skills.finish()).filter(|skills| *skills != Json::empty_object());
    differs.then(|| limits.put_some("skills", skills).finish())
}
