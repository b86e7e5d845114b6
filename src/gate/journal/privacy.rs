//! Splits a payload into what the chain shows and what only the gate keeps.
//!
//! A private row has up to two parts. `payload` is what the state needs and the chain does not
//! show. `kept` is for people to read, and no state depends on it, so `erase` can drop it whole.

mod blanking;
mod busiest;
mod on_chain;
mod places;
mod reading;

use std::cell::Cell;

pub(super) use self::blanking::erased;
pub(super) use self::on_chain::shows_values;
use self::places::{began_at, credential_field, off_chain};
use super::Tx;
use super::reveal::kept_hash;
use crate::crypto::{hex, sha256_hex};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{CheckAllowed, CheckDenied, Event};
use crate::gate::state::registry::Registry;
use crate::host::Host;
use crate::json::{CanonicalJson, Document, Json, ObjectWriter, Value};
use crate::limits::BUNDLE_DEPTH;
use crate::policy::{DeniedInput, Keep, KeepPolicy, KeptIn};

/// Takes a payload's JSON and the event's type, and returns the JSON that the chain may show.
pub type Redact = Box<dyn Fn(&str, &str) -> Result<String>>;

pub(super) const PRIVATE_HASH: &str = "privateSha256";
/// Names the row without its `payload`, where that holds what no export may reveal.
pub(super) const KEPT_HASH: &str = "keptSha256";
/// What a reader gets in place of a value that is gone.
pub const ERASED: &str = "erased";
const REASON_OFF_CHAIN: &str = "the reason may quote an argument, so it is kept off the chain";
/// A bundle wraps a payload in three more levels.
const PAYLOAD_DEPTH: usize = BUNDLE_DEPTH - 3;

pub struct Privacy {
    pub redact: Option<Redact>,
    /// The `keep` option as it was given.
    pub keep: Cell<KeepPolicy>,
    /// The `deniedInput` option as it was given.
    pub denied_input: Cell<Option<DeniedInput>>,
}

pub(super) struct Parts {
    pub shown: CanonicalJson,
    /// The private row. It is empty if the chain shows all that is kept.
    pub private: String,
    /// Whether `shown` holds the private row's hash. If not, the event's seal must cover that row.
    pub names_private: bool,
    /// The event exactly as a replay will read it.
    pub event: Event,
}

pub(super) fn unstorable(problem: &dyn std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::InvalidInput,
        format!("the event cannot be stored: {problem}"),
    )
}

/// The salt keeps a short secret from being guessed from its hash.
fn new_salt(host: &dyn Host) -> Result<String> {
    let mut salt = [0; 16];
    host.fill_random(&mut salt)?;
    Ok(hex(&salt))
}

impl Tx<'_> {
    pub fn new_salt(&self) -> Result<String> {
        new_salt(&*self.journal.host)
    }

    /// Returns where the values of a call that begins now are kept.
    pub fn keep_of(&self, skill_ref: &str) -> Keep {
        let fallback = self.journal.privacy.keep.get().or(Keep::PRIVATE);
        self.state.registry.keep_of(skill_ref, u64::MAX, fallback)
    }
}

/// The keyed hashes by which a session is found. They are erased with it, so they stay off the
/// chain.
const LOOKUPS: [&str; 3] = ["onBehalfOfLookup", "refLookup", "subjectLookup"];
const LABELS: [&str; 2] = ["externalRef", "label"];

impl Privacy {
    /// Returns where this event's values go if its skill names no `keep`.
    fn fallback(&self, event: &Event) -> Keep {
        let is_wanted_on_chain =
            event.as_denial().is_some() && self.denied_input.get() == Some(DeniedInput::Chain);
        let unnamed = if is_wanted_on_chain {
            Keep::CHAIN
        } else {
            Keep::PRIVATE
        };
        self.keep.get().or(unnamed)
    }

