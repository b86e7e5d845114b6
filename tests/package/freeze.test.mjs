// The stop button.
import assert from "node:assert/strict";
import { test } from "node:test";
import { governedTool } from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { checksBy } from "../support/command.mjs";
import {
  assertVerifies,
  eventsOf,
  office,
  officePayments,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import {
  ask,
  cappedPolicy,
  keeperHubFor,
  payment,
} from "../support/payments.mjs";
import { sharedStore } from "../support/shared-store.mjs";

const FROZEN_PAYMENT = "policy.deny_emergency_frozen";

test("a freeze stops every call, keeps approvals for afterwards, and still takes records", async () => {
  const { gate, as, runner, check, sessionId, clock } = await office();
  const [{ checkId }, { approvalId }] = [
    await check("read@1"),
    await check("pay@1", { amount: 1 }),
  ];
  await assert.rejects(as("first").gate.freeze("why not"), refusedWith(403));
  for (const reason of [undefined, " ", "x".repeat(4_097)])
    await assert.rejects(
      as("admin").gate.freeze(reason),
      refusedWith(400, /reason/),
    );

  const frozen = {
    at: new Date(clock.now).toISOString(),
    by: "admin@example.test",
    reason: "incident 7",
  };
  assert.deepEqual(await as("admin").gate.freeze("incident 7"), { frozen });
  assert.deepEqual(await as("admin").gate.freeze("again"), { frozen });
  assert.deepEqual(await as("plain").gate.status(), { frozen });
  await as("first").approvals.decide(approvalId, "approved");
  for (const [skill, input] of [
    ["read@1", {}],
    ["pay@1", { amount: 1 }],
    ["pay@1", { amount: 2 }],
  ]) {
    await assert.rejects(
      governedTool(runner, sessionId, "bot", skill, assert.fail)(input),
      {
        code: "gate_frozen",
      },
    );
  }
  assert.equal(eventsOf(gate, "approval.requested").length, 1);
  assert.deepEqual(
    await runner.proxy.record(sessionId, { checkId, output: 1 }),
    { ok: true },
  );

  await assert.rejects(as("first").gate.unfreeze("why not"), refusedWith(403));
  assert.deepEqual(await as("admin").gate.unfreeze("over"), { frozen: null });
  assert.equal((await check("pay@1", { amount: 1 })).allowed, true);
  const events = eventsOf(gate).filter((event) =>
    event.event_type.startsWith("gate."),
  );
  assert.deepEqual(
    events.map(({ event_type, actor, payload }) => [
      event_type,
      actor.name,
      payload.reason,
    ]),
    [
      ["gate.frozen", frozen.by, "incident 7"],
      ["gate.unfrozen", frozen.by, "over"],
    ],
  );
  await assertVerifies(gate);
});

test("a freeze binds every gate on the store, and outlasts a restart whatever redact hides", async (t) => {
  const { open } = sharedStore(t);
  const [a, b] = [open({ redact: () => ({}) }), open()];
  const check = await checksBy(b.client());
  await a.client().gate.freeze("stop");
  a.close();
  for (const gate of [b, open()])
    assert.equal(
      (await check("read@1", {}, gate.client())).code,
      "gate_frozen",
    );
  assert.equal((await b.client().gate.status()).frozen.reason, null);
});

test("a freeze works on a gate whose memory is full", async () => {
  const { admin, check } = await office({ memoryLimit: 40_000 });
  await assert.rejects(
    async () => {
      for (;;) await check("read@1");
    },
    { code: "gate_full" },
  );
  assert.equal((await admin.gate.freeze("stop")).frozen.reason, "stop");
});

test("a freeze denies every payment, and holds back an allow that its holder would pay by", async () => {
  const { gate, admin, as } = await office({ payments: officePayments() });
  const submit = (...args) =>
    gate.paymentClient({ as: "runner@example.test" }).submit(...args);
  const [small, large, options] = [
    paymentOf("1.00"),
    paymentOf("5.00"),
    { idempotencyKey: "k".repeat(16) },
  ];
  const allow = await submit(small, options);
  await submit(large);
  await as("first").approvals.decide(
    (await admin.approvals.list()).approvals[0].id,
    "approved",
  );

  await admin.gate.freeze("stop");
  for (const request of [paymentOf("1.00"), paymentOf("5.00"), large])
    assert.equal((await submit(request)).deny_code, FROZEN_PAYMENT);
  await assert.rejects(submit(small, options), {
    status: 409,
    code: FROZEN_PAYMENT,
  });
  assert.equal(
    (await admin.gate.budgets()).items[0].spent_usd.replace(/\.0*$/, ""),
    "1",
  );

  await admin.gate.unfreeze("go");
  assert.deepEqual((await submit(small, options)).receipt, allow.receipt);
  assert.equal((await submit(large)).decision, "allow");
});

for (const [halt, changes] of Object.entries({
  freeze_all: { emergency: { freeze_all: true, paused_agents: [] } },
  paused_agents: { emergency: { freeze_all: false, paused_agents: ["payer"] } },
  "a revoked agent": { agents: [{ agent_id: "payer", status: "revoked" }] },
})) {
  test(`${halt} in the payment policy holds back such an allow too`, async () => {
    const { gate } = await office({ payments: officePayments() });
    const request = paymentOf("1.00");
    const submit = () =>
      gate.paymentClient().submit(request, { idempotencyKey: "k".repeat(16) });
    const { receipt } = await submit();
    await gate.reload({ payments: officePayments(changes) });
    await assert.rejects(submit(), {
      status: 409,
      code: halt === "freeze_all" ? FROZEN_PAYMENT : "policy.allow_held_back",
    });
    await gate.reload({ payments: officePayments() });
    assert.deepEqual((await submit()).receipt, receipt);
  });
}

test("a freeze stops the resend of a payment whose outcome is unknown, also between two attempts", async (t) => {
  const [{ keeperhub }, { open }] = [await keeperHubFor(t), sharedStore(t)];
  const other = open().client();
  let attempts = 0;
  const failOnce = (...request) =>
    ++attempts === 1
      ? Promise.reject(new TypeError("reset"))
      : fetch(...request);
  // The retry is on the chain before its pause begins, so this freeze falls into the pause.
  function redact(payload, type) {
    if (type === "payment.retried")
      setImmediate(() => other.gate.freeze("stop"));
    return payload;
  }
  const gate = open({
    payments: cappedPolicy("10"),
    keeperhub: { ...keeperhub, fetch: failOnce },
    redact,
  });
  const request = payment();
  const pay = () => gate.paymentClient().submit(request);
  await assert.rejects(pay(), { code: "keeperhub.outcome_unknown" });
  await assert.rejects(pay(), {
    code: "keeperhub.outcome_unknown",
    message: /frozen/,
  });
  assert.deepEqual(
    [attempts, eventsOf(gate, "payment.retried").length],
    [1, 1],
  );
  await other.gate.unfreeze("go");
  assert.ok((await pay()).receipt.execution_ref);
});

test("the payment tool recovers a lost allow that a freeze held back", async () => {
  const { gate, admin } = await office({ payments: officePayments() });
  const losses = [Object.assign(new Error("reset"), { code: "ECONNRESET" })];
  async function submit(request, options) {
    const answer = await gate.paymentClient().submit(request, options);
    return losses.length ? Promise.reject(losses.pop()) : answer;
  }
  const [tool, request] = [
    sbo3lKeeperHubTool({ client: { submit } }),
    paymentOf("1"),
  ];
  assert.equal((await ask(tool, request)).error, "ECONNRESET");
  await admin.gate.freeze("incident");
  assert.equal((await ask(tool, request)).error, FROZEN_PAYMENT);
  await admin.gate.unfreeze("mended");
  assert.equal((await ask(tool, request)).decision, "allow");
  assert.equal(Number((await admin.gate.budgets()).items[0].spent_usd), 1);
});
