//! What a rule can read about a request, under `input`.

use super::amounts::amount_for_rules;
use super::expression::{NoValue, Scalar};
use super::providers::is_on_provider;
use crate::sbo3l::policy::{
    Emergency, PaymentAgent, PaymentAgentStatus, Provider, ProviderStatus, Recipient,
    RecipientStatus,
};
use crate::sbo3l::wire::{
    AprpDestination, AprpIntent, AprpMethod, AprpMoney, AprpPaymentProtocol, AprpRiskClass,
    PaymentRequest,
};

/// A request, with the entries of the policy that it matches.
pub struct PaymentRuleInput<'a> {
    pub request: &'a PaymentRequest,
    pub agent: &'a PaymentAgent,
    pub provider: Option<&'a Provider>,
    pub recipient: Option<&'a Recipient>,
    pub emergency: &'a Emergency,
}

impl<'a> PaymentRuleInput<'a> {
    pub fn read(&self, path: &str) -> Result<Scalar<'a>, NoValue> {
        use Scalar::{Boolean, Null, Number};
        let Self {
            request,
            agent,
            provider,
            recipient,
            emergency,
        } = *self;
        let text = |text: &'a str| Scalar::Text(text.into());
        let provider_is = |status| provider.is_some_and(|provider| provider.status == status);
        let recipient_is = |status| recipient.is_some_and(|recipient| recipient.status == status);
        let url = request.destination.url();
        Ok(match path {
            "input.agent_id" => text(&request.agent_id),
            "input.task_id" => text(&request.task_id),
            "input.intent" => text(request.intent.name()),
            "input.payment_protocol" => text(request.payment_protocol.name()),
            "input.risk_class" => text(request.risk_class.name()),
            "input.token" => text(&request.token),
            "input.chain" | "input.recipient.chain" => text(&request.chain),
            "input.provider_url" => text(&request.provider_url),
            "input.amount_usd" => Number(amount_for_rules(&request.amount.value)),

            "input.agent.agent_id" => text(&agent.agent_id),
            "input.agent.policy_role" => text(agent.policy_role.as_deref().unwrap_or("")),
            "input.agent.known" => Boolean(true),
            "input.agent.active" => Boolean(agent.status == PaymentAgentStatus::Active),
            "input.agent.paused" => Boolean(agent.status == PaymentAgentStatus::Paused),
            "input.agent.revoked" => Boolean(agent.status == PaymentAgentStatus::Revoked),

            "input.provider.id" => provider.map_or(Null, |provider| text(&provider.id)),
            "input.provider.url" => {
                text(provider.map_or(&request.provider_url, |provider| &provider.url))
            }
            "input.provider.known" => Boolean(provider.is_some()),
            "input.provider.trusted" => Boolean(provider_is(ProviderStatus::Trusted)),
            "input.provider.allowed" => Boolean(
                provider_is(ProviderStatus::Trusted) || provider_is(ProviderStatus::Allowed),
            ),
            "input.provider.denied" => Boolean(provider_is(ProviderStatus::Denied)),
            "input.provider.observation" => Boolean(provider_is(ProviderStatus::Observation)),

            "input.recipient.address" => {
                let listed = recipient.map(|recipient| recipient.address.as_str());
                listed
                    .or(request.destination.recipient())
                    .map_or(Null, text)
            }
            "input.recipient.known" => Boolean(recipient.is_some()),
            "input.recipient.allowed" => Boolean(recipient_is(RecipientStatus::Allowed)),
            "input.recipient.denied" => Boolean(recipient_is(RecipientStatus::Denied)),

            "input.destination.url" => url.map_or(Null, text),
            "input.destination.on_provider" => Boolean(
                url.zip(provider)
                    .is_some_and(|(url, provider)| is_on_provider(url, provider)),
            ),
            "input.emergency.freeze_all" => Boolean(emergency.freeze_all),

            "input"
            | "input.agent"
            | "input.provider"
            | "input.recipient"
            | "input.destination"
            | "input.emergency"
            | "input.emergency.paused_agents" => return Err(NoValue::NotScalar),
            _ => return Err(NoValue::Missing),
        })
    }
}

/// Reads an input in which every path has its type and none is null, to find a rule's faults at
/// load.
pub fn read_sample(path: &str) -> Result<Scalar<'static>, NoValue> {
    let request = PaymentRequest {
        agent_id: String::new(),
        task_id: String::new(),
        intent: AprpIntent::Tip,
        amount: AprpMoney {
            value: "0".into(),
            currency: String::new(),
        },
        token: String::new(),
        destination: AprpDestination::X402Endpoint {
            url: String::new(),
            method: AprpMethod::Get,
            expected_recipient: Some(String::new()),
        },
        payment_protocol: AprpPaymentProtocol::X402,
        chain: String::new(),
        provider_url: String::new(),
        expiry: String::new(),
        nonce: String::new(),
        risk_class: AprpRiskClass::Low,
        x402_payload: None,
        expected_result: None,
    };
    let agent = PaymentAgent {
        agent_id: String::new(),
        status: PaymentAgentStatus::Active,
        policy_role: None,
    };
    let provider = Provider {
        id: String::new(),
        url: String::new(),
        status: ProviderStatus::Trusted,
        cert_pin_sha256: None,
    };
    let emergency = Emergency::default();
    let input = PaymentRuleInput {
        request: &request,
        agent: &agent,
        provider: Some(&provider),
        recipient: None,
        emergency: &emergency,
    };
    Ok(match input.read(path)? {
        Scalar::Null => Scalar::Null,
        Scalar::Boolean(truth) => Scalar::Boolean(truth),
        Scalar::Number(number) => Scalar::Number(number),
        Scalar::Text(_) => Scalar::Text("".into()),
    })
}
