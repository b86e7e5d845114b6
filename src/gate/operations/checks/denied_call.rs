//! What a denial keeps of its call. A denial costs its caller nothing, so what it stores is bounded.

use crate::error::excerpt;
use crate::gate::events::CheckDenied;
use crate::gate::state::registry::Registry;
use crate::json::{CanonicalJson, ObjectWriter};

/// The most that is kept of each of a denied call's arguments, `meta` and links.
const KEPT_BYTES: usize = 16 << 10;
/// Once an object is cut, a member of it is kept only up to this size, so that a long one leaves room for the rest.
const MEMBER_BYTES: usize = 4 << 10;
/// The most that is kept of a name that the policy does not know.
const NAME_CHARS: usize = 256;
const REASON_CHARS: usize = 4_096;

/// Shortens an object that is over `KEPT_BYTES`. A note replaces each long member, and members for
/// which there is no room are left out.
fn shortened(object: CanonicalJson) -> CanonicalJson {
    if object.as_str().len() <= KEPT_BYTES {
        return object;
    }
    let document = object.parse();
    let mut kept = ObjectWriter::default();
    let mut room = KEPT_BYTES;
    for (key, value) in document.root().members() {
        let value_bytes = value.raw().len();
        let note = (value_bytes > MEMBER_BYTES).then(|| format!("[{value_bytes} bytes not kept]"));
        let punctuation = r#":"","#.len();
        let bytes = key.raw().len() + note.as_ref().map_or(value_bytes, String::len) + punctuation;
        let Some(room_left) = room.checked_sub(bytes) else {
            continue;
        };
        room = room_left;
        match note {
            Some(note) => kept.put(&key.text(), &note),
            None => kept.put(&key.text(), &value),
        };
    }
    CanonicalJson::encode(&kept.finish()).unwrap_or_else(CanonicalJson::empty_object)
}

fn cut(text: &mut String, chars: usize) {
    let kept = excerpt(text, chars).len();
    if kept < text.len() {
        text.truncate(kept);
        text.push('…');
    }
}

/// Cuts each part of the denial that holds the caller's text.
pub fn bounded(mut denied: CheckDenied, registry: &Registry) -> CheckDenied {
    let input_bytes = denied
        .input
        .as_ref()
        .map_or(0, |input| input.as_str().len());
    let has_long_links = denied
        .links
        .as_ref()
        .is_some_and(|links| links.as_str().len() > KEPT_BYTES);
    denied.input_bytes = (input_bytes > KEPT_BYTES || has_long_links).then_some(input_bytes as u64);
    for object in [&mut denied.input, &mut denied.links, &mut denied.meta] {
        *object = object.take().map(shortened);
    }
    if !registry.agents.contains_key(&denied.agent_name) {
        cut(&mut denied.agent_name, NAME_CHARS);
    }
    if !registry.skills.contains_key(&denied.skill_ref) {
        cut(&mut denied.skill_ref, NAME_CHARS);
    }
    denied
        .reason
        .iter_mut()
        .for_each(|reason| cut(reason, REASON_CHARS));
    denied
}
