//! Sending one record, and finding out whether an earlier attempt was stored.

use super::record::Record;
use crate::error::{Error, ErrorCode, Result, strange_answer};
use crate::json::{Document, SyntaxFault};
use crate::limits::BUNDLE_DEPTH;
use crate::table::Table;

/// A record is valid JSON when it leaves, so a server that cannot parse it got something else.
/// A refusal that is itself cut short may have said just that.
fn was_garbled(error: &Error) -> bool {
    let is_cut_short = |body: &str| {
        Document::parse(body, BUNDLE_DEPTH).is_err_and(|error| error.fault == SyntaxFault::UnexpectedEnd)
    };
    matches!(error, Error::Api(refusal) if refusal.status == 400 && (refusal.body.contains("_JSON_BODY\"") || is_cut_short(&refusal.body)))
}

/// Whether the same request may succeed later.
pub fn is_transient(error: &Error) -> bool {
    if was_garbled(error) {
        return true;
    }
    error.code() != Some(ErrorCode::GateClosed)
        && !matches!(error.status(), Some(400 | 404 | 405 | 409..=422))
}

/// One attempt, and whether a failure leaves in doubt that the server has the record.
pub async fn send(record: &Record) -> (bool, Result<()>) {
    let mut result = post(record).await;
    let refusal = result
        .as_ref()
        .err()
        .filter(|error| !was_garbled(error))
        .and_then(Error::status)
        .filter(|status| matches!(status, 400 | 413));
    if let Some(reduced) = refusal.and_then(|status| record.reduced(status)) {
        result = post(&reduced).await;
    }
    (result.as_ref().is_err_and(|error| !matches!(error.status(), Some(400..500))), result)
}

async fn post(record: &Record) -> Result<()> {
    let answer = record.proxy.record(&record.session_id, record.body.clone()).await?;
    let document = Document::parse(answer.as_str(), BUNDLE_DEPTH);
    // A gateway's page of HTML under status 200 has stored nothing.
    let stored = document.is_ok_and(|document| document.root().get("ok").as_bool() == Some(true));
    if stored { Ok(()) } else { Err(strange_answer("{\"ok\":true}", &answer)) }
}

/// Looks for the record in its session, which is read once a round. Where the session cannot ever
/// be read the record is sent again: a repeat is better than a gap.
pub async fn was_stored(record: &Record, in_doubt: bool, sessions: &mut Table<Table<()>>) -> Result<bool> {
    if in_doubt && !sessions.contains(&record.session_id) {
        let Some(reading) = record.proxy.session(&record.session_id) else { return Ok(false) };
        let answer = match reading.await {
            Err(error) if is_transient(&error) && error.code() != Some(ErrorCode::AnswerTooLarge) => {
                return Err(error);
            }
            answer => answer.unwrap_or_else(|_| "{}".into()),
        };
        let session = Document::parse(answer.as_str(), BUNDLE_DEPTH)
            .map_err(|_| strange_answer("a session", &answer))?;
        let mut recorded = Table::default();
        for event in session.root().get("auditEvents").items() {
            if event.get("event_type").is("proxy.result.recorded") {
                recorded.put(&event.at("payload.checkId").text(), ());
            }
        }
        sessions.put(&record.session_id, recorded);
    }
    Ok(sessions.get(&record.session_id).is_some_and(|recorded| recorded.contains(&record.check_id)))
}
