//! The SBO3L client. Like the official one, it sends each request once.

use std::rc::Rc;

use super::attempt::{ApprovalNews, LocalAnswer, LocalGate, PaymentAttempt};
use super::receipt::{decision_of, verify_answer};
use super::wire::ProblemDetail;
use crate::crypto::PublicKey;
use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::host::{Deadline, Host, LocalFuture};
use crate::http::{
    CallOptions, JSON_TYPE, Method, Request, Response, SignalUse, Transport, header_value,
};
use crate::json::{Document, Json, to_json};
use crate::limits::{BUNDLE_DEPTH, PAYMENT_REQUEST_BYTES};

pub const USER_AGENT: &str = concat!("governed-tools/", env!("CARGO_PKG_VERSION"));
pub const TIMEOUT_MESSAGE: &str = "sbo3l: timeout";

/// The official SDK's two errors, and everything else.
#[derive(Debug)]
pub enum PaymentError {
    Problem {
        document: Json,
        approval: ApprovalNews,
    },
    Transport {
        message: String,
        cause: Option<Error>,
    },
    Other(Error),
}

impl From<Error> for PaymentError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl PaymentError {
    fn unreadable(message: String) -> Self {
        Self::Transport {
            message,
            cause: None,
        }
    }

    fn in_transit(error: Error) -> Self {
        let message = match error.code() {
            Some(ErrorCode::Timeout) => TIMEOUT_MESSAGE.into(),
            None | Some(ErrorCode::AnswerTooLarge | ErrorCode::ProtocolError) => error.to_string(),
            Some(_) => return Self::Other(error),
        };
        Self::Transport {
            message,
            cause: Some(error),
        }
    }
}

/// Who moves the money after an allow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payer {
    /// The gate's KeeperHub workflow, if it has one.
    Workflow,
    Caller,
}

pub struct DecidedAnswer {
    pub answer: String,
    pub approval: ApprovalNews,
}

pub struct PaymentClient {
    pub host: Rc<dyn Host>,
    pub transport: Rc<dyn Transport>,
    pub local: Option<Rc<dyn LocalGate>>,
    pub timeout_ms: Option<u32>,
    pub user_agent: String,
    pub public_key: Option<PublicKey>,
}

impl PaymentClient {
    fn deadline(&self, options: CallOptions) -> Deadline {
        Deadline::new(
            &*self.host,
            Some(options.timeout_ms.or(self.timeout_ms).unwrap_or(30_000)),
            options.abort,
        )
    }

    async fn send(&self, request: &Request, deadline: &Deadline) -> Result<Response, PaymentError> {
        let sent = deadline
            .limit(&*self.host, self.transport.send(request, SignalUse::Given))
            .await;
        sent.and_then(|answer| answer)
            .map_err(PaymentError::in_transit)
    }

    /// Submits a payment request, and verifies the answer if the client has a public key.
    /// `authorization` may ask the user's code for a token, so the deadline covers it too.
    pub async fn submit(
        &self,
        attempt: PaymentAttempt<'_>,
        authorization: LocalFuture<'_, Result<Option<String>>>,
        options: CallOptions,
    ) -> Result<DecidedAnswer, PaymentError> {
        if attempt.body.len() > PAYMENT_REQUEST_BYTES {
            return Err(Error::new(
                ErrorCode::InputTooLarge,
                "a payment request may be at most 2 MiB",
            )
            .into());
        }
        let deadline = self.deadline(options);
        let decided = match self.local.as_ref().and_then(|gate| gate.submit(attempt)) {
            Some(answer) => {
                let answer = deadline
                    .limit(&*self.host, answer)
                    .await
                    .and_then(|answer| answer);
                let LocalAnswer { body, approval } = answer.map_err(PaymentError::in_transit)?;
                match body {
                    Ok(answer) => DecidedAnswer {
                        answer: answer.into_string(),
                        approval,
                    },
                    Err(document) => return Err(PaymentError::Problem { document, approval }),
                }
            }
            None => self.post(attempt, authorization, &deadline).await?,
        };
        if let Some(key) = &self.public_key {
            verify_answer(
                parse_answer(&decided.answer)?.root(),
                key,
                parse_answer(attempt.body)?.root(),
            )
            .map_err(Error::from)?;
        }
        Ok(decided)
    }

    async fn post(
        &self,
        attempt: PaymentAttempt<'_>,
        authorization: LocalFuture<'_, Result<Option<String>>>,
        deadline: &Deadline,
    ) -> Result<DecidedAnswer, PaymentError> {
        let mut request = Request::new(Method::Post, "/v1/payment-requests".into());
        request.headers.add("Content-Type", JSON_TYPE);
        request.headers.add("Accept", JSON_TYPE);
        request.headers.add("User-Agent", &self.user_agent);
        if let Some(value) = deadline
            .limit(&*self.host, authorization)
            .await
            .map_err(PaymentError::in_transit)??
        {
            request
                .headers
                .add("Authorization", header_value("auth", &value)?);
        }
        if let Some(key) = attempt.idempotency_key {
            request
                .headers
                .add("Idempotency-Key", header_value("idempotencyKey", key)?);
        }
        if attempt.payer == Payer::Caller {
            request.headers.add(Request::PAYER_HEADER, "caller");
        }
        if let Some(purchase) = attempt.purchase {
            request
                .headers
                .add(Request::PURCHASE_HEADER, &purchase.to_header());
        }
        if let Some(id) = attempt.purchase_id {
            request.headers.add(Request::PURCHASE_ID_HEADER, id);
        }
        request.body = Some(attempt.body.into());

        let response = self.send(&request, deadline).await?;
        let approval = ApprovalNews::of(&response);
        if response.status != 200 {
            return Err(PaymentError::Problem {
                document: problem_of(&response),
                approval,
            });
        }
        if decision_of(parse_answer(&response.body)?.root()).is_none() {
            return Err(PaymentError::unreadable(
                "daemon returned 200 but body is not a decision with a receipt".into(),
            ));
        }
        Ok(DecidedAnswer {
            answer: response.body,
            approval,
        })
    }

    pub async fn health(&self, options: CallOptions) -> Result<bool, PaymentError> {
        let mut request = Request::new(Method::Get, "/v1/health".into());
        request.headers.add("Accept", "text/plain");
        request.headers.add("User-Agent", &self.user_agent);
        let response = self.send(&request, &self.deadline(options)).await?;
        Ok(response.status == 200 && response.body.trim_ascii() == "ok")
    }
}

fn parse_answer(text: &str) -> Result<Document<'_>, PaymentError> {
    Document::parse(text, BUNDLE_DEPTH).map_err(|error| {
        PaymentError::unreadable(format!("daemon returned 200 but body is not JSON: {error}"))
    })
}

fn problem_of(response: &Response) -> Json {
    let made_up = |code, title, body: &str| {
        to_json(&ProblemDetail::new(
            response.status,
            code,
            title,
            excerpt(body, 512),
        ))
    };
    match Document::parse(response.body.as_str(), BUNDLE_DEPTH) {
        Ok(body) if ProblemDetail::describes(body.root()) => to_json(&body.root()),
        Ok(body) => {
            let compact = body
                .root()
                .canonical()
                .unwrap_or_else(|_| to_json(&body.root()));
            made_up(
                "transport.unexpected_error_shape",
                "Daemon returned non-Problem JSON error body",
                compact.as_str(),
            )
        }
        Err(_) => made_up(
            "transport.unparseable_error",
            "Daemon returned non-JSON error body",
            &response.body,
        ),
    }
}
