//! A check that names an approval. It uses an approval up or it runs nothing, even if the policy has stopped
//! asking. Everything else about it is decided as for any check.

use super::approvals::{held, with_covered};
use super::limits::{Check, Objection};
use super::{OperationError, Outcome};
use crate::gate::events::DenialCode;
use crate::json::name_of;
use crate::makerchecker::wire::ApprovalStatus;

fn status_of(check: &Check, id: &str) -> Outcome<ApprovalStatus> {
    let approval = check.state.approval(id)?.filter(|approval| {
        *approval.run_id == *check.session.id
            && approval.agent == check.agent
            && approval.step_key == check.skill_ref
    });
    Ok(approval.ok_or(OperationError::ApprovalOfAnotherCall)?.status(check.now))
}

/// Whoever resumed the approval may have run this very call, so it must not also run unasked.
pub(super) fn objection_after_waiting(
    check: &Check,
    id: &str,
    needs_approval: bool,
) -> Outcome<Option<Objection>> {
    let code = match status_of(check, id)? {
        ApprovalStatus::Withdrawn => DenialCode::ApprovalWithdrawn,
        ApprovalStatus::Approved | ApprovalStatus::Rejected => return Ok(None),
        _ if needs_approval => return Ok(None),
        ApprovalStatus::Pending => DenialCode::ApprovalRequired,
        ApprovalStatus::Expired => DenialCode::ApprovalExpired,
        ApprovalStatus::Used => DenialCode::ApprovalUsed,
    };
    Ok(Some(held(check, code, id, None)))
}

/// Why the approval cannot be resumed now. Nothing if it is approved, unused, and for this very call.
/// A resumed call never opens a request.
pub(super) fn objection_to_resuming(check: &Check, id: &str) -> Outcome<Option<Objection>> {
    let status = status_of(check, id)?;
    let code = match status {
        ApprovalStatus::Pending => DenialCode::ApprovalRequired,
        ApprovalStatus::Rejected => DenialCode::ApprovalRejected,
        ApprovalStatus::Expired => DenialCode::ApprovalExpired,
        ApprovalStatus::Withdrawn => return Ok(Some(held(check, DenialCode::ApprovalWithdrawn, id, None))),
        ApprovalStatus::Used => DenialCode::ApprovalUsed,
        ApprovalStatus::Approved => {
            let latest = with_covered(check, |covered| check.state.latest_approval(covered))?;
            let has_its_arguments = latest.is_some_and(|latest| latest.id == id);
            return if has_its_arguments {
                Ok(None)
            } else {
                Err(OperationError::ApprovalOfAnotherCall.into())
            };
        }
    };
    let objection =
        check.deny(code, format_args!("cannot be resumed: approval {id} is {}", name_of(&status)));
    Ok(Some(Objection { approval_id: Some(id.into()), ..objection }))
}
