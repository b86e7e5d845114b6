//! The status and the words of each refusal, which are the MakerChecker server's where it has them.

use super::visit::Dialect;
use crate::calendar::iso;
use crate::error::{Error, ErrorKind, ErrorResponse};
use crate::gate::events::VoteRefusalCode;
use crate::gate::operations::{Entity, OperationError};
use crate::gate::shares::{Bound, Throttled};
use crate::json::{Invalid, Json, name_of, to_json};
use crate::limits::RECORDS_FOR_A_CHECK;
use crate::object;
use crate::sbo3l::wire::ProblemDetail;

pub fn refusal(status: u16, body: Json) -> Error {
    ErrorKind::Api(ErrorResponse {
        status,
        body: body.into_string(),
        retry_after_ms: None,
    })
    .into()
}

pub fn refusal_saying(status: u16, message: &str) -> Error {
    refusal(status, object! { "error": message })
}

/// Returns a refusal in the shape that the server's framework uses, from which callers read `code`
/// and `message`.
pub fn malformed(status: u16, code: &str, message: &str) -> Error {
    let error = match status {
        413 => "Payload Too Large",
        415 => "Unsupported Media Type",
        _ => "Bad Request",
    };
    refusal(
        status,
        object! { "statusCode": status, "code": code, "error": error, "message": message },
    )
}

pub fn invalid_body(invalid: Invalid) -> Error {
    malformed(
        400,
        "FST_ERR_VALIDATION",
        &format!("body{} {}", invalid.path().pointer(), invalid.problem()),
    )
}

pub fn throttled(Throttled { bound, wait_ms }: Throttled, dialect: Dialect) -> Error {
    const CODE: &str = "rate_limited";
    let cause = match bound {
        Bound::Requests => "this user is past the gate's rateLimit.requestsPerSecond",
        Bound::Bytes => "this user is past the gate's rateLimit.bytesPerMinute",
        Bound::Bodies => "too many large requests are under way",
        Bound::Answers => "too many large answers are under way, or unread",
        Bound::Scans => {
            "this user has verified or searched too much; an auditor's key has no such bound"
        }
    };
    let message = format!("{cause}; try again in {} s", wait_ms.div_ceil(1_000));
    let body = match dialect {
        Dialect::Api => object! { "error": message, "code": CODE },
        Dialect::Payments => to_json(&ProblemDetail::new(
            429,
            CODE,
            "Too many requests",
            &message,
        )),
    };
    ErrorKind::Api(ErrorResponse {
        status: 429,
        body: body.into_string(),
        retry_after_ms: Some(wait_ms),
    })
    .into()
}

impl Entity {
    fn name(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Role => "role",
            Self::Roles => "one or both roles",
            Self::Agent => "agent",
            Self::Grant => "grant",
            Self::Chain => "chain",
            Self::Constraint => "constraint",
            Self::User => "user",
            Self::Key => "key",
        }
    }
}

