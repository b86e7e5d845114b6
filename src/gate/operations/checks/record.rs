//! Recording what became of an allowed call.

use std::rc::Rc;

use serde::Deserialize;

use crate::gate::action::{Effect, Facts, Input, Reply, step};
use crate::gate::events::{Event, ResultRecorded};
use crate::gate::journal::Tx;
use crate::gate::operations::registry::require_uuid;
use crate::gate::operations::sessions::session_to_change;
use crate::gate::operations::{Gate, OperationError, OperationResult};
use crate::gate::state::calls::Call;
use crate::gate::users::Caller;
use crate::govern::is_stand_in;
use crate::host::LocalFuture;
use crate::json::{CanonicalJson, Invalid};
use crate::limits::RECORDS_FOR_A_CHECK;
use crate::makerchecker::wire::RecordMember;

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

/// Returns the call, if the caller may say what has become of it. That may be long after its session has closed.
fn call_to_report(tx: &Tx, session_id: &str, check_id: &str) -> OperationResult<Rc<Call>> {
    require_uuid("checkId", check_id)?;
    let session = session_to_change(tx, session_id)?;
    let Some(call) = tx
        .state
        .call(check_id)?
        .filter(|call| call.session_seq == session.seq)
    else {
        return Err(OperationError::CheckNotFound {
            check_id: check_id.into(),
            session_id: session_id.into(),
        }
        .into());
    };
    match call
        .agent_to_record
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
            if call.records >= RECORDS_FOR_A_CHECK {
                return Err(OperationError::TooManyRecords { check_id }.into());
            } else if effects.contains(&Effect::Repeated) {
                tx.require_room()?;
            }
            let recorded = ResultRecorded {
                private_sha256: None,
                answers: request.answers.clone(),
                check_id,
                error: request.error.clone(),
                input_differs: request.input_differs,
                output: request.output.clone(),
                repeat_of: call.first_record_id.as_deref().map(String::from),
                session_id: session_id.clone(),
                skill_ref: call.allowed_skill.as_deref().unwrap_or_default().into(),
                stand_ins: request.stand_ins(),
            };
            Ok(tx.add(&session_id, Event::ResultRecorded(recorded))?)
        })
    }
}
