//! What a model is told about the payment tool.

use crate::json::Json;
use crate::object;

const EXECUTES: &str = "If the policy allows it, the KeeperHub workflow that makes the payment is started, and \
    kh_execution_ref names that run.";
const MAY_EXECUTE: &str = "An allow with a kh_execution_ref means that the KeeperHub workflow which makes the payment \
    was started. An allow with a null kh_execution_ref is only an authorisation: no money has moved.";

const HOW: &str = r#"A decision of "deny" pays nothing; see deny_code. "requires_human" pays nothing yet; if it has an approval_id, send the identical request again after a person has approved it. An approval_status of "rejected" means that a person said no, for the approval_reason: do not ask again. A result with "error" is never a payment. After transport.failed or keeperhub.outcome_unknown, send the identical request again, with the same nonce: a new nonce could pay twice.

aprp_json is a JSON object, as text, with exactly these fields:
- agent_id: your id (3-64 lower-case letters, digits, _ or -)
- task_id: the task this pays for (1-64 letters, digits, . _ : or -)
- intent: purchase_api_call, purchase_dataset, pay_compute_job, pay_agent_service or tip
- amount: {"value": a decimal string, "currency": "USD"}
- token: a symbol in capitals, such as USDC
- destination: {"type":"x402_endpoint","url","method","expected_recipient"}, {"type":"eoa","address"}, {"type":"smart_account","address"} or {"type":"erc20_transfer","token_address","recipient"}; an address is 0x and 40 hex digits
- payment_protocol: x402, l402, erc20_transfer or smart_account_session
- chain: a lower-case name, such as base
- provider_url: the URL of the provider
- expiry: an RFC 3339 time in the future
- nonce: a ULID never used before (26 digits and capitals, without I, L, O or U, starting with 0)
- risk_class: low, medium, high or critical

Example: {"agent_id":"research-agent-01","task_id":"task-1","intent":"purchase_api_call","amount":{"value":"0.05","currency":"USD"},"token":"USDC","destination":{"type":"x402_endpoint","url":"https://api.example.com/v1/search","method":"POST","expected_recipient":"0x1111111111111111111111111111111111111111"},"payment_protocol":"x402","chain":"base","provider_url":"https://api.example.com","expiry":"2099-01-01T00:00:00Z","nonce":"01JB8Z5Q4W7N3XK6M2R9TVD0HC","risk_class":"low"}"#;

/// Returns the tool's description. A tool with no executor cannot know whether its server has one,
/// so its description covers both cases.
pub fn description(has_executor: bool) -> String {
    format!(
        "Ask the payment policy to pay. {} {HOW}",
        if has_executor { EXECUTES } else { MAY_EXECUTE }
    )
}

pub fn parameters() -> Json {
    let aprp_json =
        object! { "type": "string", "description": "The payment request, as JSON text." };
    object! {
        "type": "object",
        "properties": object! { "aprp_json": aprp_json },
        "required": ["aprp_json"].as_slice(),
        "additionalProperties": false,
    }
}
