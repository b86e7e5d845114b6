import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createClient, flowTool } from "governed-tools";
import { fakeTime, tracked, unreachable } from "../support/stub-server.mjs";

/** A server whose one run goes through these statuses, one for each read. */
function flowServer(
  statuses,
  trigger = () => Response.json({ runId: "r1" }, { status: 201 }),
) {
  const server = { triggers: [], reads: 0 };
  const fetch = async (url, { method, body }) => {
    if (method === "POST") return trigger(server.triggers.push([url, body]));
    assert.equal(url, "http://stub.test/api/runs/r1");
    return Response.json({
      run: { id: "r1", status: statuses[server.reads++] ?? statuses.at(-1) },
    });
  };
  return Object.assign(server, {
    client: createClient({ baseUrl: "http://stub.test", fetch }),
  });
}

describe("runs.wait", () => {
  test("reports each change once, and resolves with the finished run", async (t) => {
    const advance = fakeTime(t);
    const { client } = flowServer([
      "running",
      "waiting_approval",
      "waiting_approval",
      "completed",
    ]);
    const seen = [];
    const waiting = tracked(
      client.runs.wait("r1", { onUpdate: ({ run }) => seen.push(run.status) }),
    );
    await advance(1_000);
    assert.deepEqual(waiting.value, { run: { id: "r1", status: "completed" } });
    assert.deepEqual(seen, ["running", "waiting_approval", "completed"]);
  });

  test("polls well within the server's rate limit, and times out with the run's id", async (t) => {
    const advance = fakeTime(t);
    const server = flowServer(["waiting_approval"]);
    const waiting = tracked(
      server.client.runs.wait("r1", { timeoutMs: 60_000 }),
    );
    await advance(60_000, 100);
    assert.deepEqual(
      [waiting.error.code, waiting.error.runId],
      ["timeout", "r1"],
    );
    const { reads } = server;
    assert.ok(reads > 5 && reads <= 20, `${reads} reads in a minute`);
    await advance(60_000, 5_000);
    assert.equal(server.reads, reads);
  });

  test("fails with what onUpdate throws, or on a status that it does not know", async () => {
    const onUpdate = () => Promise.reject(new RangeError("mine"));
    await assert.rejects(
      flowServer(["running"]).client.runs.wait("r1", { onUpdate }),
      RangeError,
    );
    await assert.rejects(flowServer(["paused"]).client.runs.wait("r1"), {
      code: "protocol_error",
    });
  });
});

describe("flowTool", () => {
  for (const status of ["completed", "failed", "cancelled", "timed_out"]) {
    test(`resolves with a run that is ${status}`, async () => {
      const server = flowServer([status]);
      assert.equal(
        (await flowTool(server.client, "pay out")({ amount: 5 })).run.status,
        status,
      );
      assert.deepEqual(server.triggers, [
        ["http://stub.test/api/flows/pay%20out/runs", '{"input":{"amount":5}}'],
      ]);
    });
  }

  test("stops waiting when the framework aborts", async () => {
    const controller = new AbortController();
    const tool = flowTool(flowServer(["running"]).client, "f", {
      onUpdate: () => controller.abort(),
    });
    await assert.rejects(tool({}, { abortSignal: controller.signal }), {
      name: "AbortError",
    });
  });

  test("starts no run for a bad input or option", async () => {
    const { client, triggers } = flowServer(["completed"]);
    await assert.rejects(flowTool(client, "f")({ to: new Set() }), {
      code: "invalid_input",
      path: ["to"],
    });
    await assert.rejects(flowTool(client, "f", { timeoutMs: "5" })({}), {
      code: "invalid_option",
    });
    assert.throws(() => flowTool({}, "f"), { code: "invalid_argument" });
    assert.deepEqual(triggers, []);
  });

  test("Once: a trigger whose answer is lost is not repeated", async () => {
    const { client, triggers } = flowServer([], unreachable);
    await assert.rejects(flowTool(client, "f")({}), {
      message: "fetch failed",
    });
    assert.equal(triggers.length, 1);
  });
});
