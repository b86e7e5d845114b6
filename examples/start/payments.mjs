// The agent asks to pay and the gate decides. Only the gate holds the key that starts the workflow.
import { paymentRequest, sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { heading, print } from "./print.mjs";

const AGENT = "recon-bot";
const RATES_PROVIDER = "https://rates.example.com";

export const paymentPolicy = {
  version: 1,
  policy_id: "exchange-rates",
  default_decision: "deny",
  agents: [{ agent_id: AGENT, status: "active" }],
  providers: [{ id: "rates", url: RATES_PROVIDER, status: "trusted" }],
  budgets: [{ agent_id: AGENT, scope: "per_provider", cap_usd: "1.00" }],
  rules: [
    {
      id: "known-providers-only",
      effect: "deny",
      deny_code: "policy.deny_unknown_provider",
      when: "not input.provider.trusted",
    },
    {
      id: "small-api-calls",
      effect: "allow",
      when: 'input.intent == "purchase_api_call" and input.amount_usd <= 0.50',
    },
  ],
};

export async function showPayments(gate, keeperHub) {
  heading(
    "Payments from a budget of $1.00, executed by a local stand-in for KeeperHub (no money moves)",
  );
  const tool = sbo3lKeeperHubTool({ client: gate.paymentClient() });
  const providers = [
    RATES_PROVIDER,
    "https://unknown.example.net",
    RATES_PROVIDER,
    RATES_PROVIDER,
  ];

  for (const [index, provider] of providers.entries()) {
    const request = paymentRequest({
      agent_id: AGENT,
      task_id: `rates-${index + 1}`,
      intent: "purchase_api_call",
      amount: { value: "0.40", currency: "USD" },
      token: "USDC",
      destination: {
        type: "x402_endpoint",
        url: `${provider}/v1/eur-usd`,
        method: "GET",
      },
      payment_protocol: "x402",
      chain: "base",
      provider_url: provider,
      risk_class: "low",
    });
    const answer = JSON.parse(await tool.func(request));
    if (answer.error)
      throw new Error(`the payment failed: ${answer.error}: ${answer.detail}`);
    const what = `$${request.amount.value} to ${new URL(provider).host}`;
    if (answer.decision === "allow")
      print(`allowed  ${what}, executed as ${answer.kh_execution_ref}`);
    else print(`denied   ${what} (${answer.deny_code})`);
  }
  print(`The stand-in ran its workflow ${keeperHub.executions.length} times.`);
}
