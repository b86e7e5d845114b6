//! Says which members of an event's payload stay off the chain, and where each goes.

use super::LABELS;
use crate::gate::events::{Event, ResultRecorded};
use crate::gate::state::registry::Registry;
use crate::ids::seq_of_event_id;
use crate::policy::{Keep, KeptIn};

/// Returns the seq of the check or approval with which a call began.
pub(super) fn began_at(id: Option<&str>) -> u64 {
    id.and_then(seq_of_event_id).unwrap_or(u64::MAX)
}

/// Returns the name of the payload's member that may hold credentials, and so stays off the chain.
pub(super) fn credential_field(event: &Event) -> Option<&'static str> {
    match event {
        Event::SkillPublished(skill) if skill.implementation.is_some() => Some("implementation"),
        Event::AgentCreated(agent) if agent.model_config.is_some() => Some("modelConfig"),
        Event::PaymentDecided(decided) if decided.purchase_fingerprint.is_some() => {
            Some("purchaseFingerprint")
        }
        Event::UsersConfigured(configured) if configured.keys.is_some() => Some("keys"),
        Event::AgentUpdated(update) if update.model_config.is_some() => Some("modelConfig"),
        Event::KeyIssued(_) | Event::KeyRevoked(_) | Event::ApprovalDecided(_) => Some("keySha256"),
        _ => None,
    }
}

/// Returns the members of the payload that the skill's `keep` holds off the chain, and where each
/// goes.
pub(super) fn off_chain(
    event: &Event,
    registry: &Registry,
    fallback: Keep,
    is_redacted: bool,
) -> Vec<(&'static str, KeptIn)> {
    if matches!(event, Event::SessionOpened(_) | Event::SessionClosed(_))
        && fallback.input != KeptIn::Chain
    {
        // People find a session by its label, so a hash of it would not do.
        return LABELS.map(|name| (name, KeptIn::Private)).into();
    }
    let Some((skill_ref, began_with)) = event.tool_call() else {
        return Vec::new();
    };
    let began_at = began_at(began_with);
    let Keep { input, output } = registry.keep_of(skill_ref, began_at, fallback);
    let reason = if may_quote_input(event) {
        input
    } else {
        KeptIn::Chain
    };
    // A `redact` that was written for the arguments would miss the copies and the secrets in these.
    let beside_input = if is_redacted {
        input.max(KeptIn::Private)
    } else {
        input
    };
    // Hosts put credentials in `_meta`, since the model cannot see it there. An event that has none
    // must not list it, or every call would be salted and split for nothing.
    let has_meta = match event {
        Event::CheckAllowed(check) | Event::CheckResumed(check) => check.meta.is_some(),
        _ => event
            .as_denial()
            .is_some_and(|denial| denial.meta.is_some()),
    };
    let members = [
        ("links", beside_input),
        (
            "meta",
            if has_meta {
                input.max(KeptIn::Private)
            } else {
                KeptIn::Chain
            },
        ),
        (
            "answers",
            beside_input.max(place_of_shared_answers(event, registry, began_at, fallback)),
        ),
        ("input", input),
        ("inputAsSent", input),
        ("reason", reason),
        ("output", output),
        ("error", input.max(output)),
    ];
    members
        .into_iter()
        .filter(|(_, place)| *place != KeptIn::Chain)
        .collect()
}

/// Returns whether the `reason` of a call's event may quote an argument.
pub(super) fn may_quote_input(event: &Event) -> bool {
    event
        .as_denial()
        .is_none_or(|denial| denial.code.may_quote_input())
}

/// An MCP server on stdio does not say which of its open calls a question is for. Such an answer
/// names the skills of them all, and is kept as the strictest of them asks.
fn place_of_shared_answers(
    event: &Event,
    registry: &Registry,
    began_at: u64,
    fallback: Keep,
) -> KeptIn {
    let Event::ResultRecorded(ResultRecorded {
        answers: Some(answers),
        ..
    }) = event
    else {
        return KeptIn::Chain;
    };
    let answers = answers.parse();
    let skills = answers
        .root()
        .items()
        .flat_map(|answer| answer.get("skillRefs").items());
    skills
        .map(|skill| registry.keep_of(&skill.text(), began_at, fallback).input)
        .fold(KeptIn::Chain, KeptIn::max)
}
