// A small office for the gate's tests: its policy, its people, and a clock that tests move.
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import {
  nodeCrypto,
  verifyBundle as officialVerify,
} from "@makerchecker/proof-verifier";
import { createGate } from "governed-tools";

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

export const newSigningKey = () =>
  generateKeyPairSync("ed25519").privateKey.export({
    type: "pkcs8",
    format: "pem",
  });

export const officePolicy = () => ({
  skills: {
    "read@1": {},
    "spend@1": {},
    "wipe@1": { riskTier: "high" },
    "pay@1": { riskTier: "high", approval: {} },
    "wire@1": {
      approval: {
        minApprovals: 2,
        approverEmails: ["first@example.test", "Second@Example.test"],
      },
    },
    "refund@1": {
      riskTier: "high",
      approval: { above: { field: "amount", value: 100 }, expiresInMs: HOUR },
    },
  },
  roles: {
    clerk: {
      grants: ["read@1", "spend@1", "wipe@1", "pay@1", "wire@1", "refund@1"],
      limits: {
        skills: {
          "spend@1": {
            quotas: [{ key: "usd", field: "amount", max: 100, window: "day" }],
          },
          "pay@1": {
            quotas: [
              { key: "usd", field: "amount", max: 1000, window: "lifetime" },
            ],
          },
        },
      },
    },
    auditor: { grants: ["read@1"] },
  },
  agents: { bot: { role: "clerk" }, checker: { role: "auditor" } },
  conflicts: [
    { roles: ["clerk", "auditor"], description: "who pays does not audit" },
  ],
});

export const officeUsers = () => [
  { email: "admin@example.test", admin: true, apiKey: "key-admin" },
  {
    email: "runner@example.test",
    agents: ["bot", "payer"],
    apiKey: "key-runner",
  },
  { email: "first@example.test", approver: true, apiKey: "key-first" },
  { email: "second@example.test", approver: true, apiKey: "key-second" },
  { email: "third@example.test", approver: true, apiKey: "key-third" },
  { email: "plain@example.test", apiKey: "key-plain" },
];

export const officePayments = (changes = {}) => ({
  version: 1,
  policy_id: "office",
  default_decision: "requires_human",
  agents: [{ agent_id: "payer", status: "active" }],
  budgets: [{ agent_id: "payer", scope: "daily", cap_usd: "10.00" }],
  providers: [
    { id: "shop", url: "https://shop.example.test/api", status: "trusted" },
  ],
  rules: [{ id: "small", effect: "allow", when: "input.amount_usd <= 2" }],
  ...changes,
});

let nonces = 0;

export const paymentOf = (value, changes = {}) => ({
  agent_id: "payer",
  task_id: `task-${++nonces}`,
  intent: "purchase_api_call",
  amount: { value, currency: "USD" },
  token: "USDC",
  destination: {
    type: "x402_endpoint",
    url: "https://shop.example.test/api/buy",
    method: "POST",
  },
  payment_protocol: "x402",
  chain: "base",
  provider_url: "https://shop.example.test/api",
  expiry: "2099-01-01T00:00:00Z",
  nonce: String(nonces).padStart(26, "0"),
  risk_class: "low",
  ...changes,
});

/** A gate with an open session that belongs to `runner`. */
export async function office(
  options = {},
  clock = { now: Date.parse("2030-01-16T12:00:00Z") },
) {
  const gate = createGate({
    policy: officePolicy(),
    users: officeUsers(),
    now: () => clock.now,
    ...options,
  });
  const as = (name) => gate.client({ as: `${name}@example.test` });
  const runner = as("runner");
  const { session } = await runner.proxy.openSession({ label: "work" });
  return {
    gate,
    clock,
    as,
    runner,
    admin: gate.client(),
    sessionId: session.id,
    check: (skillRef, input, sessionId = session.id) =>
      runner.proxy.check(sessionId, { agentName: "bot", skillRef, input }),
  };
}

export const eventsOf = (gate, type) =>
  JSON.parse(gate.exportBundle()).events.filter(
    (event) => !type || event.event_type === type,
  );

/** With this `keep`, a value is missing from the chain only if something else holds it back. */
export const ON_CHAIN = { input: "chain", output: "chain" };

/** Returns a revealing bundle's events, each with its private values in its payload. */
export function eventsWithValues(bundle) {
  const { events, revealed } = JSON.parse(bundle);
  const rows = new Map(revealed.map(({ seq, row }) => [seq, JSON.parse(row)]));
  return events.map((event) => ({
    ...event,
    payload: { ...event.payload, ...rows.get(event.seq)?.kept },
  }));
}

export const revealedEventsOf = (gate, type) =>
  eventsWithValues(gate.exportBundle({ reveal: "all" })).filter(
    (event) => !type || event.event_type === type,
  );

export async function assertVerifies(gate) {
  const verdict = await officialVerify(
    JSON.parse(gate.exportBundle()),
    nodeCrypto,
    {
      expectedPublicKeyPem: gate.publicKeyPem,
    },
  );
  assert.equal(verdict.ok, true, verdict.reason);
}

/** For `assert.rejects`: an HTTP refusal with this status, whose body matches. */
export const refusedWith =
  (status, body = /./) =>
  (error) => {
    assert.equal(error.status, status, error.body ?? error.message);
    assert.match(error.body, body);
    return true;
  };
