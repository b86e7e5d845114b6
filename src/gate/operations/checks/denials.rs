//! The codes and reasons of the denials that concern an approval.

use super::CheckRequest;
use crate::error::{Denial, excerpt};
use crate::gate::action::Hold;
use crate::gate::events::DenialCode;
use crate::gate::journal::Tx;
use crate::gate::operations::judgement::Judgement;
use crate::gate::operations::limits::Check;
use crate::gate::operations::{Gate, OperationResult};
use crate::gate::state::approvals::ApprovalRow;
use crate::json::{Path, name_of, to_json};
use crate::limits::PENDING_APPROVALS_OF_AN_AGENT;
use crate::makerchecker::wire::AskingRule;

/// How much of a path into the arguments a reason quotes.
const PATH_CHARS: usize = 300;

pub fn inexact(check: &Check, number: &Path) -> Denial<DenialCode> {
    let place = number.to_string();
    let problem = format_args!(
        "needs approval, but the number at {} has more digits than can be shown to an approver exactly; \
         send it as a string",
        excerpt(&place, PATH_CHARS)
    );
    check.deny(DenialCode::InputInexact, problem)
}

pub fn backlog(check: &Check) -> Denial<DenialCode> {
    let problem = format_args!(
        "needs approval, but {PENDING_APPROVALS_OF_AN_AGENT} requests of this agent are pending; \
         call it again once some are decided"
    );
    check.deny(DenialCode::ApprovalBacklog, problem)
}

pub fn pending(check: &Check, approval_id: &str, judgement: &Judgement) -> Denial<DenialCode> {
    with_reasons(held(check, Hold::Pending, approval_id), judgement)
}

fn held(check: &Check, hold: Hold, approval_id: &str) -> Denial<DenialCode> {
    use DenialCode::*;
    let (code, news, advice) = match hold {
        Hold::Rejected => (
            ApprovalRejected,
            "was rejected",
            "these arguments cannot run in this session",
        ),
        Hold::Expired => (
            ApprovalExpired,
            "expired unused",
            "call it again to ask again",
        ),
        Hold::Withdrawn => (
            ApprovalWithdrawn,
            "was withdrawn",
            "call it again to ask again",
        ),
        Hold::Used => (
            ApprovalUsed,
            "has let an equal call run",
            "call it again only if it is to run twice",
        ),
        Hold::Pending | Hold::Policy => (
            ApprovalRequired,
            "is pending",
            "call it again with the same arguments once a person has approved",
        ),
    };
    let denial = check.deny(
        code,
        format_args!("needs approval, and approval {approval_id} {news}; {advice}"),
    );
    Denial {
        approval_id: Some(approval_id.into()),
        ..denial
    }
}

/// Tells the caller which rule asks first, and why each one does.
fn with_reasons(mut denial: Denial<DenialCode>, judgement: &Judgement) -> Denial<DenialCode> {
    for AskingRule { id, reason } in judgement.asking_rules() {
        denial.reason.extend([
            if denial.reason.ends_with('.') {
                " "
            } else {
                ". "
            },
            &reason,
        ]);
        denial.rule_id.get_or_insert(id);
    }
    denial
}

impl Gate {
    /// Returns the denial for a hold. `approval` is `None` for a call that has yet to ask, or that
    /// the policy denies.
    pub(super) fn denial(
        &self,
        tx: &Tx,
        check: &Check,
        request: &CheckRequest,
        judgement: &Judgement,
        hold: Hold,
        approval: Option<&ApprovalRow>,
    ) -> OperationResult<Denial<DenialCode>> {
        if let (Hold::Policy, Some(denial)) = (hold, &judgement.denial) {
            return Ok(denial.clone());
        }
        let Some(approval) = approval else {
            let denial = check.deny(DenialCode::ApprovalRequired, format_args!("needs approval"));
            return Ok(with_reasons(denial, judgement));
        };
        let mut denial = held(check, hold, &approval.id);
        if request.approval_id.is_some() && hold != Hold::Withdrawn {
            let status = name_of(&approval.status(check.now));
            let problem = format_args!("cannot be resumed: approval {} is {status}", approval.id);
            denial.reason = check.deny(denial.code, problem).reason;
        } else if hold == Hold::Pending {
            denial = with_reasons(denial, judgement);
        } else if let Some(reason) = self
            .rejection_reason(tx, approval)?
            .filter(|reason| !reason.is_empty())
        {
            denial
                .reason
                .extend([". The approver's reason: ", to_json(&reason).as_str()]);
        }
        Ok(denial)
    }
}
