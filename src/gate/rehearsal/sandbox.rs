//! The state of a fresh gate, without its chain. It decides as a check does, and remembers only
//! what later decisions depend on, so its memory does not grow with the number of calls.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use serde::Serialize;
use tsify::Tsify;

use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{DenialCode, RuleCharge};
use crate::gate::operations::judgement::{Judgement, RuleInput, denial_code};
use crate::gate::operations::limits::Check;
use crate::gate::operations::sessions::Parties;
use crate::gate::operations::{Gate, GateParts, OperationError};
use crate::gate::state::State;
use crate::gate::state::calls::{Charged, Usage};
use crate::gate::state::sessions::Session;
use crate::host::{Host, Millis};
use crate::json::{CanonicalJson, Invalid, ObjectWriter, Value, name_of};
use crate::makerchecker::wire::ExplainedDecision;
use crate::object;
use crate::policy::expression::Variable;
use crate::policy::paths::Links;
use crate::policy::rules::{Finding, RuleOutcome};

pub struct Sandbox {
    state: State,
    sessions_opened: u64,
}

pub struct SandboxSession {
    row: RefCell<Session>,
    /// This is `None` if the record hides the context.
    context: Option<CanonicalJson>,
    parties: Parties,
    /// This is `false` if the session was opened before the record begins.
    is_known: bool,
}

pub struct SandboxCall<'a> {
    pub session: &'a SandboxSession,
    pub agent: &'a str,
    pub skill: &'a str,
    /// This is `None` if the record hides the arguments.
    pub input: Option<&'a CanonicalJson>,
    pub links: &'a Links,
    pub now: Millis,
}

#[derive(Serialize, Tsify)]
pub struct CallDecision {
    pub decision: ExplainedDecision,
    /// The rules that deny, or that ask. For an allowed call, those that observe it.
    pub rules: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Hidden {
    Arguments,
    Context,
}

pub struct SandboxDecision {
    /// The decision, as far as it follows from what can be seen.
    pub decided: CallDecision,
    /// What would have to be seen to rule out a stricter decision.
    pub hidden: Option<Hidden>,
    pub observed: Vec<String>,
    charges: Vec<RuleCharge>,
}

impl SandboxCall<'_> {
    /// Returns what was hidden from a rule that could not be evaluated, since that may be the
    /// cause.
    fn hidden_from(&self, finding: &Finding) -> Option<Hidden> {
        finding.unreadable.as_ref()?;
        if self.input.is_none() && finding.rule.reads(Variable::Args) {
            return Some(Hidden::Arguments);
        }
        let reads_session =
            finding.rule.reads(Variable::Ran) || finding.rule.reads(Variable::OpenedBy);
        let lacks_context = self.session.context.is_none() && finding.rule.reads(Variable::Context);
        let Parties {
            subject,
            on_behalf_of,
        } = &self.session.parties;
        let lacks_party = (subject.is_none() && finding.rule.reads(Variable::Subject))
            || (on_behalf_of.is_none() && finding.rule.reads(Variable::OnBehalfOf));
        (lacks_context || lacks_party || (!self.session.is_known && reads_session))
            .then_some(Hidden::Context)
    }

    /// Returns the decision that the rules with this outcome make. If none makes it, the error says
    /// what was hidden from one of them, if anything.
    fn decided_by_rules(
        &self,
        judgement: &Judgement,
        outcome: RuleOutcome,
    ) -> Result<CallDecision, Option<Hidden>> {
        let findings = || judgement.verdict.with_outcome(outcome);
        let certain = || findings().filter(|finding| self.hidden_from(finding).is_none());
        let first = certain()
            .next()
            .ok_or_else(|| findings().find_map(|finding| self.hidden_from(finding)))?;
        let (decision, code) = match outcome {
            RuleOutcome::Ask => (ExplainedDecision::Ask, DenialCode::ApprovalRequired),
            _ => (ExplainedDecision::Deny, denial_code(first)),
        };
        let rules = certain().map(|finding| finding.rule.id.clone()).collect();
        Ok(CallDecision {
            decision,
            rules,
            code: Some(name_of(&code)),
            reason: Some(first.reason()),
        })
    }

    fn decision_of(&self, judgement: &Judgement) -> (CallDecision, Option<Hidden>) {
        use DenialCode::*;
        let by_no_rule = |decision, code: DenialCode, reason: &str| CallDecision {
            decision,
            rules: Vec::new(),
            code: Some(name_of(&code)),
            reason: Some(reason.into()),
        };
        let hidden_if =
            |reads_input: bool| (reads_input && self.input.is_none()).then_some(Hidden::Arguments);
        if let Some(denial) = judgement
            .denial
            .as_ref()
            .filter(|denial| denial.rule_id.is_none())
        {
            let reads_input = matches!(
                denial.code,
                LimitAmountUnreadable
                    | LimitAllowlistUnreadable
                    | LimitPathUnreadable
                    | LimitQuotaUnreadable
            );
            return (
                by_no_rule(ExplainedDecision::Deny, denial.code, &denial.reason),
                hidden_if(reads_input),
            );
        }
        let hidden = match self.decided_by_rules(judgement, RuleOutcome::Deny) {
            Ok(denial) => return (denial, None),
            Err(hidden) => hidden,
        };
        let own_approval = judgement
            .quorums
            .iter()
            .find(|quorum| quorum.rule_id.is_none());
        match (
            self.decided_by_rules(judgement, RuleOutcome::Ask),
            own_approval,
        ) {
            (Ok(ask), _) => (ask, hidden),
            (Err(_), Some(own)) => (
                by_no_rule(
                    ExplainedDecision::Ask,
                    ApprovalRequired,
                    "the skill needs approval",
                ),
                hidden_if(own.approval.above.is_some()),
            ),
            (Err(hidden_from_ask), None) => {
                let rules = judgement.observed();
                let allow = CallDecision {
                    decision: ExplainedDecision::Allow,
                    rules,
                    code: None,
                    reason: None,
                };
                (allow, hidden.or(hidden_from_ask))
            }
        }
    }
}

