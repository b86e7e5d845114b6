// The console's reads: `gate.inbox` and `gate.review`.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { applyPolicy, sqliteStore } from "governed-tools";
import {
  assertVerifies,
  DAY,
  eventsOf,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";

const progressOf = async (client, id) =>
  (await client.gate.inbox({ limit: 0, watch: [id] })).watched[0];

test("the inbox lists short arguments only, searches all of them, and goes on from any entry", async () => {
  const { check, as } = await office();
  const wide = Object.fromEntries(
    Array.from({ length: 5000 }, (_, index) => [`k${index}`, index]),
  );
  for (const input of [
    { amount: 1, scan: `${"x".repeat(100_000)} Needle` },
    { amount: 2, ...wide },
    { amount: 3 },
  ]) {
    await check("pay@1", input);
  }
  const { gate } = as("first");
  const { page, waiting, frozen } = await gate.inbox({ status: "pending" });
  assert.deepEqual([waiting, page.total, frozen], [3, 3, null]);
  assert.deepEqual(page.items[0].preview, { amount: 1 });
  assert.ok(JSON.stringify(page).length < 6000);

  const amounts = async (query) =>
    (await gate.inbox({ status: "pending", ...query })).page.items.map(
      ({ preview }) => preview.amount,
    );
  assert.deepEqual(await amounts({ text: "needle" }), [1]);
  assert.deepEqual(await amounts({ cursor: page.items[0].cursor }), [2, 3]);
  assert.equal((await gate.inbox({ limit: 0 })).page, null);
  await assert.rejects(
    gate.inbox({ watch: Array(201).fill("a") }),
    refusedWith(400, /at most 200/),
  );
  await assert.rejects(gate.inbox({ state: "pending" }), {
    code: "invalid_option",
  });
});

test("the inbox tells everyone of a freeze and a new policy, and nobody of others' requests", async () => {
  const { check, as, admin } = await office();
  const { approvalId } = await check("pay@1", { amount: 1 });
  const { gate } = as("plain");
  const before = await gate.inbox({ watch: [approvalId, "nonsense"] });
  assert.deepEqual(
    [before.waiting, before.watched, before.page.items],
    [0, [], []],
  );
  await assert.rejects(gate.review(approvalId), refusedWith(404));

  await admin.gate.freeze("a leak");
  const frozen = await gate.inbox();
  assert.deepEqual(
    [frozen.frozen.reason, frozen.policyRevision],
    ["a leak", before.policyRevision],
  );
  await admin.roles.create({ name: "another" });
  assert.notEqual((await gate.inbox()).policyRevision, before.policyRevision);
});

test("a review shows the last five calls, and their arguments only to those who may read the session", async () => {
  const { check, as, admin } = await office();
  for (let n = 0; n < 6; n++) await check("read@1", { n });
  await check("wipe@1", { n: 6 });
  const { approvalId } = await check("wire@1", {});
  await check("read@1", { n: "later" });

  const [theirs, whole] = [
    await as("third").gate.review(approvalId),
    await admin.gate.review(approvalId),
  ];
  assert.deepEqual(
    whole.before.map(({ preview }) => preview.n),
    [2, 3, 4, 5, 6],
  );
  assert.deepEqual(
    theirs.before,
    whole.before.map((call) => ({ ...call, preview: {} })),
  );
  assert.deepEqual(
    [theirs.before[4].skill, theirs.before[4].outcome],
    ["wipe@1", "denied"],
  );
  assert.deepEqual(
    [theirs.sessionLabel, theirs.mayReadSession, whole.mayReadSession],
    ["work", false, true],
  );
  assert.equal(theirs.entry.progress.cannotDecide, "not_named_approver");
  assert.equal(theirs.quorums[0].minApprovals, 2);
});

test("what became of an approved call is known, after a restart and an erasure too", async () => {
  const options = {
    store: sqliteStore(new DatabaseSync(":memory:")),
    signingKey: newSigningKey(),
  };
  const { gate, check, as, runner, admin, sessionId } = await office(options);
  const ids = [];
  for (const amount of [600, 700]) {
    ids.push((await check("pay@1", { amount })).approvalId);
    await as("first").approvals.decide(ids.at(-1), "approved");
  }
  const outcome = async (id) => (await progressOf(admin, id)).outcome;
  await admin.gate.freeze("a leak");
  await check("pay@1", { amount: 600 });
  assert.deepEqual(
    [await outcome(ids[0]), await outcome(ids[1])],
    ["denied", null],
  );
  await admin.gate.unfreeze("mended");
  const { checkId } = await check("pay@1", { amount: 600 });
  assert.equal(await outcome(ids[0]), "unrecorded");
  await runner.proxy.record(sessionId, { checkId, output: 1 });
  assert.equal(await outcome(ids[0]), "succeeded");
  assert.equal((await admin.gate.review(ids[0])).denial, null);

  const { code, reason, approvalId } = await check("pay@1", { amount: 700 });
  assert.deepEqual([code, approvalId], ["limit_quota", undefined]);
  assert.equal(eventsOf(gate).at(-1).payload.unusedApprovalId, ids[1]);
  assert.deepEqual((await as("first").gate.review(ids[1])).denial, {
    code,
    reason,
  });
  await runner.proxy.closeSession(sessionId);
  await admin.gate.erase({ sessionId }, "asked to");
  await assertVerifies(gate);
  await gate.close();
  const { denial, expiry } = await (await office(options)).admin.gate.review(
    ids[1],
  );
  assert.deepEqual([denial.code, expiry], [code, "session_closed"]);
});

test("a review gives the true cause of a request's end", async () => {
  const { check, runner, admin, sessionId, clock } = await office();
  const ask = async (skill, amount) =>
    (await check(skill, { amount })).approvalId;
  const [late, replaced, withdrawn] = [
    await ask("refund@1", 500),
    await ask("pay@1", 1),
    await ask("pay@1", 2),
  ];
  await runner.approvals.withdraw(withdrawn, "a mistake");
  const policy = officePolicy();
  policy.skills["pay@1"].approval = { minApprovals: 2 };
  await applyPolicy(admin, policy);
  const closed = await ask("pay@1", 1);
  assert.equal((await admin.gate.review(closed)).expiry, null);
  clock.now += DAY / 2;
  await runner.proxy.closeSession(sessionId);

  const reviews = await Promise.all(
    [late, replaced, closed, withdrawn].map((id) => admin.gate.review(id)),
  );
  assert.deepEqual(
    reviews.map(({ expiry }) => expiry),
    ["deadline", "rule_changed", "session_closed", null],
  );
  assert.deepEqual(reviews[3].withdrawal, {
    by: "runner@example.test",
    reason: "a mistake",
  });
});

test("a payment's review names its rule and its listed recipient, and what its budget made of it", async () => {
  const recipient = {
    address: `0x${"ab".repeat(20)}`,
    chain: "base",
    status: "allowed",
    label: "Shop",
  };
  const rules = [
    { id: "ask-all", effect: "requires_human", when: "input.amount_usd > 0" },
  ];
  const { gate, as } = await office({
    payments: officePayments({ recipients: [recipient], rules }),
  });
  const [payer, first] = [
    gate.paymentClient({ as: "runner@example.test" }),
    as("first"),
  ];
  const wallet = `0x${"AB".repeat(20)}`;
  const destination = {
    ...paymentOf("1").destination,
    expected_recipient: wallet,
  };

  for (const [request, listed, outcome, denial] of [
    [paymentOf("8", { destination }), [wallet, recipient], "allowed", null],
    [
      paymentOf("8"),
      [null, null],
      "denied",
      { code: "policy.budget_exceeded", reason: null },
    ],
  ]) {
    const { approvalId } = await payer.submit(request);
    await first.approvals.decide(approvalId, "approved");
    assert.equal((await progressOf(first, approvalId)).outcome, null);
    await payer.submit(request);
    const { entry, ...review } = await first.gate.review(approvalId);
    assert.deepEqual([entry.wallet, entry.recipient], listed);
    assert.deepEqual(
      [entry.progress.outcome, review.denial, review.paymentRuleId],
      [outcome, denial, "ask-all"],
    );
  }
});
