//! What a rule can read about a request, under `input`.

use super::amounts::amount_for_rules;
use super::providers::is_on_provider;
use crate::json::{Json, ObjectWriter, Value, to_json};
use crate::object;
use crate::sbo3l::aprp;
use crate::sbo3l::policy::{
    Emergency, PaymentAgent, PaymentAgentStatus, PaymentRule, Provider, ProviderStatus, Recipient,
    RecipientStatus,
};

#[rustfmt::skip]
const MEMBERS: [&str; 14] = [
    "agent_id", "task_id", "intent", "payment_protocol", "risk_class", "token", "chain", "provider_url",
    "amount_usd", "agent", "provider", "recipient", "destination", "emergency",
];

pub struct Parties<'a> {
    pub agent: &'a PaymentAgent,
    pub provider: Option<&'a Provider>,
    pub recipient: Option<&'a Recipient>,
    pub emergency: &'a Emergency,
}

fn agent_facts(agent: &PaymentAgent) -> Json {
    object! {
        "agent_id": agent.agent_id, "known": true, "policy_role": agent.policy_role.as_deref().unwrap_or(""),
        "active": agent.status == PaymentAgentStatus::Active, "paused": agent.status == PaymentAgentStatus::Paused,
        "revoked": agent.status == PaymentAgentStatus::Revoked,
    }
}

fn provider_facts(request: Value, provider: Option<&Provider>) -> Json {
    let is =
        |statuses: &[ProviderStatus]| provider.is_some_and(|provider| statuses.contains(&provider.status));
    let asked_url = request.get("provider_url").text();
    object! {
        "id": provider.map(|provider| provider.id.as_str()), "url": provider.map_or(&*asked_url, |provider| &provider.url),
        "known": provider.is_some(), "trusted": is(&[ProviderStatus::Trusted]),
        "allowed": is(&[ProviderStatus::Trusted, ProviderStatus::Allowed]),
        "denied": is(&[ProviderStatus::Denied]), "observation": is(&[ProviderStatus::Observation]),
    }
}

fn recipient_facts(request: Value, recipient: Option<&Recipient>) -> Json {
    let is = |status| recipient.is_some_and(|recipient| recipient.status == status);
    let asked_address = aprp::recipient(request).as_str();
    object! {
        "address": recipient.map(|recipient| recipient.address.as_str()).or(asked_address.as_deref()),
        "chain": &*request.get("chain").text(), "known": recipient.is_some(),
        "allowed": is(RecipientStatus::Allowed), "denied": is(RecipientStatus::Denied),
    }
}

fn destination_facts(request: Value, provider: Option<&Provider>) -> Json {
    let url = request.at("destination.url").as_str();
    let on_provider =
        url.as_deref().zip(provider).is_some_and(|(url, provider)| is_on_provider(url, provider));
    object! { "url": url.as_deref(), "on_provider": on_provider }
}

/// The members of `input` that these rules can read. A path cannot name one without spelling it out.
pub fn members_named_in(rules: &[PaymentRule]) -> Vec<&'static str> {
    MEMBERS.into_iter().filter(|name| rules.iter().any(|rule| rule.when.contains(name))).collect()
}

pub fn context(request: Value, parties: &Parties, members: &[&str]) -> Json {
    let mut input = ObjectWriter::default();
    for &name in members {
        let value = match name {
            "amount_usd" => to_json(&amount_for_rules(&request.at("amount.value").text())),
            "agent" => agent_facts(parties.agent),
            "provider" => provider_facts(request, parties.provider),
            "recipient" => recipient_facts(request, parties.recipient),
            "destination" => destination_facts(request, parties.provider),
            "emergency" => to_json(parties.emergency),
            _ => to_json(&*request.get(name).text()),
        };
        input.put(name, &value);
    }
    object! { "input": input.finish() }
}

/// A context in which every path has its type and none is null.
pub fn sample() -> Json {
    let agent =
        PaymentAgent { agent_id: String::new(), status: PaymentAgentStatus::Active, policy_role: None };
    let provider = Provider {
        id: String::new(),
        url: String::new(),
        status: ProviderStatus::Trusted,
        cert_pin_sha256: None,
    };
    let parties = Parties {
        agent: &agent,
        provider: Some(&provider),
        recipient: None,
        emergency: &Emergency::default(),
    };
    let request = object! { "destination": object! { "url": "", "address": "" } };
    request
        .parse()
        .map_or_else(|_| Json::empty_object(), |request| context(request.root(), &parties, &MEMBERS))
}
