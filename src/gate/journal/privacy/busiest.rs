//! Splits the two events of an ordinary call whose values are private. It gives what the general
//! split would, but moves the values out of the typed event and so parses nothing.

use super::{began_at, new_salt, unstorable};
use crate::crypto::sha256_hex;
use crate::error::Result;
use crate::gate::events::{CheckAllowed, Event, ResultRecorded};
use crate::gate::state::registry::Registry;
use crate::host::Host;
use crate::json::{CanonicalJson, ObjectWriter};
use crate::policy::{Keep, KeptIn};

pub struct Split {
    pub shown: CanonicalJson,
    pub private: String,
}

/// Leaves the event as a replay will read it. Returns `None`, and changes nothing, for an event
/// that needs the general split.
pub fn split(
    event: &mut Event,
    registry: &Registry,
    fallback: Keep,
    host: &dyn Host,
) -> Result<Option<Split>> {
    let Some((skill_ref, began_with)) = event.tool_call() else {
        return Ok(None);
    };
    let keep = registry.keep_of(skill_ref, began_at(began_with), fallback);
    match event {
        Event::CheckAllowed(check)
            if keep.input == KeptIn::Private && check.input.is_some() && check.meta.is_none() =>
        {
            split_check(check, registry, host).map(Some)
        }
        Event::ResultRecorded(record)
            if keep.output == KeptIn::Private && has_only_output(record) =>
        {
            split_record(record, host).map(Some)
        }
        _ => Ok(None),
    }
}

fn has_only_output(record: &ResultRecorded) -> bool {
    let has_output = record
        .output
        .as_ref()
        .is_some_and(|output| output.as_str() != "null");
    has_output && record.error.is_none() && record.answers.is_none()
}

fn encoded(payload: &impl serde::Serialize) -> Result<CanonicalJson> {
    CanonicalJson::encode(payload).ok_or_else(|| unstorable(&"it has no canonical form"))
}

fn row(salt: &str, payload: Option<CanonicalJson>, kept: &[&str]) -> String {
    let (name, payload) = payload
        .as_ref()
        .map_or(("", ""), |payload| (r#","payload":"#, payload.as_str()));
    let start = [r#"{"salt":""#, salt, "\"", name, payload, r#","kept":"#];
    [&start, kept, &["}"]].concat().concat()
}

fn split_check(check: &mut CheckAllowed, registry: &Registry, host: &dyn Host) -> Result<Split> {
    let input = check.input.take();
    let labels = std::mem::take(&mut check.per_labels);
    let kept = ObjectWriter::default()
        .put_some(
            "perLabels",
            Some(labels).filter(|labels| !labels.is_empty()),
        )
        .put_some("input", input.as_ref())
        .put_some("inputAsSent", check.input_as_sent.take())
        .put_some("links", check.links.take())
        .finish();

    // Totals are rebuilt from the amounts that rules and quotas count, so the state needs those.
    let counted = super::counted_fields(check, registry);
    if let Some(input) = input.filter(|_| !counted.is_empty()) {
        let amounts = ObjectWriter::default()
            .copy(input.parse().root(), &|name, _| counted.contains(&name))
            .finish();
        check.input = Some(encoded(&amounts)?);
    }
    let is_needed = check.input.is_some() || !check.charges.is_empty();
    let payload = is_needed.then(|| encoded(check)).transpose()?;
    let private = row(&new_salt(host)?, payload, &[kept.as_str()]);

    let amounts = check.input.take();
    let charges = std::mem::take(&mut check.charges);
    check.private_sha256 = Some(sha256_hex(&private));
    let shown = encoded(check)?;
    check.input = amounts;
    check.charges = charges;
    Ok(Split { shown, private })
}

fn split_record(record: &mut ResultRecorded, host: &dyn Host) -> Result<Split> {
    let output = record.output.take();
    let output = output.as_ref().map_or("null", CanonicalJson::as_str);
    let private = row(&new_salt(host)?, None, &[r#"{"output":"#, output, "}"]);
    record.private_sha256 = Some(sha256_hex(&private));
    Ok(Split {
        shown: encoded(record)?,
        private,
    })
}
