// A gate, and a governed buyer that asks it.
import assert from "node:assert/strict";
import { createGate } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import { governX402 } from "governed-tools/x402";
import { buyer, SELLER } from "./market.mjs";

export const AGENT = "research-bot";
const KEY = "mk_agent_test_key";
export const OTHER = `0x${"2".repeat(40)}`;

/** On the provider and to its recipient: free to 1.00, and with a person to 10.00. */
export function shop(
  providerUrl,
  { cap = "100", gateOptions, payments, clientOf, ...x402Options } = {},
) {
  const options = {
    store: "memory",
    users: [
      { email: "agent@example.com", apiKey: KEY },
      { email: "lead@example.com", approver: true },
    ],
    payments: {
      version: 1,
      policy_id: "research",
      default_decision: "deny",
      agents: [{ agent_id: AGENT, status: "active" }],
      providers: [{ id: "seller", url: providerUrl, status: "trusted" }],
      recipients: [{ address: SELLER, chain: "base", status: "allowed" }],
      budgets: [{ agent_id: AGENT, scope: "daily", cap_usd: cap }],
      rules: [
        {
          id: "host",
          effect: "deny",
          deny_code: "policy.host",
          when: "not input.destination.on_provider",
        },
        {
          id: "payee",
          effect: "deny",
          deny_code: "policy.payee",
          when: "not input.recipient.allowed",
        },
        { id: "small", effect: "allow", when: "input.amount_usd <= 1" },
        {
          id: "medium",
          effect: "requires_human",
          when: "input.amount_usd <= 5",
        },
        {
          id: "large",
          effect: "requires_human",
          deny_code: "policy.review",
          when: "input.amount_usd <= 10",
        },
      ],
      ...payments,
    },
    ...gateOptions,
  };
  const gate = createGate(options);
  const { payer, signed, wallet } = buyer();
  const client = clientOf?.(gate) ?? gate.paymentClient();
  const decisions = () =>
    JSON.parse(gate.exportBundle())
      .events.filter(({ payload }) => payload.receipt && payload.request)
      .map(({ payload }) => ({
        decision: payload.receipt.decision,
        ...payload.request,
      }));
  const paidFetch = governX402(fetch, payer, {
    client,
    agentId: AGENT,
    taskId: "report-7",
    ...x402Options,
  });
  const vote = (id, decision) =>
    gate.client({ as: "lead@example.com" }).approvals.decide(id, decision);
  const reload = (changes) => gate.reload({ ...options, ...changes });
  return { gate, payer, signed, wallet, decisions, paidFetch, vote, reload };
}

export const overHttp = (fetchOf) => (gate) =>
  new SBO3LClient({
    endpoint: "http://gate.invalid",
    auth: { kind: "bearer", token: KEY },
    publicKey: gate.receiptPublicKey,
    fetch: fetchOf?.(gate) ?? gate.fetch,
  });

export const refusalOf = (promise) =>
  promise.then(
    () => assert.fail("it was paid"),
    (error) => error,
  );
