//! What a rule can read about a request, under `input`.

use super::amounts::amount_for_rules;
use crate::json::{Json, ObjectWriter, Value};
use crate::object;
use crate::sbo3l::aprp;
use crate::sbo3l::policy::{
    Emergency, PaymentAgent, PaymentAgentStatus, Provider, ProviderStatus, Recipient, RecipientStatus,
};

const REQUEST_FIELDS: [&str; 8] =
    ["agent_id", "task_id", "intent", "payment_protocol", "risk_class", "token", "chain", "provider_url"];

pub struct Parties<'a> {
    pub agent: &'a PaymentAgent,
    pub provider: Option<&'a Provider>,
    pub recipient: Option<&'a Recipient>,
    pub emergency: &'a Emergency,
}

/// Whether `url` is `base` or lies below it, as text.
fn is_below(url: &str, base: &str) -> bool {
    url.trim_end_matches('/')
        .strip_prefix(base.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn is_same_provider(listed: &str, asked: &str) -> bool {
    is_below(listed, asked) || is_below(asked, listed)
}

/// A URL parser would resolve dot segments, backslashes and tabs to somewhere else.
fn is_on_provider(url: &str, provider: &Provider) -> bool {
    let path = url.split(['?', '#']).next().unwrap_or("");
    let climbs =
        |segment: &str| matches!(segment.to_ascii_lowercase().as_str(), ".." | "%2e." | ".%2e" | "%2e%2e");
    is_below(path, &provider.url)
        && !path.split('/').any(climbs)
        && !path.bytes().any(|byte| byte == b'\\' || byte <= b' ')
}

pub fn context(request: Value, parties: &Parties) -> Json {
    let Parties { agent, provider, recipient, emergency } = *parties;
    let provider_is =
        |statuses: &[ProviderStatus]| provider.is_some_and(|provider| statuses.contains(&provider.status));
    let recipient_is = |status| recipient.is_some_and(|recipient| recipient.status == status);
    let (asked_url, asked_address) = (request.get("provider_url").text(), aprp::recipient(request).as_str());
    let destination_url = request.at("destination.url").as_str();
    let mut input = ObjectWriter::default();
    for name in REQUEST_FIELDS {
        input.put(name, &*request.get(name).text());
    }
    input.put("amount_usd", &amount_for_rules(&request.at("amount.value").text()));
    input.put("agent", &object! {
        "agent_id": agent.agent_id, "known": true, "policy_role": agent.policy_role.as_deref().unwrap_or(""),
        "active": agent.status == PaymentAgentStatus::Active, "paused": agent.status == PaymentAgentStatus::Paused,
        "revoked": agent.status == PaymentAgentStatus::Revoked,
    });
    input.put("provider", &object! {
        "id": provider.map(|provider| provider.id.as_str()), "url": provider.map_or(&*asked_url, |provider| &provider.url),
        "known": provider.is_some(), "trusted": provider_is(&[ProviderStatus::Trusted]),
        "allowed": provider_is(&[ProviderStatus::Trusted, ProviderStatus::Allowed]),
        "denied": provider_is(&[ProviderStatus::Denied]), "observation": provider_is(&[ProviderStatus::Observation]),
    });
    input.put("recipient", &object! {
        "address": recipient.map(|recipient| recipient.address.as_str()).or(asked_address.as_deref()),
        "chain": &*request.get("chain").text(), "known": recipient.is_some(),
        "allowed": recipient_is(RecipientStatus::Allowed), "denied": recipient_is(RecipientStatus::Denied),
    });
    input.put("destination", &object! {
        "url": destination_url.as_deref(),
        "on_provider": destination_url.as_deref().zip(provider).is_some_and(|(url, provider)| is_on_provider(url, provider)),
    });
    object! { "input": input.put("emergency", emergency).finish() }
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
    request.parse().map_or_else(|_| Json::empty_object(), |request| context(request.root(), &parties))
}
