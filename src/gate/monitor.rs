//! What this gate has decided since it started, and how long that took. None of it is state: it is
//! counted once it is committed, by the gate that decided, and never in a replay.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;

use super::events::{DenialCode, Event, Header};
use crate::error::excerpt;
use crate::json::{Json, ObjectWriter, name_of};
use crate::object;
use crate::sbo3l::wire::Decision;

/// Bounds the metrics' series. The codes are the gate's and the rules are an administrator's, but a
/// gate that runs for long can see many policies.
const MOST_SERIES: usize = 1_000;
/// Names are cut to this length, since a denied check may name an agent or a skill of any length.
const NAME_CHARS: usize = 200;
/// Each bucket's upper bound, in microseconds and as Prometheus shows it.
pub const BUCKETS: [(u64, &str); 11] = [
    (100, "0.0001"),
    (500, "0.0005"),
    (1_000, "0.001"),
    (5_000, "0.005"),
    (10_000, "0.01"),
    (50_000, "0.05"),
    (100_000, "0.1"),
    (500_000, "0.5"),
    (1_000_000, "1"),
    (5_000_000, "5"),
    (u64::MAX, "+Inf"),
];

#[derive(Default)]
pub struct Histogram {
    /// Each counts the times that fit its bucket and no earlier one.
    pub counts: [Cell<u64>; BUCKETS.len()],
    pub sum_micros: Cell<u64>,
}

impl Histogram {
    pub fn observe(&self, micros: u64) {
        let fitting = self
            .counts
            .iter()
            .zip(BUCKETS)
            .find(|(_, (most, _))| micros <= *most);
        fitting
            .into_iter()
            .for_each(|(count, _)| count.update(|count| count + 1));
        self.sum_micros.update(|sum| sum.saturating_add(micros));
    }
}

/// A check or a payment that an operation has decided.
pub struct Decided {
    /// `kind`, `outcome` and `code`, as the labels of a series.
    labels: String,
    rule_id: String,
    /// The log line for the listener, if there is one.
    line: Option<ObjectWriter>,
}

/// Gets each decision, export and fault, and sums of refused keys. A line has ids and codes, and
/// never a key, a subject, a call's arguments or a denial's reason.
pub type Listener = Box<dyn Fn(Json)>;

#[derive(Default)]
pub struct Monitor {
    /// The number of decisions in each series, by the series' labels.
    pub decisions: RefCell<BTreeMap<String, u64>>,
    pub decision_times: Histogram,
    pub commit_times: Histogram,
    pub listener: OnceCell<Listener>,
    /// How many keys were refused since the last line about them, while another line is to follow.
    refused_keys: Cell<Option<u64>>,
}

fn labels(kind: &str, outcome: &str, code: &str) -> String {
    [
        "kind=\"",
        kind,
        "\",outcome=\"",
        outcome,
        "\",code=\"",
        &label_value(code),
        "\"",
    ]
    .concat()
}

/// Makes text safe as a Prometheus label's value, since the ids in a payment policy can be any
/// text.
fn label_value(text: &str) -> String {
    excerpt(text, NAME_CHARS)
        .chars()
        .map(|it| {
            if it < ' ' || it == '"' || it == '\\' {
                '_'
            } else {
                it
            }
        })
        .collect()
}

fn text(value: &Option<String>) -> &str {
    value.as_deref().unwrap_or("")
}

impl Monitor {
    pub fn decision_in(&self, header: &Header, event: &Event) -> Option<Decided> {
        let denial_code;
        let [outcome, code, rule_id, agent, skill, approval_id]: [&str; 6] = match event {
            Event::CheckAllowed(it) => [
                "allowed",
                "",
                "",
                &it.agent_name,
                &it.skill_ref,
                text(&it.approval_id),
            ],
            Event::PaymentDecided(it) => {
                let outcome = match it.receipt.decision {
                    Decision::Allow => "allowed",
                    Decision::Deny => "denied",
                    Decision::RequiresHuman => "asked",
                };
                let code = text(&it.receipt.deny_code);
                let rule_id = text(&it.matched_rule_id);
                [
                    outcome,
                    code,
                    rule_id,
                    &it.agent_id,
                    "",
                    text(&it.approval_id),
                ]
            }
            Event::PaymentFailed(it) => ["denied", &it.code, "", &it.agent_id, "", ""],
            _ => {
                let it = event.as_denial()?;
                let outcome = if it.code == DenialCode::ApprovalRequired {
                    "asked"
                } else {
                    "denied"
                };
                denial_code = name_of(&it.code);
                [
                    outcome,
                    &denial_code,
                    text(&it.rule_id),
                    &it.agent_name,
                    &it.skill_ref,
                    text(&it.approval_id),
                ]
            }
        };
        let [kind, id_name, entity_name] = match event.session_id() {
            Some(_) => ["tool", "checkId", "sessionId"],
            None => ["payment", "eventId", "requestHash"],
        };
        let line = self.listener.get().map(|_| {
            let mut line = ObjectWriter::default();
            let members = [
                ("event", "decision"),
                ("kind", kind),
                ("outcome", outcome),
                ("code", code),
                ("ruleId", rule_id),
                ("user", header.actor_name),
                ("agent", agent),
                ("skill", skill),
                (id_name, header.id),
                (entity_name, header.entity_id),
                ("approvalId", approval_id),
            ];
            for (name, value) in members.into_iter().filter(|(_, value)| !value.is_empty()) {
                line.put(name, excerpt(value, NAME_CHARS));
            }
            line
        });
        Some(Decided {
            labels: labels(kind, outcome, code),
            rule_id: label_value(rule_id),
            line,
        })
    }

    /// Passes a fault to the listener. Returns `false` if there is no listener.
    pub fn tell_of_fault(&self, path: &str, code: &str, message: &str) -> bool {
        let line = || object! { "event": "fault", "code": code, "path": excerpt(path, NAME_CHARS), "message": message };
        self.listener
            .get()
            .map(|listener| listener(line()))
            .is_some()
    }

    pub fn tell(&self, line: Json) {
        if let Some(listener) = self.listener.get() {
            listener(line);
        }
    }

    /// Returns whether this refusal is the first of a run, so that its caller must see to the lines.
    pub fn count_refused_key(&self) -> bool {
        let before = self.refused_keys.get();
        self.refused_keys.set(Some(before.unwrap_or(0) + 1));
        before.is_none() && self.listener.get().is_some()
    }

    /// Returns `false`, which ends the run, if no key was refused since the last line.
    pub fn tell_of_refused_keys(&self) -> bool {
        let Some(count @ 1..) = self.refused_keys.take() else {
            return false;
        };
        self.refused_keys.set(Some(0));
        self.tell(object! { "event": "refused_keys", "count": count });
        true
    }

    pub fn count(&self, decided: Decided, micros: u64) {
        self.decision_times.observe(micros);
        {
            let mut decisions = self.decisions.borrow_mut();
            let series_of = |rule_id| [&decided.labels, ",rule=\"", rule_id, "\""].concat();
            let mut series = series_of(&decided.rule_id);
            if decisions.len() >= MOST_SERIES
                && !decided.rule_id.is_empty()
                && !decisions.contains_key(&series)
            {
                series = series_of("(other)");
            }
            *decisions.entry(series).or_default() += 1;
        }
        if let Some((listener, mut line)) = self.listener.get().zip(decided.line) {
            listener(line.put("micros", &micros).finish());
        }
    }
}
