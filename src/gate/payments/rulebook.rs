//! A payment policy, ready to decide: the agent gate, the rules in order, denied payees,
//! `freeze_all`, the budgets.

use std::collections::BTreeMap;

use super::amounts::Amount;
use super::budgets::{Affordability, PolicyFault, affordability};
use super::context::{PaymentRuleInput, read_sample};
use super::expression::{ExpressionError, PaymentExpression};
use super::mistakes::refuse_mistakes;
use super::providers::Providers;
use crate::crypto::sha256_hex;
use crate::error::Result;
use crate::gate::events::BudgetCharge;
use crate::gate::state::State;
use crate::host::Millis;
use crate::json::{Invalid, Json, Path, Value};
use crate::limits::{EXPRESSION_CHARS, EXPRESSION_DEPTH};
use crate::sbo3l::aprp;
use crate::sbo3l::attempt::FROZEN_CODE;
use crate::sbo3l::client::Payer;
use crate::sbo3l::policy::{
    PaymentAgent, PaymentAgentStatus, PaymentPolicy, PaymentRule, Provider, ProviderStatus,
    Recipient, RecipientStatus,
};
use crate::sbo3l::wire::{Decision, PaymentRequest};

/// A decision, with what the receipt and the chain say of it.
pub struct PaymentVerdict {
    pub decision: Decision,
    pub deny_code: Option<String>,
    pub rule_id: Option<String>,
    pub charges: Vec<BudgetCharge>,
}

impl PaymentVerdict {
    fn of(decision: Decision) -> Self {
        Self {
            decision,
            deny_code: None,
            rule_id: None,
            charges: Vec::new(),
        }
    }

    pub fn denial(code: &str) -> Self {
        Self::of(Decision::Deny).denied(code)
    }

    pub fn denied(self, code: &str) -> Self {
        Self {
            decision: Decision::Deny,
            deny_code: Some(code.into()),
            ..self
        }
    }
}

/// An agent's places in the policy's lists.
#[derive(Default)]
struct AgentPlaces {
    agent: Option<usize>,
    /// Each budget's index with its cap. A cap that cannot be read fails only the requests that
    /// reach it.
    budgets: Vec<(usize, Result<Amount, String>)>,
}

pub struct PaymentRulebook {
    pub policy: PaymentPolicy,
    pub normal_form: Json,
    pub hash: String,
    pub warnings: Vec<Invalid>,
    /// Each rule's condition. A broken one fails only the requests that reach it, as on the daemon.
    conditions: Vec<Result<PaymentExpression, String>>,
    places_by_agent: BTreeMap<String, AgentPlaces>,
    providers: Providers,
}

fn lacks_code(rule: &PaymentRule) -> Option<String> {
    (rule.effect == Decision::Deny && rule.deny_code.is_none())
        .then(|| format!("rule {} effect=Deny requires deny_code", rule.id))
}

fn broken(rule: &PaymentRule, problem: &str) -> String {
    format!("rule {} expression: {problem}", rule.id)
}

/// Returns the URL to pay, if the caller pays it. Such a caller is an x402 client, whose URL is the
/// one that it fetches and no mere claim.
fn fetched_url(request: &PaymentRequest, payer: Payer) -> Option<&str> {
    request.destination.url().filter(|_| payer == Payer::Caller)
}

impl PaymentRulebook {
    pub fn read(value: Value) -> Result<Self, Invalid> {
        let policy = PaymentPolicy::read(value)?;
        let mut conditions = Vec::new();
        for (index, rule) in policy.rules.iter().enumerate() {
            conditions.push(match PaymentExpression::parse(&rule.when) {
                Ok(expression) => Ok(expression),
                Err(ExpressionError::Broken(problem)) => Err(problem),
                Err(ExpressionError::TooLarge) => {
                    let problem = format!(
                        "must have at most {EXPRESSION_CHARS} characters and {EXPRESSION_DEPTH} levels"
                    );
                    return Err(Invalid::at(Path::of(&["rules"]).then(index).then("when"), problem));
                }
            });
        }
        refuse_mistakes(&policy, &conditions)?;
        let mut places_by_agent: BTreeMap<String, AgentPlaces> = BTreeMap::new();
        for (place, agent) in policy.agents.iter().enumerate() {
            places_by_agent
                .entry(agent.agent_id.clone())
                .or_default()
                .agent = Some(place);
        }
        for (place, budget) in policy.budgets.iter().enumerate() {
            places_by_agent
                .entry(budget.agent_id.clone())
                .or_default()
                .budgets
                .push((place, Amount::read(&budget.cap_usd)));
        }
        let normal_form = policy.normal_form();
        let hash = sha256_hex(normal_form.as_str());
        let warnings = faults(&policy, &conditions);
        let providers = Providers::new(&policy.providers);
        Ok(Self {
            policy,
            normal_form,
            hash,
            warnings,
            conditions,
            places_by_agent,
            providers,
        })
    }

