//! What the daemon would load, and a gate refuses: a control that could never act. A misspelt name
//! would leave the real agent or provider without its budget, its pause or its rule.

use url::Url;

use super::expression::{PaymentExpression, RECIPIENT_ADDRESS};
use super::providers::is_same_provider;
use crate::error::excerpt;
use crate::json::{Invalid, Path, suggestion};
use crate::sbo3l::aprp;
use crate::sbo3l::policy::{Budget, BudgetScope, PaymentPolicy, Provider};
use crate::sbo3l::wire::{AprpIntent, AprpPaymentProtocol, AprpRiskClass};

/// The error says what is wrong, and how to mend it.
type Validated = Result<(), String>;

fn require(holds: bool, text: &str, problem: &str) -> Validated {
    if holds {
        Ok(())
    } else {
        Err(format!("\"{}\" {problem}", excerpt(text, 100)))
    }
}

fn require_one_of(name: &str, known: &[&str], list: &str) -> Validated {
    if known.contains(&name) {
        return Ok(());
    }
    require(
        false,
        name,
        &format!("is not {list}; {}", suggestion(name, known)),
    )
}

fn require_address(text: &str) -> Validated {
    require(
        aprp::is_address(text),
        text,
        "is not an address, which is 0x and 40 hex digits",
    )
}

fn require_chain(text: &str) -> Validated {
    require(
        aprp::is_chain(text),
        text,
        "is not a chain's name, which is in lower case, such as \"base\"",
    )
}

/// Refuses a long cap, which would make every comparison slow. One far longer could not be read at
/// all.
fn check_cap(cap: &str) -> Validated {
    require(
        cap.len() <= aprp::NUMBER_CHARS,
        cap,
        &format!(
            "has over {} characters; write it with fewer digits",
            aprp::NUMBER_CHARS
        ),
    )
}

/// The error never quotes the URL, since it may hold a password.
fn check_provider_url(provider: &Provider) -> Validated {
    match Url::parse(&provider.url) {
        Ok(url) if url.host_str().is_some_and(|host| host.contains('*')) || url.path().ends_with("/*") => {
            Err("has a *, which matches nothing; list each host, and a URL covers the paths below it".into())
        }
        // To a parser, "example.com:8443" is a scheme and a path.
        Ok(url) if url.has_host() || !url.path().starts_with(|first: char| first.is_ascii_digit()) => Ok(()),
        _ => Err("must be a whole URL, such as \"https://api.example.com\"".into()),
    }
}

struct Names<'a> {
    policy: &'a PaymentPolicy,
    agents: Vec<&'a str>,
    roles: Vec<&'a str>,
    providers: Vec<&'a str>,
}

impl<'a> Names<'a> {
    fn of(policy: &'a PaymentPolicy) -> Self {
        Self {
            policy,
            agents: policy.agents.iter().map(|agent| &*agent.agent_id).collect(),
            roles: policy
                .agents
                .iter()
                .filter_map(|agent| agent.policy_role.as_deref())
                .collect(),
            providers: policy
                .providers
                .iter()
                .map(|provider| &*provider.id)
                .collect(),
        }
    }

    fn require_agent(&self, id: &str) -> Validated {
        require_one_of(id, &self.agents, "in agents")
    }

    fn require_provider(&self, id: &str) -> Validated {
        require_one_of(id, &self.providers, "in providers")
    }

    fn check_scope_key(&self, budget: &Budget) -> Validated {
        let Some(key) = budget.scope_key.as_deref() else {
            return Ok(());
        };
        if budget.scope != BudgetScope::PerProvider {
            return Err(
                "only a per_provider budget has one, and this budget is for all providers; remove it".into(),
            );
        } else if !key.contains("://") || self.providers.contains(&key) {
            return self.require_provider(key);
        }
        // A provider goes by its URL only if it is not listed.
        match self
            .policy
            .providers
            .iter()
            .find(|provider| is_same_provider(&provider.url, key))
        {
            Some(Provider { id, .. }) => {
                Err(format!("a listed provider goes by its id; write \"{id}\""))
            }
            None => Ok(()),
        }
    }

    /// Fails if the value at `path` can never be this text.
    fn check_comparison(&self, path: &str, text: &str) -> Validated {
        match path {
            "input.agent_id" | "input.agent.agent_id" => self.require_agent(text),
            // An agent without a role has the empty one.
            "input.agent.policy_role" if !text.is_empty() => {
                require_one_of(text, &self.roles, "an agent's policy_role")
            }
            "input.provider.id" => self.require_provider(text),
            "input.intent" => require_one_of(text, AprpIntent::NAMES, "an intent"),
            "input.payment_protocol" => {
                require_one_of(text, AprpPaymentProtocol::NAMES, "a payment_protocol")
            }
            "input.risk_class" => require_one_of(text, AprpRiskClass::NAMES, "a risk_class"),
            "input.token" => require(
                aprp::is_token(text),
                text,
                "is not a token's name, which is in capitals, such as \"USDC\"",
            ),
            "input.chain" | "input.recipient.chain" => require_chain(text),
            RECIPIENT_ADDRESS => require_address(text),
            _ => Ok(()),
        }
    }
}

/// Refuses a policy with a control that could never act. `conditions` has one entry for each rule.
pub fn refuse_mistakes(
    policy: &PaymentPolicy,
    conditions: &[Result<PaymentExpression, String>],
) -> Result<(), Invalid> {
    let names = Names::of(policy);
    let at = |list: &str, index: usize, member: &str, checked: Validated| {
        checked.map_err(|problem| Invalid::at(Path::of(&[list]).then(index).then(member), problem))
    };
    for (index, provider) in policy.providers.iter().enumerate() {
        at("providers", index, "url", check_provider_url(provider))?;
        if provider.cert_pin_sha256.is_some() {
            let problem = "a gate never connects to a provider, so it cannot check a pin; remove it or set it to null";
            at("providers", index, "cert_pin_sha256", Err(problem.into()))?;
        }
    }
    for (index, recipient) in policy.recipients.iter().enumerate() {
        at(
            "recipients",
            index,
            "address",
            require_address(&recipient.address),
        )?;
        at(
            "recipients",
            index,
            "chain",
            require_chain(&recipient.chain),
        )?;
    }
    for (index, budget) in policy.budgets.iter().enumerate() {
        at(
            "budgets",
            index,
            "agent_id",
            names.require_agent(&budget.agent_id),
        )?;
        at("budgets", index, "cap_usd", check_cap(&budget.cap_usd))?;
        at("budgets", index, "scope_key", names.check_scope_key(budget))?;
    }
    for (index, condition) in conditions.iter().enumerate() {
        for (path, text) in condition.iter().flat_map(PaymentExpression::compared_texts) {
            at("rules", index, "when", names.check_comparison(path, text))?;
        }
    }
    for (index, paused) in policy.emergency.paused_agents.iter().enumerate() {
        let path = || Path::of(&["emergency", "paused_agents"]).then(index);
        names
            .require_agent(paused)
            .map_err(|problem| Invalid::at(path(), problem))?;
    }
    Ok(())
}
