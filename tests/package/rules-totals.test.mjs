import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { applyPolicy, governedTool, sqliteStore } from "governed-tools";
import {
  assertVerifies,
  DAY,
  eventsOf,
  newSigningKey,
} from "../support/gate.mjs";
import { policyWith, underRules } from "../support/rules.mjs";
import { settled } from "../support/stub-server.mjs";

const signingKey = newSigningKey();
const on = (db) => ({ store: sqliteStore(db), signingKey });

const total = (over, more) => ({
  id: "total",
  skills: ["refund"],
  over,
  effect: "deny",
  ...more,
});
const daily = {
  sum: "args.amount",
  per: "args.customer",
  max: 100,
  window: "day",
};
const refund = (amount, customer = "pat@example.org") => [
  "refund@1",
  { amount, customer },
];
const DENIED = "rule_denied total";

async function outcomes({ outcome }, ...calls) {
  const results = [];
  for (const call of calls) results.push(await outcome(...call));
  return results;
}

test("a total is exact, kept for each per value, and shared by agents and sessions", async () => {
  const desk = await underRules([total({ ...daily, max: 0.3 })]);
  const calls = [
    refund(0.1, 7),
    refund("0.1", "7"),
    refund(0.2, 7),
    refund(0.1, 7),
    refund(0.3, 8),
  ];
  assert.deepEqual(await outcomes(desk, ...calls), [
    "allowed",
    "allowed",
    DENIED,
    "allowed",
    "allowed",
  ]);
  const { session } = await desk.admin.proxy.openSession({ label: "other" });
  const call = {
    agentName: "other",
    skillRef: "refund@1",
    input: { amount: 0.01, customer: 7 },
  };
  assert.equal(
    (await desk.admin.proxy.check(session.id, call)).code,
    "rule_denied",
  );
  assert.equal(await desk.outcome(...refund(-1, 7)), "rule_unreadable total");
  desk.clock.now += DAY / 2;
  assert.equal(await desk.outcome(...refund(0.3, 7)), "allowed");
});

describe("the spellings of a per value", () => {
  const wallet = "0x52908400098527886E0F7030069857D2E4169EE7";
  const second = async (first, other, per = "args.customer") => {
    const desk = await underRules([total({ ...daily, per })]);
    assert.equal(await desk.outcome(...refund(100, first)), "allowed");
    return desk.outcome(...refund(1, other));
  };

  test("share a total if they are equal digits, or addresses that differ in case", async () => {
    for (const [first, other] of [
      [7, "07"],
      ["007", 7],
      ["07", "0007"],
      [0, "000"],
      ["9".repeat(40), `0${"9".repeat(40)}`],
      ["ana@example.org", "Ana@example.org"],
      ["ÄNNE@EXAMPLE.ORG", "änne@example.org"],
      [wallet, wallet.toLowerCase()],
      [
        ["07", "Ana@example.org"],
        [7, "ana@Example.org"],
      ],
    ]) {
      assert.equal(await second(first, other), DENIED, `${first} and ${other}`);
    }
    assert.equal(await second(7, "07", ["agent", "args.customer"]), DENIED);
  });

  test("keep their own totals otherwise", async () => {
    for (const [first, other] of [
      [7, "70"],
      [0, ""],
      ["a7", "a07"],
      ["cus_Ab", "cus_ab"],
      ["9007199254740993", "9007199254740992"],
      ["https://example.org/@Ana", "https://example.org/@ana"],
    ]) {
      assert.equal(
        await second(first, other),
        "allowed",
        `${first} and ${other}`,
      );
    }
  });

  test("stay apart in a comparison", async () => {
    const desk = await underRules([
      {
        id: "known",
        unless: 'args.customer in ["7", "ana@example.org"]',
        effect: "deny",
      },
    ]);
    for (const customer of ["07", "Ana@example.org"]) {
      assert.equal(
        await desk.outcome(...refund(1, customer)),
        "rule_denied known",
      );
    }
  });
});

test("each total shows its own key, whatever the order in which the rules are tried", async () => {
  const desk = await underRules([
    total({ ...daily, per: "agent" }, { id: "asking", effect: "ask" }),
    total(daily, { id: "denying" }),
  ]);
  assert.equal(await desk.outcome(...refund(1, "Pat@example.org")), "allowed");
  const { items } = await desk.admin.gate.ruleTotals();
  assert.deepEqual(
    items.map(({ ruleId, per }) => [ruleId, per]),
    [
      ["asking", '["bot"]'],
      ["denying", '["pat@example.org"]'],
    ],
  );
});

test("a session's total is its own", async () => {
  const desk = await underRules([total({ max: 1, window: "session" })]);
  const { session } = await desk.runner.proxy.openSession({ label: "next" });
  assert.deepEqual(
    await outcomes(desk, refund(1), refund(1), [...refund(1), session.id]),
    ["allowed", DENIED, "allowed"],
  );
});