    pub(super) fn split(
        &self,
        mut event: Event,
        registry: &Registry,
        host: &dyn Host,
    ) -> Result<Parts> {
        let fallback = self.fallback(&event);
        if self.redact.is_none()
            && let Some(split) = busiest::split(&mut event, registry, fallback, host)?
        {
            return Ok(Parts {
                shown: split.shown,
                private: split.private,
                names_private: true,
                event,
            });
        }
        let off_chain = off_chain(&event, registry, fallback, self.redact.is_some());
        let input_place = off_chain
            .iter()
            .find(|(name, _)| *name == "input")
            .map(|(_, place)| *place);
        let never_shown = self.take_never_shown(&mut event, input_place);
        let whole = event
            .payload()
            .ok_or_else(|| unstorable(&"it has no canonical form"))?;
        let redact = self
            .redact
            .as_ref()
            .filter(|_| !matches!(event, Event::Genesis(_) | Event::ChainClosed(_)));
        let credential = credential_field(&event);
        // The chain must vouch for what decides calls, such as a session's context, and for what an
        // export may reveal. A purchase that only waits for approval is neither.
        let must_vouch = never_shown.is_some() && !matches!(&event, Event::ApprovalRequested(_));
        if redact.is_none() && credential.is_none() && off_chain.is_empty() && !must_vouch {
            let private = never_shown.map(|mut kept| private_row(None, None, Some(kept.finish())));
            return Ok(Parts {
                shown: whole,
                private: private.unwrap_or_default(),
                names_private: false,
                event,
            });
        }

        // The amounts of a rule's charges come from the arguments, so they are shown only where
        // those are.
        let hides_charges =
            event.as_allow().is_some() && (redact.is_some() || input_place.is_some());
        let is_withheld = |name: &str| {
            Some(name) == credential
                || (hides_charges && name == "charges")
                || LOOKUPS.contains(&name)
        };
        let whole = whole.parse();
        let mut shown = parse(
            ObjectWriter::default()
                .copy(whole.root(), &|name, _| !is_withheld(name))
                .finish(),
        )?;
        if let Some(redact) = redact {
            shown = redacted(redact, shown.root(), event.event_type())?;
        }
        let salt = new_salt(host)?;
        let mut kept = never_shown.unwrap_or_default();
        let (public, has_moved) = move_off_chain(shown.root(), &off_chain, &salt, &mut kept)?;
        let public = parse(public)?;

        let needed_whole = needed(&event, whole.root(), registry, redact.is_some())?;
        let is_enough = needed_whole
            .root()
            .same_as(needed(&event, public.root(), registry, redact.is_some())?.root());
        let payload = (!is_enough).then(|| needed_whole.root());
        let kept = kept.finish();
        let kept = (kept != Json::empty_object()).then_some(kept);
        let names_private = has_moved || kept.is_some() || !is_enough;
        let private = match names_private {
            true => private_row(Some(&salt), payload, kept),
            false => String::new(),
        };
        let may_be_mixed =
            credential.is_some() || redact.is_some() || !whole.root().get("meta").is_missing();
        let row = may_be_mixed.then(|| Document::parse(private.as_str(), BUNDLE_DEPTH).ok());
        let kept_hash = row
            .flatten()
            .filter(|_| event.session_id().or(event.request_hash()).is_some())
            .and_then(|row| kept_hash(row.root(), redact.is_some()));
        let mut shown = ObjectWriter::default();
        shown
            .copy(public.root(), &|_, _| true)
            .put_some(KEPT_HASH, kept_hash)
            .put_some(PRIVATE_HASH, names_private.then(|| sha256_hex(&private)));
        let replayed =
            Event::read(event.event_type(), payload.unwrap_or(public.root())).and_then(Result::ok);
        Ok(Parts {
            shown: CanonicalJson::encode(&shown.finish())
                .ok_or_else(|| unstorable(&"it has no canonical form"))?,
            private,
            names_private,
            event: replayed.ok_or_else(|| unstorable(&"it could not be read back"))?,
        })
    }

