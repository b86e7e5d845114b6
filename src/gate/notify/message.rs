//! What a notification says. A receiver learns nothing that a skill's own `keep`, `deniedInput`,
//! `redact` or `erase` would hide.

use super::Subscription;
use crate::calendar::iso;
use crate::error::{Result, excerpt};
use crate::gate::events::{Event, NotificationType};
use crate::gate::journal::{ERASED, StoredEvent};
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::registry::Registry;
use crate::json::{Json, ObjectWriter, Value, name_of};
use crate::mixed_scripts::foreign_letters;
use crate::object;
use crate::policy::{Keep, KeptIn};

/// An agent chooses how long its texts and arguments are. These limits keep it from making a
/// message that a receiver refuses.
const TEXT_CHARS: usize = 500;
const INPUT_BYTES: usize = 16 << 10;

pub struct Sources<'a> {
    /// The event to tell of. When denials are summed up, this is the latest of them.
    pub event: &'a StoredEvent,
    pub count: u64,
    pub registry: &'a Registry,
    pub approval: Option<&'a ApprovalRow>,
    /// The event that asked for that approval, unless a prune has dropped it.
    pub request: Option<&'a StoredEvent>,
}

impl Sources<'_> {
    /// Returns a member that may hold a call's arguments. It comes from the private row only if the
    /// skill has not itself asked to keep those off the chain.
    fn quoting<'a>(&self, event: &'a StoredEvent, skill_ref: &str, name: &str) -> Value<'a> {
        let own = self.registry.keep_of(skill_ref, event.seq, Keep::CHAIN);
        let value = event.visible(name);
        if own.input == KeptIn::Chain && !value.is(ERASED) {
            value
        } else {
            event.shown().get(name)
        }
    }
}

fn put_text(data: &mut ObjectWriter, name: &str, value: Value) {
    if let Some(text) = value.as_str() {
        data.put(name, excerpt(&text, TEXT_CHARS));
    }
}

fn put_approval(data: &mut ObjectWriter, approval: &ApprovalRow, request: Value) {
    let (subject, step) = if approval.session_id().is_some() {
        ("sessionId", "skill")
    } else {
        ("requestHash", "taskId")
    };
    let reasons: Vec<String> = request
        .get("rules")
        .items()
        .map(|rule| excerpt(&rule.get("reason").text(), TEXT_CHARS).into())
        .collect();
    data.put("approvalId", &approval.id)
        .put(subject, &approval.run_id)
        .put("agent", &approval.agent)
        .put(step, excerpt(&approval.step_key, TEXT_CHARS))
        .put("reasons", &reasons)
        .put("expiresAt", &iso(approval.expires_at));
}

impl Subscription {
    pub(in crate::gate) fn message(&self, sources: &Sources) -> Result<Json> {
        let mut data = ObjectWriter::default();
        let event = sources.event;
        let payload = event.shown();
        let request = sources.request.map_or(Value::MISSING, StoredEvent::shown);
        let read = event.read()?;
        let entity_id = event.text("entity_id");
        let page = if let Some(approval) = sources.approval {
            put_approval(&mut data, approval, request);
            let outcome = match &read {
                Event::ApprovalResolved(resolved) => Some(name_of(&resolved.outcome)),
                Event::ApprovalWithdrawn(_) => Some("withdrawn".into()),
                Event::ApprovalExpired(_) => Some("expired".into()),
                _ => None,
            };
            data.put_some("outcome", outcome);
            ["approvals/", &entity_id]
        } else if let Some(denial) = read.as_denial() {
            data.put("count", &sources.count)
                .put("checkId", &event.text("id"))
                .put("sessionId", &entity_id);
            for (name, member) in [
                ("agent", "agentName"),
                ("skill", "skillRef"),
                ("code", "code"),
                ("ruleId", "ruleId"),
            ] {
                put_text(&mut data, name, payload.get(member));
            }
            if self.include_input || !denial.code.may_quote_input() {
                put_text(
                    &mut data,
                    "reason",
                    sources.quoting(event, &denial.skill_ref, "reason"),
                );
            }
            ["session?id=", &entity_id]
        } else if self.kind == NotificationType::GateFrozen {
            put_text(&mut data, "by", event.root().at("actor.name"));
            put_text(&mut data, "reason", payload.get("reason"));
            ["", ""]
        } else {
            data.put("requestHash", &entity_id);
            put_text(&mut data, "agent", payload.get("agentId"));
            put_text(&mut data, "reason", payload.get("reason"));
            ["payment?hash=", &entity_id]
        };
        let input = match (sources.approval, sources.request) {
            (Some(approval), Some(request)) => {
                sources.quoting(request, &approval.step_key, "input")
            }
            (Some(_), None) => Value::MISSING,
            (None, _) => payload.get("input"),
        };
        if self.include_input && input.raw().len() <= INPUT_BYTES {
            data.put_present("input", input);
            data.put_some(
                "mixedScripts",
                (!foreign_letters(input.raw()).is_empty()).then_some(true),
            );
        }
        data.put_some(
            "link",
            self.public_url
                .as_ref()
                .map(|url| [url, "/#/", page[0], page[1]].concat()),
        );
        Ok(
            object! { "type": self.kind, "timestamp": event.text("occurred_at"), "data": data.finish() },
        )
    }
}
