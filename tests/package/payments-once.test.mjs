import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import { SBO3LClient, sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { lossy, testDroppedConnections, times } from "../support/paid-once.mjs";
import {
  ask,
  cappedPolicy,
  keeperHubFor,
  payment,
} from "../support/payments.mjs";

function served(options) {
  const users = [{ email: "agent@example.test", apiKey: "test-token" }];
  const gate = createGate({ ...options, users, store: "memory" });
  const client = {
    endpoint: "http://127.0.0.1:8730",
    auth: "test-token",
    fetch: gate.fetch,
  };
  return { client, publicKey: gate.receiptPublicKey };
}

const EXECUTORS = {
  "the gate": (_t, payments, keeperhub) => served({ payments, keeperhub }),
  "the tool"(_t, payments, keeperhub) {
    const { client, publicKey } = served({ payments });
    return { client, tool: { keeperhub, publicKey } };
  },
};

for (const [executor, start] of Object.entries(EXECUTORS)) {
  describe(`Once: payments that ${executor} executes`, () => {
    testDroppedConnections(start);

    test("100 parallel requests at a cap spend exactly the cap", async (t) => {
      const { hub, keeperhub } = await keeperHubFor(t);
      const { client, tool: options } = start(
        t,
        cappedPolicy("1.00"),
        keeperhub,
      );
      const tool = sbo3lKeeperHubTool({
        client: new SBO3LClient(client),
        ...options,
      });
      const requests = Array.from({ length: 100 }, (_, index) =>
        payment("0.05", { task_id: `task-${index}` }),
      );
      const envelopes = await Promise.all(
        requests.map((request) => ask(tool, request)),
      );
      assert.equal(
        envelopes.filter(
          ({ deny_code }) => deny_code === "policy.budget_exceeded",
        ).length,
        80,
      );
      assert.deepEqual(
        envelopes
          .flatMap(({ kh_execution_ref }) => kh_execution_ref ?? [])
          .sort(),
        hub.executions.map(({ id }) => `kh-${id}`).sort(),
      );
      assert.equal(hub.executions.length, 20);
    });
  });
}

test("a request that never arrived is not repeated while an earlier, equal one may have been paid", async (t) => {
  const { hub, keeperhub } = await keeperHubFor(t);
  const { client } = served({
    payments: cappedPolicy("10"),
    keeperhub: { ...keeperhub, retries: 0 },
  });
  const losses = [];
  const fetch = lossy(client.fetch, losses);
  const tool = sbo3lKeeperHubTool({
    client: new SBO3LClient({ ...client, fetch }),
  });
  const [first, second] = [payment(), payment()];
  hub.failNext({ drop: true });
  assert.equal((await ask(tool, first)).error, "keeperhub.outcome_unknown");
  losses.push(...times(3, "request"));
  await ask(tool, second);
  // Each refusal names the request to repeat: the tool's the one with no answer, and then the gate's its own.
  assert.ok((await ask(tool, first)).detail.includes(second.nonce));
  assert.ok((await ask(tool, second)).detail.includes(first.nonce));
  assert.equal(hub.executions.length, 0);
  losses.push(...times(3, "answer"));
  await ask(tool, first);
  assert.deepEqual([losses.length, hub.executions.length], [0, 1]);

  const { error, detail } = await ask(tool, second);
  assert.equal(error, "keeperhub.payment_pending");
  assert.ok(detail.includes(first.nonce), detail);
  assert.equal(
    (await ask(tool, first)).kh_execution_ref,
    `kh-${hub.executions[0].id}`,
  );
  assert.equal(hub.executions.length, 1);
});