    /// Takes out of the event what neither the chain nor `redact` may see, and returns the part of
    /// it that the private row keeps.
    fn take_never_shown(
        &self,
        event: &mut Event,
        input_place: Option<KeptIn>,
    ) -> Option<ObjectWriter> {
        let (name, value) = match event {
            Event::SessionOpened(opened) => {
                let members = opened.never_shown.take()?;
                let mut kept = ObjectWriter::default();
                kept.copy(members.parse().ok()?.root(), &|_, _| true);
                return Some(kept);
            }
            Event::Blocked(denied)
            | Event::SodViolation(denied)
            | Event::LimitViolation(denied) => {
                // Whoever redacts the chain would not expect the store to keep the arguments of
                // denied calls.
                let by_default = if self.redact.is_some() {
                    DeniedInput::None
                } else {
                    DeniedInput::Private
                };
                return match (self.denied_input.get().unwrap_or(by_default), input_place) {
                    (DeniedInput::None, _) => take_arguments(denied).and(None),
                    (DeniedInput::Private, None) => take_arguments(denied),
                    (DeniedInput::Chain, _) | (DeniedInput::Private, Some(_)) => None,
                };
            }
            // `redact` would not find a secret inside this text.
            Event::CheckAllowed(check) | Event::CheckResumed(check) if self.redact.is_some() => {
                return check.input_as_sent.take().and(None);
            }
            // A label is a copy of an argument, so there is none where arguments may not be stored.
            Event::CheckAllowed(check) | Event::CheckResumed(check)
                if !check.per_labels.is_empty() && input_place != Some(KeptIn::Hash) =>
            {
                ("perLabels", CanonicalJson::encode(&check.per_labels)?)
            }
            Event::ApprovalRequested(request) => {
                request.forgets_input = input_place == Some(KeptIn::Hash);
                ("purchase", request.purchase.take()?)
            }
            Event::PaymentDecided(decided) => ("purchase", decided.purchase.take()?),
            _ => return None,
        };
        let mut kept = ObjectWriter::default();
        kept.put(name, &value);
        Some(kept)
    }
}

/// Takes a denied call's arguments out of its event, with what came beside them.
fn take_arguments(denied: &mut CheckDenied) -> Option<ObjectWriter> {
    let mut taken: Option<ObjectWriter> = None;
    for (name, value) in [
        ("input", &mut denied.input),
        ("links", &mut denied.links),
        ("meta", &mut denied.meta),
    ] {
        if let Some(value) = value.take() {
            taken.get_or_insert_default().put(name, &value);
        }
    }
    taken
}

fn private_row(salt: Option<&str>, payload: Option<Value>, kept: Option<Json>) -> String {
    let mut row = ObjectWriter::default();
    row.put_some("salt", salt)
        .put_some("payload", payload)
        .put_some("kept", kept)
        .finish()
        .into_string()
}

/// Returns the payload without the members that `keep` holds back, and whether it had any.
fn move_off_chain(
    payload: Value,
    off_chain: &[(&str, KeptIn)],
    salt: &str,
    kept: &mut ObjectWriter,
) -> Result<(Json, bool)> {
    let mut public = ObjectWriter::default();
    let mut has_moved = false;
    for (name, value) in payload
        .sorted_members()
        .into_iter()
        .filter(|(name, _)| name != PRIVATE_HASH && name != KEPT_HASH)
    {
        let place = off_chain
            .iter()
            .find(|(member, _)| *member == name && !value.is_nullish());
        match place.map_or(KeptIn::Chain, |(_, place)| *place) {
            KeptIn::Chain => {
                public.put(&name, &value);
                continue;
            }
            KeptIn::Private => _ = kept.put(&name, &value),
            KeptIn::Hash => {
                let text = value.canonical().map_err(|problem| unstorable(&problem))?;
                public.put(
                    &format!("{name}Sha256"),
                    &sha256_hex(&[salt, text.as_str()].concat()),
                );
            }
        }
        has_moved = true;
        if name == "reason" {
            public.put("reason", REASON_OFF_CHAIN);
        }
    }
    Ok((public.finish(), has_moved))
}

