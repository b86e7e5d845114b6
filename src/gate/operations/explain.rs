//! What a check of one call would answer, and what each rule makes of it. Nothing is written.

use super::checks::{CheckRequest, Supposed};
use super::sessions::visible_session;
use super::{Gate, OperationResult, require_reader};
use crate::gate::events::DenialCode;
use crate::gate::journal::Tx;
use crate::gate::state::sessions::Session;
use crate::json::name_of;
use crate::makerchecker::wire::{ExplainedDecision, Explanation, RuleExplanation};
use crate::policy::rules::Finding;

pub struct ExplainRequest {
    pub check: CheckRequest,
    /// With `None`, the call is judged as the first in a new session of the caller's.
    pub session_id: Option<String>,
    pub supposed: Supposed,
}

fn explain_rule(finding: &Finding) -> RuleExplanation {
    RuleExplanation {
        id: finding.rule.id.clone(),
        outcome: finding.outcome,
        detail: finding.takes_effect().then(|| finding.reason()),
    }
}

impl Gate {
    pub(in crate::gate) fn explain(
        &self,
        tx: &Tx,
        request: &ExplainRequest,
    ) -> OperationResult<Explanation> {
        require_reader(tx.caller)?;
        request.check.validate()?;
        let session = match &request.session_id {
            Some(id) => visible_session(tx, id)?,
            None => Session::unopened(tx.caller.name()).into(),
        };
        let check = request.check.in_session(tx, &session);
        let mut judgement = self.judge(tx, &check, &request.check, &request.supposed)?;
        let rules = judgement
            .verdict
            .findings
            .iter()
            .map(explain_rule)
            .collect();
        let denial = self.foresee(tx, &check, &request.check, &mut judgement)?;
        let decision = match denial.as_ref().map(|denial| denial.code) {
            None => ExplainedDecision::Allow,
            Some(DenialCode::ApprovalRequired) => ExplainedDecision::Ask,
            Some(_) => ExplainedDecision::Deny,
        };
        let (code, reason) = denial.map(|it| (name_of(&it.code), it.reason)).unzip();
        Ok(Explanation {
            decision,
            code,
            reason,
            rules,
        })
    }
}
