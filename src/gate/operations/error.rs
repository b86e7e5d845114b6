//! Why an operation did not happen. `routes/errors.rs` gives each its status and its words.

use super::votes::VoteRefusal;
use crate::error::{Error, ErrorCode};
use crate::host::Millis;
use crate::json::Invalid;
use crate::makerchecker::wire::{ApprovalStatus, PaymentOutcome};

/// The error is boxed for the same reason as [`Error`].
pub type OperationResult<T> = Result<T, Box<OperationError>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entity {
    Skill,
    Role,
    /// One or both of a constraint's two roles.
    Roles,
    Agent,
    Grant,
    Constraint,
    User,
    Key,
    Chain,
}

/// Why an operation was refused or failed. A denied check is a decision, so it is not among these.
pub enum OperationError {
    /// The gate itself failed, as when its store does.
    Fault(Error),
    Invalid(Invalid),
    /// The key is unknown, revoked or expired, or its user is gone.
    KeyRefused,
    AdminRequired,
    AuditorOnlyReads,
    LastAdministrator,
    TooManyKeys,
    NotCallersAgent {
        agent: String,
    },

    /// The session does not exist, or is another user's. `id` is set only where the caller may be
    /// told which session was not found.
    SessionNotFound {
        id: Option<String>,
    },
    SessionClosed {
        id: String,
    },
    SessionAlreadyClosed {
        id: String,
    },
    SessionTooLong,
    /// A cursor of the feed names an event that the store does not have.
    CursorOffChain {
        last_seq: u64,
    },
    NotSessionOwner,
    SessionOfGateway,
    /// `reuse` found a session whose `context`, `subject` or the like is not the one asked for.
    SessionDiffers {
        id: String,
        field: &'static str,
    },
    SessionPredatesRunIds,
    CheckNotFound {
        check_id: String,
        session_id: String,
    },
    CheckWasDenied {
        check_id: String,
    },
    TooManyRecords {
        check_id: String,
    },
    /// The claim's call has been recorded or released, or has gone on under another claim.
    ClaimEnded,
    /// The claim was granted to a check with another agent, skill, input, links or `callRef`.
    ClaimOfAnotherCall,
    /// The claim holds no grant, so there is nothing to pause.
    ClaimNotGranted,

    ApprovalNotFound {
        id: String,
    },
    VoteRefused(VoteRefusal),
    MayNotWithdraw,
    /// A check names an approval whose session, agent, skill or arguments are not its own.
    ApprovalOfAnotherCall,
    /// A check names an approval that no longer suffices, since its rule, links or voters have
    /// changed.
    ApprovalOutdated,
    ApprovalEnded {
        id: String,
        status: ApprovalStatus,
    },

    PaymentNotFound,
    PaymentNotSent,
    PaymentEnded(PaymentOutcome),
    PaymentInFlight {
        until: Millis,
    },

    NotFound(Entity),
    NameTaken(Entity, String),
    /// A skill is deprecated already, or a grant or constraint is revoked.
    AlreadyEnded(Entity),
    GrantExists {
        grant_id: String,
    },
    InvalidLimits(Invalid),
    PolicyRefused(Invalid),
    RoleRequired,
    NothingToUpdate,
    RoleConflictsWithItself,
}

impl From<Error> for Box<OperationError> {
    fn from(fault: Error) -> Self {
        OperationError::Fault(fault).into()
    }
}

impl From<Invalid> for Box<OperationError> {
    fn from(invalid: Invalid) -> Self {
        OperationError::Invalid(invalid).into()
    }
}

impl OperationError {
    /// Converts the error of the gate's own work, such as starting, where there is no caller to
    /// refuse.
    #[expect(clippy::boxed_local, reason = "an `OperationResult` holds it boxed")]
    pub(in crate::gate) fn into_fault(self: Box<Self>) -> Error {
        match *self {
            Self::Fault(fault) => fault,
            _ => Error::new(ErrorCode::StoreFailed, "the gate refused its own operation"),
        }
    }
}
