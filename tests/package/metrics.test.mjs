import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createClient, sqliteStore } from "governed-tools";
import {
  eventsOf,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
} from "../support/gate.mjs";
import { receiver } from "../support/receiver.mjs";
import { rollOver } from "../support/rollover.mjs";

/** Each series of the client's gate, without the common prefix. */
async function samplesOf(client) {
  const lines = (await client.metrics()).matchAll(
    /^governed_tools_(.*) (\S+)$/gm,
  );
  return Object.fromEntries(
    [...lines].map(([, series, value]) => [series, Number(value)]),
  );
}

const decisionsIn = (samples) =>
  Object.entries(samples).filter(([name]) =>
    name.startsWith("decisions_total"),
  );
const series = (kind, outcome, code = "", rule = "") =>
  `decisions_total{kind="${kind}",outcome="${outcome}",code="${code}",rule="${rule}"}`;

test("counts decisions by outcome, code and rule, whatever names callers send", async () => {
  const rules = [
    { id: "no-big", skills: ["read@1"], when: "args.n > 1", effect: "deny" },
  ];
  const { admin, check, gate, sessionId } = await office({
    policy: { ...officePolicy(), rules },
    payments: officePayments(),
  });
  for (const n of [0, 1, 2]) await check("read@1", { n });
  await check("pay@1", { amount: 1 });
  for (let n = 0; n < 20; n++) {
    await admin.proxy.check(sessionId, {
      agentName: `"}\n${n}`,
      skillRef: `s${n}@1`,
    });
  }
  await gate.paymentClient().submit(paymentOf("1"));
  await gate.paymentClient().submit(paymentOf("1", { agent_id: "nobody" }));

  const samples = await samplesOf(admin);
  assert.deepEqual(Object.fromEntries(decisionsIn(samples)), {
    [series("tool", "allowed")]: 2,
    [series("tool", "asked", "approval_required")]: 1,
    [series("tool", "denied", "rule_denied", "no-big")]: 1,
    [series("tool", "denied", "agent_not_found")]: 20,
    [series("payment", "allowed", "", "small")]: 1,
    [series("payment", "denied", "auth.agent_not_found")]: 1,
  });
  assert.equal(samples.decision_duration_seconds_count, 26);
  assert.equal(samples['decision_duration_seconds_bucket{le="+Inf"}'], 26);
  assert.ok(samples.decision_duration_seconds_sum > 0);
});

test("keeps to about a thousand series, however many rules it has seen", async () => {
  const { admin, check, gate } = await office();
  for (let round = 0; round < 21; round++) {
    const rule = (_, n) => ({
      id: `r-${round}-${n}`,
      skills: ["read@1"],
      when: `args.n == ${n}`,
      effect: "deny",
    });
    const rules = Array.from({ length: 50 }, rule);
    await gate.reload({
      policy: { ...officePolicy(), rules },
      users: officeUsers(),
    });
    for (const n of rules.keys()) await check("read@1", { n });
  }
  const samples = await samplesOf(admin);
  assert.equal(decisionsIn(samples).length, 1_001);
  assert.equal(samples[series("tool", "denied", "rule_denied", "(other)")], 50);
});

test("shows what waits on the whole store, and counts only this gate's decisions", async (t) => {
  t.mock.method(console, "warn", () => {});
  const [database, hook] = [
    new DatabaseSync(":memory:"),
    await receiver(t, () => 503),
  ];
  const fetch = async () => new Response("", { status: 502 });
  const options = {
    signingKey: newSigningKey(),
    payments: officePayments(),
    keeperhub: {
      webhookUrl: "http://keeperhub.invalid/hook",
      token: "wfb_test",
      retries: 0,
      fetch,
    },
  };
  const notify = [{ url: hook.url }];
  const one = await office({
    ...options,
    notify,
    store: sqliteStore(database),
  });
  t.after(() => one.gate.close());
  const two = await office(
    { ...options, store: sqliteStore(database) },
    one.clock,
  );
  const { approvalId } = await one.check("pay@1", { amount: 1 });
  for (const amount of [2, 3]) {
    one.clock.now += 5_000;
    await one.check("pay@1", { amount });
  }
  await one.as("first").approvals.decide(approvalId, "rejected");
  await assert.rejects(one.gate.paymentClient().submit(paymentOf("1")), {
    code: "keeperhub.outcome_unknown",
  });
  await one.admin.gate.freeze("incident");
  await hook.received(1);

  const [own, other] = [await samplesOf(one.admin), await samplesOf(two.admin)];
  for (const {
    pending_approvals,
    oldest_pending_approval_age_seconds: age,
    unknown_payments,
    frozen,
  } of [own, other]) {
    assert.deepEqual(
      [pending_approvals, age, unknown_payments, frozen],
      [2, 5, 1, 1],
    );
  }
  assert.equal(other.chain_length, eventsOf(one.gate).length);
  assert.equal(
    own['undelivered_notifications{target="0",type="approval.requested"}'],
    3,
  );
  assert.deepEqual(
    [
      own.decision_duration_seconds_count,
      other.decision_duration_seconds_count,
    ],
    [4, 0],
  );
  assert.ok(own.commit_duration_seconds_count >= 6);
});

test("counts the chain's length from the last rollover", async () => {
  const { admin, gate } = await office();
  await rollOver(gate);
  assert.equal((await samplesOf(admin)).chain_length, eventsOf(gate).length);
});

test("does not count a decision whose commit failed", async () => {
  const database = new DatabaseSync(":memory:");
  const { admin, check } = await office({
    signingKey: newSigningKey(),
    store: sqliteStore(database),
  });
  const { name } = database
    .prepare(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '%events'",
    )
    .get();
  database.exec(
    `CREATE TRIGGER full BEFORE INSERT ON ${name} BEGIN SELECT RAISE(ABORT, 'disk full'); END`,
  );
  await assert.rejects(check("read@1"), { code: "store_failed" });
  // The check's release would fail too, and with it a read that shares its commit.
  database.exec("DROP TRIGGER full");
  assert.deepEqual(decisionsIn(await samplesOf(admin)), []);
});

test("is for an administrator or an auditor", async () => {
  const auditor = {
    email: "auditor@example.test",
    auditor: true,
    apiKey: "key-auditor",
  };
  const { gate, as } = await office({ users: [...officeUsers(), auditor] });
  const withKey = (apiKey) =>
    createClient({ baseUrl: "http://gate.invalid", apiKey, fetch: gate.fetch });
  for (const key of ["key-admin", "key-auditor"])
    assert.equal((await samplesOf(withKey(key))).frozen, 0);
  for (const key of [undefined, "wrong"])
    await assert.rejects(withKey(key).metrics(), { status: 401 });
  for (const client of [withKey("key-first"), as("runner")])
    await assert.rejects(client.metrics(), { status: 403 });
  const { headers } = await gate.fetch("/metrics", {
    headers: { authorization: "Bearer key-auditor" },
  });
  assert.equal(
    headers.get("content-type"),
    "text/plain; version=0.0.4; charset=utf-8",
  );
});
