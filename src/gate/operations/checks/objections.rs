//! The code and the words with which a check is told of its approval.

use super::CheckRequest;
use crate::error::excerpt;
use crate::gate::action::Hold;
use crate::gate::events::DenialCode;
use crate::gate::journal::Tx;
use crate::gate::operations::judgement::Judgement;
use crate::gate::operations::limits::{Check, Objection};
use crate::gate::operations::{Gate, Outcome};
use crate::gate::state::approvals::ApprovalRow;
use crate::json::{Path, name_of, to_json};
use crate::limits::PENDING_APPROVALS_OF_AN_AGENT;
use crate::makerchecker::wire::AskingRule;

/// How much of a path into the arguments a reason quotes.
const PATH_CHARS: usize = 300;

pub fn inexact(check: &Check, number: &Path) -> Objection {
    let place = number.to_string();
    let problem = format_args!(
        "needs approval, but the number at {} has more digits than can be shown to an approver exactly; \
         send it as a string",
        excerpt(&place, PATH_CHARS)
    );
    check.deny(DenialCode::InputInexact, problem)
}

pub fn backlog(check: &Check) -> Objection {
    let problem = format_args!(
        "needs approval, but {PENDING_APPROVALS_OF_AN_AGENT} requests of this agent are pending; \
         call it again once some are decided"
    );
    check.deny(DenialCode::ApprovalBacklog, problem)
}

pub fn pending(check: &Check, approval_id: &str, judgement: &Judgement) -> Objection {
    with_reasons(held(check, Hold::Pending, approval_id), judgement)
}

fn held(check: &Check, hold: Hold, approval_id: &str) -> Objection {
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
    let objection = check.deny(
        code,
        format_args!("needs approval, and approval {approval_id} {news}; {advice}"),
    );
    Objection {
        approval_id: Some(approval_id.into()),
        ..objection
    }
}

/// Tells the caller which rule asks first, and why each one does.
fn with_reasons(mut objection: Objection, judgement: &Judgement) -> Objection {
    for AskingRule { id, reason } in judgement.asking_rules() {
        objection.reason.extend([
            if objection.reason.ends_with('.') {
                " "
            } else {
                ". "
            },
            &reason,
        ]);
        objection.rule_id.get_or_insert(id);
    }
    objection
}

impl Gate {
    /// `approval` is `None` for a call that has yet to ask, or that the policy denies.
    pub(super) fn objection(
        &self,
        tx: &Tx,
        check: &Check,
        request: &CheckRequest,
        judgement: &Judgement,
        hold: Hold,
        approval: Option<&ApprovalRow>,
    ) -> Outcome<Objection> {
        if let (Hold::Policy, Some(objection)) = (hold, &judgement.objection) {
            return Ok(objection.clone());
        }
        let Some(approval) = approval else {
            let objection =
                check.deny(DenialCode::ApprovalRequired, format_args!("needs approval"));
            return Ok(with_reasons(objection, judgement));
        };
        let mut objection = held(check, hold, &approval.id);
        if request.approval_id.is_some() && hold != Hold::Withdrawn {
            let status = name_of(&approval.status(check.now));
            let problem = format_args!("cannot be resumed: approval {} is {status}", approval.id);
            objection.reason = check.deny(objection.code, problem).reason;
        } else if hold == Hold::Pending {
            objection = with_reasons(objection, judgement);
        } else if let Some(reason) = self
            .rejection_reason(tx, approval)?
            .filter(|reason| !reason.is_empty())
        {
            objection
                .reason
                .extend([". The approver's reason: ", to_json(&reason).as_str()]);
        }
        Ok(objection)
    }
}
