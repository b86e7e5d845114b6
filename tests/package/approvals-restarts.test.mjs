// An approval that one start has outdated stays ended after the next.
import assert from "node:assert/strict";
import { test } from "node:test";
import { policyWith } from "../support/claims.mjs";
import { checksBy } from "../support/command.mjs";
import { eventsOf, officeUsers } from "../support/gate.mjs";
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
