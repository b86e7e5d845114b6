//! Recording what became of an allowed call.

use std::rc::Rc;

use serde::Deserialize;

use crate::gate::events::{Event, ResultRecorded};
use crate::gate::operations::registry::require_uuid;
use crate::gate::operations::sessions::session_to_change;
use crate::gate::operations::{Gate, OperationError, Outcome};
use crate::gate::users::Caller;
use crate::host::LocalFuture;
use crate::json::{CanonicalJson, Invalid};
use crate::limits::RECORDS_FOR_A_CHECK;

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
}

impl Gate {
    /// The first record of a check is its outcome. Later ones are kept as repeats, as the server keeps them.
    pub(in crate::gate) fn record(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        request: RecordRequest,
    ) -> LocalFuture<'static, Outcome<()>> {
        self.write(caller, move |_, tx| {
            let check_id = request.check_id.clone();
            require_uuid("checkId", &check_id)?;
            let is_list = request.answers.as_ref().is_none_or(|answers| answers.as_str().starts_with('['));
            Invalid::unless(is_list, "answers", "must be a list")?;
            let session = session_to_change(tx, &session_id)?;
            let Some(call) = tx.state.call(&check_id)?.filter(|call| call.session_seq == session.seq) else {
                return Err(OperationError::CheckNotFound { check_id, session_id: session_id.clone() }.into());
            };
            let Some(skill_ref) = &call.allowed_skill else {
                return Err(OperationError::CheckWasDenied { check_id }.into());
            };
            if let Some(agent) = call.agent_to_record.as_deref().filter(|agent| !tx.caller.may_act_as(agent))
            {
                return Err(OperationError::NotCallersAgent { agent: agent.into() }.into());
            }
            if call.records >= RECORDS_FOR_A_CHECK {
                return Err(OperationError::TooManyRecords { check_id }.into());
            } else if call.records > 0 {
                tx.require_room()?;
            }
            let recorded = ResultRecorded {
                answers: request.answers.clone(),
                check_id,
                error: request.error.clone(),
                output: request.output.clone(),
                repeat_of: call.first_record_id.as_deref().map(String::from),
                session_id: session_id.clone(),
                skill_ref: skill_ref.as_ref().into(),
            };
            Ok(tx.add(&session_id, Event::ResultRecorded(recorded))?)
        })
    }
}
