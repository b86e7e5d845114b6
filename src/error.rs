//! Every way a call can fail. The variants that the official SDKs have keep their shapes.

use std::any::Any;
use std::fmt;
use std::rc::Rc;

use serde::Serialize;
use tsify::Tsify;

use crate::json::{Invalid, Json, ObjectWriter, Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The stable `code` of a `GovernedToolsError`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    InvalidOption,
    InvalidArgument,
    InvalidId,
    InvalidInput,
    InputTooLarge,
    InvalidPolicy,
    PolicyNotEnforceable,
    InvalidPaymentRequest,
    InvalidReceipt,
    InvalidJwt,
    ProtocolError,
    AnswerTooLarge,
    Timeout,
    OutboxFull,
    RecordFailed,
    RecordsUndelivered,
    ClientClosed,
    GateClosed,
    GateBusy,
    GateFull,
    GateRequired,
    CallbackFailed,
    StoreFailed,
    StoreCorrupt,
    StoreKeyMismatch,
    StoreVersion,
    EventArchived,
    RolloverUnfinished,
    KeeperhubError,
    UnmappedTool,
    UnsupportedTool,
    UnsupportedAgent,
}

/// The policy's refusal of a call. A gate has a type for its codes, while a client takes any that a
/// server sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial<Code = String> {
    pub code: Code,
    pub reason: String,
    pub approval_id: Option<String>,
    pub rule_id: Option<String>,
}

/// A value that the host's or the user's code threw. It reaches the caller as the same object.
#[derive(Clone)]
pub struct Thrown {
    pub value: Rc<dyn Any>,
    pub message: String,
    pub code: Option<String>,
    pub status: Option<u16>,
}

impl fmt::Debug for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub code: ErrorCode,
    pub message: String,
    pub cause: Option<Error>,
    pub path: Option<Path>,
    /// An object whose members become properties of the JavaScript error.
    pub details: Option<Json>,
}

#[derive(Clone, Debug)]
pub struct ErrorResponse {
    pub status: u16,
    pub body: String,
    pub retry_after_ms: Option<u32>,
}

/// Any error of the core. It is boxed, so that a `Result` is small on the paths that succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub Box<ErrorKind>);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ErrorKind {
    #[error("API request failed with status {}", .0.status)]
    Api(ErrorResponse),
    #[error("governance denied ({}): {}", .0.code, .0.reason)]
    Denied(Denial),
    #[error("{}", .0.message)]
    Thrown(Thrown),
    #[error("{}", .0.message)]
    Fault(Fault),
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(kind))
    }
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        ErrorKind::Fault(Fault {
            code,
            message: message.into(),
            cause: None,
            path: None,
            details: None,
        })
        .into()
    }

    /// Reports a mistake in `what`, at the place that `invalid` names.
    pub fn invalid(code: ErrorCode, what: &str, invalid: &Invalid) -> Self {
        Self::new(code, format!("invalid {what} at {invalid}")).about(invalid)
    }

    /// Reports a policy that is valid, but that its gate or server cannot apply.
    pub fn not_enforceable(invalid: &Invalid) -> Self {
        Self::new(
            ErrorCode::PolicyNotEnforceable,
            format!("cannot apply {invalid}"),
        )
        .about(invalid)
    }

    /// Adds the mistake's `path` and `problem` as fields, so that no caller has to parse the message.
    pub fn about(self, invalid: &Invalid) -> Self {
        let mut details = ObjectWriter::default();
        details
            .put("problem", invalid.problem())
            .put_some("expected", invalid.expects_string().then_some("string"));
        self.at(invalid.path().clone())
            .with_details(details.finish())
    }

    /// Reports a mistake in an option. `option` is its path, with the keys joined by dots.
    pub fn invalid_option(option: &str, problem: &str) -> Self {
        let path = option.split('.').fold(Path::root(), Path::then);
        Self::invalid(
            ErrorCode::InvalidOption,
            "option",
            &Invalid::at(path, problem),
        )
    }

    /// Records the cause, and appends its message to this error's.
    pub fn caused_by(self, cause: Self) -> Self {
        self.amend(|fault| {
            fault.message = format!("{}: {cause}", fault.message);
            fault.cause = Some(cause);
        })
    }

    pub fn at(self, path: Path) -> Self {
        self.amend(|fault| fault.path = Some(path))
    }

    pub fn with_details(self, details: Json) -> Self {
        self.amend(|fault| fault.details = Some(details))
    }

    fn amend(mut self, change: impl FnOnce(&mut Fault)) -> Self {
        if let ErrorKind::Fault(fault) = &mut *self.0 {
            change(fault);
        }
        self
    }

    pub fn code(&self) -> Option<ErrorCode> {
        if let ErrorKind::Fault(fault) = &*self.0 {
            Some(fault.code)
        } else {
            None
        }
    }

    /// Returns the HTTP status, even for an error that a user's own client threw.
    pub fn status(&self) -> Option<u16> {
        match &*self.0 {
            ErrorKind::Api(refusal) => Some(refusal.status),
            ErrorKind::Thrown(thrown) => thrown.status,
            ErrorKind::Denied(_) | ErrorKind::Fault(_) => None,
        }
    }

    pub fn retry_after_ms(&self) -> Option<u32> {
        if let ErrorKind::Api(refusal) = &*self.0 {
            refusal.retry_after_ms
        } else {
            None
        }
    }
}

/// Returns the first `max` characters, for quoting someone else's text in a message.
pub fn excerpt(text: &str, max: usize) -> &str {
    text.char_indices()
        .nth(max)
        .and_then(|(end, _)| text.get(..end))
        .unwrap_or(text)
}

pub fn strange_answer(expected: &str, answer: &str) -> Error {
    let quoted = crate::json::to_json(excerpt(answer, 200));
    Error::new(
        ErrorCode::ProtocolError,
        format!(
            "expected {expected}, but the server answered {}",
            quoted.as_str()
        ),
    )
}
