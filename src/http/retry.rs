//! Deadlines and retries.

use std::rc::Rc;

use super::{Request, Response, SignalUse, Transport};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::host::{Abort, Backoff, Deadline, Host};

pub const DEFAULT_TIMEOUT_MS: u32 = 30_000;
pub const DEFAULT_RETRIES: u32 = 3;
/// The longest `Retry-After` that is waited out by default. The server's rate limit resets each
/// minute, and a longer wait is for the caller to choose.
const LONGEST_RETRY_AFTER_MS: u32 = 65_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepeatRule {
    /// The request is sent once. This is for callers that have their own schedule of retries.
    Never,
    /// The request is repeated only after a 429, which is known to have done nothing.
    WhenRefused,
    /// The request is also repeated when an attempt may have taken effect, since that is harmless.
    Safe,
    /// The request is repeated as with `Safe`, and also when an attempt gets no answer within the
    /// default timeout.
    EvenAfterSilence,
}

#[derive(Clone, Default)]
pub struct CallOptions {
    pub timeout_ms: Option<u32>,
    pub abort: Option<Rc<dyn Abort>>,
}

pub struct Exchange {
    pub response: Response,
    /// How an earlier attempt, which may have taken effect, failed.
    pub lost_attempt: Option<Error>,
}

pub struct Sender {
    pub host: Rc<dyn Host>,
    pub transport: Rc<dyn Transport>,
    pub timeout_ms: Option<u32>,
    pub retries: u32,
}

impl Sender {
    pub fn attempt_timeout_ms(&self) -> u32 {
        self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS)
    }

    /// Sends the request, and repeats it as `repeat` allows. A timeout that the caller chose bounds
    /// the whole call. The default one bounds each attempt, so that a rate limit's minute can be
    /// waited out.
    pub async fn send(
        &self,
        request: &Request,
        repeat: RepeatRule,
        options: &CallOptions,
    ) -> Result<Exchange> {
        let host = &*self.host;
        let chosen_timeout = options.timeout_ms.or(self.timeout_ms);
        let whole_call = Deadline::new(host, chosen_timeout, options.abort.clone());
        let signal = if chosen_timeout.is_some() || options.abort.is_some() {
            SignalUse::Given
        } else {
            SignalUse::Withheld
        };
        let mut retries_left = if repeat == RepeatRule::Never {
            0
        } else {
            self.retries
        };
        let mut backoff = Backoff::new(100, 5_000);
        let mut lost_attempt = None;
        loop {
            let attempt = match chosen_timeout {
                Some(_) => whole_call.clone(),
                None => Deadline::new(
                    host,
                    self.transport
                        .default_timeout_ms(request)
                        .filter(|_| !request.is_long),
                    options.abort.clone(),
                ),
            };
            let answer = match attempt
                .limit(host, self.transport.send(request, signal))
                .await
            {
                Err(silence)
                    if repeat == RepeatRule::EvenAfterSilence
                        && silence.code() == Some(ErrorCode::Timeout) =>
                {
                    Err(silence)
                }
                answer => answer?,
            };
            let pause_ms = match &answer {
                Ok(response) if response.status == 429 => Some(
                    response
                        .seconds_header("retry-after")
                        .unwrap_or_else(|| backoff.pause_ms() * 10),
                ),
                _ if matches!(repeat, RepeatRule::Safe | RepeatRule::EvenAfterSilence)
                    && is_lost(&answer) =>
                {
                    Some(backoff.pause_ms())
                }
                _ => None,
            };
            let affordable_ms = whole_call
                .remaining_ms(host)
                .unwrap_or(LONGEST_RETRY_AFTER_MS);
            let Some(pause_ms) = pause_ms.filter(|&ms| retries_left > 0 && ms < affordable_ms)
            else {
                return answer.map(|response| Exchange {
                    response,
                    lost_attempt,
                });
            };
            if is_lost(&answer) {
                lost_attempt = answer.and_then(Response::success).err();
            }
            retries_left -= 1;
            whole_call.sleep(host, pause_ms).await?;
        }
    }
}

/// Returns whether the answer leaves open what the server did.
fn is_lost(answer: &Result<Response>) -> bool {
    match answer {
        Ok(response) => matches!(response.status, 502..=504),
        Err(error) => {
            matches!(*error.0, ErrorKind::Thrown(_)) || error.code() == Some(ErrorCode::Timeout)
        }
    }
}
