// An approval that could no longer let its call run reads as ended, with the cause, before any check finds that out.
import assert from "node:assert/strict";
import { test } from "node:test";
import { claimingOffice, policyWith } from "../support/claims.mjs";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  withKey,
} from "../support/command.mjs";
import {
  DAY,
  eventsOf,
  officePayments,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import { inParallel } from "../support/gate-requests.mjs";

const INPUT = { amount: 5 };
const asking = (approval) => (policy) => {
  policy.rules = [{ id: "reads", skills: ["read@1"], effect: "ask", approval }];
};
const needingTwo = (policy) => {
  policy.skills["pay@1"].approval = { minApprovals: 2 };
};

const CHANGES = [
  [
    "its skill's rule changes",
    "pay@1",
    "rule_changed",
    ({ changePolicy }) => changePolicy(needingTwo),
  ],
  [
    "the rule that asked changes",
    "read@1",
    "rule_changed",
    ({ changePolicy }) => changePolicy(asking({ minApprovals: 2 })),
  ],
  [
    "its voter is removed",
    "pay@1",
    "voter_lost_right",
    ({ admin }) => admin.users.remove("first@example.test"),
  ],
  [
    "its voter stops being an approver",
    "pay@1",
    "voter_lost_right",
    ({ admin }) =>
      admin.users.update("first@example.test", { approver: false }),
  ],
];

for (const [name, skill, cause, change] of CHANGES) {
  test(`when ${name}, every read says ${cause}, and the next check asks afresh`, async () => {
    const scene = await claimingOffice({ policy: policyWith(asking({})) });
    const id = await scene.approve(skill, INPUT);
    await change(scene);
    const { status, expiry_cause } = await scene.approval(id);
    assert.deepEqual([status, expiry_cause], ["expired", cause]);
    const totals = await Promise.all(
      ["approved", "expired"].map((status) =>
        scene.admin.gate.approvals({ status }),
      ),
    );
    assert.deepEqual(
      totals.map(({ total }) => total),
      [0, 1],
    );
    assert.deepEqual(
      eventsOf(scene.gate, "approval.expired").map(({ payload }) => [
        payload.approvalId,
        payload.cause,
      ]),
      [[id, cause]],
    );
    const resume = {
      agentName: "bot",
      skillRef: skill,
      input: INPUT,
      approvalId: id,
    };
    await assert.rejects(
      scene.runner.proxy.check(scene.sessionId, resume),
      refusedWith(409, /approvers have changed/),
    );
    const asked = await scene.check(skill, INPUT);
    assert.deepEqual(
      [asked.code, asked.approvalId === id],
      ["approval_required", false],
    );
  });
}

test("a changed rule takes all of its pending requests out of the inbox, and no other, for good", async () => {
  const { as, check, changePolicy } = await claimingOffice();
  await inParallel(300, (amount) => check("pay@1", { amount }));
  const { approvalId } = await check("wire@1");
  await changePolicy(needingTwo);
  await changePolicy(() => {});
  assert.deepEqual(
    (await as("first").approvals.list()).approvals.map(({ id }) => id),
    [approvalId],
  );
});

test("a payment's approval ends when paymentApproval changes", async () => {
  const { gate, as, approval } = await claimingOffice({
    payments: officePayments(),
  });
  const { approvalId } = await gate.paymentClient().submit(paymentOf("5"));
  await as("first").approvals.decide(approvalId, "approved");
  await gate.reload({
    users: officeUsers(),
    payments: officePayments(),
    paymentApproval: { minApprovals: 2 },
  });
  assert.equal((await approval(approvalId)).expiry_cause, "rule_changed");
});

test("a deadline and a closed session are causes too, and an open approval has none", async () => {
  const { approve, approval, clock, runner, sessionId } =
    await claimingOffice();
  const late = await approve("pay@1", INPUT);
  clock.now += DAY;
  const closed = await approve("pay@1", { amount: 6 });
  assert.equal("expiry_cause" in (await approval(closed)), false);
  await runner.proxy.closeSession(sessionId);
  assert.deepEqual(
    [
      (await approval(late)).expiry_cause,
      (await approval(closed)).expiry_cause,
    ],
    ["deadline", "session_closed"],
  );
});

test("the command shows the cause", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const { approvalId } = await (await checksBy(server.client(KEYS.agent)))(
    "pay@1",
    INPUT,
  );
  const admin = server.client(KEYS.admin);
  await server.client(KEYS.approver).approvals.decide(approvalId, "approved");
  const show = async (...args) =>
    exits(
      0,
      await space.run(
        ["approvals", "show", approvalId, "--url", server.url, ...args],
        withKey(KEYS.admin),
      ),
    ).stdout;
  assert.match(await show(), /status +approved\n/);
  await admin.users.remove("approver@example.com");
  assert.match(
    await show(),
    /status +expired\. Someone who approved it lost their vote\./,
  );
  assert.equal(
    JSON.parse(await show("--json")).approval.expiry_cause,
    "voter_lost_right",
  );
});
