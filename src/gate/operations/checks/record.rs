//! Recording what became of an allowed call.

use std::rc::Rc;

use serde::Deserialize;

use crate::error::Result;
use crate::gate::action::{Action, Effect, End, Facts, Input, Phase, Reply, Subject, step};
use crate::gate::events::{Event, ResultRecorded};
use crate::gate::history::PastCall;
use crate::gate::journal::Tx;
use crate::gate::operations::registry::require_uuid;
use crate::gate::operations::sessions::session_to_change;
use crate::gate::operations::{Gate, OperationError, OperationResult};
use crate::gate::rows::Place;
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::calls::Call;
use crate::gate::state::sessions::Session;
use crate::gate::users::Caller;
use crate::govern::is_stand_in;
use crate::host::LocalFuture;
use crate::json::{CanonicalJson, Invalid};
use crate::limits::RECORDS_FOR_A_CHECK;
use crate::makerchecker::wire::{CallOutcome, RecordMember};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RecordRequest {
    pub check_id: String,
    #[serde(default, deserialize_with = "CanonicalJson::or_null")]
    pub output: Option<CanonicalJson>,
    #[serde(default, deserialize_with = "CanonicalJson::or_null")]
    pub error: Option<CanonicalJson>,
    /// A list of what the tool was told while it ran.
    pub answers: Option<CanonicalJson>,
    #[serde(default)]
    pub input_differs: bool,
}

impl RecordRequest {
    fn stand_ins(&self) -> Vec<RecordMember> {
        let members = [
            (RecordMember::Output, &self.output),
            (RecordMember::Error, &self.error),
            (RecordMember::Answers, &self.answers),
        ];
        let holds_stand_in = |member, value: &CanonicalJson| {
            // Few values contain the marker, so this search spares most of them the parsing.
            if !value.as_str().contains("\"unrecorded\":true") {
                return false;
            }
            let value = value.parse();
            match member {
                RecordMember::Answers => value.root().items().any(is_stand_in),
                RecordMember::Output | RecordMember::Error => is_stand_in(value.root()),
            }
        };
        members
            .into_iter()
            .filter_map(|(member, value)| holds_stand_in(member, value.as_ref()?).then_some(member))
            .collect()
    }
}

/// What a record needs to know of its call.
#[derive(Default)]
struct Reported {
    skill_ref: String,
    /// The agent of a call in a shared session, where the keys of other agents must not record it.
    agent: Option<Rc<str>>,
    /// The approval that a release gave back, and that the call has used after all.
    approval_id: Option<String>,
    first_record_id: Option<String>,
    records: u64,
}

fn unfinished_call(tx: &Tx, call: &Call) -> Result<Action<Reported>> {
    let approval = match call.approval_seq.filter(|_| call.phase == Phase::Released) {
        Some(seq) => tx.state.rows.get::<ApprovalRow>(Place::at(seq))?,
        None => None,
    };
    Ok(Action {
        seq: call.seq,
        subject: call.subject,
        phase: call.phase,
        details: Reported {
            skill_ref: String::from(&*call.skill_ref),
            agent: call.agent_to_record.clone(),
            approval_id: approval
                .filter(|approval| approval.phase == Phase::Approved)
                .map(|approval| approval.id.clone()),
            ..Reported::default()
        },
    })
}

fn past_call(session: &Session, call: PastCall) -> Action<Reported> {
    let phase = match call.outcome {
        CallOutcome::Succeeded | CallOutcome::Failed => Phase::Done,
        CallOutcome::Denied => Phase::Ended(End::Denied),
        CallOutcome::Asked => Phase::Ended(End::Held),
        CallOutcome::Unrecorded => Phase::Granted,
        CallOutcome::Paused => Phase::Paused,
        CallOutcome::Released => Phase::Released,
    };
    let is_guarded = !session.shared_with.is_empty() && !matches!(phase, Phase::Ended(_));
    Action {
        seq: call.seq,
        subject: Subject::Tool,
        phase,
        details: Reported {
            skill_ref: call.skill_ref,
            agent: is_guarded.then(|| call.agent.into()),
            approval_id: None,
            first_record_id: call.first_record_id,
            records: call.records,
        },
    }
}

/// Returns the call, if the caller may say what has become of it. That may be long after it has
/// left the state.
fn call_to_report(tx: &Tx, session_id: &str, check_id: &str) -> OperationResult<Action<Reported>> {
    require_uuid("checkId", check_id)?;
    let session = session_to_change(tx, session_id)?;
    let call = match tx.state.call(session_id, check_id)? {
        Some(call) => unfinished_call(tx, &call)?,
        None => tx
            .past_call(check_id)?
            .filter(|call| call.session_seq == session.seq)
            .map(|call| past_call(&session, call))
            .ok_or_else(|| OperationError::CheckNotFound {
                check_id: check_id.into(),
                session_id: session_id.into(),
            })?,
    };
    match call
        .agent
        .as_deref()
        .filter(|agent| !tx.caller.may_act_as(agent))
    {
        Some(agent) => Err(OperationError::NotCallersAgent {
            agent: agent.into(),
        }
        .into()),
        None => Ok(call),
    }
}

impl Gate {
    /// The first record of a check is its outcome. Later ones are kept as repeats, as the
    /// MakerChecker server keeps them.
    pub(in crate::gate) fn record(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        request: RecordRequest,
    ) -> LocalFuture<'static, OperationResult<()>> {
        self.write(caller, move |_, tx| {
            let check_id = request.check_id.clone();
            let is_list = request
                .answers
                .as_ref()
                .is_none_or(|answers| answers.as_str().starts_with('['));
            Invalid::unless(is_list, "answers", "must be a list")?;
            let call = call_to_report(tx, &session_id, &check_id)?;
            let (effects, Reply::Accepted) = step(&call, Input::Record, &Facts::default()) else {
                return Err(OperationError::CheckWasDenied { check_id }.into());
            };
            if call.records >= RECORDS_FOR_A_CHECK.into() {
                return Err(OperationError::TooManyRecords { check_id }.into());
            } else if effects.contains(&Effect::Repeated) {
                tx.require_room()?;
            }
            let recorded = ResultRecorded {
                private_sha256: None,
                answers: request.answers.clone(),
                approval_id: call.details.approval_id,
                check_id,
                error: request.error.clone(),
                input_differs: request.input_differs,
                output: request.output.clone(),
                repeat_of: call.details.first_record_id,
                session_id: session_id.clone(),
                skill_ref: call.details.skill_ref,
                stand_ins: request.stand_ins(),
            };
            Ok(tx.add(&session_id, Event::ResultRecorded(recorded))?)
        })
    }
}
