// A clock that is set back or ahead gives nothing back, and leaves nothing stuck.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  DAY,
  HOUR,
  office,
  officePayments,
  officePolicy,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";

const YEAR = 365 * DAY;

/** Each way to spend from a total of 10 for a window. It gives whether that was allowed. */
function spenders() {
  const ofQuota = (window) => async () => {
    const policy = officePolicy();
    policy.roles.clerk.limits.skills["spend@1"].quotas = [
      { key: "usd", field: "amount", max: 10, window },
    ];
    const { clock, check } = await office({ policy });
    return {
      clock,
      spend: async (amount) => (await check("spend@1", { amount })).allowed,
    };
  };
  const ofBudget = (scope) => async () => {
    const budgets = [{ agent_id: "payer", scope, cap_usd: "10.00" }];
    const rules = [{ id: "all", effect: "allow", when: "true" }];
    const { gate, clock } = await office({
      payments: officePayments({ budgets, rules }),
    });
    const spend = async (amount) =>
      (await gate.paymentClient().submit(paymentOf(`${amount}`))).decision ===
      "allow";
    return { clock, spend };
  };
  return [
    ["a quota for a day", ofQuota("day"), DAY],
    ["a quota for a week", ofQuota("week"), 7 * DAY],
    ["a quota for a month", ofQuota("month"), 31 * DAY],
    ["a daily budget", ofBudget("daily"), DAY],
    ["a monthly budget", ofBudget("monthly"), 31 * DAY],
  ];
}

for (const [name, open, length] of spenders()) {
  describe(name, () => {
    test("is not fresh when the clock goes back into a window that was spent, nor forward again", async () => {
      const { clock, spend } = await open();
      assert.equal(await spend(9), true);
      clock.now += length;
      assert.equal(await spend(3), true);
      clock.now -= length;
      assert.deepEqual(
        [await spend(2), await spend(1), await spend(1)],
        [false, true, false],
      );
      clock.now += length;
      assert.deepEqual(
        [await spend(8), await spend(7), await spend(1)],
        [false, true, false],
      );
    });

    test("goes on from where it was after the clock has been a year ahead", async () => {
      const { clock, spend } = await open();
      assert.equal(await spend(4), true);
      clock.now += YEAR;
      assert.equal(await spend(10), true);
      clock.now -= YEAR;
      assert.deepEqual([await spend(7), await spend(6)], [false, true]);
      clock.now += length;
      assert.deepEqual([await spend(10), await spend(1)], [true, false]);
    });
  });
}

describe("an approval that has expired stays so when the clock is set back", () => {
  const INPUT = { amount: 400 };
  const statusOf = async ({ admin }, id) =>
    (await admin.approvals.get(id)).approval.status;

  async function pastItsDeadline(status) {
    const db = openDatabase();
    const scene = await office(storedIn(db));
    const { approvalId } = await scene.check("refund@1", INPUT);
    if (status === "approved")
      await scene.as("first").approvals.decide(approvalId, "approved");
    scene.clock.now += HOUR;
    return {
      ...scene,
      approvalId,
      reopen: () => office(storedIn(db), scene.clock),
    };
  }

  async function assertExpired(scene, { approvalId, sessionId }) {
    assert.equal(await statusOf(scene, approvalId), "expired");
    assert.deepEqual((await scene.as("second").approvals.list()).approvals, []);
    await assert.rejects(
      scene.as("second").approvals.decide(approvalId, "approved"),
      refusedWith(409, /expired/),
    );
    assert.equal(
      (await scene.check("refund@1", INPUT, sessionId)).code,
      "approval_expired",
    );
  }

  for (const status of ["pending", "approved"]) {
    test(`${status}, if the gate has written anything since the deadline, even after a restart`, async () => {
      const scene = await pastItsDeadline(status);
      await scene.check("read@1");
      scene.clock.now -= HOUR;
      await assertExpired(await scene.reopen(), scene);
    });

    test(`${status}, if the gate has shown it as expired`, async () => {
      const scene = await pastItsDeadline(status);
      assert.equal(await statusOf(scene, scene.approvalId), "expired");
      scene.clock.now -= HOUR;
      await assertExpired(scene, scene);
    });
  }

  test("a payment's too", async () => {
    const { gate, as, clock, check } = await office({
      payments: officePayments(),
    });
    const request = paymentOf("5");
    await as("first").approvals.decide(
      (await gate.paymentClient().submit(request)).approvalId,
      "approved",
    );
    clock.now += DAY;
    await check("read@1");
    clock.now -= DAY;
    await assert.rejects(gate.paymentClient().submit(request), {
      code: "protocol.nonce_replay",
    });
  });

  test("while a new one has its whole time, and no more, after the clock has been a year ahead", async () => {
    const scene = await office();
    const { as, clock, check } = scene;
    clock.now += YEAR;
    await check("read@1");
    clock.now -= YEAR;
    const [used, left] = [
      await check("refund@1", INPUT),
      await check("refund@1", { amount: 500 }),
    ];
    clock.now += HOUR - 1;
    await as("first").approvals.decide(used.approvalId, "approved");
    assert.equal((await check("refund@1", INPUT)).allowed, true);
    clock.now += 1;
    assert.equal(await statusOf(scene, left.approvalId), "expired");
  });
});
