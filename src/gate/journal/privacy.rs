//! Splits a payload into what the chain shows and what only the gate keeps.

use super::Journal;
use super::tx::{PAYLOAD_DEPTH, unstorable};
use crate::crypto::{hex, sha256_hex};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::event::EventType;
use crate::gate::state::State;
use crate::json::{Document, Json, ObjectWriter, Value};
use crate::object;

/// Gets a payload's JSON and the event's type, and gives the JSON that the chain may show.
pub type Redact = Box<dyn Fn(&str, &str) -> Result<String>>;

pub(super) const PRIVATE_HASH: &str = "privateSha256";

pub(super) struct Parts {
    /// Canonical.
    pub public: Json,
    pub private: String,
    /// Exactly what a replay will read.
    pub facts: Document<'static>,
}

pub(super) fn split(
    journal: &Journal,
    state: &State,
    kind: EventType,
    whole: Document<'static>,
) -> Result<Parts> {
    let redact = journal.redact.as_ref().filter(|_| kind != EventType::Genesis);
    let withheld = kind.withheld().filter(|name| !whole.root().get(name).is_missing());
    if redact.is_none() && withheld.is_none() {
        return Ok(Parts { public: canonical(whole.root())?, private: String::new(), facts: whole });
    }
    let mut shown =
        parse(ObjectWriter::default().copy(whole.root(), &|name, _| Some(name) != withheld).finish())?;
    if let Some(redact) = redact {
        shown = redacted(redact, shown.root(), kind)?;
    }
    let mut public = ObjectWriter::default();
    public.copy(shown.root(), &|name, _| name != PRIVATE_HASH);

    let quota_fields =
        if kind == EventType::CheckAllowed { state.quota_fields(whole.root()) } else { Vec::new() };
    let facts = needed(kind, whole.root(), &quota_fields)?;
    if facts.root().same_as(needed(kind, shown.root(), &quota_fields)?.root()) {
        let facts = parse(public.finish())?;
        return Ok(Parts { public: canonical(facts.root())?, private: String::new(), facts });
    }
    // The salt keeps a short secret from being guessed from its hash.
    let mut salt = [0; 16];
    journal.host.fill_random(&mut salt)?;
    let private = object! { "salt": hex(&salt), "payload": facts.root() }.into_string();
    let public = parse(public.put(PRIVATE_HASH, &sha256_hex(&private)).finish())?;
    Ok(Parts { public: canonical(public.root())?, private, facts })
}

fn redacted(redact: &Redact, payload: Value, kind: EventType) -> Result<Document<'static>> {
    let failed =
        |problem| Error::new(ErrorCode::CallbackFailed, format!("redact {problem} for {}", kind.name()));
    let text = redact(payload.raw(), kind.name()).map_err(|cause| failed("failed").caused_by(cause))?;
    let is_storable = |shown: &Document| shown.root().is_object() && shown.root().canonical().is_ok();
    Document::parse(text, PAYLOAD_DEPTH)
        .ok()
        .filter(is_storable)
        .ok_or_else(|| failed("must return a JSON object"))
}

/// The part of a payload that later decisions depend on. The rest is gone once `redact` drops it.
fn needed(kind: EventType, payload: Value, quota_fields: &[&str]) -> Result<Document<'static>> {
    let is_needed = |name: &str, _: Value| match name {
        "output" | "error" | "reason" | "detail" | PRIVATE_HASH => false,
        "input" => kind == EventType::ApprovalRequested,
        "request" => payload.get("execute").as_bool() == Some(true),
        _ => true,
    };
    let mut facts = ObjectWriter::default();
    facts.copy(payload, &is_needed);
    if kind == EventType::CheckAllowed {
        let is_counted = |name: &str, _: Value| quota_fields.contains(&name);
        facts.put("input", &ObjectWriter::default().copy(payload.get("input"), &is_counted).finish());
    }
    parse(facts.finish())
}

fn parse(text: Json) -> Result<Document<'static>> {
    Document::parse(text.into_string(), PAYLOAD_DEPTH).map_err(|error| unstorable(&error))
}

fn canonical(payload: Value) -> Result<Json> {
    payload.canonical().map_err(|problem| unstorable(&problem))
}
