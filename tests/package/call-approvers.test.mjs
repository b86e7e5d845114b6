// A call's approvers are those whose votes counted when it was allowed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventsOf, office, officePolicy } from "../support/gate.mjs";

test("a vote that was void names no approver", async () => {
  const policy = officePolicy();
  policy.skills["wire@1"] = { approval: { minApprovals: 2 } };
  const { gate, admin, as, check } = await office({ policy });
  const email = "leaver@example.test";
  await admin.users.create({ email, approver: true });
  const { approvalId } = await check("wire@1", {});
  await as("leaver").approvals.decide(approvalId, "approved");
  await admin.users.remove(email);
  for (const name of ["first", "second"])
    await as(name).approvals.decide(approvalId, "approved");
  assert.equal((await check("wire@1", {})).allowed, true);

  const counted = ["first@example.test", "second@example.test"];
  const [{ payload }] = eventsOf(gate, "proxy.check.allowed");
  assert.deepEqual(payload.approvers, counted);
  await admin.users.create({ email, approver: true });
  assert.deepEqual((await admin.gate.calls()).items[0].approvers, counted);
});
