//! An SBO3L policy document. Serialising one gives the normal form that `policy_hash` covers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::wire::Decision;
use crate::json::{Invalid, Json, Nulls, Path, Value, name_of, to_json};

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PaymentPolicy {
    /// The policy's version, which receipts carry as `policy_version`.
    pub version: u32,
    pub policy_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub description: Option<String>,
    /// The decision when no rule matches.
    #[tsify(type = "Exclude<Decision, \"allow\">")]
    #[cfg_attr(test, schemars(extend("enum" = ["deny", "requires_human"])))]
    pub default_decision: Decision,
    /// The agents that may ask to pay. Any other agent is denied.
    pub agents: Vec<PaymentAgent>,
    /// Limits on spending. An agent with no budget is unlimited.
    #[serde(default)]
    pub budgets: Vec<Budget>,
    /// A denied provider is never paid. Any other status takes effect only through rules that read
    /// `input.provider`.
    #[serde(default)]
    pub providers: Vec<Provider>,
    /// A denied recipient is never paid. Any other status takes effect only through rules that read
    /// `input.recipient`.
    #[serde(default)]
    pub recipients: Vec<Recipient>,
    /// The first rule that is true decides.
    pub rules: Vec<PaymentRule>,
    #[serde(default)]
    pub emergency: Emergency,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PaymentAgentStatus {
    Active,
    Paused,
    Revoked,
}

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PaymentAgent {
    pub agent_id: String,
    pub status: PaymentAgentStatus,
    /// Rules read it as `input.agent.policy_role`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub policy_role: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum BudgetScope {
    PerTx,
    Daily,
    Monthly,
    PerProvider,
}

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub agent_id: String,
    pub scope: BudgetScope,
    /// The provider's id. It is only for the scope `per_provider`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub scope_key: Option<String>,
    /// A decimal in quotes, such as "10.00".
    pub cap_usd: String,
    /// This is accepted, but has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub soft_cap_usd: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ProviderStatus {
    Trusted,
    Allowed,
    Denied,
    Observation,
}

#[derive(Clone, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub id: String,
    pub url: String,
    pub status: ProviderStatus,
    /// A gate cannot check a pin, so it refuses any value but null.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub cert_pin_sha256: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RecipientStatus {
    Allowed,
    Denied,
}

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Recipient {
    /// Write the address in quotes, since YAML reads 0x... as a number.
    pub address: String,
    pub chain: String,
    pub status: RecipientStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub label: Option<String>,
}

#[derive(Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PaymentRule {
    pub id: String,
    pub effect: Decision,
    /// The code that a denial by this rule carries. A deny rule must have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[tsify(type = "string | null")]
    pub deny_code: Option<String>,
    /// An expression, such as `input.amount_usd <= 0.5 and input.provider.trusted`.
    pub when: String,
}

#[derive(Default, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Emergency {
    /// If true, every payment is denied.
    pub freeze_all: bool,
    pub paused_agents: Vec<String>,
}

impl PaymentPolicy {
    /// A policy that lists no agent, and so denies everything.
    pub const NONE: &str =
        r#"{"version":1,"policy_id":"none","default_decision":"deny","agents":[],"rules":[]}"#;

    pub fn read(value: Value) -> Result<Self, Invalid> {
        let policy: Self = value.decode(Nulls::Absent)?;
        Invalid::unless(
            policy.default_decision != Decision::Allow,
            "default_decision",
            "must be deny or requires_human",
        )?;
        let budget = |b: &Budget| {
            [
                &b.agent_id,
                &name_of(&b.scope),
                b.scope_key.as_deref().unwrap_or(""),
            ]
            .join("\0")
        };
        let recipient =
            |r: &Recipient| [&r.address.to_ascii_lowercase(), r.chain.as_str()].join("\0");
        unique(
            "agents",
            &mut policy.agents.iter().map(|agent| agent.agent_id.clone()),
        )?;
        unique(
            "rules",
            &mut policy.rules.iter().map(|rule| rule.id.clone()),
        )?;
        unique(
            "providers",
            &mut policy.providers.iter().map(|provider| provider.id.clone()),
        )?;
        unique("recipients", &mut policy.recipients.iter().map(recipient))?;
        unique("budgets", &mut policy.budgets.iter().map(budget))?;
        Ok(policy)
    }

    pub fn normal_form(&self) -> Json {
        let text = to_json(self);
        let canonical = text
            .parse()
            .ok()
            .and_then(|document| document.root().canonical().ok());
        canonical.unwrap_or(text)
    }
}

fn unique(list: &str, keys: &mut dyn Iterator<Item = String>) -> Result<(), Invalid> {
    let mut seen = BTreeMap::new();
    for (index, key) in keys.enumerate() {
        if let Some(earlier) = seen.get(&key) {
            return Err(Invalid::at(
                Path::of(&[list]).then(index),
                format!("repeats entry {earlier} of this list"),
            ));
        }
        seen.insert(key.clone(), index);
    }
    Ok(())
}