test("a rolling total frees each charge one window later, and none when the clock goes back", async () => {
  const { outcome, clock } = await underRules([
    total({ per: ["agent", "args.customer"], max: 2, window: "1m" }),
  ]);
  const start = clock.now;
  for (const [elapsed, expected] of [
    [0, "allowed"],
    [30_000, "allowed"],
    [59_999, DENIED],
    [60_000, "allowed"],
    [89_999, DENIED],
    [-600_000, DENIED],
    [-30 * DAY, DENIED],
    [365 * DAY, "allowed"],
    [365 * DAY, "allowed"],
    [200_000, "allowed"],
  ]) {
    clock.now = start + elapsed;
    assert.equal(await outcome(...refund(1)), expected, `after ${elapsed} ms`);
  }
});

test("an approved call past the max is charged, and so is an observing rule", async () => {
  const desk = await underRules([
    total(daily, { effect: "ask" }),
    total(daily, { id: "watch", observe: true }),
  ]);
  const { approvalId } = await desk.check(...refund(101));
  assert.equal(await desk.outcome(...refund(0)), "allowed");
  await desk.as("first").approvals.decide(approvalId, "approved");
  assert.deepEqual(await outcomes(desk, refund(101), refund(0)), [
    "allowed",
    "approval_required total",
  ]);
  await applyPolicy(desk.admin, policyWith([total(daily, { id: "watch" })]));
  assert.equal(await desk.outcome(...refund(0)), "rule_denied watch");
});

test("parallel calls on two gates never pass the max", async () => {
  const [db, rules] = [new DatabaseSync(":memory:"), [total(daily)]];
  const desks = [
    await underRules(rules, on(db)),
    await underRules(rules, on(db)),
  ];
  const results = await Promise.all(
    Array.from({ length: 40 }, (_, n) => desks[n % 2].outcome(...refund(7))),
  );
  assert.equal(results.filter((result) => result === "allowed").length, 14);
});

test("a total outlasts a change to its rule, unless that changes what is counted", async () => {
  const db = new DatabaseSync(":memory:");
  await (await underRules([total(daily)], on(db))).outcome(...refund(100));
  const desk = await underRules(
    [total({ ...daily, max: 101 }, { reason: "Enough." })],
    on(db),
  );
  assert.deepEqual(await outcomes(desk, refund(2), refund(1)), [
    DENIED,
    "allowed",
  ]);
  const [change] = await applyPolicy(
    desk.admin,
    policyWith([total({ ...daily, window: "week" })]),
  );
  assert.equal(change.summary, "change rule total; its totals start again");
  assert.deepEqual(await outcomes(desk, refund(100), refund(1)), [
    "allowed",
    DENIED,
  ]);
  assert.equal(
    await (await underRules([], on(db))).outcome(...refund(1)),
    "allowed",
  );
});

describe("a total is rebuilt from the chain, which shows no amount, customer or secret, under", () => {
  for (const [name, options] of Object.entries({
    "a redact that drops the input": {
      redact: ({ input: _input, ...rest }) => rest,
    },
    "a redact that drops everything": { redact: () => ({}) },
    "keep: private": { skills: { "refund@1": { keep: { input: "private" } } } },
    "keep: hash": { skills: { "refund@1": { keep: { input: "hash" } } } },
  })) {
    test(`${name}, and erase`, async () => {
      const db = new DatabaseSync(":memory:");
      const rules = [
        total(daily),
        total({ ...daily, window: "7d" }, { id: "rolling" }),
      ];
      const { gate, admin, runner, sessionId, outcome, clock } =
        await underRules(rules, {
          ...on(db),
          ...options,
        });
      assert.equal(await outcome(...refund(61.25)), "allowed");
      await runner.proxy.closeSession(sessionId);
      await admin.gate.erase({ sessionId }, "asked to");
      assert.doesNotMatch(gate.exportBundle(), /61\.25|pat@|"secret"/);
      await assertVerifies(gate);
      gate.close();
      const stored = ["events", "pages"].map((table) =>
        db.prepare(`SELECT * FROM governed_${table}`).all(),
      );
      assert.doesNotMatch(JSON.stringify(stored), /pat@/);

      db.exec("DELETE FROM governed_pages");
      const desk = await underRules(rules, { ...on(db), ...options }, clock);
      assert.deepEqual(await outcomes(desk, refund(39), refund(38.75)), [
        DENIED,
        "allowed",
      ]);
      clock.now += DAY;
      assert.equal(await desk.outcome(...refund(1)), "rule_denied rolling");
    });
  }
});

