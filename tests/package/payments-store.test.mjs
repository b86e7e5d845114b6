// A gate that moves money must not keep its budgets in memory merely by default.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate, openGate } from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { openDatabase, storedIn } from "../support/databases.mjs";
import { cappedPolicy, keeperHubFor, payment } from "../support/payments.mjs";

const payments = cappedPolicy("1.00");
const needsStore = {
  code: "invalid_option",
  path: ["store"],
  message: /sqliteStore.*store: "memory"/,
};

test("keeperhub is refused on a gate that names no store, also by a reload", async (t) => {
  const { hub, keeperhub } = await keeperHubFor(t);
  assert.throws(() => createGate({ payments, keeperhub }), needsStore);
  await assert.rejects(openGate({ payments, keeperhub }), needsStore);
  const gate = createGate({ payments });
  await assert.rejects(gate.reload({ payments, keeperhub }), needsStore);
  assert.equal(
    (await gate.paymentClient().submit(payment())).decision,
    "allow",
  );
  assert.equal(hub.executions.length, 0);
});

test("so is the payment tool's own keeperhub, in front of such a gate", async (t) => {
  const { hub, keeperhub } = await keeperHubFor(t);
  const toolOn = (gate) =>
    sbo3lKeeperHubTool({
      client: gate.paymentClient(),
      publicKey: gate.receiptPublicKey,
      keeperhub,
    });
  assert.throws(() => toolOn(createGate({ payments })), {
    ...needsStore,
    path: ["client"],
  });
  await toolOn(createGate({ payments, store: "memory" })).func(
    JSON.stringify(payment()),
  );
  assert.equal(hub.executions.length, 1);
});

test('a gate with store: "memory" pays, and needs no signing key', async (t) => {
  const { hub, keeperhub } = await keeperHubFor(t);
  const gate = createGate({ payments, keeperhub, store: "memory" });
  await gate.reload({ payments, keeperhub });
  await gate.paymentClient().submit(payment());
  assert.equal(hub.executions.length, 1);
});

test("two runs on a store share the day's budget", async (t) => {
  const [{ hub, keeperhub }, db, now] = [
    await keeperHubFor(t),
    openDatabase(),
    Date.now(),
  ];
  for (const expected of ["allow", "deny"]) {
    const gate = createGate(
      storedIn(db, { payments, keeperhub, now: () => now }),
    );
    assert.equal(
      (await gate.paymentClient().submit(payment("1.00"))).decision,
      expected,
    );
    gate.close();
  }
  assert.equal(hub.executions.length, 1);
});

test("any other word is no store", () => {
  assert.throws(() => createGate({ store: "gate.db" }), {
    path: ["store"],
    message: /must be "memory" or/,
  });
});

test("a caller that pays by itself gets no decision from a served gate that names no store", async () => {
  const users = [{ email: "agent@example.test", apiKey: "test-token" }];
  const submit = (options) =>
    createGate({ payments, users, ...options }).fetch(
      "http://gate.invalid/v1/payment-requests",
      {
        method: "POST",
        headers: {
          authorization: "Bearer test-token",
          "content-type": "application/json",
          "x-payer": "caller",
        },
        body: JSON.stringify(payment()),
      },
    );
  const { code, detail } = await (await submit()).json();
  assert.equal(code, "policy.config_error");
  assert.match(detail, /store: "memory"/);
  assert.equal(
    (await (await submit({ store: "memory" })).json()).decision,
    "allow",
  );
});
