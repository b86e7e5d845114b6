//! The random name of one call, which goes with each of its checks. A gate gives it at most one grant.

use std::cell::Cell;

use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::host::Host;
use crate::ids::ulid;

pub struct Claim {
    id: String,
    is_in_doubt: Cell<bool>,
}

impl Claim {
    /// Makes a new claim. Its id is a ULID, which begins with the time, so that a store's index of
    /// claims grows at its end.
    pub fn new(host: &dyn Host) -> Result<Self> {
        Ok(Self {
            id: ulid(host, host.now())?,
            is_in_doubt: Cell::new(false),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn into_id(self) -> String {
        self.id
    }

    /// Returns whether some attempt may have been granted, or may still be, without the caller
    /// having heard of it.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.get()
    }

    pub fn note_failure(&self, error: &Error) {
        let leaves_doubt = match &*error.0 {
            // A full gate answers 507, and has written nothing.
            ErrorKind::Api(refusal) => refusal.status >= 500 && refusal.status != 507,
            // The network failed, or the caller aborted.
            ErrorKind::Thrown(_) => true,
            ErrorKind::Denied(_) => false,
            ErrorKind::Fault(fault) => matches!(
                fault.code,
                ErrorCode::Timeout
                    | ErrorCode::ProtocolError
                    | ErrorCode::AnswerTooLarge
                    | ErrorCode::StoreFailed
            ),
        };
        self.is_in_doubt.set(self.is_in_doubt() || leaves_doubt);
    }
}
