// The chain says which of a record's values are stand-ins, and whether the tool ran with other arguments.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient, createGate, governedTool } from "governed-tools";
import { governHooks } from "governed-tools/claude";
import { before, failed, succeeded } from "../support/hook.mjs";
import { stubServer } from "../support/stub-server.mjs";

const CHECK = { agentName: "bot", skillRef: "read@1" };

/** While `refusals` has a status, the next record is answered with it. */
async function open(t, place, options) {
  const gate = createGate({
    ...options,
    policy: {
      skills: { "read@1": { keep: { input: place, output: place } } },
      roles: { reader: { grants: ["read@1"] } },
      agents: { bot: { role: "reader" } },
    },
    users: [{ email: "agent", apiKey: "key" }],
  });
  t.after(() => gate.close());
  const refusals = [];
  const client = createClient({
    baseUrl: "http://gate.invalid",
    apiKey: "key",
    fetch: async (url, init) =>
      url.endsWith("/record") && refusals.length > 0
        ? new Response("", { status: refusals.pop() })
        : gate.fetch(url, init),
  });
  const { session } = await client.proxy.openSession({ label: t.name });
  /** Of the newest record, on which the chain and the list of calls must agree. */
  async function marks() {
    const marksOf = ({ standIns, inputDiffers }) => ({
      standIns,
      inputDiffers,
    });
    const { payload } = JSON.parse(gate.exportBundle()).events.at(-1);
    const [call] = (await client.gate.calls()).items;
    assert.deepEqual(marksOf(call), marksOf(payload));
    return marksOf(payload);
  }
  return { gate, client, sessionId: session.id, refusals, marks };
}

const throwing = (message) => () => {
  throw new Error(message);
};

const ENDINGS = {
  "a plain output": [() => "text"],
  "an output that only holds a stand-in": [() => ({ ratio: Number.NaN })],
  "a plain error": [throwing("no")],
  "an output with NUL": [() => "a\0b", "output"],
  "an output over the limit": [() => "x".repeat(2 ** 20), "output"],
  "an output with no JSON form": [() => 1n, "output"],
  "binary data": [() => new ArrayBuffer(4), "output"],
  "an error with NUL": [throwing("a\0b"), "error"],
  "an error that is cut": [throwing("x".repeat(65_537)), "error"],
};

for (const place of ["chain", "private", "hash"]) {
  test(`under keep: ${place}, the chain names each stand-in`, async (t) => {
    const { gate, client, sessionId, marks } = await open(t, place);
    for (const through of [client, gate.client({ as: "agent" })]) {
      for (const [name, [tool, member]] of Object.entries(ENDINGS)) {
        await governedTool(
          through,
          sessionId,
          "bot",
          "read@1",
          tool,
        )({}).catch(() => {});
        assert.deepEqual((await marks()).standIns, member && [member], name);
      }
    }
    const { checkId } = await client.proxy.check(sessionId, CHECK);
    const answers = [{ unrecorded: true, reason: "it is too long" }];
    await client.proxy.record(sessionId, {
      checkId,
      answers,
      inputDiffers: true,
    });
    assert.deepEqual(await marks(), {
      standIns: ["answers"],
      inputDiffers: true,
    });
  });

  test(`under keep: ${place}, other arguments are on the chain whatever becomes of the outcome`, async (t) => {
    const { client, refusals, marks } = await open(t, place);
    const hooks = governHooks(client, {
      agent: "bot",
      tools: { Read: "read@1" },
    });
    const send = (event) =>
      hooks[event.hook_event_name][0].hooks[0](event, event.tool_use_id, {});
    const cases = [
      [succeeded, "text"],
      [failed, "no"],
      [succeeded, "a\0b", "output"],
      [succeeded, "text", "output", 413],
      [failed, "x".repeat(1_000), "error", 413],
    ];
    for (const [index, [end, result, member, refusal]] of cases.entries()) {
      const call = before("Read", { file_path: "/a" }, `call-${index}`);
      assert.deepEqual(await send(call), {});
      if (refusal) refusals.push(refusal);
      assert.deepEqual(
        await send(end({ ...call, tool_input: { file_path: "/b" } }, result)),
        {},
      );
      assert.deepEqual(await marks(), {
        standIns: member && [member],
        inputDiffers: true,
      });
    }
  });
}

test("a mark inside an output counts only for a check without a claim, as store format 2 has them", async (t) => {
  const { gate, client, sessionId } = await open(t, "chain");
  const output = { inputDiffers: true, output: "text" };
  await governedTool(client, sessionId, "bot", "read@1", () => output)({});
  const answer = await gate.fetch(
    `http://gate.invalid/api/proxy/sessions/${sessionId}/check`,
    {
      method: "POST",
      headers: {
        authorization: "Bearer key",
        "content-type": "application/json",
      },
      body: JSON.stringify(CHECK),
    },
  );
  const { checkId } = await answer.json();
  await client.proxy.record(sessionId, { checkId, output });
  const { items } = await client.gate.calls();
  assert.deepEqual(
    items.map((call) => call.inputDiffers),
    [true, undefined],
  );
});

test("a MakerChecker server gets the record without the mark", async () => {
  const strict = (serve, { init }) =>
    "inputDiffers" in JSON.parse(init.body)
      ? Response.json(
          { message: "body must NOT have additional properties" },
          { status: 400 },
        )
      : serve();
  const { client, records } = stubServer({ faults: { record: strict } });
  const record = { checkId: "check-1", output: "text" };
  await client.proxy.record("s1", { ...record, inputDiffers: true });
  assert.deepEqual(records, [record]);
});

test("redact cannot take the marks off a record", async (t) => {
  const redact = ({ sessionId, checkId }) => ({ sessionId, checkId });
  const { client, gate, sessionId, marks } = await open(t, "chain", { redact });
  const { checkId } = await client.proxy.check(sessionId, CHECK);
  const output = { unrecorded: true, reason: "it is over 1 MiB" };
  await gate.fetch(
    `http://gate.invalid/api/proxy/sessions/${sessionId}/record`,
    {
      method: "POST",
      headers: {
        authorization: "Bearer key",
        "content-type": "application/json",
      },
      body: JSON.stringify({ checkId, output, inputDiffers: true }),
    },
  );
  assert.deepEqual(await marks(), { standIns: ["output"], inputDiffers: true });
});
