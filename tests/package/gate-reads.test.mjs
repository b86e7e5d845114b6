// The paged routes behind the console.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate } from "governed-tools";
import {
  HOUR,
  office,
  officePayments,
  officePolicy,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import { everyPage } from "../support/gate-requests.mjs";

test("sessions come newest first, in pages that new sessions do not shift", async () => {
  const { admin } = await office();
  for (const label of ["a", "b", "c", "d"])
    await admin.proxy.openSession({ label });
  const pages = await everyPage(async (cursor) => {
    const page = await admin.gate.sessions({ cursor, limit: 2 });
    await admin.proxy.openSession({ label: "later" });
    return page;
  });
  assert.deepEqual(
    pages.map((items) => items.map((item) => item.session.label).join()),
    ["d,c", "b,a", "work"],
  );
});

test("sessions are filtered, and a user sees only their own", async () => {
  const { admin, as, check, sessionId } = await office();
  await admin.proxy.openSession({ label: "idle" });
  await check("read@1");
  await check("wipe@1");
  const ids = async (client, filter) =>
    (await client.gate.sessions(filter)).items.map((item) => item.session.id);
  for (const filter of [
    { agent: "bot" },
    { skill: "wipe@1" },
    { outcome: "denied" },
    { outcome: "allowed" },
  ]) {
    assert.deepEqual(await ids(admin, filter), [sessionId]);
  }
  assert.deepEqual(await ids(admin, { agent: "checker" }), []);
  assert.deepEqual(await ids(as("runner"), {}), [sessionId]);
  assert.deepEqual(await ids(as("first"), {}), []);
  await assert.rejects(
    as("first").gate.sessionEvents(sessionId),
    refusedWith(404),
  );
});

test("a session's pages add up to the session", async () => {
  const { runner, check, sessionId } = await office();
  for (let call = 0; call < 249; call++) await check("read@1", { call });
  const pages = await everyPage(
    async (cursor) =>
      (await runner.gate.sessionEvents(sessionId, { cursor, limit: 999 }))
        .events,
  );
  assert.deepEqual(
    pages.map((items) => items.length),
    [200, 50],
  );
  assert.deepEqual(
    pages.flat(),
    (await runner.proxy.getSession(sessionId)).auditEvents,
  );
});

test("usage and hourly counts are shown, to administrators only", async () => {
  const { gate, admin, as, clock, check } = await office({
    payments: officePayments(),
  });
  await check("spend@1", { amount: 12.5 });
  clock.now += HOUR;
  await check("wipe@1");
  await gate.paymentClient().submit(paymentOf("1.25"));

  const { hours } = await admin.gate.stats();
  assert.equal(hours.length, 24);
  assert.deepEqual(hours.slice(-2), [
    { start: "2030-01-16T12:00:00.000Z", allowed: 1, denied: 0 },
    { start: "2030-01-16T13:00:00.000Z", allowed: 1, denied: 1 },
  ]);
  assert.deepEqual(
    (await admin.gate.quotas()).items.find(
      (quota) => quota.skill === "spend@1",
    ),
    {
      agent: "bot",
      skill: "spend@1",
      key: "usd",
      window: "day",
      used: 12.5,
      max: 100,
    },
  );
  assert.deepEqual((await admin.gate.budgets()).items, [
    {
      agent: "payer",
      scope: "daily",
      bucket: "2030-01-16",
      spent_usd: "1.25",
      cap_usd: "10.00",
    },
  ]);
  for (const read of ["stats", "quotas", "budgets"])
    await assert.rejects(as("first").gate[read](), refusedWith(403));
});

test("a quota for each session shows the session that last used it", async () => {
  const policy = officePolicy();
  policy.roles.clerk.limits.skills["spend@1"].quotas[0].window = "session";
  const { admin, runner, check } = await office({ policy });
  await check("spend@1", { amount: 5 });
  await check(
    "spend@1",
    { amount: 7 },
    (await runner.proxy.openSession({ label: "next" })).session.id,
  );
  assert.equal(
    (await admin.gate.quotas()).items.find(({ skill }) => skill === "spend@1")
      .used,
    7,
  );
});

test("payments are listed with their outcomes", async () => {
  const { gate, admin, as } = await office({ payments: officePayments() });
  for (const request of [
    paymentOf("1"),
    paymentOf("5"),
    paymentOf("1", { agent_id: "stranger" }),
  ]) {
    await gate.paymentClient().submit(request);
  }
  const outcomes = async (client, filter) =>
    (await client.gate.payments(filter)).items.map((item) => item.outcome);
  assert.deepEqual(await outcomes(admin), [
    "denied",
    "requires_human",
    "allowed",
  ]);
  assert.deepEqual(
    await outcomes(admin, { agent: "payer", outcome: "allowed" }),
    ["allowed"],
  );
  assert.deepEqual(await outcomes(as("plain")), []);
});

test("the policy in force is a policy", async () => {
  const { admin } = await office();
  const { policy } = await admin.gate.policy();
  assert.deepEqual(await createGate({ policy }).client().gate.policy(), {
    policy,
  });
  assert.equal(policy.skills["wire@1"].approval.minApprovals, 2);
});

test("a model's and a skill's credentials are shown only to administrators and to that agent's keys", async () => {
  const { admin, as } = await office();
  const implementation = {
    type: "http",
    headers: { authorization: "secret of the skill" },
  };
  const fields = {
    version: 1,
    description: "",
    inputSchema: {},
    outputSchema: {},
    riskTier: "low",
    implementation,
  };
  const { skill: granted } = await admin.skills.publish({
    ...fields,
    name: "granted",
  });
  const { skill: ungranted } = await admin.skills.publish({
    ...fields,
    name: "ungranted",
  });
  const [bot, checker] = (await admin.agents.list()).agents;
  const { grant } = await admin.grants.create({
    roleId: bot.role_id,
    skillId: granted.id,
  });
  for (const { id, name } of [bot, checker])
    await admin.agents.update(id, {
      modelConfig: { key: `secret of ${name}` },
    });

  const secretsFor = async ({ agents, skills, roles, gate }) => {
    const answers = await Promise.all([
      ...[
        agents.list(),
        agents.get(bot.id),
        agents.get(checker.id),
        roles.get(bot.role_id),
        gate.policy(),
      ],
      ...[skills.list(), skills.get(granted.id), skills.get(ungranted.id)],
    ]);
    return (
      JSON.stringify(answers).match(/(?<=secret of )[^"]+/g) ?? []
    ).sort();
  };
  assert.deepEqual(await secretsFor(as("admin")), [
    "bot",
    "bot",
    "checker",
    "checker",
    "the skill",
    "the skill",
  ]);
  assert.deepEqual(await secretsFor(as("runner")), ["bot", "bot", "the skill"]);
  for (const user of ["plain", "first"])
    assert.deepEqual(await secretsFor(as(user)), [], user);
  assert.deepEqual(
    (await as("plain").agents.get(bot.id)).agent.model_config,
    {},
  );
  await admin.grants.revoke(grant.id);
  assert.deepEqual(
    (await as("runner").skills.get(granted.id)).skill.implementation,
    { type: "http" },
  );
});
