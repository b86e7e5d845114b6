//! Decides recorded calls again under another policy, one event at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::report::{RecordedCall, ReplayReport};
use super::revealed_values::RevealedValues;
use super::sandbox::{CallDecision, Sandbox, SandboxCall, SandboxSession};
use super::unfinished::{Unfinished, UnfinishedCall};
use crate::audit::Part;
use crate::calendar::{iso, parse_rfc3339};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::Gate;
use crate::gate::events::Event;
use crate::gate::journal::StoredEvent;
use crate::gate::operations::sessions::Parties;
use crate::gate::store::Pace;
use crate::host::{Host, Millis};
use crate::json::{CanonicalJson, Document, Value};
use crate::makerchecker::wire::ExplainedDecision;
use crate::policy::paths::Links;

/// Denials that come from something other than the policy. So do all that begin with `approval_`.
const NOT_BY_POLICY: [&str; 8] = [
    "agent_not_active",
    "gate_frozen",
    "input_inexact",
    "repeated_key",
    "skill_deprecated",
    "tool_changed",
    "ungoverned_payment",
    "unmapped_tool",
];

/// Returns a member of an event's payload, as far as the record shows it. A bundle may come from a
/// server or have been through `redact`, so its events are not read as the gate's own types.
type Shown<'s, 'a> = &'s dyn Fn(&str) -> Value<'a>;

pub struct Replay {
    sandbox: Sandbox,
    /// The sessions by their recorded ids. Closing one lets go of its context.
    sessions: BTreeMap<String, Option<Rc<SandboxSession>>>,
    /// The approvals whose call this policy denies or allows outright, so that their use adds
    /// nothing.
    needless_approvals: BTreeSet<String>,
    unfinished: Unfinished,
    revealed: RevealedValues,
    /// The seq of the bundles' first event.
    first_seq: Option<u64>,
    report: ReplayReport,
}

/// Returns `None` for a value that is not an object, such as one that is hidden or erased.
fn object_in(value: Value) -> Option<CanonicalJson> {
    CanonicalJson::of(value).ok().filter(|_| value.is_object())
}

fn time_of(event: Value) -> Result<Millis> {
    parse_rfc3339(&event.get("occurred_at").text()).ok_or_else(|| {
        Error::new(
            ErrorCode::InvalidArgument,
            "an event of the bundle has no time",
        )
    })
}

/// Returns what was decided at the time, or `None` if the event is not a decision of the policy.
fn recorded_decision(event_type: &str, shown: Shown) -> Option<CallDecision> {
    let (decision, code, rules): (_, _, Vec<Value>) = match event_type {
        "proxy.check.allowed" | "proxy.check.resumed" => {
            (ExplainedDecision::Allow, None, Vec::new())
        }
        "approval.requested" => {
            let rules = shown("rules").items().map(|rule| rule.get("id")).collect();
            (
                ExplainedDecision::Ask,
                Some("approval_required".into()),
                rules,
            )
        }
        _ if event_type.starts_with("enforcement.") => {
            let code = shown("code").text().into_owned();
            if code.starts_with("approval_") || NOT_BY_POLICY.contains(&code.as_str()) {
                return None;
            }
            (ExplainedDecision::Deny, Some(code), vec![shown("ruleId")])
        }
        _ => return None,
    };
    let rules = rules
        .into_iter()
        .filter_map(Value::as_str)
        .map(String::from)
        .collect();
    Some(CallDecision {
        decision,
        rules,
        code,
        reason: None,
    })
}

impl Replay {
    pub fn new(host: Rc<dyn Host>, policy: Value) -> Result<Self> {
        Ok(Self {
            sandbox: Sandbox::new(host, policy)?,
            sessions: BTreeMap::new(),
            needless_approvals: BTreeSet::new(),
            unfinished: Unfinished::default(),
            revealed: RevealedValues::default(),
            first_seq: None,
            report: ReplayReport::default(),
        })
    }

    fn add_event(&mut self, event: Value, shown: Shown) -> Result<()> {
        let is_of_session = event.get("entity_type").is("proxy_session");
        // A payment's approval and a flow's denial have no session.
        let Some(session_id) = if is_of_session {
            event.get("entity_id")
        } else {
            shown("sessionId")
        }
        .as_str() else {
            return Ok(());
        };
        match &*event.get("event_type").text() {
            "proxy.session.opened" => {
                let has_context = shown("hasContext").as_bool() == Some(true);
                let context = object_in(shown("context"))
                    .or((!has_context).then(CanonicalJson::empty_object));
                let session = self.sandbox.open_session(
                    &event.at("actor.name").text(),
                    context,
                    Parties::in_opening(shown),
                );
                self.sessions
                    .insert(session_id.to_string(), Some(Rc::new(session)));
            }
            "proxy.session.closed" => _ = self.sessions.insert(session_id.to_string(), None),
            "proxy.check.released" => self
                .unfinished
                .release(&mut self.sandbox, &shown("checkId").text())?,
            "proxy.result.recorded" => self.unfinished.record(
                &mut self.sandbox,
                &shown("checkId").text(),
                time_of(event)?,
            )?,
            event_type => {
                if event_type == "proxy.check.resumed"
                    && !self
                        .unfinished
                        .resume(&mut self.sandbox, &shown("checkId").text())?
                {
                    return Ok(());
                }
                if let Some(recorded) = recorded_decision(event_type, shown) {
                    let session = self.session(&session_id);
                    self.add_call(event, shown, &session, recorded)?;
                }
            }
        }
        Ok(())
    }

