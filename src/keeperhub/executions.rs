//! Reading an execution's status and logs.

use std::rc::Rc;

use super::{FailedAttempt, execution_id};
use crate::error::{Error, ErrorCode, Result, strange_answer};
use crate::host::{Backoff, Deadline, Host};
use crate::http::{
    CallOptions, Method, RepeatRule, Request, Response, Sender, Transport, bearer, path_segment,
};
use crate::json::Document;
use crate::limits::BUNDLE_DEPTH;
use crate::object;

pub const KEEPERHUB_URL: &str = "https://app.keeperhub.com";

pub struct Executions {
    sender: Sender,
    authorization: String,
}

impl Executions {
    pub fn new(host: Rc<dyn Host>, transport: Rc<dyn Transport>, api_key: &str) -> Result<Self> {
        if api_key.is_empty() || api_key.starts_with("wfb_") {
            let problem = "must be an organisation key (kh_...); a wfb_ key only triggers webhooks";
            return Err(Error::invalid_option("apiKey", problem));
        }
        let sender = Sender {
            host,
            transport,
            timeout_ms: None,
            retries: 3,
        };
        Ok(Self {
            sender,
            authorization: bearer("apiKey", api_key)?,
        })
    }

    async fn read(&self, reference: &str, view: &str, options: &CallOptions) -> Result<Response> {
        let mut path = String::from("/api/workflows/executions/");
        path_segment(&mut path, execution_id(reference))?;
        let mut request = Request::new(Method::Get, path + view);
        request.headers.add("Authorization", &self.authorization);
        let response = self
            .sender
            .send(&request, RepeatRule::Safe, options)
            .await?
            .response;
        if response.is_success() {
            let is_object = Document::parse(&response.body, BUNDLE_DEPTH)
                .is_ok_and(|body| body.root().is_object());
            return if is_object {
                Ok(response)
            } else {
                Err(strange_answer("an execution", &response.body))
            };
        }
        let FailedAttempt { reason, detail, .. } =
            FailedAttempt::of_answer(&response, &self.authorization);
        Err(Error::new(ErrorCode::KeeperhubError, detail)
            .with_details(object! { "reason": reason, "status": response.status }))
    }

    pub async fn get(&self, reference: &str, options: CallOptions) -> Result<String> {
        Ok(self.read(reference, "/status", &options).await?.body)
    }

    pub async fn logs(&self, reference: &str, options: CallOptions) -> Result<String> {
        Ok(self.read(reference, "/logs", &options).await?.body)
    }

    /// Polls until the execution has ended. KeeperHub may add statuses, so its poll hint decides
    /// when to stop, and the status decides only if there is no hint.
    pub async fn wait(&self, reference: &str, options: CallOptions) -> Result<String> {
        let host = &*self.sender.host;
        let polling = async {
            let mut backoff = Backoff::new(1_000, 30_000);
            loop {
                let response = self
                    .read(reference, "/status", &CallOptions::default())
                    .await?;
                let pause_ms = match poll_hint_ms(&response) {
                    Some(0) => return Ok(response.body),
                    Some(hinted_ms) => hinted_ms,
                    None if has_ended(&response.body)? => return Ok(response.body),
                    None => backoff.pause_ms(),
                };
                Deadline::default().sleep(host, pause_ms).await?;
            }
        };
        Deadline::new(host, options.timeout_ms, options.abort)
            .limit(host, Box::pin(polling))
            .await?
    }
}

/// Returns how long to wait before asking again, from the header or else the body. Zero means that
/// there is no need to ask again.
fn poll_hint_ms(response: &Response) -> Option<u32> {
    let in_header = || {
        response
            .headers
            .get(Response::POLL_HINT_HEADER)?
            .trim_ascii()
            .parse::<f64>()
            .ok()
    };
    let in_body = || {
        Document::parse(&response.body, BUNDLE_DEPTH)
            .ok()?
            .root()
            .get("pollIntervalHint")
            .as_f64()
    };
    let seconds = in_header()
        .or_else(in_body)
        .filter(|seconds| *seconds >= 0.0)?;
    Some((seconds * 1000.0).ceil() as u32)
}

fn has_ended(answer: &str) -> Result<bool> {
    let document = Document::parse(answer, BUNDLE_DEPTH).ok();
    let status = document
        .as_ref()
        .and_then(|document| document.root().get("status").as_str());
    let status = status.ok_or_else(|| strange_answer("an execution with a status", answer))?;
    Ok(matches!(
        &*status,
        "success" | "error" | "system_error" | "cancelled" | "skipped" | "not_landed"
    ))
}
