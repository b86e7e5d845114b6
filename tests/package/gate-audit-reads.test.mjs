// What an auditor reads: a call's place, a payment's story, and the use of rules and quotas.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { applyPolicy, createGate, sqliteStore } from "governed-tools";
import {
  DAY,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import { everyPage } from "../support/gate-requests.mjs";
import { keeperHubFor } from "../support/payments.mjs";
import { policyWith, underRules } from "../support/rules.mjs";

test("a session opens at a call, and pages back from there to its first event", async () => {
  const { admin, check, sessionId } = await office();
  const { session: other } = await admin.proxy.openSession({
    label: "between",
  });
  const ids = [];
  for (let call = 0; call < 40; call++) {
    ids.push((await check("read@1", { call })).checkId);
    await admin.proxy.check(other.id, { agentName: "bot", skillRef: "read@1" });
  }
  const read = (query) =>
    admin.gate.sessionEvents(sessionId, { limit: 10, ...query });
  const callsOn = ({ events }) =>
    events.items.map(({ payload }) => payload.input?.call ?? "opened");

  const found = await read({ callId: ids[17] });
  assert.deepEqual(callsOn(found), [14, 15, 16, 17, 18, 19, 20, 21, 22, 23]);
  assert.equal(found.callSeq, found.events.items[3].seq);
  const before = await read({ callId: ids[17], cursor: found.previous });
  assert.deepEqual(callsOn(before), [4, 5, 6, 7, 8, 9, 10, 11, 12, 13]);
  const first = await read({ cursor: before.previous });
  assert.deepEqual([callsOn(first)[0], first.previous], ["opened", undefined]);
  assert.deepEqual(callsOn(await read({ callId: ids[0], limit: 5 })), [
    "opened",
    0,
    1,
    2,
    3,
  ]);
  assert.deepEqual(callsOn(await read({ callId: ids[17], limit: 1 })), [17]);
  for (const callId of [ids[0], "nonsense"])
    await assert.rejects(
      admin.gate.sessionEvents(other.id, { callId }),
      refusedWith(404),
    );
});

test("a payment has its rule, its approval and every event of both, for those who may see it", async (t) => {
  const { hub, keeperhub } = await keeperHubFor(t);
  const rules = [
    { id: "large", effect: "requires_human", when: "input.amount_usd > 2" },
  ];
  const { gate, admin, as } = await office({
    payments: officePayments({ rules }),
    store: "memory",
    keeperhub: { ...keeperhub, retries: 0 },
  });
  const [payer, request] = [
    gate.paymentClient({ as: "runner@example.test" }),
    paymentOf("5"),
  ];
  const { request_hash } = await payer.submit(request);
  const [{ id: approval_id }] = (await admin.approvals.list()).approvals;
  const summary = async () => {
    const { payment } = await admin.gate.paymentEvents(request_hash);
    assert.deepEqual(
      (await admin.gate.payments({ detailed: true })).items.at(-1),
      payment,
    );
    return [
      payment.outcome,
      payment.matched_rule_id,
      payment.approval_id,
      payment.approval_status,
    ];
  };
  assert.deepEqual(await summary(), [
    "requires_human",
    "large",
    approval_id,
    "pending",
  ]);
  await payer.submit(paymentOf("6"));
  await as("first").approvals.decide(approval_id, "approved");
  assert.deepEqual(await summary(), [
    "requires_human",
    "large",
    approval_id,
    "approved",
  ]);
  hub.failNext({ drop: true });
  await assert.rejects(payer.submit(request), { status: 504 });
  await admin.gate.settlePayment(
    request_hash,
    { executionRef: "kh-1" },
    "found the run",
  );
  assert.deepEqual(await summary(), ["executed", "large", approval_id, "used"]);

  const pages = await everyPage(
    async (cursor) =>
      (
        await as("runner").gate.paymentEvents(request_hash, {
          cursor,
          limit: 4,
        })
      ).events,
  );
  assert.deepEqual(
    pages.map((events) => events.map((event) => event.event_type)),
    [
      [
        "approval.requested",
        "payment.decided",
        "approval.decided",
        "approval.resolved",
      ],
      ["payment.decided", "payment.outcome_unknown", "payment.settled"],
    ],
  );
  await assert.rejects(
    as("plain").gate.paymentEvents(request_hash),
    refusedWith(404),
  );
  await assert.rejects(
    admin.gate.paymentEvents("0".repeat(64)),
    refusedWith(404, /payment not found/),
  );
});

test("the payment policy that is read is the one that decides", async () => {
  const { gate, admin } = await office({ payments: officePayments() });
  const { policy } = await admin.gate.paymentPolicy();
  const hashOn = async (gate) =>
    (await gate.paymentClient().submit(paymentOf("1"))).policy_hash;
  assert.equal(
    await hashOn(createGate({ payments: policy })),
    await hashOn(gate),
  );
});

test("rules' use and the payment policy are for administrators and auditors", async () => {
  const { as } = await office();
  for (const read of ["ruleCounts", "ruleTotals", "paymentPolicy"])
    await assert.rejects(as("first").gate[read](), refusedWith(403));
});

test("a rule's counts are its denials, its requests and the calls that it observed", async () => {
  const { admin, as, check } = await underRules([
    { id: "huge", when: "args.amount > 1000", effect: "deny" },
    { id: "large", when: "args.amount > 100", effect: "ask" },
    { id: "trial", when: "args.amount > 10", effect: "deny", observe: true },
    { id: "idle", skills: ["mail"], effect: "deny" },
  ]);
  for (const amount of [1, 20, 5000, 5000, 200])
    await check("refund@1", { amount });
  // The call that waits is checked twice more, and still counts once.
  const { approvalId } = await check("refund@1", { amount: 200 });
  await as("first").approvals.decide(approvalId, "approved");
  await check("refund@1", { amount: 200 });
  assert.deepEqual((await admin.gate.ruleCounts()).rules, [
    { id: "huge", denied: 2, asked: 0, observed: 0 },
    { id: "large", denied: 0, asked: 1, observed: 0 },
    { id: "trial", denied: 0, asked: 0, observed: 4 },
    { id: "idle", denied: 0, asked: 0, observed: 0 },
  ]);
});

describe("a rule's totals", () => {
  const total = (id, over) => ({
    id,
    effect: "deny",
    over: { sum: "args.amount", max: 1000, ...over },
  });
  const listed = async (client) =>
    (await client.gate.ruleTotals()).items.map(
      ({ ruleId, per, used }) => `${ruleId} ${per} ${used}`,
    );

  test("come fullest first, exact, and only from the current window", async () => {
    const { admin, check, clock, sessionId } = await underRules([
      total("daily", { per: "args.to", window: "day" }),
      total("rolling", { window: "1h" }),
    ]);
    await check("refund@1", { to: "ann", amount: 0.1 });
    await check("refund@1", { to: "bo", amount: 0.25 });
    clock.now += DAY / 48;
    const { checkId } = await check("refund@1", { to: "ann", amount: 0.2 });
    assert.deepEqual(await listed(admin), [
      'daily ["ann"] 0.3',
      'daily ["bo"] 0.25',
      "rolling [] 0.55",
    ]);
    const { items, next } = await admin.gate.ruleTotals({ limit: 1 });
    assert.deepEqual(items[0], {
      ...{
        ruleId: "daily",
        per: '["ann"]',
        window: "day",
        used: "0.3",
        max: 1000,
      },
      ...{ sessionId, callId: checkId },
    });
    const rest = await admin.gate.ruleTotals({ cursor: next });
    assert.deepEqual(
      [items.length, rest.items.length, rest.next],
      [2, 1, null],
    );
    clock.now += DAY / 32;
    assert.equal((await listed(admin)).at(-1), "rolling [] 0.2");
    clock.now += DAY;
    assert.deepEqual(await listed(admin), []);
  });

  test("leave with their session, their label's erasure, and a change of what is counted", async () => {
    const rules = [
      total("each", { window: "session" }),
      total("ever", { per: "args.to", window: "lifetime" }),
    ];
    const { admin, runner, check, sessionId } = await underRules(rules);
    const { session } = await runner.proxy.openSession({ label: "second" });
    await check("refund@1", { to: "ann", amount: 5 });
    await check("refund@1", { to: "bo", amount: 7 }, session.id);
    assert.deepEqual(await listed(admin), [
      "each [] 7",
      "each [] 5",
      'ever ["bo"] 7',
      'ever ["ann"] 5',
    ]);
    await runner.proxy.closeSession(sessionId);
    await admin.gate.erase({ sessionId }, "asked");
    assert.deepEqual(await listed(admin), [
      "each [] 7",
      'ever ["bo"] 7',
      "ever null 5",
    ]);
    await applyPolicy(
      admin,
      policyWith([
        rules[0],
        total("ever", { per: "agent", window: "lifetime" }),
      ]),
    );
    assert.deepEqual(await listed(admin), ["each [] 7"]);
  });

  test("are the 100 fullest, which one that was left out can join, also after a rebuild", async () => {
    const [db, rules] = [
      new DatabaseSync(":memory:"),
      [total("ever", { per: "args.to", window: "lifetime" })],
    ];
    const stored = () => ({ store: sqliteStore(db), signingKey });
    const signingKey = newSigningKey();
    const { gate, admin, check } = await underRules(rules, stored());
    for (let amount = 1; amount <= 110; amount++)
      await check("refund@1", { to: amount, amount });
    await check("refund@1", { to: 1, amount: 500 });
    const totals = await listed(admin);
    assert.deepEqual(
      [totals.length, totals[0], totals[99]],
      [100, 'ever ["1"] 501', 'ever ["12"] 12'],
    );
    await gate.close();
    for (const step of ["SELECT 1", "DELETE FROM governed_pages"]) {
      db.exec(step);
      const reopened = await underRules(rules, stored());
      assert.deepEqual(await listed(reopened.admin), totals);
      await reopened.gate.close();
    }
  });
});

test("quotas are listed while they can bound a call", async () => {
  const policy = officePolicy();
  policy.agents.second = { role: "clerk" };
  const { admin } = await office({ policy });
  const listed = async () =>
    (await admin.gate.quotas()).items.map(
      ({ agent, skill }) => `${agent} ${skill}`,
    );
  assert.deepEqual(await listed(), [
    "bot pay@1",
    "bot spend@1",
    "second pay@1",
    "second spend@1",
  ]);
  const { agents } = await admin.agents.list();
  await admin.agents.setStatus(
    agents.find(({ name }) => name === "second").id,
    "retired",
  );
  const { grants } = await admin.roles.get(
    agents.find(({ name }) => name === "bot").role_id,
  );
  await admin.grants.revoke(grants.find(({ skill }) => skill === "pay").id);
  assert.deepEqual(await listed(), ["bot spend@1"]);
  await admin.skills.deprecate(
    (await admin.skills.list()).skills.find(({ name }) => name === "spend").id,
  );
  assert.deepEqual(await listed(), []);
});
