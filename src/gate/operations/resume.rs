//! A check that names its approval, as `resume` sends. It uses that approval up or it runs nothing, and it
//! never opens a request. Everything else about it is decided as for any check.

use super::approvals::{held, with_covered};
use super::limits::{Check, Objection};
use super::{OperationError, Outcome};
use crate::gate::events::DenialCode;
use crate::json::name_of;
use crate::makerchecker::wire::ApprovalStatus;

/// Why the approval cannot be used now. Nothing if it is approved, unused, and for this very call.
pub(super) fn objection_to_resuming(check: &Check, id: &str) -> Outcome<Option<Objection>> {
    let approval = check.state.approval(id)?.filter(|approval| {
        *approval.run_id == *check.session.id
            && approval.agent == check.agent
            && approval.step_key == check.skill_ref
    });
    let status = approval.ok_or(OperationError::ApprovalOfAnotherCall)?.status(check.now);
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