impl From<Box<OperationError>> for Error {
    fn from(error: Box<OperationError>) -> Self {
        use OperationError::*;
        let (status, message): (u16, String) = match *error {
            Fault(fault) => return fault,
            Invalid(invalid) => return invalid_body(invalid),
            AdminRequired => (403, "admin privileges required".into()),
            KeyRefused => (401, "invalid or revoked API key".into()),
            AuditorOnlyReads => (403, "an auditor only reads".into()),
            LastAdministrator => (
                409,
                "this would leave no administrator who can sign in; add another, or a new key, first".into(),
            ),
            TooManyKeys => (409, "the user has 16 keys already; revoke one first".into()),
            NotCallersAgent { agent } => (403, format!("this key may not act as agent \"{agent}\"; its user's rights \"caller\" and \"agents\" decide that")),

            SessionNotFound { id: Some(id) } => (404, format!("proxy session {id} not found")),
            SessionNotFound { id: None } => (404, "proxy session not found".into()),
            SessionClosed { id } => (409, format!("proxy session {id} is closed")),
            SessionAlreadyClosed { id } => (409, format!("proxy session {id} is already closed")),
            SessionDiffers { id, field } => {
                (409, format!("the open session {id} with this externalRef has another {field}"))
            }
            SessionPredatesRunIds => {
                let why = "this session began before events carried a run_id, and an event cannot be changed, so no verifier would accept it as a run; export the whole chain";
                (409, why.into())
            }
            NotSessionOwner => {
                (403, "only the user who opened a session, or an administrator, may close it".into())
            }
            SessionOfGateway => (403, "only the MCP gateway acts in this session".into()),
            CursorOffChain { last_seq } => (
                409,
                format!("the cursor's event is not on this chain, which ends at event {last_seq}, so the database was restored or replaced; go on from the seq of an event that it still has, or with no cursor"),
            ),
            SessionTooLong => {
                (413, "the session is over 64 MiB; read it in pages with client.gate.sessionEvents".into())
            }
            CheckNotFound { check_id, session_id } => {
                (404, format!("check {check_id} not found in session {session_id}"))
            }
            CheckWasDenied { check_id } => {
                (409, format!("check {check_id} was denied; it has no result to record"))
            }
            TooManyRecords { check_id } => {
                (409, format!("check {check_id} has {RECORDS_FOR_A_CHECK} records already"))
            }
            ClaimEnded => (409, "this Idempotency-Key's call has ended; a new call needs a new key".into()),
            ClaimOfAnotherCall => {
                (409, "this Idempotency-Key belongs to a check with another agent, skill, input, links or callRef".into())
            }
            ClaimNotGranted => {
                (409, "this claim holds no grant, so there is no call to pause".into())
            }

            ApprovalNotFound { id } => (404, format!("approval {id} not found")),
            VoteRefused(refused) => {
                let is_late =
                    matches!(refused.code, VoteRefusalCode::AlreadySettled | VoteRefusalCode::AlreadyVoted);
                (if is_late { 409 } else { 403 }, refused.reason)
            }
            MayNotWithdraw => (
                403,
                "only the requester or an administrator may withdraw a request; an approver rejects a pending one"
                    .into(),
            ),
            ApprovalOfAnotherCall => {
                (409, "the approval is for another session, agent, skill or input".into())
            }
            ApprovalOutdated => (
                409,
                "the rule, a symbolic link or the approvers have changed since the approval; call the tool to ask again"
                    .into(),
            ),
            ApprovalEnded { id, status } => (409, format!("approval {id} already {}", name_of(&status))),

            PaymentNotFound => (404, "payment not found".into()),
            PaymentNotSent => (404, "no payment with this request hash was sent to KeeperHub".into()),
            PaymentEnded(outcome) => {
                (409, format!("the payment is already known to be {}", name_of(&outcome)))
            }
            PaymentInFlight { until } => (
                409,
                format!(
                    "an attempt to send the payment may be in flight until {}; look again then",
                    iso(until)
                ),
            ),

            NotFound(entity) => (404, format!("{} not found", entity.name())),
            NameTaken(Entity::Skill, name) => {
                (409, format!("skill \"{name}\" already exists; publish a new version"))
            }
            NameTaken(entity, name) => (409, format!("{} \"{name}\" already exists", entity.name())),
            AlreadyEnded(Entity::Skill) => (409, "skill already deprecated".into()),
            AlreadyEnded(entity) => (409, format!("{} already revoked", entity.name())),
            GrantExists { grant_id } => {
                return refusal(
                    409,
                    object! { "error": "an active identical grant already exists", "grantId": grant_id },
                );
            }
            InvalidLimits(invalid) => {
                let detail = object! {
                    "instancePath": invalid.path().pointer(), "keyword": "limits", "message": invalid.problem(),
                };
                return refusal(
                    400,
                    object! { "error": "invalid role limits", "details": [detail].as_slice() },
                );
            }
            PolicyRefused(invalid) => {
                let body = object! { "error": invalid.to_string(), "path": invalid.path(), "problem": invalid.problem() };
                return refusal(422, body);
            }
            RoleRequired => (400, "either roleId or roleName is required".into()),
            NothingToUpdate => (400, "no fields to update".into()),
            RoleConflictsWithItself => (400, "a role cannot be SoD-constrained against itself".into()),
        };
        refusal_saying(status, &message)
    }
}
