//! Governed calls on a gate in the same process, which go to its operations with no request in
//! between.

use std::future::ready;
use std::rc::Rc;
use std::task::Poll;

use super::operations::checks::{CheckRequest, RecordRequest};
use super::operations::{Gate, OperationResult};
use super::users::Caller;
use crate::error::{Error, ErrorCode, Result};
use crate::govern::{CheckAnswer, News, Notice, OutgoingCheck, Proxy, Record, Recorded, Stored};
use crate::host::{Deadline, LocalFuture, poll_once};
use crate::ids::is_uuid;
use crate::json::{CanonicalJson, Json, Value};
use crate::makerchecker::{Client, ServerKind};

pub struct Direct {
    pub(super) gate: Rc<Gate>,
    pub(super) caller: Rc<Caller>,
    /// The same caller's client, which goes through the routes. It holds the timeout and makes the
    /// reads, which are rare.
    pub(super) routed: Rc<Client>,
}

fn canonical(value: Value) -> Result<CanonicalJson> {
    CanonicalJson::of(value)
        .map_err(|problem| Error::new(ErrorCode::InvalidInput, problem.to_string()))
}

fn canonical_text(text: &Json) -> Result<CanonicalJson> {
    canonical(
        text.parse()
            .map_err(|problem| Error::new(ErrorCode::InvalidInput, problem.to_string()))?
            .root(),
    )
}

impl Direct {
    /// Waits for an operation's answer. A gate in memory has answered already, and the wait for one
    /// with a store is bounded by the client's timeout.
    fn answer<T: 'static>(
        &self,
        operation: Result<LocalFuture<'static, OperationResult<T>>>,
    ) -> LocalFuture<'_, Result<T>> {
        let mut operation = match operation {
            Ok(operation) => operation,
            Err(error) => return Box::pin(ready(Err(error))),
        };
        if let Poll::Ready(outcome) = poll_once(&mut operation) {
            return Box::pin(ready(outcome.map_err(Error::from)));
        }
        Box::pin(async move {
            let host = &*self.gate.host;
            let deadline = Deadline::new(host, Some(self.routed.sender.attempt_timeout_ms()), None);
            Ok(deadline.limit(host, operation).await??)
        })
    }

    fn begin_check(
        &self,
        check: OutgoingCheck,
    ) -> Result<LocalFuture<'static, OperationResult<CheckAnswer>>> {
        self.gate.require_open()?;
        let request = CheckRequest {
            agent_name: check.agent_name.into(),
            skill_ref: check.skill_ref.into(),
            input: (!check.input.is_missing())
                .then(|| canonical(check.input))
                .transpose()?,
            links: check.links.cloned().unwrap_or_default(),
            meta: (!check.meta.is_missing())
                .then(|| canonical(check.meta))
                .transpose()?,
            approval_id: check.approval_id.map(String::from),
            waited_for: check.waited_for.map(String::from),
            refusal: check.refusal,
            call_ref: check.call_ref.map(String::from),
            claim: Some(check.claim.id().into()),
            ..CheckRequest::default()
        };
        let request = if check.is_verbatim {
            request.with_input_as_sent(check.input)
        } else {
            request
        };
        Ok(self
            .gate
            .check(&self.caller, check.session_id.into(), request))
    }

    fn begin_record(&self, record: &Record) -> Result<LocalFuture<'static, OperationResult<()>>> {
        self.gate.require_open()?;
        let (output, error) = match &record.recorded {
            Recorded::Nothing => (None, None),
            Recorded::Output(output) => (Some(canonical_text(output)?), None),
            Recorded::Error(error) => (None, Some(canonical_text(error)?)),
        };
        let answers = record.answers.as_ref().map(canonical_text).transpose()?;
        let request = RecordRequest {
            check_id: record.check_id.clone(),
            output,
            error,
            answers,
            input_differs: record.input_differs,
        };
        Ok(self
            .gate
            .record(&self.caller, record.session_id.clone(), request))
    }

    fn begin_notice(&self, notice: &Notice) -> Result<LocalFuture<'static, OperationResult<()>>> {
        self.gate.require_open()?;
        let session_id = notice.session_id.clone();
        let claim = notice.claim.clone();
        Ok(match notice.news {
            News::Release => self.gate.release(&self.caller, session_id, claim),
            News::Pause { .. } => self.gate.pause(&self.caller, session_id, claim),
        })
    }
}

impl Proxy for Direct {
    fn server(&self) -> ServerKind {
        ServerKind::Gate
    }

    fn check<'a>(&'a self, check: OutgoingCheck<'a>) -> LocalFuture<'a, Result<CheckAnswer>> {
        // A malformed request goes to the routes, which refuse it in the server's words.
        let is_well_formed = is_uuid(check.session_id)
            && [
                check.agent_name,
                check.skill_ref,
                check.call_ref.unwrap_or(""),
            ]
            .iter()
            .all(|name| !name.contains('\0'));
        if is_well_formed {
            self.answer(self.begin_check(check))
        } else {
            self.routed.check(check)
        }
    }

    fn record<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<()>> {
        self.answer(self.begin_record(record))
    }

    fn notify<'a>(&'a self, notice: &'a Notice) -> LocalFuture<'a, Result<()>> {
        self.answer(self.begin_notice(notice))
    }

    fn look_for<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<Stored>> {
        self.routed.look_for(record)
    }

    fn approval_status<'a>(
        &'a self,
        approval_id: &'a str,
    ) -> LocalFuture<'a, Result<Option<String>>> {
        self.routed.approval_status(approval_id)
    }

    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        self.routed.approval_changed()
    }
}
