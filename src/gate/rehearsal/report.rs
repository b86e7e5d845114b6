//! What a replay found, by rule.

use serde::Serialize;
use tsify::Tsify;

use super::sandbox::{CallDecision, Hidden, SandboxDecision};
use crate::json::Value;
use crate::makerchecker::wire::ExplainedDecision;

const EXAMPLES_OF_A_CHANGE: usize = 3;

/// Each call is counted once: as unchanged, as unseen, or by the other decision that it would get.
#[derive(Default, Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ReplayReport {
    calls: u64,
    unchanged: u64,
    unseen: UnseenCalls,
    would_deny: u64,
    would_hold: u64,
    would_allow: u64,
    /// The changed decisions, in the order in which each kind first occurred.
    changes: Vec<ReplayChange>,
    /// The time before which the gate's history was pruned, and so is not replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pruned_before: Option<String>,
    /// If calls are unseen: how many of the bundles were exported without `reveal`, if any were.
    #[serde(skip_serializing_if = "Option::is_none")]
    plain_bundles: Option<u64>,
}

/// Counts the calls that could not be decided, by what the policy reads and the record does not
/// show.
#[derive(Default, Serialize, Tsify)]
struct UnseenCalls {
    arguments: u64,
    context: u64,
}

/// The calls whose decision changes in one way, for one cause.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
struct ReplayChange {
    recorded: ExplainedDecision,
    replayed: ExplainedDecision,
    /// The rule that would stop the calls. For calls that would be allowed, the one that stopped
    /// them.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_id: Option<String>,
    code: String,
    calls: u64,
    /// The first three of these calls.
    examples: Vec<ReplayExample>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
struct ReplayExample {
    seq: String,
    at: String,
    session_id: String,
    agent: String,
    skill: String,
}

pub(super) struct RecordedCall<'a> {
    pub event: Value<'a>,
    pub session_id: Value<'a>,
    pub agent: &'a str,
    pub skill: &'a str,
}

impl RecordedCall<'_> {
    fn example(&self) -> ReplayExample {
        ReplayExample {
            seq: self.event.get("seq").text().into(),
            at: self.event.get("occurred_at").text().into(),
            session_id: self.session_id.text().into(),
            agent: self.agent.into(),
            skill: self.skill.into(),
        }
    }
}

impl ReplayReport {
    pub(super) fn with_plain_bundles(self, count: u64) -> Self {
        let has_unseen = self.unseen.arguments + self.unseen.context > 0;
        Self {
            plain_bundles: (has_unseen && count > 0).then_some(count),
            ..self
        }
    }

    pub(super) fn count(
        &mut self,
        call: &RecordedCall,
        was: &CallDecision,
        tried: &SandboxDecision,
    ) {
        let recorded = was.decision;
        let replayed = tried.decided.decision;
        self.calls += 1;
        *match (tried.hidden, replayed) {
            (Some(Hidden::Arguments), _) => &mut self.unseen.arguments,
            (Some(Hidden::Context), _) => &mut self.unseen.context,
            _ if replayed == recorded => &mut self.unchanged,
            (None, ExplainedDecision::Deny) => &mut self.would_deny,
            (None, ExplainedDecision::Ask) => &mut self.would_hold,
            (None, ExplainedDecision::Allow) => &mut self.would_allow,
        } += 1;
        if tried.hidden.is_some() || replayed == recorded {
            return;
        }
        let cause = if replayed == ExplainedDecision::Allow {
            was
        } else {
            &tried.decided
        };
        let code = cause.code.as_deref().unwrap_or("");
        for index in 0..cause.rules.len().max(1) {
            let rule_id = cause.rules.get(index);
            let is_same = |change: &&mut ReplayChange| {
                (change.recorded, change.replayed) == (recorded, replayed)
                    && change.rule_id.as_ref() == rule_id
                    && change.code == code
            };
            if let Some(change) = self.changes.iter_mut().find(is_same) {
                change.calls += 1;
                if change.examples.len() < EXAMPLES_OF_A_CHANGE {
                    change.examples.push(call.example());
                }
            } else {
                let rule_id = rule_id.cloned();
                let code = code.into();
                let examples = vec![call.example()];
                self.changes.push(ReplayChange {
                    recorded,
                    replayed,
                    rule_id,
                    code,
                    calls: 1,
                    examples,
                });
            }
        }
    }
}
