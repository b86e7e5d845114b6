// An approval that has been used shows the deadline that its request has on the chain.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventsOf, office } from "../support/gate.mjs";

test("an equal call that asks again does not move a used approval's deadline", async () => {
  const { gate, admin, as, check, clock } = await office();
  const pay = () => check("pay@1", { amount: 1 });
  const { approvalId } = await pay();
  await as("first").approvals.decide(approvalId, "approved");
  assert.equal((await pay()).allowed, true);
  clock.now += 1000;
  assert.equal((await pay()).code, "approval_required");

  const { approval } = await admin.approvals.get(approvalId);
  const [asked] = eventsOf(gate, "approval.requested");
  assert.equal(approval.status, "used");
  assert.equal(approval.expires_at, asked.payload.expiresAt);
});
