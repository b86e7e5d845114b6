//! The routes that list the chains and stream a bundle.

use std::rc::Rc;

use super::Connection;
use super::errors::refusal_saying;
use super::request::{ApiRequest, ResponseFuture, refuse_unknown_filter, reply};
use super::toll::Toll;
use super::visit::{Channel, Dialect, Visit};
use crate::error::Result;
use crate::gate::journal::{Export, Reveal};
use crate::gate::operations::{ExportRequest, Gate, require_reader};
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::http::Request;
use crate::json::{Json, ObjectWriter, to_json};
use crate::makerchecker::Route;
use crate::makerchecker::routes::queries::ChainQuery;

pub fn chains(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let ChainQuery { session_id } = request.query()?;
    reply(200, async move {
        Ok(to_json(&gate.chains(&caller, session_id.as_deref()).await?))
    })
}

/// An empty, misspelt or repeated filter must not give more to someone who is owed less.
fn export_request(request: &Request) -> Result<ExportRequest> {
    refuse_unknown_filter(request, Route::ExportBundle)?;
    let filter = |wanted: &str| {
        let mut given = request.query.iter().filter(|(name, _)| name == wanted);
        match (given.next(), given.next()) {
            (first, None) => Ok(first.map(|(_, value)| value.clone())),
            _ => Err(refusal_saying(400, &format!("give {wanted} only once"))),
        }
    };
    let reveal = match (filter("reveal")?.as_deref(), filter("subject")?) {
        (None, None) => None,
        (Some("all"), None) => Some(Reveal::All),
        (None, Some(subject)) if !subject.is_empty() => Some(Reveal::About(subject)),
        (None, Some(_)) => return Err(refusal_saying(400, "subject must not be empty")),
        (Some(_), None) => return Err(refusal_saying(400, "reveal must be \"all\"")),
        (Some(_), Some(_)) => return Err(refusal_saying(400, "give reveal or subject, not both")),
    };
    Ok(ExportRequest {
        session_id: filter("sessionId")?,
        chain: filter("chain")?,
        reveal,
    })
}

/// The line says that a subject's values were revealed, but not whose.
fn log_line(caller: &Caller, wanted: &ExportRequest) -> Json {
    let reveal = wanted.reveal.as_ref().map(|reveal| match reveal {
        Reveal::All => "all",
        Reveal::About(_) => "subject",
    });
    ObjectWriter::default()
        .put("event", "export")
        .put("user", caller.name())
        .put_some("sessionId", wanted.session_id.as_ref())
        .put_some("chain", wanted.chain.as_ref())
        .put_some("reveal", reveal)
        .finish()
}

impl Gate {
    pub(super) async fn route_export(
        self: &Rc<Self>,
        known: Option<&Rc<Caller>>,
        request: &Request,
        connection: &dyn Connection,
    ) -> Result<Export> {
        let caller = self.current_caller(known, request).await?;
        let visit = Visit::new(self, &caller, Channel::of(known), Dialect::Api)?;
        visit.count(0)?;
        require_reader(&caller)?;
        let wanted = export_request(request)?;
        visit.begin(Toll::PAGE).await?;
        let line = log_line(&caller, &wanted);
        let export = self.begin_export(wanted, Pace::Yielding).await?;
        self.journal.monitor.tell(line);
        // About a page of it is in memory at a time.
        visit.hold_answer(Toll::PAGE.answer_bytes, connection);
        Ok(export)
    }

    /// Exports for the code that holds the gate.
    pub async fn export_bundle(
        self: &Rc<Self>,
        wanted: ExportRequest,
        pace: Pace,
    ) -> Result<Export> {
        Ok(self.begin_export(wanted, pace).await?)
    }
}
