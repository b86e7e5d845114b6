//! What is left of a private row once it is erased.

use super::{ERASED, LABELS, LOOKUPS, private_row};
use crate::json::{Document, ObjectWriter, Value};

/// Returns the private row without its personal data. Totals stay, since the amounts that they
/// count do.
///
/// An approval's arguments are replaced by `approval_digest`, which stands for them when the state
/// is rebuilt. With `keeps_salt`, a hash on the chain can still be checked against a value that is
/// known.
pub fn erased(private: Value, approval_digest: Option<&str>, keeps_salt: bool) -> String {
    let mut payload = ObjectWriter::default();
    let mut kept = ObjectWriter::default();
    let is_replaced = |name: &str| {
        LOOKUPS.contains(&name)
            || LABELS.contains(&name)
            || (approval_digest.is_some() && matches!(name, "input" | "links" | "coveredDigest"))
    };
    payload.copy(private.get("payload"), &|name, _| !is_replaced(name));
    for name in LABELS {
        payload.put_some(
            name,
            private.get("payload").get(name).as_str().map(|_| ERASED),
        );
    }
    if let Some(digest) = approval_digest {
        payload.put("input", ERASED).put("coveredDigest", digest);
        payload.put_some(
            "links",
            (!private.at("payload.links").is_missing()).then_some(ERASED),
        );
    }
    for (name, _) in private.get("kept").members() {
        kept.put(&name.text(), ERASED);
    }
    let payload = payload.finish();
    let salt = private.get("salt").as_str().filter(|_| keeps_salt);
    let payload = payload
        .parse()
        .ok()
        .filter(|_| private.get("payload").is_object());
    let kept = private.get("kept").is_object().then(|| kept.finish());
    private_row(salt.as_deref(), payload.as_ref().map(Document::root), kept)
}
