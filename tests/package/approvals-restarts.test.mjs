// Open approvals across starts: one that is outdated stays ended, and the others cost a start nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { policyWith } from "../support/claims.mjs";
import { checksBy } from "../support/command.mjs";
import { openDatabase, storedIn, watched } from "../support/databases.mjs";
import { eventsOf, officePolicy, officeUsers } from "../support/gate.mjs";
import { sharedStore } from "../support/shared-store.mjs";

const needingTwo = (policy) => {
  policy.skills["pay@1"].approval = { minApprovals: 2 };
};

for (const [what, cause, options] of [
  [
    "its voter's right",
    "voter_lost_right",
    { users: officeUsers().map((user) => ({ ...user, approver: false })) },
  ],
  ["its rule", "rule_changed", { policy: policyWith(needingTwo) }],
]) {
  test(`a start that puts back ${what} revives no approval, though nothing was decided in between`, async (t) => {
    const { open } = sharedStore(t);
    const first = open();
    const check = await checksBy(first.client({ as: "runner@example.test" }));
    const { approvals } = first.client({ as: "first@example.test" });
    // One turn ends fewer than these.
    const ids = await Promise.all(
      Array.from({ length: 130 }, async (_, index) => {
        const { approvalId } = await check("pay@1", { amount: 0, index });
        await approvals.decide(approvalId, "approved");
        return approvalId;
      }),
    );
    first.close();
    open(options).close();
    const last = open();
    const again = await check(
      "pay@1",
      { amount: 0, index: 129 },
      last.client(),
    );
    assert.equal(again.code, "approval_required");
    assert.deepEqual(
      eventsOf(last, "approval.expired").map(({ payload }) => [
        payload.approvalId,
        payload.cause,
      ]),
      ids.map((id) => [id, cause]),
    );
  });
}

test("a gate that opens does not read the requests that were made since the last change", async () => {
  async function readsToOpenWith(pending) {
    const db = openDatabase();
    const open = (store) =>
      createGate(
        storedIn(store, { policy: officePolicy(), users: officeUsers() }),
      );
    const first = open(db);
    const check = await checksBy(first.client());
    await Promise.all(
      Array.from({ length: pending }, (_, index) =>
        check("pay@1", { amount: 0, index }),
      ),
    );
    first.close();
    let reads = 0;
    const counted = watched(db, (_, run) => {
      reads += 1;
      return run();
    });
    const { allowed } = await check("read@1", {}, open(counted).client());
    assert.equal(allowed, true);
    return reads;
  }
  const few = await readsToOpenWith(100);
  const many = await readsToOpenWith(2000);
  assert.ok(many < few * 2, `${many} statements, and ${few} with few requests`);
});
