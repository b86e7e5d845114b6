import assert from "node:assert/strict";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { createGate } from "governed-tools";
import {
  AGENT,
  cappedPolicy,
  defaultPolicy,
  recording,
} from "../../support/payments.mjs";
import { seeded } from "../../support/seeded.mjs";
import { startDaemon } from "./daemon.mjs";
import { randomPolicy, randomRequest } from "./random.mjs";

const SEED = Number(process.env.SEED ?? 3);
const TASKS = ["t1", "t2", "t3", "t4", "t5"];
const trustLists = recording("trust-lists").policy;

const manyBudgets = {
  ...trustLists,
  // The daemon would charge a payment to a denied payee, after which the two would have spent different sums.
  providers: trustLists.providers.filter(({ status }) => status !== "denied"),
  recipients: trustLists.recipients.filter(({ status }) => status !== "denied"),
  rules: cappedPolicy().rules,
  budgets: [
    {
      agent_id: AGENT,
      scope: "per_provider",
      scope_key: trustLists.providers[1].id,
      cap_usd: "2.00",
    },
    {
      agent_id: AGENT,
      scope: "per_provider",
      scope_key: trustLists.providers[0].id,
      cap_usd: "1.50",
    },
    { agent_id: AGENT, scope: "daily", cap_usd: "15", soft_cap_usd: "0.01" },
  ],
};

const FIXED_POLICIES = [
  defaultPolicy(),
  manyBudgets,
  ...[
    "trust-lists",
    "budget-scopes",
    "deny-agent-status",
    "requires-human",
  ].map((name) => recording(name).policy),
];

/** Everything in an answer that does not depend on the clock, the signer or the wording. */
async function outcome(answering) {
  const response = await answering;
  const {
    audit_event_id: _id,
    detail: _detail,
    receipt,
    ...answer
  } = await response.json();
  const {
    audit_event_id: _same,
    issued_at: _time,
    signature: _signature,
    ...signed
  } = receipt ?? {};
  return { http: response.status, ...answer, signed };
}

/** A listed difference: the gate charges fractions of a cent. */
const isSubCentAllow = (request, daemon, gate) =>
  daemon.code === "audit.write_failed" &&
  gate.decision === "allow" &&
  /\.\d\d0*[1-9]/.test(request.amount.value);

/** Another: whatever the rules say, the gate neither pays a denied payee nor asks about one. */
function isDeniedPayee(policy, request, daemon, gate) {
  const denied = (list = []) =>
    list.filter(({ status }) => status === "denied");
  const { expected_recipient, address, recipient } = request.destination ?? {};
  const isNamed = {
    "policy.deny_provider_denied": () =>
      denied(policy.providers).some(
        ({ url }) => new URL(url).host === new URL(request.provider_url).host,
      ),
    "policy.deny_recipient_denied": () =>
      denied(policy.recipients).some(
        (listed) =>
          listed.address === (expected_recipient ?? address ?? recipient),
      ),
  }[gate.deny_code];
  return daemon.decision !== "deny" && isNamed?.() === true;
}

async function compare(t, random, policy, count, tally) {
  const endpoint = await startDaemon(t, policy);
  const gate = createGate({
    payments: policy,
    users: [{ email: "agent@example.test", apiKey: "test-token" }],
  });
  const url = `${endpoint}/v1/payment-requests`;
  const [sent, differences] = [[], []];
  while (sent.length < count) {
    const fresh = {
      request: randomRequest(random, policy, TASKS),
      key:
        random.chance(0.2) &&
        random.text("abc", random.pick([15, 16, 16, 64, 64, 65])),
    };
    const earlier = random.chance(0.1) && random.pick(sent.slice(-5));
    const { request, key } = earlier
      ? random.pick([
          earlier,
          { ...earlier, key: fresh.key },
          { ...fresh, key: earlier.key },
        ])
      : fresh;
    const headers = {
      "content-type": "application/json",
      ...(key && { "idempotency-key": key }),
    };
    const init = { method: "POST", headers, body: JSON.stringify(request) };
    const fromDaemon = await outcome(fetch(url, init));
    const fromGate = await outcome(
      gate.fetch(url, {
        ...init,
        headers: { ...headers, authorization: "Bearer test-token" },
      }),
    );
    const isListed =
      isSubCentAllow(request, fromDaemon, fromGate) ||
      isDeniedPayee(policy, request, fromDaemon, fromGate);
    if (!isListed && !isDeepStrictEqual(fromGate, fromDaemon))
      differences.push({ body: init.body, key, fromDaemon, fromGate });
    sent.push({ request, key: !isListed && key });
    const kind =
      fromDaemon.code ??
      (fromDaemon.deny_code === "policy.budget_exceeded"
        ? "over budget"
        : fromDaemon.decision);
    tally[kind] = (tally[kind] ?? 0) + 1;
  }
  assert.equal(
    differences.length,
    0,
    JSON.stringify({ first: differences.slice(0, 3), rules: policy.rules }),
  );
}

test("2,000 random requests under 26 policies get the same answers from the daemon and the gate", async (t) => {
  const random = seeded(SEED);
  const tally = {};
  // The gate warns of each broken rule, and some of these are broken on purpose.
  t.mock.method(console, "warn", () => {});
  for (const [index, policy] of FIXED_POLICIES.entries()) {
    await t.test(`fixed policy ${index + 1}`, (t) =>
      compare(t, random, policy, 200, tally),
    );
  }
  for (let index = 1; index <= 20; index++) {
    await t.test(`random rules ${index}`, (t) =>
      compare(t, random, randomPolicy(random, trustLists, TASKS), 40, tally),
    );
  }
  t.diagnostic(JSON.stringify(tally));
  for (const kind of [
    "allow",
    "deny",
    "requires_human",
    "over budget",
    "schema.value_out_of_range",
    "protocol.nonce_replay",
    "policy.escalation_required",
  ]) {
    assert.ok(tally[kind] >= 20, `too few requests ended in ${kind}`);
  }
});