    /// Finds the session, or makes a stand-in for one that was opened before the record begins.
    fn session(&mut self, id: &str) -> Rc<SandboxSession> {
        if let Some(Some(session)) = self.sessions.get(id) {
            return session.clone();
        }
        let session = Rc::new(self.sandbox.join_session());
        self.sessions.insert(id.to_owned(), Some(session.clone()));
        session
    }

    fn add_call(
        &mut self,
        event: Value,
        shown: Shown,
        session: &Rc<SandboxSession>,
        was: CallDecision,
    ) -> Result<()> {
        let did_run = was.decision == ExplainedDecision::Allow;
        let is_request = was.decision == ExplainedDecision::Ask;
        let approval_id = shown("approvalId").text();
        let is_approved = did_run && !approval_id.is_empty();
        let is_resumed = event.get("event_type").is("proxy.check.resumed");
        if is_approved && !is_resumed && self.needless_approvals.contains(&*approval_id) {
            self.unfinished
                .rename(&approval_id, shown("checkId").text().into_owned());
            return Ok(());
        }
        let agent = shown("agentName").text();
        let skill = shown(if is_request { "stepKey" } else { "skillRef" }).text();
        let now = time_of(event)?;
        // What is left of arguments that were cut short is not what was decided.
        let input = object_in(shown("input")).filter(|_| shown("inputBytes").is_missing());
        let links = object_in(shown("links"))
            .and_then(|links| Links::try_from(links).ok())
            .unwrap_or_default();
        let call = SandboxCall {
            session,
            agent: &agent,
            skill: &skill,
            input: input.as_ref(),
            links: &links,
            now,
        };
        let tried = self.sandbox.decide(&call)?;

        let decision = tried.hidden.is_none().then_some(tried.decided.decision);
        // An approved or resumed call was counted earlier. It is counted again only if it would be
        // denied at this point.
        if !(is_approved || is_resumed) || decision == Some(ExplainedDecision::Deny) {
            let recorded = RecordedCall {
                event,
                session_id: shown("sessionId"),
                agent: &agent,
                skill: &skill,
            };
            self.report.count(&recorded, &was, &tried);
        }
        if is_request && decision.is_some_and(|decision| decision != ExplainedDecision::Ask) {
            self.needless_approvals.insert(approval_id.to_string());
        }
        let would_run = match decision {
            Some(ExplainedDecision::Allow) => true,
            Some(ExplainedDecision::Ask) | None => did_run,
            Some(ExplainedDecision::Deny) => false,
        };
        if !would_run {
            return Ok(());
        }
        let charges = self.sandbox.count_as_run(&call, tried)?;
        // Only a call with a claim can be released or paused.
        if is_request || !shown("claimTag").is_missing() {
            let call = UnfinishedCall {
                session: session.clone(),
                skill: skill.into_owned(),
                charges,
                charged_at: now,
                is_released: false,
            };
            let id = shown(if is_request { "approvalId" } else { "checkId" });
            self.unfinished.add(id.text().into_owned(), call);
        }
        Ok(())
    }

    /// The private arguments of an approval are part of the state, so only the typed event has
    /// them.
    fn add_stored_event(&mut self, event: &StoredEvent) -> Result<()> {
        let is_request = event.root().get("event_type").is("approval.requested");
        let asked = match is_request.then(|| event.read()).transpose()? {
            Some(Event::ApprovalRequested(request)) => Some(request.input),
            _ => None,
        };
        let asked = asked.as_ref().map(CanonicalJson::parse);
        self.add_event(event.root(), &|name| match &asked {
            Some(input) if name == "input" => input.root(),
            _ => event.visible(name),
        })
    }

    /// Notes a prune, unless the bundles include archives of what it deleted.
    fn note_prune(&mut self, event: Value) {
        let seq = || event.get("seq").text().parse().unwrap_or(0);
        let first_seq = *self.first_seq.get_or_insert_with(seq);
        if event.get("event_type").is("audit.pruned")
            && let Some(through_seq) = event.at("payload.throughSeq").as_f64()
            && (through_seq as u64) < first_seq
        {
            self.report.pruned_before = event.at("payload.before").as_str().map(String::from);
        }
    }

    pub(super) fn add_part(&mut self, part: Part) -> Result<()> {
        let event = match part {
            Part::Manifest(_) | Part::Subjects(_) => return Ok(()),
            Part::Row(entry) => return self.revealed.add(entry),
            Part::Event(event) => event,
        };
        self.note_prune(event);
        let values = self.revealed.take(event);
        let values = values.as_ref().and_then(|values| values.parse().ok());
        let values = values.as_ref().map_or(Value::MISSING, Document::root);
        let payload = event.get("payload");
        self.add_event(event, &|name| {
            Some(values.get(name))
                .filter(|value| !value.is_missing())
                .unwrap_or_else(|| payload.get(name))
        })
    }

    /// Reads the chains that the gate holds now, with their private rows. `progress` is told the
    /// bytes and events read.
    pub async fn of_gate(
        mut self,
        gate: &Rc<Gate>,
        progress: &dyn Fn(u64, u64) -> Result<()>,
    ) -> Result<ReplayReport> {
        let journal = &gate.journal;
        let held = gate.chains_as_stored().await?;
        let mut bytes = 0;
        let mut events = 0;
        for span in held.spans() {
            let mut reader = span.reader(journal);
            while !reader.is_done() {
                reader.pause().await;
                for event in journal
                    .next_held(&mut reader, &span.end, Pace::Yielding)
                    .await?
                {
                    bytes += event.root().raw().len() as u64;
                    events += 1;
                    self.add_stored_event(&event)?;
                }
                progress(bytes, events)?;
            }
        }
        self.report.pruned_before = held.pruned_before.map(iso);
        Ok(self.report)
    }

    pub(super) fn into_report(self) -> ReplayReport {
        self.report
    }
}
