// The promise "once" for payments, as tests that run against a gate and against the real daemon.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SBO3LClient, sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { ask, cappedPolicy, keeperHubFor, payment } from "./payments.mjs";

const LOST = new TypeError("fetch failed");

/** Loses the next requests, or their answers, as `losses` says. */
export const lossy = (fetch, losses) => async (url, init) => {
  const loss = losses.shift();
  if (loss === "request") throw LOST;
  const response = await fetch(url, init);
  if (loss === "answer") throw LOST;
  return loss === "body"
    ? new Response(ReadableStream.from([Promise.reject(LOST)]), response)
    : response;
};

export const times = (count, value) => Array(count).fill(value);

/** The tool tries three times by itself, so three losses end a call with its outcome unknown. */
const DROPS = {
  "the request, once": { toServer: ["request"] },
  "the request, until the call gives up": { toServer: times(3, "request") },
  "the decision, once": { toServer: ["answer"] },
  "the decision, until the call gives up": { toServer: times(3, "answer") },
  "the decision, inside its body": { toServer: times(3, "body") },
  "the trigger": { toHub: [{ drop: true }] },
  "the trigger's answer": { toHub: [{ drop: true, after: true }] },
  "the trigger's answer, at a proxy": { toHub: [{ status: 502, after: true }] },
  "every step in turn": {
    toServer: ["request", "answer", "body"],
    toHub: [{ drop: true }, { drop: true, after: true }],
  },
};

/** `start(t, policy, keeperhub)` gives the options for a client and for a tool that executes payments. */
export function testDroppedConnections(start) {
  for (const [name, { toServer = [], toHub = [] }] of Object.entries(DROPS)) {
    test(`losing ${name} pays once and charges once`, async (t) => {
      const { hub, keeperhub } = await keeperHubFor(t);
      const { client, tool: options } = await start(t, cappedPolicy("0.10"), {
        ...keeperhub,
        retries: 0,
      });
      const fetch = lossy(client.fetch, [...toServer]);
      const tool = sbo3lKeeperHubTool({
        client: new SBO3LClient({ ...client, fetch }),
        ...options,
      });
      hub.failNext(...toHub);

      const request = payment();
      let envelope = await ask(tool, request);
      for (let repeats = 0; envelope.error && repeats < 3; repeats++) {
        assert.equal(
          (await ask(tool, payment())).error,
          "keeperhub.payment_pending",
          envelope.detail,
        );
        envelope = await ask(tool, request);
      }
      assert.deepEqual(
        hub.executions.map(({ id }) => `kh-${id}`),
        [envelope.kh_execution_ref],
      );
      assert.equal((await ask(tool, request)).error, "protocol.nonce_replay");
      assert.equal(
        (await ask(tool, payment("0.05", { task_id: "fills-the-cap" })))
          .decision,
        "allow",
      );
      assert.equal(
        (await ask(tool, payment("0.01", { task_id: "over-the-cap" })))
          .decision,
        "deny",
      );
    });
  }

  test("one request sent 100 times at once pays once", async (t) => {
    const { hub, keeperhub } = await keeperHubFor(t);
    const { client, tool: options } = await start(
      t,
      cappedPolicy("10"),
      keeperhub,
    );
    const tool = sbo3lKeeperHubTool({
      client: new SBO3LClient(client),
      ...options,
    });
    const envelopes = await Promise.all(
      times(100, payment()).map((request) => ask(tool, request)),
    );
    assert.equal(
      envelopes.filter(({ decision }) => decision === "allow").length,
      1,
    );
    assert.equal(hub.executions.length, 1);
  });
}