/// These hold nobody's data, and a record without them would be untrue, so `redact` cannot change
/// them.
const MARKS: [&str; 5] = [
    "forgetsInput",
    "hasOnBehalfOf",
    "inputDiffers",
    "standIns",
    "subjectTag",
];

fn redacted(redact: &Redact, payload: Value, event_type: &str) -> Result<Document<'static>> {
    let failed = |problem| {
        Error::new(
            ErrorCode::CallbackFailed,
            format!("redact {problem} for {event_type}"),
        )
    };
    let text =
        redact(payload.raw(), event_type).map_err(|cause| failed("failed").caused_by(cause))?;
    let is_storable =
        |shown: &Document| shown.root().is_object() && shown.root().canonical().is_ok();
    let shown = Document::parse(text, PAYLOAD_DEPTH)
        .ok()
        .filter(is_storable)
        .ok_or_else(|| failed("must return a JSON object"))?;
    if MARKS.iter().all(|mark| payload.get(mark).is_missing()) {
        return Ok(shown);
    }
    parse(
        ObjectWriter::default()
            .copy(shown.root(), &|name, _| !MARKS.contains(&name))
            .copy(payload, &|name, _| MARKS.contains(&name))
            .finish(),
    )
}

/// Returns the part of a payload that the state depends on. The rest is gone once `redact` drops
/// it.
fn needed(
    event: &Event,
    payload: Value,
    registry: &Registry,
    is_redacted: bool,
) -> Result<Document<'static>> {
    let is_needed = |name: &str, _: Value| match name {
        "output" | "error" | "reason" | "detail" | PRIVATE_HASH => false,
        "inputSha256" | "outputSha256" | "errorSha256" | "reasonSha256" => false,
        "inputAsSent" | "inputAsSentSha256" | "inputDiffers" | "standIns" => false,
        "linksSha256" | "meta" | "metaSha256" | "answers" | "answersSha256" => false,
        // `StoredEvent::read` takes an approval's arguments from `kept`, if they are there unchanged.
        "input" => {
            matches!(event, Event::ApprovalRequested(request) if is_redacted || request.forgets_input)
        }
        "links" => matches!(event, Event::ApprovalRequested(_)),
        // A session's reader gets the label that it was opened with, whatever `redact` makes of it.
        "label" | "externalRef" => is_redacted && matches!(event, Event::SessionOpened(_)),
        "request" => payload.get("execute").as_bool() == Some(true),
        _ => true,
    };
    let mut kept = ObjectWriter::default();
    kept.copy(payload, &is_needed);
    if !payload.get("error").is_nullish() {
        // That a call failed is kept, though not why.
        kept.put("error", &true);
    }
    if let Some(check) = event.as_allow() {
        let counted = counted_fields(check, registry);
        let is_counted = |name: &str, _: Value| counted.contains(&name);
        kept.put(
            "input",
            &ObjectWriter::default()
                .copy(payload.get("input"), &is_counted)
                .finish(),
        );
    }
    parse(kept.finish())
}

/// Returns the names of the arguments that the call's quotas add up.
fn counted_fields<'a>(check: &CheckAllowed, registry: &'a Registry) -> Vec<&'a str> {
    let agent = registry.agents.get(&check.agent_name);
    let limits = agent.and_then(|agent| registry.limits(agent, &check.skill_ref));
    let quotas = limits.into_iter().flat_map(|limits| &limits.quotas);
    quotas.filter_map(|quota| quota.field.as_deref()).collect()
}

fn parse(text: Json) -> Result<Document<'static>> {
    Document::parse(text.into_string(), PAYLOAD_DEPTH).map_err(|error| unstorable(&error))
}