    /// Returns the agent if it may pay, and otherwise the deny code.
    fn admitted(&self, agent_id: &str) -> Result<&PaymentAgent, &'static str> {
        let listed = self
            .places_by_agent
            .get(agent_id)
            .and_then(|places| self.policy.agents.get(places.agent?));
        let agent = listed.ok_or("auth.agent_not_found")?;
        let is_paused = || {
            self.policy
                .emergency
                .paused_agents
                .iter()
                .any(|paused| paused == agent_id)
        };
        match agent.status {
            PaymentAgentStatus::Revoked => Err("auth.agent_revoked"),
            PaymentAgentStatus::Active if !is_paused() => Ok(agent),
            _ => Err("emergency.agent_paused"),
        }
    }

    /// Returns the denial under which no money may move for this request, whatever was decided
    /// before.
    pub fn stop(&self, request: &PaymentRequest, payer: Payer) -> Option<PaymentVerdict> {
        if self.policy.emergency.freeze_all {
            return Some(PaymentVerdict::denial(FROZEN_CODE));
        }
        let verdict = self
            .rule_on(request, payer, self.provider(request, payer))
            .unwrap_or_else(|fault| PaymentVerdict::denial(fault.code()));
        (verdict.decision == Decision::Deny).then_some(verdict)
    }

    fn provider(&self, request: &PaymentRequest, payer: Payer) -> Option<&Provider> {
        match fetched_url(request, payer) {
            Some(url) => self.providers.longest_match(url),
            None => self.providers.first_match(&request.provider_url),
        }
    }

    /// Returns the deny code if the request's provider is denied or unclear, or if any URL or
    /// address that it would pay is denied.
    fn denied_payee(
        &self,
        request: &PaymentRequest,
        payer: Payer,
        provider: Option<&Provider>,
    ) -> Option<&'static str> {
        let payload = request.x402_payload.as_ref();
        // With no URL to pay, the agent's claim is all that there is.
        let url = request.destination.url().unwrap_or(&request.provider_url);
        if provider.is_some_and(|provider| provider.status == ProviderStatus::Denied)
            || self.providers.is_denied(url)
            || payload.is_some_and(|payload| self.providers.is_denied(&payload.challenge_url))
        {
            return Some("policy.deny_provider_denied");
        } else if provider.is_none()
            && fetched_url(request, payer).is_some_and(|url| self.providers.is_unclear(url))
        {
            // Paid with no provider, it would get round the rules and the budget of the provider
            // that serves it.
            return Some("policy.deny_provider_unclear");
        }
        let is_denied = request
            .destination
            .recipient()
            .is_some_and(|address| self.is_denied_address(address, &request.chain))
            || payload
                .is_some_and(|payload| self.is_denied_address(&payload.recipient, &payload.chain));
        is_denied.then_some("policy.deny_recipient_denied")
    }

    /// One key holds an address on every chain, so it is denied on all but those where it is listed
    /// as allowed.
    fn is_denied_address(&self, address: &str, chain: &str) -> bool {
        let entries = || {
            self.policy
                .recipients
                .iter()
                .filter(|listed| listed.address.eq_ignore_ascii_case(address))
        };
        entries().any(|listed| listed.status == RecipientStatus::Denied)
            && !entries()
                .any(|listed| listed.status == RecipientStatus::Allowed && listed.chain == chain)
    }

    fn recipient(&self, address: &str, chain: &str) -> Option<&Recipient> {
        self.policy
            .recipients
            .iter()
            .find(|listed| listed.address.eq_ignore_ascii_case(address) && listed.chain == chain)
    }

    /// Finds the listed recipient of a request, which is given as an approval's event holds it.
    pub fn listed_recipient(&self, request: Value) -> Option<&Recipient> {
        self.recipient(
            &aprp::recipient(request).as_str()?,
            &request.get("chain").text(),
        )
    }

    /// Decides a payment. `is_approved` says that people have approved the request. The outer error
    /// is the store's.
    pub fn judge(
        &self,
        request: &PaymentRequest,
        payer: Payer,
        is_approved: bool,
        state: &State,
        now: Millis,
    ) -> Result<Result<PaymentVerdict, PolicyFault>> {
        let provider = self.provider(request, payer);
        let verdict = match self.rule_on(request, payer, provider) {
            Ok(verdict) if verdict.decision == Decision::Allow => verdict,
            Ok(verdict) if verdict.decision == Decision::RequiresHuman && is_approved => {
                PaymentVerdict {
                    decision: Decision::Allow,
                    deny_code: None,
                    ..verdict
                }
            }
            not_allowed => return Ok(not_allowed),
        };
        if self.policy.emergency.freeze_all {
            return Ok(Ok(verdict.denied(FROZEN_CODE)));
        }
        let places = self
            .places_by_agent
            .get(&request.agent_id)
            .map_or(&[][..], |agent| &agent.budgets);
        let budgets = places
            .iter()
            .filter_map(|(place, cap)| Some((self.policy.budgets.get(*place)?, cap)));
        let payee = provider.map_or(&request.provider_url, |provider| &provider.id);
        Ok(
            match affordability(budgets, state, &request.amount.value, payee, now)? {
                Affordability::Within(charges) => Ok(PaymentVerdict { charges, ..verdict }),
                Affordability::Exceeded => Ok(verdict.denied("policy.budget_exceeded")),
                Affordability::Fault(fault) => Err(fault),
            },
        )
    }

    /// Judges by the agent, the rules and the payee, which take no state.
    fn rule_on(
        &self,
        request: &PaymentRequest,
        payer: Payer,
        provider: Option<&Provider>,
    ) -> Result<PaymentVerdict, PolicyFault> {
        let agent = match self.admitted(&request.agent_id) {
            Ok(agent) => agent,
            Err(code) => return Ok(PaymentVerdict::denial(code)),
        };
        let recipient = request
            .destination
            .recipient()
            .and_then(|address| self.recipient(address, &request.chain));
        let input = PaymentRuleInput {
            request,
            agent,
            provider,
            recipient,
            emergency: &self.policy.emergency,
        };
        let verdict = self.first_match(&input).map_err(PolicyFault::BrokenRule)?;
        // A rule that denies keeps its own code. Nobody is asked about a payment that cannot be
        // made.
        if verdict.decision == Decision::Deny {
            return Ok(verdict);
        }
        Ok(self
            .denied_payee(request, payer, provider)
            .map_or(verdict, PaymentVerdict::denial))
    }

    fn first_match(&self, input: &PaymentRuleInput) -> Result<PaymentVerdict, String> {
        for (rule, condition) in self.policy.rules.iter().zip(&self.conditions) {
            let holds = condition
                .as_ref()
                .map_err(String::clone)
                .and_then(|condition| condition.holds(&|path| input.read(path)));
            if holds.map_err(|problem| broken(rule, &problem))? {
                let verdict = PaymentVerdict {
                    deny_code: rule.deny_code.clone(),
                    rule_id: Some(rule.id.clone()),
                    ..PaymentVerdict::of(rule.effect)
                };
                return lacks_code(rule).map_or(Ok(verdict), Err);
            }
        }
        Ok(PaymentVerdict::of(self.policy.default_decision))
    }
}

fn faults(
    policy: &PaymentPolicy,
    conditions: &[Result<PaymentExpression, String>],
) -> Vec<Invalid> {
    let mut faults = Vec::new();
    let mut note = |list, index: usize, field, fault: Option<String>| {
        let path = Path::of(&["payments", list]).then(index).then(field);
        faults.extend(fault.map(|fault| {
            Invalid::at(
                path,
                format!("{fault}; a request that reaches it gets a 500"),
            )
        }));
    };
    for (index, (rule, condition)) in policy.rules.iter().zip(conditions).enumerate() {
        let problem = condition.as_ref().map_or_else(
            |problem| Some(problem.clone()),
            |condition| condition.first_fault(&read_sample),
        );
        note(
            "rules",
            index,
            "when",
            problem.map(|problem| broken(rule, &problem)),
        );
        note("rules", index, "effect", lacks_code(rule));
    }
    for (index, budget) in policy.budgets.iter().enumerate() {
        note(
            "budgets",
            index,
            "cap_usd",
            Amount::read(&budget.cap_usd).err(),
        );
    }
    faults
}
