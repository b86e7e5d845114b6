//! Splits a payload into what the chain shows and what only the gate keeps.

use crate::crypto::{hex, sha256_hex};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::Event;
use crate::gate::state::registry::Registry;
use crate::host::Host;
use crate::json::{CanonicalJson, Document, Json, ObjectWriter, Value};
use crate::limits::BUNDLE_DEPTH;
use crate::object;

/// Gets a payload's JSON and the event's type, and gives the JSON that the chain may show.
pub type Redact = Box<dyn Fn(&str, &str) -> Result<String>>;

pub(super) const PRIVATE_HASH: &str = "privateSha256";
/// A bundle wraps a payload in three more levels.
const PAYLOAD_DEPTH: usize = BUNDLE_DEPTH - 3;

pub(super) struct Parts {
    pub shown: CanonicalJson,
    /// Empty if the chain shows all that the gate needs.
    pub private: String,
    /// Exactly what a replay will read.
    pub event: Event,
}

pub(super) fn unstorable(problem: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::InvalidInput, format!("the event cannot be stored: {problem}"))
}

/// The payload's member that may hold credentials, and so stays off the chain.
fn credential_field(event: &Event) -> Option<&'static str> {
    match event {
        Event::SkillPublished(skill) if skill.implementation.is_some() => Some("implementation"),
        Event::AgentCreated(agent) if agent.model_config.is_some() => Some("modelConfig"),
        Event::AgentUpdated(update) if update.model_config.is_some() => Some("modelConfig"),
        _ => None,
    }
}

pub(super) fn split(
    event: Event,
    redact: Option<&Redact>,
    registry: &Registry,
    host: &dyn Host,
) -> Result<Parts> {
    let whole = event.payload().ok_or_else(|| unstorable(&"it has no canonical form"))?;
    let (redact, withheld) =
        (redact.filter(|_| !matches!(event, Event::Genesis(_))), credential_field(&event));
    if redact.is_none() && withheld.is_none() {
        return Ok(Parts { shown: whole, private: String::new(), event });
    }
    let whole = whole.parse();
    let mut shown =
        parse(ObjectWriter::default().copy(whole.root(), &|name, _| Some(name) != withheld).finish())?;
    if let Some(redact) = redact {
        shown = redacted(redact, shown.root(), event.event_type())?;
    }
    let mut public = ObjectWriter::default();
    public.copy(shown.root(), &|name, _| name != PRIVATE_HASH);

    let kept = needed(&event, whole.root(), registry)?;
    let mut private = String::new();
    if !kept.root().same_as(needed(&event, shown.root(), registry)?.root()) {
        // The salt keeps a short secret from being guessed from its hash.
        let mut salt = [0; 16];
        host.fill_random(&mut salt)?;
        private = object! { "salt": hex(&salt), "payload": kept.root() }.into_string();
        public.put(PRIVATE_HASH, &sha256_hex(&private));
    }
    let public = parse(public.finish())?;
    let replayed =
        Event::read(event.event_type(), if private.is_empty() { public.root() } else { kept.root() });
    Ok(Parts {
        shown: CanonicalJson::of(public.root()).map_err(|problem| unstorable(&problem))?,
        private,
        event: replayed.and_then(Result::ok).ok_or_else(|| unstorable(&"it could not be read back"))?,
    })
}

fn redacted(redact: &Redact, payload: Value, event_type: &str) -> Result<Document<'static>> {
    let failed =
        |problem| Error::new(ErrorCode::CallbackFailed, format!("redact {problem} for {event_type}"));
    let text = redact(payload.raw(), event_type).map_err(|cause| failed("failed").caused_by(cause))?;
    let is_storable = |shown: &Document| shown.root().is_object() && shown.root().canonical().is_ok();
    Document::parse(text, PAYLOAD_DEPTH)
        .ok()
        .filter(is_storable)
        .ok_or_else(|| failed("must return a JSON object"))
}

/// The part of a payload that the state depends on. The rest is gone once `redact` drops it.
fn needed(event: &Event, payload: Value, registry: &Registry) -> Result<Document<'static>> {
    let is_needed = |name: &str, _: Value| match name {
        "output" | "error" | "reason" | "detail" | PRIVATE_HASH => false,
        "input" => matches!(event, Event::ApprovalRequested(_)),
        "request" => payload.get("execute").as_bool() == Some(true),
        _ => true,
    };
    let mut kept = ObjectWriter::default();
    kept.copy(payload, &is_needed);
    if !payload.get("error").is_nullish() {
        // That a call failed is kept, though not why.
        kept.put("error", &true);
    }
    if let Event::CheckAllowed(check) = event {
        let agent = registry.agents.get(&check.agent_name);
        let limits = agent.and_then(|agent| registry.limits(agent, &check.skill_ref));
        let is_counted = |name: &str, _: Value| {
            limits.iter().flat_map(|limits| &limits.quotas).any(|quota| quota.field.as_deref() == Some(name))
        };
        kept.put("input", &ObjectWriter::default().copy(payload.get("input"), &is_counted).finish());
    }
    parse(kept.finish())
}

fn parse(text: Json) -> Result<Document<'static>> {
    Document::parse(text.into_string(), PAYLOAD_DEPTH).map_err(|error| unstorable(&error))
}