impl Sandbox {
    pub fn new(host: Rc<dyn Host>, policy: Value) -> Result<Self> {
        let options = object! { "policy": policy };
        let options = options
            .parse()
            .ok()
            .filter(|_| policy.is_object())
            .ok_or_else(|| {
                Error::invalid(
                    ErrorCode::InvalidPolicy,
                    "policy",
                    &Invalid::field("policy", "must be an object"),
                )
            })?;
        // The gate begins before any call that it will be shown.
        let parts = GateParts {
            clock: Some(Box::new(|| Ok(0.0))),
            ..GateParts::default()
        };
        let gate = Gate::new(host, options.root(), parts)?;
        gate.require_open()?;
        Ok(Self {
            state: gate.journal.take_state()?,
            sessions_opened: 0,
        })
    }

    pub fn rule_ids(&self) -> Vec<String> {
        self.state
            .registry
            .rulebook
            .rules()
            .map(|rule| rule.id.clone())
            .collect()
    }

    pub fn open_session(
        &mut self,
        opened_by: &str,
        context: Option<CanonicalJson>,
        parties: Parties,
    ) -> SandboxSession {
        self.sessions_opened += 1;
        let mut row = Session::unopened(opened_by);
        row.seq = self.sessions_opened;
        SandboxSession {
            row: row.into(),
            context,
            parties,
            is_known: true,
        }
    }

    /// Makes a session whose opening and earlier calls cannot be seen.
    pub fn join_session(&mut self) -> SandboxSession {
        SandboxSession {
            is_known: false,
            ..self.open_session("", None, Parties::default())
        }
    }

    pub fn decide(&self, call: &SandboxCall) -> Result<SandboxDecision> {
        let check = Check {
            state: &self.state,
            session: &call.session.row.borrow(),
            agent: call.agent,
            skill_ref: call.skill,
            input_text: call.input,
            links: call.links,
            parsed_input: OnceCell::new(),
            now: call.now,
        };
        let input = RuleInput {
            args: &|| call.input.map(|_| check.input()),
            context: &|| Ok(call.session.context.clone()),
            parties: &|| Ok(call.session.parties.clone()),
            // A sandbox stores nothing, so its names need no secret.
            totals_key: &|| Ok(String::new()),
            is_session_known: call.session.is_known,
        };
        let judgement = check.judge(&input).map_err(OperationError::into_fault)?;
        let (decided, hidden) = call.decision_of(&judgement);
        Ok(SandboxDecision {
            decided,
            hidden,
            observed: judgement.observed(),
            charges: judgement.charges,
        })
    }

    /// Lets later decisions see the call as one that was allowed.
    pub fn count_as_run(
        &mut self,
        call: &SandboxCall,
        tried: SandboxDecision,
    ) -> Result<Vec<Charged>> {
        let input = call
            .input
            .cloned()
            .or_else(|| self.input_that_adds_nothing(call));
        let session = &mut call.session.row.borrow_mut();
        let charges = self.state.count_allow(
            session,
            [call.agent, call.skill],
            input.as_ref(),
            &tried.charges,
            call.now,
        )?;
        self.state.rows.keep_writes();
        Ok(charges)
    }

    pub fn refund(&mut self, session: &SandboxSession, usage: &Usage) -> Result<()> {
        self.state.refund(&mut session.row.borrow_mut(), usage)?;
        self.state.rows.keep_writes();
        Ok(())
    }

    pub fn charge_again(
        &mut self,
        session: &SandboxSession,
        usage: &Usage,
        now: Millis,
    ) -> Result<()> {
        self.state
            .charge_again(&mut session.row.borrow_mut(), usage, now)?;
        self.state.rows.keep_writes();
        Ok(())
    }

    /// Stands in for hidden arguments, with a zero in each field that a quota adds up.
    fn input_that_adds_nothing(&self, call: &SandboxCall) -> Option<CanonicalJson> {
        let registry = &self.state.registry;
        let mut input = ObjectWriter::default();
        for quota in &registry
            .limits(registry.agents.get(call.agent)?, call.skill)?
            .quotas
        {
            quota
                .field
                .iter()
                .for_each(|field| _ = input.put(field, &0u32));
        }
        CanonicalJson::encode(&input.finish())
    }
}
