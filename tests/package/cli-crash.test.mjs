import assert from "node:assert/strict";
import { test } from "node:test";
import { officialVerdict } from "../support/bundles.mjs";
import { checksBy, exits, gateWorkspace, KEYS } from "../support/command.mjs";
import { cappedPolicy, payment } from "../support/payments.mjs";
import { seeded } from "../support/seeded.mjs";

const KILLS = 20;
const CALLERS = 8;
/** Both caps are reached part of the way through, so kills fall before, at and after them. */
const QUOTA = 200;
const BUDGET_PAYMENTS = 80;

const policy = {
  skills: { "read@1": {}, "spend@1": {} },
  roles: {
    clerk: {
      grants: ["read@1", "spend@1"],
      limits: {
        skills: {
          "spend@1": {
            quotas: [{ key: "spend", max: QUOTA, window: "lifetime" }],
          },
        },
      },
    },
  },
  agents: { bot: { role: "clerk" } },
};
const payments = cappedPolicy(`${BUDGET_PAYMENTS}.00`);
// Unlike a daily budget, this one cannot start afresh in the middle of the test.
payments.budgets[0].scope = "per_provider";

async function pay(url, request) {
  const response = await fetch(`${url}/v1/payment-requests`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${KEYS.agent}`,
      "content-type": "application/json",
    },
    body: JSON.stringify(request),
  });
  return response.json();
}

test(`killed ${KILLS} times under load, serve loses no answered call and exceeds no cap`, async (t) => {
  const { serve, run, publicKey } = gateWorkspace(t, { policy, payments });
  const random = seeded(4);
  const answered = { checks: [], records: [], denials: 0, payments: [] };
  let cutOff = 0;

  for (let kill = 0; kill < KILLS; kill++) {
    const server = await serve();
    const client = server.client(KEYS.agent);
    const check = await checksBy(client);
    let answersLeft = 40 + random.below(80);
    let killed;

    async function call() {
      if (random.chance(0.25)) {
        const request = payment("1.00");
        return answered.payments.push({
          request,
          answer: await pay(server.url, request),
        });
      }
      const { allowed, checkId } = await check(
        random.pick(["read@1", "spend@1"]),
      );
      if (!allowed) return answered.denials++;
      answered.checks.push(checkId);
      await client.proxy.record(check.sessionId, { checkId, output: "done" });
      answered.records.push(checkId);
    }

    async function caller() {
      try {
        for (;;) {
          await call();
          if (--answersLeft === 0) killed = server.stop("SIGKILL");
        }
      } catch (error) {
        if (!killed || error.status) throw error;
        if (error.cause?.code !== "ECONNREFUSED") cutOff++;
      }
    }
    await Promise.all(Array.from({ length: CALLERS }, caller));
    assert.equal((await killed).code, null);
  }
  assert.ok(cutOff >= KILLS, `only ${cutOff} calls were under way at a kill`);

  const bundle = exits(0, await run(["export"])).stdout;
  assert.equal(
    (await officialVerdict(bundle, { expectedPublicKeyPem: publicKey })).ok,
    true,
  );
  const { events } = JSON.parse(bundle);
  const payloads = (type) =>
    events
      .filter(({ event_type }) => event_type.startsWith(type))
      .map(({ payload }) => payload);
  const missing = (ids, kept) => [
    ...new Set(ids).difference(new Set(kept.map(({ checkId }) => checkId))),
  ];
  assert.deepEqual(
    missing(answered.checks, payloads("proxy.check.allowed")),
    [],
  );
  assert.deepEqual(
    missing(answered.records, payloads("proxy.result.recorded")),
    [],
  );
  assert.ok(
    answered.denials > 0 && payloads("enforcement.").length >= answered.denials,
  );
  assert.equal(
    payloads("proxy.check.allowed").filter(
      ({ skillRef }) => skillRef === "spend@1",
    ).length,
    QUOTA,
  );
  for (const { answer } of answered.payments)
    assert.ok(bundle.includes(answer.request_hash), JSON.stringify(answer));

  const last = await serve();
  const allowed = await last
    .client(KEYS.admin)
    .gate.payments({ outcome: "allowed", limit: 200 });
  const kept = [...allowed.items];
  for (let page = allowed; page.next; kept.push(...page.items)) {
    page = await last
      .client(KEYS.admin)
      .gate.payments({ outcome: "allowed", limit: 200, cursor: page.next });
  }
  assert.equal(kept.length, BUDGET_PAYMENTS);
  assert.equal(
    (await pay(last.url, answered.payments[0].request)).code,
    "protocol.nonce_replay",
  );
  t.diagnostic(`${events.length} events; ${cutOff} calls cut off`);
});
