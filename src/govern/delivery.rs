//! Sending one report, and finding out whether an earlier attempt was stored.

use std::collections::{BTreeMap, BTreeSet};

use super::report::Report;
use super::{Proxy, Record, Stored};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::json::{Document, SyntaxErrorKind};
use crate::limits::BUNDLE_DEPTH;

/// Returns whether the request was damaged on its way. A record is valid JSON when it leaves, so
/// that is the cause when a server cannot parse it. A 400 whose own body is cut short is taken to
/// mean the same.
fn was_garbled(error: &Error) -> bool {
    let is_cut_short = |body: &str| {
        Document::parse(body, BUNDLE_DEPTH)
            .is_err_and(|error| error.kind == SyntaxErrorKind::UnexpectedEnd)
    };
    matches!(&*error.0, ErrorKind::Api(refusal) if refusal.status == 400 && (refusal.body.contains("_JSON_BODY\"") || is_cut_short(&refusal.body)))
}

/// Returns whether the same request may succeed later.
pub fn is_transient(error: &Error) -> bool {
    if was_garbled(error) {
        return true;
    }
    error.code() != Some(ErrorCode::GateClosed)
        && !matches!(error.status(), Some(400 | 404 | 405 | 409..=422))
}

/// Returns whether the server may have stored the record although the attempt failed.
pub fn may_be_stored(result: &Result<()>) -> bool {
    result
        .as_ref()
        .is_err_and(|error| !matches!(error.status(), Some(400..500)))
}

/// Makes one attempt to send the record. If the server refuses its body with 400 or 413, a smaller
/// form of the record is sent at once.
pub async fn send(proxy: &dyn Proxy, record: &Record) -> Result<()> {
    let result = proxy.record(record).await;
    let refusal = result
        .as_ref()
        .err()
        .filter(|error| !was_garbled(error))
        .and_then(Error::status)
        .filter(|status| matches!(status, 400 | 413));
    match refusal.and_then(|status| record.reduced(status)) {
        Some(reduced) => proxy.record(&reduced).await,
        None => result,
    }
}

pub(super) async fn send_report(proxy: &dyn Proxy, report: &Report) -> Result<()> {
    match report {
        Report::Record(record) => send(proxy, record).await,
        Report::Notice(notice) => proxy.notify(notice).await,
    }
}

/// Asks the server whether it has the record. `sessions` caches the recorded checks of each session
/// that this round has read, so that each is read once. Returns false if the server can never
/// answer the question, since a repeated record is better than a missing one.
pub async fn was_stored(
    proxy: &dyn Proxy,
    record: &Record,
    sessions: &mut BTreeMap<String, BTreeSet<String>>,
) -> Result<bool> {
    if !sessions.contains_key(&record.session_id) {
        let recorded = match proxy.look_for(record).await {
            Ok(Stored::This(is_stored)) => return Ok(is_stored),
            Ok(Stored::InSession(recorded)) => recorded,
            Err(error)
                if is_transient(&error) && error.code() != Some(ErrorCode::AnswerTooLarge) =>
            {
                return Err(error);
            }
            Err(_) => BTreeSet::new(),
        };
        sessions.insert(record.session_id.clone(), recorded);
    }
    Ok(sessions
        .get(&record.session_id)
        .is_some_and(|recorded| recorded.contains(&record.check_id)))
}