test("a rolling total is not refilled by a clock that jumps ahead and back", async () => {
  for (const jump of [DAY / 12, 365 * DAY]) {
    const desk = await underRules([total({ max: 2, window: "1h" })]);
    assert.deepEqual(await outcomes(desk, refund(1), refund(1), refund(1)), [
      "allowed",
      "allowed",
      DENIED,
    ]);
    desk.clock.now += jump;
    assert.equal(await desk.outcome(...refund(1)), "allowed");
    desk.clock.now -= jump - 1000;
    assert.equal(await desk.outcome(...refund(1)), DENIED);
  }
});

for (const [votes, status] of [
  [["approved"], "used"],
  [[], "withdrawn"],
]) {
  test(`a call that runs because a rule has stopped asking leaves its approval ${status}`, async () => {
    const desk = await underRules([
      total({ max: 1, window: "1m" }, { effect: "ask" }),
    ]);
    await outcomes(desk, refund(1), refund(5), refund(6));
    const [{ id }, other] = (await desk.admin.approvals.list()).approvals;
    for (const vote of votes) await desk.as("first").approvals.decide(id, vote);
    desk.clock.now += 70_000;
    assert.equal(await desk.outcome(...refund(5)), "allowed");

    const tool = governedTool(
      desk.runner,
      desk.sessionId,
      "bot",
      "refund@1",
      () => assert.fail("it ran twice"),
    );
    await assert.rejects(tool.resume(id), { code: `approval_${status}` });
    await assert.rejects(desk.as("second").approvals.decide(id, "approved"), {
      status: 409,
    });
    const { payload } = eventsOf(desk.gate, "proxy.check.allowed").at(-1);
    assert.equal(payload.approvalId, status === "used" ? id : undefined);
    assert.equal(
      (await desk.admin.approvals.get(other.id)).approval.status,
      "pending",
    );
    await assertVerifies(desk.gate);
  });
}

test("a person's withdrawal outlasts the window that made a rule ask, and the gate's own stops nothing", async () => {
  const desk = await underRules([
    total({ max: 1, window: "1m" }, { effect: "ask" }),
  ]);
  await outcomes(desk, refund(1), refund(5), refund(6));
  await desk.admin.approvals.withdraw(
    (await desk.admin.approvals.list()).approvals[0].id,
  );
  desk.clock.now += 70_000;
  assert.match(
    (await desk.check(...refund(5))).reason,
    /was withdrawn; call it again/,
  );
  for (const amount of [5, 6, 6]) {
    desk.clock.now += 70_000;
    assert.equal(await desk.outcome(...refund(amount)), "allowed");
  }
});

test("no call that waits for a withdrawn request runs, although its rule has stopped asking", async () => {
  const desk = await underRules([
    total({ max: 2, window: "1m" }, { effect: "ask" }),
  ]);
  await outcomes(desk, refund(1), refund(2));
  const tool = governedTool(
    desk.runner,
    desk.sessionId,
    "bot",
    "refund@1",
    () => assert.fail("it ran"),
    {
      approval: { waitMs: 60_000 },
    },
  );
  const refusals = [1, 2].map(() =>
    assert.rejects(tool({ amount: 5 }), { code: "approval_withdrawn" }),
  );
  await settled();
  const { items } = await desk.admin.gate.calls({ outcome: "asked" });
  assert.equal(items.length, 2);
  desk.clock.now += 70_000;
  await desk.admin.approvals.withdraw(items[0].approvalId);
  await Promise.all(refusals);
});

test("one approval runs one of the calls that wait for it, although its rule has stopped asking", async () => {
  const desk = await underRules([
    total({ max: 2, window: "1m" }, { effect: "ask" }),
  ]);
  await outcomes(desk, refund(1), refund(2));
  const tool = governedTool(
    desk.runner,
    desk.sessionId,
    "bot",
    "refund@1",
    () => "ran",
    {
      approval: { waitMs: 60_000 },
    },
  );
  const ends = [1, 2].map(() => tool({ amount: 5 }).catch(({ code }) => code));
  const asked = async () =>
    (await desk.admin.gate.calls({ outcome: "asked" })).items;
  while ((await asked()).length < 2) await new Promise(setImmediate);
  desk.clock.now += 70_000;
  await desk
    .as("first")
    .approvals.decide((await asked())[0].approvalId, "approved");
  assert.deepEqual((await Promise.all(ends)).sort(), ["approval_used", "ran"]);
});

test("a rejection outlasts the window that made a rule ask", async () => {
  const desk = await underRules([
    total({ max: 1, window: "1m" }, { effect: "ask" }),
  ]);
  await outcomes(desk, refund(1), refund(5));
  const [{ id }] = (await desk.admin.approvals.list()).approvals;
  await desk.as("first").approvals.decide(id, "rejected");
  desk.clock.now += 70_000;
  assert.match(await desk.outcome(...refund(5)), /approval_rejected/);
  assert.equal(await desk.outcome(...refund(6)), "allowed");
});
